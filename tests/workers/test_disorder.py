"""Seeded disorder through real workers, with their real stores and a real OPA.

The tests stand in for the bus and the clock: they reorder, repeat and lose messages, restart workers, and step time.
`World` has leases and blocks, at a receiver and the authorizer. `Lineage` has derivation and recall, at every worker
that decides anything.
"""

import random
import time
from collections import Counter
from contextlib import aclosing, suppress

import pytest

from bondgate import BondgateError, Refused
from bondgate_contracts.actions.arguments import arguments_digest
from bondgate_contracts.actions.blocks import Action
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import Ask, Authorize, PutActionPolicy, Redeem
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.bonds.approvals import Approval
from bondgate_contracts.bonds.candidate import Candidate
from bondgate_contracts.bonds.delivery import Delivery
from bondgate_contracts.bonds.lineage import RegisterOrigins
from bondgate_contracts.bonds.orders import AwaitOrder, Recall
from bondgate_contracts.bonds.queries import Approve, GetCandidate, ModelSession, Read
from bondgate_contracts.bonds.quorum import Reviewed
from bondgate_contracts.bonds.revocation import Entry, RevocationLog
from bondgate_contracts.identity.signatures import Verified
from bondgate_workers.authorizer import Authorizer
from bondgate_workers.receiver import Receiver
from bondgate_workers.runtime.config import WorkerConfig
from chaos.model import Bond, Model, Order
from chaos.simulation import WORKERS, Killed, Simulation, cut_waits_short
from support.forgery import Forge
from support.samples import fails, item

MAX_AGE, LEASE = 10, 40
ACTION = Action("bot", "restart", arguments_digest("{}"))
STEPS = {
    "issue": 3,
    "deliver": 10,
    "read": 20,
    "revoke": 2,
    "status": 16,
    "wait": 8,
    "step": 2,
    "restart": 1,
    "act": 10,
}


class World:
    def __init__(self, home, opa, seed):
        self.home, self.opa, self.random = home, opa, random.Random(seed)
        self.now, self.error = time.time(), 0  # The true time, and how far the workers' clock is from it.
        self.log, self.statuses, self.deliveries, self.blocks = RevocationLog(0), [], [], []
        self.revoked_at, self.known, self.first_lease, self.expired = {}, set(), {}, set()
        self.reads, self.redeemed, self.seen = {}, set(), Counter()
        self.workers = []

    async def restart(self):
        await self.aclose()
        sites = [
            WorkerConfig(self.home, name, lambda: None, lambda: self.now + self.error, 0)
            for name in ("receiver-1", "authorizer")
        ]
        self.workers = self.receiver, self.authorizer = Receiver(sites[0]), Authorizer(sites[1])
        self.receiver.opa = self.opa
        self.authorizer.bus.ask = lambda _worker, query, timeout: self.receiver.reads.check_session(query, None)
        for worker in self.workers:
            await worker.start()

    async def aclose(self):
        for worker in self.workers:
            await worker.store.close()

    async def issue(self):
        """A new bond, or a stolen signer's key giving an old one a new lease."""
        if self.deliveries and self.random.random() < 0.3:
            forge = self.random.choice(self.deliveries)[0]
        else:
            forge = Forge(self.home.identity, self.home.policy(None), now=int(self.now))
        delivery = forge.delivery(issued_at=int(self.now), expires_at=int(self.now) + LEASE)
        self.deliveries.append((forge, Verified(delivery, self.home.identity("signer").sign(delivery))))

    async def deliver(self):
        _, received = self.recent(self.deliveries)
        await self.receiver.handle(received)
        assert received.message.about not in self.first_lease
        self.first_lease[received.message.about] = received.message.envelope.capsule.expires_at

    async def revoke(self):
        bond = self.recent(self.deliveries)[0].bond_id
        if self.revoked_at.setdefault(bond, self.now) == self.now and bond not in self.log.targets:
            self.log.extend([Entry(len(self.log.entries) + 1, bond)])

    async def status(self):
        after = self.random.choice([0, 0, len(self.log.entries)])
        self.statuses.append(self.log.describe("revocation", after=after, now=self.now))
        status = self.statuses[-1] if self.random.random() < 0.8 else self.random.choice(self.statuses)
        for worker in self.workers:
            await worker.revocations.apply(status)
        self.known |= {entry.target for entry in status.entries}

    async def wait(self):
        self.now += self.random.choice([0.5, 1, 3, 12])

    async def step(self):
        self.error = self.random.choice([0, 0, 0, -60, -4, 4, 60])

    async def read(self):
        bond, session = self.recent(self.deliveries)[0].bond_id, self.session()
        try:
            context = await self.receiver.reads.read(
                Read(ModelSession("bot", session), bond), self.home.participant("gateway-1")
            )
        except BondgateError as error:
            self.expired |= {bond} if error.reason == "expired" else set()
            raise
        assert self.now + self.error < context.expires_at == self.first_lease[bond]
        assert self.now < context.expires_at + MAX_AGE + abs(self.error)
        assert bond not in self.expired
        self.require_clean([bond, *self.reads.get(session, ())])
        self.reads.setdefault(session, set()).add(bond)

    async def act(self):
        if self.blocks and self.random.random() < 0.5:
            block = self.recent(self.blocks)
            await self.authorizer.redeem(Redeem(block, ACTION), self.home.participant("executor-1"))
            assert block.binding.block_id not in self.redeemed
            self.redeemed.add(block.binding.block_id)
        else:
            query = Authorize(Ask("restart", "p", "bot", "me"), "{}", self.session())
            self.blocks.append(block := await self.authorizer.authorize(query, self.home.participant("gateway-1")))
        self.require_clean(self.reads.get(block.binding.session, ()))

    def require_clean(self, bonds):
        """None is known to be revoked, or was revoked longer ago than G5 allows with these clocks."""
        for bond in bonds:
            assert bond not in self.known
            assert self.now <= self.revoked_at.get(bond, self.now) + MAX_AGE + max(0, -self.error)

    def session(self):
        return f"s{len(self.deliveries) // 3 + self.random.randrange(2)}"

    def recent(self, things):
        return self.random.choice(things[-4:] if self.random.random() < 0.8 else things)


@pytest.mark.parametrize("seed", range(6))
async def test_g4_g5_g9_no_disorder_serves_or_authorizes_what_has_ended(home, opa, seed):
    world = World(home, opa, seed)
    await world.restart()
    policy = ActionPolicy("p", allow_actions=["restart"])
    await world.authorizer.revocations.apply(world.log.describe("revocation", after=0, now=world.now))
    await world.authorizer.action_policies.put(PutActionPolicy(policy), home.participant("operator-1"))
    try:
        for step in ["issue", *world.random.choices(list(STEPS), list(STEPS.values()), k=1500)]:
            try:
                await getattr(world, step)()
                world.seen[step] += 1
            except BondgateError as error:
                world.seen[error.reason] += 1
    finally:
        await world.aclose()
    outcomes = {
        "read",
        "act",
        "revoked",
        "expired",
        "replayed",
        "session_tainted",
        "revocation_stale",
        "already_redeemed",
    }
    assert outcomes <= set(world.seen)


# Derivation, retiring and recall

FOLLOWERS = [name for name in WORKERS if name != "revocation"]
LINEAGE_STEPS = {
    "propose_afresh": 3,
    "propose_from_session": 4,
    "propose_by_hand": 3,
    "race": 1.5,
    "renew": 1,
    "approve": 10,
    "deliver": 50,
    "publish": 12,
    "read": 26,
    "act": 6,
    "recall": 2.5,
    "tick": 2,
    "announce": 8,
    "wait": 3,
    "step": 1,
    "restart": 2,
}
ORDERS = [(kind, purge) for purge in (False, True) for kind in ("bond", "item", "phrase")] + [("retire", False)] * 3
OUTCOMES = {
    "read two hops down",
    "read below a retired bond",
    "read: revoked",
    "read: retired",
    "read: session_tainted",
    "read: revocation_stale",
    "acted",
    "act: session_tainted",
    "proposed from a retired bond",
    "propose_from_session: session_tainted",
    "propose_by_hand: revoked",
    "revoked before RegisterSources",
    "revoked before Candidate",
    "renewed",
    "order held up",
}


class Lineage:
    """Users' steps and the bus's, with each answer compared with the model. `seen` counts what has happened."""

    def __init__(self, home, opa, seed):
        self.random, self.model, self.seen = random.Random(seed), Model(), Counter()
        self.bus = Simulation(home, opa, self.random, self.on_stored, self.on_taken)
        roles = ("service", "operator", "gateway", "executor")
        self.service, self.operator, self.gateway, self.executor = (self.bus.gate(f"{role}-1") for role in roles)
        self.manifests, self.pending, self.standing, self.blocks, self.open_orders = {}, [], [], [], []
        self.proposing = None

    async def start(self):
        await self.bus.start()
        await self.settle()
        await self.operator.put_policy({"policy_id": "p", "allow_actions": ["restart"], "max_ttl_seconds": 3600})

    async def aclose(self):
        await self.bus.aclose()

    async def run(self, steps):
        self.bus.loss = 0.2
        for step in self.random.choices(list(LINEAGE_STEPS), list(LINEAGE_STEPS.values()), k=steps):
            try:
                await getattr(self, step)()
            except BondgateError as error:
                self.seen[f"{step}: {error.reason}"] += 1
            await self.note_acknowledgements()

    # What the bus shows

    def on_stored(self, message):
        bonds = self.model.bonds
        if isinstance(message, Candidate):
            bonds[message.about] = Bond(message.about, message.items, list(self.proposing))
            self.manifests[message.about] = message.manifest
        elif isinstance(message, RegisterOrigins):  # A purge can stop the bond before its `Reviewed` is sent.
            bonds[message.bond_id].sources += [bonds[origin] for origin in message.origins]
        elif isinstance(message, Reviewed) and message.grounds.precedents:
            bonds[message.about].sources += [bonds[each.origin] for each in message.grounds.precedents]
            self.seen["renewed"] += 1
        elif isinstance(message, Delivery):
            bonds[message.about].delivered |= {each.text for each in message.envelope.capsule.state}

    def on_taken(self, message):
        if isinstance(message, Candidate) and not (bond := self.model.bonds[message.about]).arrived:
            bond.arrived = True
            self.pending.append(bond)
        for order in self.model.orders:
            if order.message == message and order.kind in ("bond", "retire") and order.at is None:
                order.at, order.log_length = self.bus.now, self.bus.log_length("revocation")
            elif order.message == message and order not in self.open_orders:
                self.open_orders.append(order)

    async def note_acknowledgements(self):
        """Look at what a client that had lived would be told of each recall of a text."""
        for order in [each for each in self.open_orders if each.at is None]:
            if (progress := await self.progress_of(order)).bonds is not None:
                order.at, order.log_length = self.bus.now, progress.log_length
            else:
                self.seen["order held up"] += 1

    async def progress_of(self, order):
        worker, query = self.bus.workers["revocation"], AwaitOrder(order.message.order.digest)
        return await worker.handlers()[AwaitOrder](query, worker.home.participant("operator-1"))

    # The bus's steps

    async def deliver(self):
        if self.bus.waiting:
            await self.bus.deliver(self.random.choice(self.bus.waiting))

    async def publish(self):
        await self.bus.publish("reviewer")

    async def tick(self):
        await self.bus.tick(self.random.choice(["reviewer", "receiver-1", "authorizer"]))

    async def announce(self):
        """Most workers hear the newest status. Some hear an old one, or none."""
        await self.bus.tick("revocation")
        for name in FOLLOWERS:
            if (luck := self.random.random()) < 0.7:
                await self.bus.announce(self.bus.statuses[-1] if luck < 0.6 else self.recent(self.bus.statuses), name)

    async def wait(self):
        self.bus.now += self.random.choice([0.5, 1, 1, 3, 3, 12])

    async def step(self):
        self.bus.errors.clear()
        self.bus.errors[self.random.choice(FOLLOWERS)] = self.random.choice([0, 0, -60, -4, 4, 60])

    async def restart(self):
        await self.bus.restart(self.random.choice([*WORKERS, "revocation", "reviewer"]))

    async def settle(self, late=()):
        """The disorder ends, and the workers finish without any client. Messages of the class `late` stay behind."""
        self.bus.loss, self.bus.errors = 0, Counter()
        for _ in range(10):
            self.bus.now += 1
            await self.bus.tick("revocation")
            for name in FOLLOWERS:
                await self.bus.announce(self.bus.statuses[-1], name)
            await self.bus.tick("reviewer")
            await self.bus.publish("reviewer")
            for waiting in [each for each in self.bus.waiting if not isinstance(each.message, late)]:
                await self.bus.deliver(waiting)
            await self.note_acknowledgements()
        assert late or not self.bus.waiting

    # The users' steps

    async def propose(self, items=None, *, session=None, named=()):
        """The revocation worker is asked, so an acknowledged revocation stops a proposal at once, with no bound."""
        self.proposing = sources = [*self.model.reads.get(session, ()), *named]
        earlier, ended = len(self.model.bonds), self.acknowledged(sources)
        try:
            bond = await self.service.submit(
                items or self.new_items(), session=session, derived_from=[each.id for each in named]
            )
        except Refused as refusal:
            assert refusal.reason == ("session_tainted" if session else "revoked")
            assert self.model.may_be_revoked(sources)
            assert len(self.model.bonds) == earlier, "a refused proposal was published"
            raise
        assert not ended, "a proposal was taken after its source's revocation"
        self.seen["proposed from a retired bond"] += any(
            order.at for each in sources for order in self.model.retiring(each)
        )
        return self.model.bonds[bond]

    async def propose_afresh(self):
        await self.propose()

    async def propose_from_session(self):
        await self.propose(session=self.session())

    async def propose_by_hand(self):
        if sources := self.delivered():
            await self.propose(named=[self.recent(sources) for _ in range(2)])

    async def renew(self):
        if self.standing:
            await self.propose(self.recent(self.standing).items)

    async def race(self):
        """The source is revoked in mid-proposal: after the receiver has vouched for the session, or one step later."""
        if not (clean := [each for each in self.delivered()[-12:] if not self.model.may_be_revoked([each])]):
            return
        source, session = self.recent(clean), f"racer {self.seen.total()} {len(self.model.reads)}"
        moment = min(["RegisterSources", "Candidate"], key=lambda each: self.seen[f"revoked before {each}"])
        await self.read(source, session)

        async def revoke():
            await self.order("bond", source, purge=self.random.random() < 0.5)
            await self.bus.deliver(self.bus.waiting[-1])
            self.seen[f"revoked before {moment}"] += 1

        self.service._bus.before_next[moment] = revoke
        try:
            await self.propose(session=session)
        finally:
            self.service._bus.before_next.clear()
        assert moment == "Candidate", "a proposal was taken after its source's revocation"

    async def approve(self, bond=None, positions=None, *, stands=None):
        if not self.pending:
            return
        self.pending.remove(bond := bond or self.random.choice(self.pending))
        positions = positions or self.random.choice([[0, 1], [0, 1], [0]])
        stands, now = self.random.random() < 0.3 if stands is None else stands, int(self.bus.now)
        policy, not_after = self.bus.home.policy(None).digest, now + 3600 if stands else None
        approval = Approval("operator-1", self.manifests[bond.id].digest, now, policy, positions, not_after=not_after)
        await self.operator._ask("reviewer", Approve(bond.id, self.operator._identity.sign(approval)))
        declined = bond.texts - {bond.items[position].text for position in positions}
        bond.declined = {text for text in declined if not any(order.matches([text]) for order in self.model.orders)}
        self.standing += [bond] * stands

    async def read(self, bond=None, session=None):
        if not self.delivered():
            return
        bond, session = bond or self.recent(self.delivered()), session or self.session()
        before = self.model.reads.setdefault(session, [])
        try:
            context = await self.gateway.read(bond.id, agent="bot", session=session)
        except Refused as refusal:
            self.require_grounds(refusal, bond, before)
            raise
        assert {each.text for each in context.items} <= bond.delivered
        self.require_within_bound([*self.model.revoking([bond, *before]), *self.model.retiring(bond)])
        self.seen["read two hops down"] += any(each.sources for each in bond.sources)
        self.seen["read below a retired bond"] += any(self.model.retiring(each) for each in bond.line()[1:])
        before.append(bond)

    async def act(self):
        block = self.recent(self.blocks) if self.blocks and self.random.random() < 0.5 else None
        read = self.model.reads.get(session := block.binding.session if block else self.session(), [])
        try:
            if block:
                self.blocks.remove(block)
                await self.executor.redeem(block, "restart", agent_id="bot")
            else:
                ask = {"policy_id": "p", "approved_by": "me", "agent_id": "bot", "session": session}
                self.blocks.append(await self.gateway.authorize("restart", **ask))
        except Refused as refusal:
            self.require_grounds(refusal, None, read)
            raise
        self.require_within_bound(self.model.revoking(read))
        self.seen["acted"] += bool(block and read)

    async def recall(self):
        """Go through the kinds in turn, so that every run has them all."""
        if arrived := [each for each in self.model.bonds.values() if each.arrived]:
            kind, purge = ORDERS[self.seen["ordered"] % len(ORDERS)]
            bond = self.recent(self.delivered() if self.delivered() and self.random.random() < 0.8 else arrived)
            bond = self.random.choice([each for each in bond.line()[:3] if each.arrived])
            text = self.random.choice(bond.items).text
            await self.order(kind, {"item": text, "phrase": text.partition(": ")[2][:-1]}.get(kind, bond), purge=purge)
            self.seen["ordered"] += 1

    async def order(self, kind, target, *, purge=False):
        known = [each for each in self.model.bonds.values() if each.arrived]
        with pytest.raises(Killed) as killed:
            if kind == "retire":
                await self.operator.retire(target.id)
            elif kind == "bond":
                await self.operator.revoke(target.id, force=True, purge=purge)
            elif kind == "item":
                held = next(each for bond in known for each in bond.items if each.text == target)
                await self.operator.revoke_item(digest(held), purge=purge)
            else:
                await self.operator.revoke_text(target.upper(), purge=purge)
        self.model.orders.append(Order(kind, target, purge, known, *killed.value.args))

    # The checks

    def acknowledged(self, bonds):
        return [order for order in self.model.revoking(bonds) if order.at]

    def require_within_bound(self, orders):
        """The receiver could not yet confirm any of these orders, and none is older than G5 allows with its clock."""
        for order in (each for each in orders if each.at):
            assert self.bus.log_length("receiver-1") < order.log_length, "it has ended, and the receiver knows"
            assert self.bus.now <= order.at + MAX_AGE + max(0, -self.bus.errors["receiver-1"]), "it is past the bound"

    def require_grounds(self, refusal, bond, read):
        """Nothing outside a recall's reach is stopped. A retirement reaches no descendant and no session."""
        if refusal.reason == "session_tainted":
            assert self.model.may_be_revoked(read)
        elif refusal.reason == "revoked":
            assert self.model.may_be_revoked([bond])
        elif refusal.reason == "retired":
            assert self.model.retiring(bond)

    async def require_all_done(self):
        await self.settle()
        for order in self.model.orders:
            assert order.at, "the order was never carried out"
            if isinstance(order.message, Recall):
                progress = await self.progress_of(order)
                assert (progress.is_done, progress.failure) == (True, None)
        for session, read in self.model.reads.items():
            if self.model.revoking(read):
                with fails("session_tainted"):
                    await self.propose(session=session)
            elif not self.model.may_be_revoked(read):
                await self.gateway.bonds(agent="bot", session=session)
        for bond in list(self.model.bonds.values()):
            await self.require_fate(bond)

    async def require_fate(self, bond):
        if orders := self.model.revoking([bond]):
            with fails("revoked"):
                await self.gateway.read(bond.id, session="never served")
            self.seen["descendant ended"] += not any(order.must_revoke(bond) for order in orders)
        else:
            with suppress(Refused):
                await self.read(bond, f"last reader of {bond.id}")
                self.seen["left live"] += 1
        if self.model.must_be_erased(bond):
            with fails("text_erased"):
                await self.operator._ask("reviewer", GetCandidate(bond.id))
            self.seen["erased"] += 1

    # Choices

    def new_items(self):
        """One text is the bond's own. The other is a fact that a few bonds share, under one heading or another."""
        number, heading = len(self.model.bonds), self.random.choice(["Ferries", "Piers"])
        shared = f"{heading}: the pier {number // 3 + self.random.randrange(2)} is closed."
        return self.random.sample([item("own", f"Report: the ferry {number} is late."), item("shared", shared)], 2)

    def delivered(self):
        return [each for each in self.model.bonds.values() if each.delivered]

    def session(self):
        return f"s{len(self.model.bonds) // 3 + self.random.randrange(2)}"

    def recent(self, things):
        return self.random.choice(things[-6:] if self.random.random() < 0.85 else things)


@pytest.fixture
async def world(home, opa, monkeypatch, request):
    cut_waits_short(monkeypatch)
    async with aclosing(Lineage(home, opa, seed=getattr(request, "param", 0))) as made:
        await made.start()
        yield made


@pytest.mark.parametrize("world", range(4), indirect=True)
async def test_g10_no_disorder_serves_a_descendant_or_leaves_an_order_undone(world):
    await world.run(1200)
    for _ in range(60):  # A change in the workers' calls reshuffles a seed, so go on until everything has happened.
        if OUTCOMES - set(+world.seen):
            await world.run(100)
    await world.require_all_done()
    assert world.seen["ordered"] >= len(ORDERS)
    assert not {*OUTCOMES, "descendant ended", "erased", "left live"} - set(+world.seen)


async def released(world, positions=(0, 1), *, stands=False, **sources):
    bond = await world.propose(**sources)
    await world.settle()
    await world.approve(bond, list(positions), stands=stands)
    await world.settle()
    await world.read(bond, f"first reader of {bond.id}")
    return bond


async def test_g10_a_phrase_is_recalled_from_a_live_bond_whose_declined_item_was_purged(world):
    bond = await released(world, [0], items=[item("a", "Ferries: the pier is closed."), item("b", "It is a secret.")])
    await world.order("item", "It is a secret.", purge=True)
    await world.settle()
    await world.read(bond, "no model got the declined item")

    await world.order("phrase", "the pier is closed")
    await world.settle()
    with fails("revoked"):
        await world.gateway.read(bond.id)


async def test_g10_a_renewal_is_held_until_the_revocation_worker_has_its_edge_even_across_a_restart(world):
    origin = await released(world, stands=True)
    world.bus.unanswered = RegisterOrigins
    renewal = await world.propose(origin.items)
    await world.settle()
    with fails("unknown_bond"):
        await world.gateway.read(renewal.id)

    await world.bus.restart("reviewer")
    world.bus.unanswered = ()
    await world.settle()
    derived = await released(world, named=[renewal])
    await world.order("bond", origin)
    await world.settle()
    for bond in (origin, renewal, derived):
        with fails("revoked"):
            await world.gateway.read(bond.id)


async def test_g10_a_renewal_two_hops_down_ends_with_the_origin(world):
    old, new = item("old"), item("new")
    origin = await released(world, [0], items=[old], stands=True)
    amended = await released(world, items=[old, new], stands=True)
    renewal = await world.propose([new])
    await world.settle()
    await world.read(renewal, "reads the renewal")
    assert renewal.line() == [renewal, amended, origin]

    await world.order("bond", origin)
    await world.settle()
    for bond in (origin, amended, renewal):
        with fails("revoked"):
            await world.gateway.read(bond.id)


@pytest.mark.parametrize("kind", ["phrase", "item"])
async def test_g10_a_purge_erases_a_bond_that_was_still_on_its_way_to_the_reviewer(world, kind):
    """As when a reviewer is killed with the candidate in hand, and gets it again five seconds later."""
    late = await world.propose([text := item("a", "Ferries: the pier is closed.")])
    with pytest.raises(Killed):
        await (
            world.operator.revoke_text("the pier is closed", purge=True)
            if kind == "phrase"
            else world.operator.revoke_item(digest(text), purge=True)
        )
    await world.settle(late=Candidate)
    await world.settle()
    with fails("text_erased"):
        await world.operator._ask("reviewer", GetCandidate(late.id))


async def test_g10_a_candidate_that_is_stuck_delays_neither_a_recall_nor_the_erasure_of_other_bonds(world):
    bond = await released(world, [0], items=[item("a", "Ferries: the pier is closed.")])
    await world.propose()
    await world.order("phrase", "the pier is closed", purge=True)
    await world.settle(late=Candidate)
    with fails("revoked"):
        await world.gateway.read(bond.id)
    with fails("text_erased"):
        await world.operator._ask("reviewer", GetCandidate(bond.id))
    assert not (await world.progress_of(world.model.orders[0])).is_done
