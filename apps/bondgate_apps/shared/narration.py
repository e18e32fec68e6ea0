"""Describe audit events in plain sentences."""

from collections import Counter
from collections.abc import Sequence
from typing import assert_never

from bondgate_apps.shared.id_lists import some_of
from bondgate_apps.shared.org_text import describe_change
from bondgate_apps.shared.times import local_time
from bondgate_contracts.actions.approvals import ActionAnswer
from bondgate_contracts.administration.changes import Cause
from bondgate_contracts.audit import events
from bondgate_contracts.audit.administration import Administered
from bondgate_contracts.audit.events import Event
from bondgate_contracts.audit.queries import TrailRecord
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.candidate import bond_id_of
from bondgate_contracts.bonds.read_rules import bond_retired
from bondgate_contracts.identity.signatures import unverified
from bondgate_contracts.orgs.changes import OrgChange


def narrate_trail(records: Sequence[TrailRecord]) -> list[tuple[TrailRecord, str]]:
    """Pair each record with its sentence. Release 0.1.0 recorded a rejection's veto as a revocation."""
    rejected = {each.event.bond_id for each in records if isinstance(each.event.fact, events.Rejected)}

    def sentence(event: Event) -> str:
        if isinstance(event.fact, events.Revoked) and event.bond_id in rejected:
            return f"{event.by} recorded the rejection's veto, so that no worker can release it"
        return narrate(event)

    return [(each, sentence(each.event)) for each in records]


def narrate(event: Event) -> str:
    fact, sentence = event.fact, _sentence(event)
    if not isinstance(fact, events.ActionFact) or not fact.org or isinstance(fact, events.OrgChanged):
        return sentence
    return f"{sentence}, in the organization {fact.org}" + (f", for the goal {fact.goal}" if fact.goal else "")


def _sentence(event: Event) -> str:
    by = event.by
    match fact := event.fact:
        case events.Submitted() if fact.turn:
            turn = fact.turn
            return f"{by} submitted the bond for {turn.agent}, as turn {turn.number} of the task {turn.task}"
        case events.TaskCanceled():
            return f"{fact.agent} canceled the task {fact.task}"
        case events.Submitted():
            return f"{by} submitted the bond"
        case events.Queued():
            return f"{by} queued {count(len(fact.item_ids), 'item')} for review"
        case events.Approved():
            standing = ", as a standing approval" * bool(fact.not_after)
            return f"{fact.operator} approved {count(fact.item_count, 'item')}{standing}"
        case events.Rejected():
            return f"{fact.operator} rejected the bond: {fact.reason}"
        case events.Amended():
            return f"{fact.operator} amended it, and {bond_id_of(fact.amendment)} takes its place"
        case events.Decided() if fact.rests_on:
            return f"{by} passed the bond on, under standing approvals of {', '.join(fact.rests_on)}"
        case events.Decided():
            return f"{by} passed the bond on, with every item decided"
        case events.Lapsing():
            where = f" in the collection {fact.collection}" if fact.collection else ""
            approvals = count(fact.approvals, "standing approval")
            return (
                f"{by} warned {fact.operator} of {approvals}{where} that will end, from {local_time(fact.not_after)} on"
            )
        case events.Receipt():
            dropped = [each for each in fact.decisions if each.reasons]
            reasons = ", ".join(sorted({reason for each in dropped for reason in each.reasons}))
            kept = f"{by} kept {len(fact.decisions) - len(dropped)} of {count(len(fact.decisions), 'item')}"
            return f"{kept}; dropped for: {reasons}" if dropped else kept
        case events.Sealed():
            return f"{by} sealed a capsule for the audience {fact.audience}"
        case events.Admitted():
            return f"{by} verified and admitted {count(fact.item_count, 'item')}"
        case events.Imported():
            return f"{by} took it from the outside issuer {fact.issuer}, with no operator evidence"
        case events.Served():
            what = ", ".join(fact.items) if fact.items else "it"
            return f"{fact.agent} read {what} at {by}, through {fact.gateway}, in the session {fact.session}"
        case events.Revoked():
            why = f": {fact.reason}" if fact.reason else ""
            return f"{fact.revoker} revoked {'it' if event.bond_id else fact.target}{why}"
        case events.Derived():
            proposer = f"{fact.agent} at {fact.service}" if fact.agent else fact.service
            session = f", in the session {fact.session}" if fact.session else ""
            return f"{proposer} derived it from {some_of(fact.sources)}{session}"
        case events.Cascaded():
            return f"it was revoked along with {fact.ancestor}, which it depends on"
        case events.Retired():
            return f"{fact.by} retired it" + (f": {fact.reason}" if fact.reason else "")
        case events.Barred():
            return f"{fact.by} barred a text from later bonds" + (f": {fact.reason}" if fact.reason else "")
        case events.Recalled():
            return f"{fact.operator} recalled the text of {', '.join(fact.item_ids)}"
        case events.Purged():
            return f"{fact.asker} had its text erased at the {by}"
        case events.Ended() if fact.cause == event.bond_id:
            return f"{by} stopped serving it"
        case events.Ended():
            return f"{by} stopped serving it, since it rests on {fact.cause}, which is revoked"
        case events.CascadedBatch():
            return f"{by} revoked {count(len(fact.bond_hashes), 'bond')} along with {fact.ancestor}"
        case events.EndedBatch():
            return f"{by} stopped serving {count(len(fact.bond_hashes), 'revoked bond')}"
        case events.OrgChanged():
            return f"{fact.actor} signed a change: {_org_change(fact)}"
        case events.ActionPolicyChanged():
            return f"{fact.operator} {'set' if fact.policy else 'deleted'} the action policy {fact.policy_id}"
        case events.ActionRequested():
            return f"{fact.action.agent_id} asked operators for {fact.action.action_type}, as {fact.request_id}"
        case events.ActionAnswered():
            return f"{fact.operator} {'approved' if fact.approves else 'rejected'} {fact.request_id}{_granted(fact)}"
        case events.Authorized():
            return f"{fact.binding.agent_id} got a block for {fact.binding.action_type}, under {fact.policy_id}"
        case events.RedeemedElsewhere():
            return f"{by} linked that same {fact.binding.action_type} to the session's reads at {fact.receiver}"
        case events.Redeemed():
            session = f", from the session {fact.binding.session}" if fact.binding.session else ""
            return f"{fact.executor} redeemed {fact.binding.action_type} for {fact.binding.agent_id}{session}"
        case events.ActionRefused():
            return f"{by} refused {fact.action.action_type} for {fact.action.agent_id}, as {fact.code}"
        case events.Marked():
            return (
                f"{fact.agent} got an unreviewed result of {fact.action}, through {fact.gateway},"
                f" which marks the session {fact.session}"
            )
        case events.ArgumentsLogged():
            values = ", ".join(f"{name} = {value}" for name, value in fact.values.items())
            return f"{by} logged arguments of the block {fact.block_id}: {values}"
        case events.Restored():
            return f"{by} began the epoch {fact.epoch}, after a restore; nothing issued earlier counts"
        case Administered():
            return _administration(fact)
        case events.Waiting():
            return f"{by} waited on {fact.on}: {fact.reason}"
        case events.Denied(Reason.RETIRED, reason) if reason != str(bond_retired()):
            return f"{by} ended it: {reason}"
        case events.Denied(Reason.RETIRED):
            return f"{by} no longer serves it, since it is retired"
        case events.Denied():
            return f"{by} refused, as {fact.code}: {fact.reason}"
        case events.Dropped():
            return f"{by} dropped a message on {fact.subject}, as {fact.code}: {fact.reason}"
        case events.Unknown():
            return f"{by} reported `{fact.name}`, an event of a newer release; upgrade to read it"
        case _:
            assert_never(fact)


def _administration(fact: Administered) -> str:
    where = f"in the home of {fact.reporter}"
    if fact.cause is Cause.FOUND:
        topics = Counter(each.topic.replace("_", " ") for each in fact.changes)
        return f"first seen {where}: {', '.join(f'{topic} ({number})' for topic, number in topics.items())}"
    account = f" (account {fact.account})" if fact.account else ""
    who = {Cause.BY_HAND: "an edit by hand", Cause.FOLLOWED: "a signed update"}.get(fact.cause)
    return f"{who or fact.actor or 'a command'}{account}, {where}, {'; '.join(map(str, fact.changes))}"


def _org_change(fact: events.OrgChanged) -> str:
    try:
        return describe_change(str(fact.org), unverified(fact.org_change, OrgChange).change)
    except Refused:  # It is of a newer release.
        return f"{fact.action} in the organization {fact.org}"


def _granted(fact: events.ActionAnswered) -> str:
    """Only the signed answer says whether it was a grant. The authorizer has verified it."""
    try:
        not_after = unverified(fact.answer, ActionAnswer).not_after
    except Refused:
        return ""
    return f", and its repeats until {local_time(not_after)}" if not_after else ""
