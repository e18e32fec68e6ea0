"""What do 10,000 organizations in 50 levels add to an authorization? Two homes run side by side, and take turns."""

import asyncio
import time
from collections import defaultdict
from functools import partial

from benchmarks.rig import Times, clocked, running_rig, timed
from benchmarks.table import Table
from bondgate import Kernel
from bondgate_contracts.base import limits
from bondgate_policies.orgs.tree import OrgTree

SLOWDOWN_MAX = 1.1
ORGS, LEVELS, ROUNDS = limits.ORGS_UNDER_ROOT_MAX, limits.ORG_LEVELS_MAX, 1000
POLICY = {"policy_id": "ops", "allow_actions": ["restart"]}
DEEPEST = f"org-{LEVELS - 1}"
ASK = {"policy_id": "ops", "approved_by": "x", "agent_id": "bot"}


async def grow_tree(owner):
    """A chain of 50, each of which tightens its parent's policy, with the rest spread evenly below its links."""
    for n in range(LEVELS):
        await owner.create_org(f"org-{n}", parent=f"org-{n - 1}" if n else None)
        allowed = {"allow_actions": [*(f"action-{each}" for each in range(LEVELS - n)), "restart"], "agents": ["bot"]}
        await owner.put_org_policy(f"org-{n}", {"max_ttl_seconds": 500 - n, "denied_tools": [f"tool-{n}"], **allowed})
    rest = iter(range(LEVELS, ORGS))

    async def keep_going():
        for n in rest:
            await owner.create_org(f"org-{n}", parent=f"org-{n % (LEVELS - 1)}")

    await asyncio.gather(*(keep_going() for _ in range(16)))
    await owner.checkpoint()


async def sample(people, times):
    started = time.perf_counter()
    block = await people.gateway.authorize("restart", session=False, **ASK)
    times["Authorize"].append(time.perf_counter() - started)
    times["Redeem"].append(await timed(people.executor.redeem(block, "restart", agent_id="bot")))
    await asyncio.sleep(0.005)  # The auditor finishes with the last events.


def in_process(table, orgs):
    kernels, times = [Kernel(hmac_key="k") for _ in range(2)], [[], []]
    kernels[0].set_orgs(orgs)
    kernels[0].put_policy(POLICY | {"org": DEEPEST})
    kernels[1].put_policy(POLICY)
    for _ in range(5 * ROUNDS):
        for kernel, own in zip(kernels, times, strict=True):
            started = time.perf_counter()
            kernel.authorize("restart", **ASK)
            own.append(time.perf_counter() - started)
    ours, beside = (Times.of([each]) for each in times)
    table.add("Kernel.authorize", ours, beside, ours.p50 / beside.p50, at_most=SLOWDOWN_MAX)
    tree = OrgTree.of(orgs)
    for measure, call, most in [
        ("Effective policy, cached", partial(tree.effective, DEEPEST), 5e-6),
        ("Effective policy, cold", lambda: OrgTree(tree.orgs).effective(DEEPEST), 20e-3),
        ("Cycle check at depth 50", partial(tree.path_to, DEEPEST), 1e-3),
    ]:
        took = clocked(call, ROUNDS)
        table.add(f"{measure}, p99", took, f"{most * 1000:g} ms", took.p99 / most, at_most=1)


async def main():
    table = Table()
    async with running_rig() as large, running_rig() as plain:
        owner = large.people.operator
        print(f"Making {ORGS:,} organizations took {await timed(grow_tree(owner)):.0f} s")
        await owner.put_policy(POLICY | {"org": DEEPEST})
        await plain.people.operator.put_policy(POLICY)
        times = {large: defaultdict(list), plain: defaultdict(list)}
        for n in range(ROUNDS):
            for rig in (large, plain) if n % 2 else (plain, large):
                await sample(rig.people, times[rig])
        for measure in times[large]:
            ours, beside = (Times.of([times[rig][measure]]) for rig in (large, plain))
            table.add(measure, ours, beside, ours.p50 / beside.p50, at_most=SLOWDOWN_MAX)
        print(f"Suspending the root, with its effects, took {await timed(owner.suspend_org('org-0')):.2f} s")
        await owner.resume_org("org-0")
        orgs = [await owner.org(each.slug) for each in await owner.orgs()]
    in_process(table, orgs)
    table.save("orgs.json")


if __name__ == "__main__":
    asyncio.run(main())
