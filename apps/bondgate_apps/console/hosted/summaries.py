"""Say in plain words what a touch would sign.

The decision comes from the messages themselves. They hold no text, so titles and sizes come from the verified
candidate, and a recall's text from the form that its order commits to.
"""

import asyncio
from collections.abc import Sequence
from typing import Final

from bondgate.calls.answers import Fetched, fetch
from bondgate_apps.console.page_context import OPTIONAL_CALL_SECONDS, PageContext
from bondgate_apps.console.pages.recall import posted_target
from bondgate_apps.shared.optional import optional_result
from bondgate_apps.shared.org_text import describe_change
from bondgate_apps.shared.times import local_time
from bondgate_contracts.actions.approvals import REQUEST_PREFIX, ActionAnswer
from bondgate_contracts.base.ids import short
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.approvals import Answer, Approval, Rejection
from bondgate_contracts.bonds.candidate import Manifest, bond_id_from
from bondgate_contracts.bonds.orders import Order
from bondgate_contracts.bonds.revocation import STANDING_PREFIX, Revocation, is_bond
from bondgate_contracts.identity.signatures import Message, payload_digest
from bondgate_contracts.orgs.changes import OrgChange

_SUMMARIES_SHOWN: Final = 20
_STANDS: Final = "this answer stands: you are not asked about the same items again"
_GRANTS: Final = "this session can repeat the action without an operator, with any arguments that the rule matches"
_QUOTED_CHARS_MAX: Final = 500


async def summaries_of(context: PageContext, messages: Sequence[Message]) -> list[str]:
    """Describe the first of these messages. `context` is that of the form which led to them."""
    return await asyncio.gather(*(_summary(context, each) for each in messages[:_SUMMARIES_SHOWN]))


async def _summary(context: PageContext, message: Message) -> str:
    match message:
        case Answer():
            bond_id = bond_id_from(message.manifest_digest)
            found = (await optional_result(fetch(context.gate, bond_id))).value
            if isinstance(message, Rejection):
                return f"Reject {_named(bond_id, found)}"
            if isinstance(message, Approval):
                return _approval(message, _named(bond_id, found), found) + _until(message.not_after, _STANDS)
        case Manifest():
            return f"Submit your amended text as bond {short(bond_id_from(payload_digest(message)))}"
        case ActionAnswer():
            request = REQUEST_PREFIX + message.request_digest[:8]
            verb = "Approve" if message.approves else "Reject"
            return f"{verb} action {request}{_until(message.not_after or None, _GRANTS)}"
        case OrgChange():
            phrase = describe_change(message.org, message.change)
            return phrase[0].upper() + phrase[1:]
        case Order() if message.bond_id:
            erase = ", and erase the text" if message.purge else ""
            return f"{message.action.capitalize()} {await _looked_up(context, message.bond_id)}{erase}"
        case Order():
            return await _recall(context, purge=message.purge)
        case Revocation() if is_bond(message.target):
            return f"Revoke {await _looked_up(context, message.target)}"
        case Revocation():
            return f"{'Withdraw' if message.target.startswith(STANDING_PREFIX) else 'Revoke'} {message.target}"
    return f"Sign a message of the kind {message.kind}"


def _approval(approval: Approval, name: str, found: Fetched | None) -> str:
    if found is None:
        return f"Approve {name}, and decline what you left unticked. Its items cannot be counted just now"
    size, is_pending = len(found.held.candidate.items), found.held.progress.pending
    approved, declined = set(approval.approved), approval.declined(size)
    if not is_pending and approval.not_after:
        return f"Renew your approval of {name}: {count(len(approved), 'item')} approved, {len(declined):,} declined"
    approved -= {position for position, answer in found.settled.items() if answer == "approved"}
    declined -= {position for position, answer in found.settled.items() if answer == "declined"}
    settled, items = size - len(approved) - len(declined), count(len(approved), "item")
    earlier = f". No change to {count(settled, 'item')} settled earlier" if settled else ""
    if not found.manifest.edition:
        return f"Approve {items} of {name}, and decline {len(declined) or 'none'}{earlier}"
    if approval.items_only:
        return f"Renew your earlier answer for the unchanged items of {name}"
    new = f": approve {items} and decline {len(declined) or 'none'}" if approved or declined else ""
    return f"Approve this edition of {name}{new}{earlier}"


async def _recall(context: PageContext, *, purge: bool) -> str:
    """A recall must work while the auditor or the reviewer is away, so neither is waited for long."""
    target = posted_target(context)
    report = (await optional_result(target.exposure(context.gate, purge=purge), OPTIONAL_CALL_SECONDS)).value
    if target.field == "text":
        what = f"the phrase {_quoted(target.value)}"
    else:
        texts = await optional_result(target.texts(context.gate, report.bonds if report else []), OPTIONAL_CALL_SECONDS)
        what = f"the text {_quoted(texts.value[0])}" if texts.value else f"the text with the digest {target.value}"
    reach = f"That reaches {count(len(report.bonds), 'bond')}" if report else "The bonds cannot be counted just now"
    return f"Revoke every bond that holds {what}, and what derives from it{', and erase the text' * purge}. {reach}"


async def _looked_up(context: PageContext, bond_id: str) -> str:
    return _named(bond_id, (await optional_result(fetch(context.gate, bond_id), OPTIONAL_CALL_SECONDS)).value)


def _named(bond_id: str, found: Fetched | None) -> str:
    title = found.held.candidate.title if found else None
    return f"{_quoted(title.text)} (bond {short(bond_id)})" if title else f"bond {short(bond_id)}"


def _quoted(text: str) -> str:
    return f"“{text[:_QUOTED_CHARS_MAX]}{'…' * (len(text) > _QUOTED_CHARS_MAX)}”"


def _until(not_after: int | None, effect: str) -> str:
    return f". Until {local_time(not_after)}, {effect}" if not_after else ""
