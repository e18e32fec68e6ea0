import pytest

from chaos.load import ENDINGS
from chaos.run import run


@pytest.mark.parametrize(
    ("options", "bonds"),
    [({"pause": 0.3}, 60), ({"cluster": True}, 40), ({"postgres": True}, 40)],
    ids=["one node", "cluster", "postgres"],
)
@pytest.mark.home
async def test_g7_g10_nothing_is_lost_doubled_or_left_undone_under_faults(tmp_path, options, bonds):
    faults, done, violations = await run(tmp_path, 1, bonds, **options)
    assert violations == []
    assert faults
    assert {"derived by a session", "derived by hand", "descendants recalled", "races", "trail archives"} <= set(done)
    assert {str(order) for ending in ENDINGS for order in ending} <= set(done)
