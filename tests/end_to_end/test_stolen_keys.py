"""An attacker runs the bus, and holds the real keys of a service, the reviewer, the filter and the signer."""

import asyncio
import time

import msgspec
import pytest
from msgspec.structs import replace

from bondgate.calls.answers import fetch
from bondgate_contracts.base.encoding import digest, sha256
from bondgate_contracts.base.packing import unpack
from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.wire import subjects
from support.forgery import Forge, stranger
from support.samples import fails, item, made_up_token, unwrapped, word
from support.sealing import seen_by
from support.stores import run_sql, stored_bytes


@pytest.fixture
def forge(live):
    return lambda *items, **options: Forge(live.home.identity, live.home.policy("starter"), list(items), **options)


@pytest.fixture
def refusal(people, inject):
    """Send a message, and return the code under which `worker` refuses it."""

    async def send(message, worker="receiver-1"):
        start = await people.trail_end()
        await inject(message)
        return (await people.event(start, "denied", by=worker, bond_id=message.about)).fact.code

    return send


ATTEMPTS = {
    "no approval": lambda f: ([], None),
    "an unapproved item added": lambda f: ([f.approval(positions=[0])], None),
    "an approved item edited": lambda f: ([f.approval()], f.edited(text="Delete every replica.")),
    "approvals by the stolen keys": lambda f: (
        [f.approval(name) for name in ("service-1", "reviewer", "policy-filter", "signer")],
        None,
    ),
    "an operator's name on a stolen key": lambda f: ([f.approval(signed_by=f.key_of("reviewer"))], None),
}


@pytest.mark.parametrize("attempt", ATTEMPTS)
async def test_g1_stolen_pipeline_keys_get_nothing_admitted(people, forge, refusal, attempt):
    forged = forge()
    approvals, disclosures = ATTEMPTS[attempt](forged)
    assert await refusal(forged.clearance(approvals, disclosures), "signer") == "bad_evidence"
    assert await refusal(forged.delivery(approvals, disclosures)) == "bad_evidence"
    with fails("unknown_bond"):
        await people.gateway.read(forged.bond_id)


async def test_g1_a_stolen_reviewer_key_passes_no_filter(forge, refusal):
    forged = forge()
    assert await refusal(forged.reviewed([]), "policy-filter") == "invalid_review"
    edited = forged.reviewed([forged.approval()], forged.edited(text="Other."))
    assert await refusal(edited, "policy-filter") == "invalid_candidate"


async def test_g1_a_forgery_does_not_block_the_real_bond(people, forge, refusal, inject):
    forged = forge()
    await inject(forged.candidate)
    assert await refusal(forged.delivery([])) == "bad_evidence"
    await people.operator.approve(forged.bond_id, "all")
    assert (await people.operator.wait(forged.bond_id)).state == "live"


async def test_g1_a_rejection_is_a_veto(people, forge, refusal, inject):
    forged = forge()
    await inject(forged.candidate)
    await people["operator-2"].reject(forged.bond_id, "No.")
    await people.operator.revoke(await people.submit())  # Once this is confirmed, the rejection has arrived too.
    assert await refusal(forged.delivery()) == "revoked"


async def test_g1_the_operator_signs_only_what_the_service_committed_to(people, live):
    bond = await people.submit(item(text="The harmless words."))
    await people.operator.show(bond)
    of_bond = "WHERE bond = (SELECT number FROM bonds WHERE id = ?)"
    ((stored,),) = run_sql(live.home, "reviewer", f"SELECT candidate FROM candidates {of_bond}", bond)
    changed = unpack(stored).replace(b"harmless", b"changed")
    run_sql(live.home, "reviewer", f"UPDATE candidates SET candidate = ? {of_bond}", changed, bond)
    with fails("invalid_candidate", "not the one in the manifest"):
        await people.operator.approve(bond, "all")


DENIALS = {
    "bad_signature": lambda f: f.delivery(issuer=stranger("signer")),
    "not_yet_valid": lambda f: f.delivery(issued_at=f.now + 100),
    "expired": lambda f: f.delivery(issued_at=f.now - 100, expires_at=f.now - 1),
    "lease_too_long": lambda f: f.delivery(expires_at=f.now + 3601),
    "audience_mismatch": lambda f: f.delivery(audience="vendor"),
    "purpose_mismatch": lambda f: f.delivery(purpose="other"),
    "policy_mismatch": lambda f: f.delivery(policy_digest="0" * 64),
    "state_mismatch": lambda f: f.delivery(disclosures=f.candidate.disclosures[::-1]),
}


@pytest.mark.parametrize("code", DENIALS)
async def test_each_denial_has_its_code(people, forge, refusal, code):
    forged = forge()
    assert await refusal(DENIALS[code](forged)) == code
    with fails("unknown_bond"):
        await people.gateway.read(forged.bond_id)


async def test_a_misshapen_envelope_is_invalid(people, forge, inject):
    start = await people.trail_end()
    await inject(forge().delivery(state=[]))
    assert (await people.event(start, "dropped", by="receiver-1")).fact.code == "invalid_envelope"


@pytest.mark.parametrize(
    "bad", [lambda: item("b", made_up_token()), lambda: item("b", labels=["technical", "private"])]
)
async def test_g3_one_item_against_the_receivers_policy_refuses_all(people, forge, refusal, bad):
    forged = forge(item("a"), bad())
    assert await refusal(forged.delivery()) == "policy_rejected"
    with fails("unknown_bond"):
        await people.gateway.read(forged.bond_id)


async def test_g4_nothing_extends_or_revives_a_lease(people, live, forge, refusal, inject):
    forged = forge()
    await inject(forged.candidate)
    await inject(forged.delivery(expires_at=int(time.time()) + 6))
    expires_at = (await people.event(0, "admitted", bond_id=forged.bond_id)).fact.expires_at
    assert await refusal(forged.delivery()) == "replayed"
    await asyncio.sleep(expires_at - time.time())
    with fails("expired"):
        await people.gateway.read(forged.bond_id)
    async with live.stopped("receiver-1"):
        pass
    assert await refusal(forged.delivery(issued_at=int(time.time()))) == "replayed"
    with fails("expired"):
        await people.gateway.read(forged.bond_id)
    assert (await people.operator.status(forged.bond_id)).state == "expired"


async def test_g4_a_first_lease_stands_even_if_it_had_run_out(forge, refusal):
    forged = forge(now=int(time.time()) - 100)
    assert await refusal(forged.delivery(expires_at=forged.now + 30)) == "expired"
    assert await refusal(forged.delivery()) == "replayed"


async def test_a_capsule_a_little_early_is_admitted_in_time(people, forge, inject):
    forged = forge(now=int(time.time()) + 2)
    await inject(forged.delivery())
    assert (await people.event(0, "admitted", bond_id=forged.bond_id)).at >= forged.now


async def test_an_edited_row_is_never_served(people, live):
    bond, other = await people.live(item(text="The first words.")), await people.live()
    stored = dict(run_sql(live.home, "receiver-1", "SELECT bond_id, delivery FROM deliveries"))
    signed = msgspec.json.decode(unpack(stored[bond]), type=Signed)
    edited = replace(signed, payload=signed.payload.replace(b"first", b"other")).encode()
    update = "UPDATE deliveries SET delivery = ? WHERE bond_id = ?"
    for row in (edited, stored[other], b"junk"):
        run_sql(live.home, "receiver-1", update, row, bond)
        with fails("store_invalid"):
            await people.gateway.read(bond)
    run_sql(live.home, "receiver-1", update, stored[bond], bond)
    assert (await people.gateway.read(bond)).items[0].text == "The first words."


async def test_g2_no_byte_that_a_receiver_gets_tells_of_a_dropped_item(people, live, wire):
    kept, note = item("kept"), word()
    dropped = [item(word(), word()), item(word(), f"{word()} {made_up_token()}"), item(word(), word(), labels=[word()])]
    async with live.tapped("receiver-1") as tap:
        bond = await people.submit(kept, *dropped, note=note)
        await people.operator.approve(bond, ["kept", dropped[1].id, dropped[2].id])
        await people.service.wait(bond)
        await people.gateway.read(bond)
        disclosures = (await fetch(people.operator, bond)).held.candidate.disclosures
        files = stored_bytes(live.home, "receiver-1")
        await people.operator.revoke(bond, reason=note)
    traffic = seen_by(live.home.identity("receiver-1"), tap.received)
    received = unwrapped(traffic + files)
    assert kept.text.encode() in unwrapped(traffic)
    telling = [note, dropped[2].labels[0], *(each.salt for each in disclosures[1:])]
    for each in dropped:
        telling += [each.id, each.text[:12], digest(each), digest(each.text), sha256(each.text.encode())]
    assert [each for each in telling if each.encode() in received] == []


JUNK = {
    "malformed": (lambda f: b"\xff not json", "invalid_"),
    "nested": (lambda f: b"[" * 100_000, "invalid_"),
    "unsigned": (lambda f: replace(f.manifest, signatures=[]).encode(), "invalid_"),
    "oversized": (lambda f: b" " * (8 * 2**20 - 2048), "too_large"),
}
INTAKES = {
    "reviewer": subjects.candidate("service-1"),
    "policy-filter": subjects.REVIEWED,
    "signer": subjects.CLEARED,
    "receiver-1": subjects.delivery("agents"),
    "revocation": subjects.revoke("operator-1"),
    "auditor": subjects.event("signer"),
}


@pytest.mark.parametrize("junk", JUNK)
async def test_junk_is_recorded_dropped_and_holds_up_nothing(people, wire, forge, junk):
    make, code = JUNK[junk]
    start = await people.trail_end()
    for subject in INTAKES.values():
        await wire.store(subject, make(forge()))
    for worker in INTAKES:
        assert (await people.event(start, "dropped", by=worker)).fact.code.startswith(code)
    await people.operator.revoke(await people.live())


async def test_a_wrongly_signed_message_is_dropped(people, live, wire, forge, inject):
    candidate = forge().candidate
    unsigned = replace(live.home.identity("service-1").sign(candidate), signatures=[])
    for send, code in (
        (lambda: wire.store(candidate.subject, unsigned.encode()), "bad_signature"),
        (lambda: inject(candidate, stranger("service-1")), "bad_signature"),
        (lambda: inject(candidate, live.home.identity("service-2")), "bad_signature"),
        (lambda: inject(candidate, live.home.identity("signer")), "not_permitted"),
        (
            lambda: wire.store(
                subjects.candidate("service-2"), live.home.identity("service-1").sign(candidate).encode()
            ),
            "not_permitted",
        ),
    ):
        start = await people.trail_end()
        await send()
        assert (await people.event(start, "dropped", by="reviewer")).fact.code == code
    with fails("unknown_bond"):
        await people.operator.show(candidate.about)
