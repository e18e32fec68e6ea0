"""The parts of a manifest that make a bond an edition of a document, or a renewal of one."""

from typing import Annotated, Final

from msgspec import Meta

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import BondId, Count, Digest, Record, Token, digest, matching
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Label

_NO_CONTROL_CODES: Final = r"[^\x00-\x1f\x7f-\x9f]"
TitleText = Annotated[str, matching(f"{_NO_CONTROL_CODES}{{1,{limits.TITLE_CHARS_MAX}}}")]
CollectionName = Annotated[str, matching(f"{_NO_CONTROL_CODES}{{1,{limits.COLLECTION_CHARS_MAX}}}")]
Recipients = Annotated[list[Label], Meta(min_length=1, max_length=limits.RECIPIENTS_MAX)]
# A title is found, recalled and erased like an item's text. Reports then give this in place of an item's id.
TITLE_ID: Final = "document-title"


class Edition(Record, frozen=True):
    """`title` is a salted commitment, like an item's. Of two editions, the one with the higher `number` is newer."""

    title: Digest
    number: Count


class Renewal(Record, frozen=True):
    """A new lease for the edition whose first bond is `of`. The manifest is otherwise that bond's."""

    of: BondId
    number: Count


class Title(Record, frozen=True):
    """A document's title, with the salt that opens its commitment."""

    text: TitleText
    salt: Token


class Filing(Record, frozen=True):
    """What the reviewer keeps so that a service needs no state of its own. It goes no further."""

    collection: CollectionName | None
    source: Digest
    """A digest of the content, by which the service recognizes an unchanged document."""


def document_key(service: str, policy_id: str, title: str) -> str:
    """Identify a document. Its editions are one service's bonds with one title under one policy."""
    return digest([service, policy_id, title])


def require_plausible_number(number: int, *, now: int) -> None:
    """Numbers are times in milliseconds. One far ahead would keep every later edition out."""
    if number > (now + limits.EDITION_AHEAD_SECONDS_MAX) * 1000:
        raise Refused(Reason.INVALID_CANDIDATE, "its number is a time more than a day ahead; compare the clocks")


def includes(recipients: list[str] | None, others: list[str] | None) -> bool:
    """Whether every agent in `others` is among `recipients`. None means all agents."""
    return recipients is None or (others is not None and set(others) <= set(recipients))
