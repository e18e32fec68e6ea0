"""The base class of what an audit event reports."""

from typing import ClassVar

from bondgate_contracts.base.encoding import Record
from bondgate_contracts.identity.trust import WORKERS, Role


class Fact(Record, frozen=True, tag_field="kind"):
    """What an event reports. `reporters` lists the roles that may report it."""

    reporters: ClassVar[frozenset[Role]] = WORKERS

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)
