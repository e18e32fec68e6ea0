import pytest

from chaos.load import ENDINGS
from chaos.run import run


@pytest.mark.parametrize(("cluster", "bonds"), [(False, 60), (True, 40)], ids=["one node", "cluster"])
@pytest.mark.home
async def test_g7_g10_nothing_is_lost_doubled_or_left_undone_under_faults(tmp_path, cluster, bonds):
    faults, done, violations = await run(tmp_path, 1, bonds, cluster=cluster, pause=1 if cluster else 0.3)
    assert violations == []
    assert faults
    assert {"derived by a session", "derived by hand", "descendants recalled", "races", "trail archives"} <= set(done)
    assert {str(order) for ending in ENDINGS for order in ending} <= set(done)
