"""G10: a cascade of several pages of the log, which is recorded in batches, is reported like a small one."""

import asyncio
import json

import msgspec

from bondgate_apps.shared.narration import narrate
from bondgate_contracts.audit import events
from bondgate_contracts.audit.batches import hash_of
from bondgate_contracts.audit.evidence import verify_evidence
from bondgate_contracts.base import limits
from bondgate_workers.auditor.notices import notice_of
from chaos.checker import events_in
from support.samples import fails, unwrapped, word
from support.stores import run_sql


def move_in_index(live, bond_hash, to):
    sql = "UPDATE batched SET bond_hash = ? WHERE bond_hash = ? RETURNING 1"
    assert len(run_sql(live.home, "auditor", sql, to, bond_hash)) == 2


async def test_g10_each_bond_of_a_large_cascade_keeps_its_own_status_log_and_evidence(people, live):
    root, unrelated, children = await people.live(), await people.live(), []
    while len(children) <= limits.PAGE_SIZE:
        children += await asyncio.gather(*(people.live(derived_from=[root]) for _ in range(21)))
    for child in children[::10]:
        await people.gateway.read(child, session=(session := word()))
    start = await people.trail_end()

    done = await people.operator.revoke(root)
    assert (sorted(done.bonds), done.unconfirmed) == (sorted([root, *children]), [])
    with fails("session_tainted"):
        await people.gateway.read(unrelated, session=session)
    assert (await people.operator.status(unrelated)).state == "live"
    batched, in_store = [], events_in(live.home)
    for child in children:
        status = await people.service.status(child)
        assert (status.state, status.revoked_with, status.receivers) == ("revoked", root, {"receiver-1": "revoked"})
        assert len(in_store["cascaded", child]) == len(in_store["ended", child]) == 1
        if not any(each["bond_id"] for kind in ("cascaded", "ended") for each in in_store[kind, child]):
            batched.append(child)
    exposure = await people.operator.exposure(root)
    assert (len(exposure.bonds), [each.bond_id for each in exposure.reads]) == (len(children) + 1, children[::10])

    recorded = [each.event for each in await people.operator.audit_log(after=start)]
    assert len(recorded) < len(children) / 4
    batch = next(each for each in recorded if isinstance(each.fact, events.CascadedBatch))
    assert narrate(batch) == f"revocation revoked 100 bonds along with {root}"
    assert notice_of(batch) == f"100 bonds were revoked with {root}, from which they descend."
    assert "receiver-1 stopped serving 100 revoked bonds" in map(narrate, recorded)

    own, log = batched[0], await people.service.audit_log(batched[0])
    assert {each.event.bond_id for each in log} == {own}
    assert {each.event.fact for each in log[-2:]} == {events.Cascaded(root), events.Ended(own)}
    exported = msgspec.json.encode(await people.operator.export(own))
    assert verify_evidence(json.loads(exported), live.home.listed()).records == log
    in_file = unwrapped(exported)
    assert [child for child in children if child.encode() in in_file] == [own]

    assert (await people.operator.verify_trail()).faults == []
    move_in_index(live, hash_of(own), hash_of(unrelated))
    try:
        assert (await people.operator.status(unrelated)).state == "live"
        faults = (await people.operator.verify_trail()).faults
    finally:
        move_in_index(live, hash_of(unrelated), hash_of(own))
    assert [each.problem.partition(": ")[2] for each in faults] == ["it is filed as another"] * 2
