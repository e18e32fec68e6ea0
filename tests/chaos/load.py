"""The load of a fault run: clients that retry every call, and record each answer."""

import asyncio
import time
from collections import Counter
from contextlib import aclosing
from dataclasses import dataclass, field
from itertools import cycle

from bondgate import Gate, Refused, Unavailable
from bondgate.calls.answers import fetch
from bondgate_contracts.base.encoding import digest
from bondgate_deploy.bus.topology import admin_bus
from chaos.faults import MAX_AGE
from support.forgery import Forge
from support.samples import item, word

ACTIONS = {
    "policy_id": "ops",
    "allow_actions": ["restart", "wipe"],
    "require_approval_by": ["operator-1"],
    "approval_actions": ["wipe"],
    "approval_seconds": 3600,
}
ORDER_SECONDS = 600
ASK = {"policy_id": "ops", "approved_by": "chaos", "agent_id": "bot"}


@dataclass(frozen=True)
class Order:
    kind: str
    """`retire`, or what a recall names: `bond`, `item` or `phrase`."""
    purge: bool = False
    killed: bool = True
    """Its client dies as soon as the stream has it."""

    def __str__(self):
        return self.kind + " with purge" * self.purge + (" (killed)" if self.killed else "")


# The chains take these in turn, so that even a short run has them all.
ENDINGS = [
    *([Order(kind, purge)] for purge in (True, False) for kind in ("bond", "item", "phrase")),
    [Order("retire")],
    [Order("retire", killed=False), Order("phrase", purge=True)],
    [Order("bond", killed=False)],
    [],
]


@dataclass(eq=False)
class Acknowledged:
    """Everything that the clients were told about one bond."""

    sources: list
    session: str = None
    """The session that proposed it, unless its sources were named by hand."""
    mark: str = field(default_factory=lambda: f"xqmark{word()}")
    """A word that is in each of its items, and in no other bond."""
    bond: str = None
    races: bool = False
    """It was proposed while its source was being recalled, so it may have been stopped at any step."""
    approved: list = field(default_factory=list)
    reads: list = field(default_factory=list)
    uses: list = field(default_factory=list)
    """When a session that had read it asked to propose or to act, and was let."""
    refusals: set = field(default_factory=set)
    """Of reads and uses, once it had been live."""
    redemptions: list = field(default_factory=list)
    block: str = None
    orders: dict = field(default_factory=dict)
    """Each stored order that names it, with the time by which a client knew that it had taken effect."""
    slowest_order: float = 0
    confirmed: bool = False
    """The receiver confirmed its last order."""

    @property
    def items(self):
        return [item(f"i{n}", f"Report: finding {n} of {self.mark} holds.") for n in range(3)]

    def line(self):
        """Return this bond and all of its ancestors."""
        return {self}.union(*(each.line() for each in self.sources))


async def retry(call, *, while_refused=()):
    async with asyncio.timeout(240):
        while True:
            try:
                return await call()
            except Refused as refusal:
                if refusal.reason not in while_refused:
                    raise
            except Unavailable:
                pass
            await asyncio.sleep(0.1)


async def outcome(call, **options):
    try:
        await retry(call, **options)
    except Refused as refusal:
        return refusal.reason
    return "done"


async def story(people, size, ending, random):
    """A chain of bonds, in which the fourth closes a diamond, and the orders that end one of them."""
    chain = []
    for place in range(size):
        told = Acknowledged(chain[-1:] + chain[-3:-2], word() if place and random.random() < 0.5 else None)
        for source in told.sources if told.session else ():
            await retry(lambda source=source, told=told: read(people, source, told.session))
        await release(people, told, random)
        chain.append(told)
    place, racers = random.randrange(max(size - 1, 1)), []
    target, reached = chain[place], chain[place:]
    for order in ending:
        if order.purge:
            await quote(people, chain[-1])
        if order.kind == "retire":
            await give(people, order, target)
        else:
            racers.append(Acknowledged([chain[-1]], random.choice([chain[-1].bond, None]), races=True))
            await asyncio.gather(give(people, order, target), race(people, racers[-1], random.uniform(0, 0.1)))
        await try_again(people, reached + [each for each in racers if each.bond], order)
    for told in chain[:place] if ending else ():
        await try_to_read(people, told)
    return chain + racers


async def propose(people, told):
    named = [] if told.session else [each.bond for each in told.sources]
    told.bond = await people.submit(*told.items, idempotency_key=told.mark, session=told.session, derived_from=named)


async def release(people, told, random):
    chosen, acts, forges = random.sample(told.items, 2), *(random.random() < share for share in (0.3, 0.1))
    await retry(lambda: propose(people, told))
    if forges:
        await forge(people.home, told, people)
    answer = await outcome(lambda: people.operator.approve(told.bond, [each.id for each in chosen]))
    assert answer in ("done", "already_decided"), answer  # The second, if the first reply was lost.
    told.approved = [each.text for each in told.items if each in chosen]
    await retry(lambda: read(people, told, told.bond), while_refused=["unknown_bond"])
    if acts:
        block = await retry(lambda: people.gateway.authorize("restart", session=told.bond, **ASK))
        told.block = block.binding.block_id
        redeeming = [outcome(lambda: people.executor.redeem(block, "restart", agent_id="bot")) for _ in range(2)]
        told.redemptions = await asyncio.gather(*redeeming)


async def race(people, told, delay):
    await asyncio.sleep(delay)
    answer = await outcome(lambda: propose(people, told))
    if answer != "done":
        assert answer == ("session_tainted" if told.session else "revoked"), answer
        return
    answer = await outcome(lambda: people.operator.approve(told.bond, "all"))
    assert answer in ("done", "already_decided", "text_erased"), answer
    told.approved = [each.text for each in told.items]


async def quote(people, told):
    """Put the text in the arguments of an action that waits for an operator."""
    arguments = {"because": told.approved[0]}
    answer = await outcome(lambda: people.gateway.authorize("wipe", session=told.bond, arguments=arguments, **ASK))
    assert answer == "approval_pending", answer


def call_for(operator, order, told):
    held = next(each for each in told.items if each.text == told.approved[0])
    if order.kind == "retire":
        return operator.retire(told.bond)
    if order.kind == "bond":
        return operator.revoke(told.bond, purge=order.purge)
    if order.kind == "item":
        return operator.revoke_item(digest(held), purge=order.purge)
    return operator.revoke_text(held.text.removeprefix("Report: ").upper(), purge=order.purge)


async def give(people, order, told):
    """Give an order. If its client is killed, a reader watches for the effect."""
    told.confirmed, started = False, time.monotonic()
    if order.killed:
        await retry(lambda: killed_once_stored(people.home, order, told))
        awaited, deadline = "retired" if order.kind == "retire" else "revoked", time.monotonic() + ORDER_SECONDS
        while await try_to_read(people, told) != awaited:
            if time.monotonic() > deadline:  # No bound has begun, since nobody has been told that it took effect.
                raise AssertionError(f"the order `{order}` for {told.bond} has had no effect in {ORDER_SECONDS} s")
            await asyncio.sleep(0.25)
    else:
        told.confirmed = not (await retry(lambda: call_for(people.operator, order, told))).unconfirmed
    told.orders[order] = time.time()
    told.slowest_order = max(told.slowest_order, time.monotonic() - started)


async def killed_once_stored(home, order, told):
    """A client of its own is cancelled at the stream's acknowledgement, and its connection is closed."""
    async with aclosing(Gate(home, "operator-1")) as operator:
        store = operator._bus.store

        async def store_and_die(subject, data):
            await store(subject, data)
            raise asyncio.CancelledError

        operator._bus.store = store_and_die
        client = asyncio.create_task(call_for(operator, order, told))
        await asyncio.wait([client])
        if not client.cancelled():
            raise client.exception() or AssertionError("the client was not killed")


async def try_again(people, reached, order):
    """Read each bond, and have the last one's reader go on. After a recall, what works is tried past the bound too."""

    async def anything_works():
        answers = [await try_to_read(people, told) for told in reached]
        last = next(told for told in reversed(reached) if not told.races)
        answers.append(await use(last, lambda: people.gateway.authorize("restart", session=last.bond, **ASK)))
        answers.append(await use(last, lambda: people.submit(session=last.bond)))
        return "done" in (answers[:1] if order.kind == "retire" else answers)

    if await anything_works():
        await asyncio.sleep(MAX_AGE)
        await anything_works()


async def use(told, call):
    async def timed():
        started = time.time()
        await call()
        told.uses.append(started)

    if (answer := await outcome(timed)) != "done":
        told.refusals.add(answer)
    return answer


async def try_to_read(people, told):
    if (answer := await outcome(lambda: read(people, told, word()))) != "done":
        told.refusals.add(answer)
    return answer


async def read(people, told, session):
    started = time.time()
    context = await people.gateway.read(told.bond, session=session)
    told.reads.append((started, [each.text for each in context.items]))


async def forge(home, told, people):
    """A thief with the signer's key gets in first, with a real approval and an edited item."""
    forged = Forge(home.identity, home.policy(None))
    forged.candidate = (await retry(lambda: fetch(people.operator, told.bond))).held.candidate
    forged.bond_id, forged.manifest = told.bond, forged.candidate.manifest
    delivery = forged.delivery([forged.approval(positions=[0])], forged.edited(text="Never approved.")[:1])
    async with aclosing(admin_bus(home)) as bus:
        await retry(lambda: bus.store(delivery.subject, home.identity("signer").encode(delivery)))


async def push(people, bonds, random, at_once=16):
    """Proposals that race a recall, or that follow a retirement, come on top of `bonds`."""
    await retry(lambda: people.operator.put_policy(ACTIONS))
    plans, endings = [], cycle(ENDINGS)
    while bonds:
        plans.append((size := min(bonds, random.randint(1, 4)), next(endings), type(random)(random.random())))
        bonds -= size
    waiting = with_progress(plans)

    async def user():
        return [told for plan in waiting for told in await story(people, *plan)]

    return [told for each in await asyncio.gather(*(user() for _ in range(at_once))) for told in each]


def with_progress(plans):
    started = time.monotonic()
    for number, plan in enumerate(plans, 1):
        if number % 100 == 0:
            print(f"Chain {number:,} of {len(plans):,} starts after {time.monotonic() - started:.0f} s", flush=True)
        yield plan


def summary(history):
    done = Counter(str(order) for told in history for order in told.orders)
    for told in history:
        if told.races:
            done.update(["races", "races refused"] if told.bond is None else ["races"])
            done["races served"] += bool(told.reads)
        elif told.sources:
            done["derived by a session" if told.session else "derived by hand"] += 1
            orders = [order for each in told.line() - {told} for order in each.orders]
            done["descendants recalled"] += any(order.kind != "retire" for order in orders)
    done["seconds for the slowest order"] = round(max(told.slowest_order for told in history))
    return +done
