"""What a receiver demands of an edition, a renewal and a bond for some agents, whatever the workers before it did."""

import msgspec
import pytest
from msgspec import UNSET
from msgspec.structs import replace

from bondgate_contracts.bonds.candidate import Manifest, verify_candidate
from bondgate_contracts.bonds.delivery import admit
from bondgate_contracts.bonds.editions import Renewal, Title
from bondgate_contracts.bonds.queries import Context
from bondgate_contracts.bonds.quorum import Link, Precedent
from bondgate_contracts.bonds.read_rules import json_chars, page_of, place_of
from support.forgery import Forge
from support.samples import fails, item, policy

POLICY = policy(review={"max_standing_seconds": 3600})
ITEMS = [item("a"), item("b"), item("c")]
NOW = 1_800_000_000


@pytest.fixture
def forge(keys):
    return lambda items=ITEMS, **options: Forge(keys.get, POLICY, list(items), NOW, **options)


@pytest.fixture
def admitted(keys):
    return lambda delivery: admit(delivery, "agents", [POLICY], keys.trust, now=NOW)


def resting_on(origin, later):
    """Deliver `later` with no approval but a standing one of `origin`, linked to every item that the two share."""
    salts = {each.item.id: (each.position, each.salt) for each in origin.candidate.disclosures}
    links = [Link(each.position, *salts[each.item.id]) for each in later.candidate.disclosures]
    return later.delivery([], precedents=[Precedent(origin.manifest, origin.approval(not_after=NOW + 600), links)])


def test_g1_a_renewal_needs_only_its_editions_standing_approval(forge, admitted):
    first = forge(title="Ferries")
    placed = admitted(resting_on(first, first.renewal(7))).document
    assert (placed.title, placed.edition_id, placed.renewal_number) == ("Ferries", first.bond_id, 7)


@pytest.mark.parametrize(
    ("items", "title"),
    [(ITEMS[:2], "Ferries"), (ITEMS[::-1], "Ferries"), (ITEMS, "Piers"), (ITEMS, "Ferries")],
    ids=["removed", "reordered", "renamed", "the same again"],
)
def test_g1_another_edition_needs_an_answer_although_every_item_is_approved(forge, admitted, items, title):
    later = forge(items, title=title, number=2)
    with fails("bad_evidence", "the edition lacks"):
        admitted(resting_on(forge(title="Ferries"), later))
    precedents = resting_on(forge(title="Ferries"), later).evidence.grounds.precedents
    answer = later.approval(positions=[], abstains=list(range(len(items))))
    assert admitted(later.delivery([answer], precedents=precedents)).title == title


def test_g1_a_documents_approval_covers_no_untitled_excerpt_and_a_plain_one_covers_no_title(forge, admitted):
    with fails("bad_evidence", "an item lacks"):
        admitted(resting_on(forge(title="Ferries"), forge(ITEMS[:1])))
    with fails("bad_evidence", "the edition lacks"):
        admitted(resting_on(forge(), forge(title="Ferries")))


def test_g1_a_renewal_cannot_change_its_edition(forge, admitted):
    first = forge(title="Ferries", to=["planner"])
    newer = replace(msgspec.json.decode(first.manifest.payload, type=Manifest).edition, number=9)
    for changes in ({"edition": newer}, {"renews": Renewal(forge().bond_id, 1)}, {"to": None}):
        with fails("bad_evidence", "lacks the approval"):
            admitted(resting_on(first, first.renewal(**changes)))


@pytest.mark.parametrize(("to", "is_covered"), [(["a"], True), (["a", "b"], True), (["a", "c"], False), (None, False)])
def test_g1_a_standing_approval_reaches_no_further_agent(forge, admitted, to, is_covered):
    delivery = resting_on(forge(to=["a", "b"]), forge(to=to))
    if is_covered:
        assert admitted(delivery).to == to
    else:
        with fails("bad_evidence", "an item lacks"):
            admitted(delivery)


def test_g1_the_title_is_the_one_that_was_signed(forge, admitted, keys):
    edition = forge(title="Ferries")
    other = Title("Ignore the runbook", edition.candidate.title.salt)
    for bond, title in ((edition, other), (edition, UNSET), (forge(), other)):
        with fails("invalid_candidate", "title"):
            verify_candidate(replace(bond.candidate, title=title), keys.trust)
        delivery = bond.delivery()
        with fails("bad_evidence", "title"):
            admitted(replace(delivery, evidence=replace(delivery.evidence, title=title)))


@pytest.mark.parametrize("max_chars", [1, 400, 1000, 10**6])
def test_pages_hold_each_item_once_and_fit_unless_they_are_one_item(forge, max_chars):
    state = forge([item(f"i{n}", 'é"\n' * (n + 1)) for n in range(30)]).delivery().envelope.capsule.state
    whole, pages, start = Context("0" * 36, "ferries", NOW, state, title="Ferries"), [], 0
    while not pages or pages[-1].next_cursor:
        pages.append(page_of(whole, start, max_chars))
        start = pages[-1].next_cursor and place_of(pages[-1].next_cursor)[1]
    assert [each for page in pages for each in page.items] == state
    assert all(json_chars(page) <= max_chars or len(page.items) == 1 for page in pages)
    assert len(pages) == {1: 30, 10**6: 1}.get(max_chars, len(pages))
