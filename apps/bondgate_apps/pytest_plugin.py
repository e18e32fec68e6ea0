"""The pytest plugin. Every run of pytest loads it, so it imports the library only for a test that asks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from bondgate.testing import RunningHome


@pytest.fixture
def bondgate_home() -> Iterator["RunningHome"]:
    """A new, running Bondgate home, which `BONDGATE_HOME` names during the test."""
    from bondgate import testing

    with testing.home() as running:
        yield running
