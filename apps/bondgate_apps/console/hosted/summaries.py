"""Say in plain words what a touch would sign. The words come from the messages themselves, and not from the form."""

from bondgate_apps.shared.times import local_time
from bondgate_contracts.actions.approvals import REQUEST_PREFIX, ActionAnswer
from bondgate_contracts.base.ids import short
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.approvals import Approval, Rejection
from bondgate_contracts.bonds.candidate import Manifest, bond_id_from
from bondgate_contracts.bonds.orders import Order
from bondgate_contracts.bonds.revocation import STANDING_PREFIX, Revocation, is_bond
from bondgate_contracts.identity.signatures import Message, payload_digest


def summary_of(message: Message) -> str:
    match message:
        case Approval():
            items = count(len(message.approved), "item")
            return f"Approve {items} of bond {_bond(message.manifest_digest)}{_standing(message.not_after)}"
        case Rejection():
            return f"Reject bond {_bond(message.manifest_digest)}"
        case Manifest():
            return f"Submit your amended text as bond {_bond(payload_digest(message))}"
        case ActionAnswer():
            request = REQUEST_PREFIX + message.request_digest[:8]
            return (
                f"{'Approve' if message.approves else 'Reject'} action {request}{_standing(message.not_after or None)}"
            )
        case Order():
            target = f"bond {short(message.bond_id)}" if message.bond_id else "every bond that holds the text"
            return f"{message.action.capitalize()} {target}{', and erase the text' if message.purge else ''}"
        case Revocation() if is_bond(message.target):
            return f"Revoke bond {short(message.target)}"
        case Revocation():
            return f"{'Withdraw' if message.target.startswith(STANDING_PREFIX) else 'Revoke'} {message.target}"
    return f"Sign a message of the kind {message.kind}"


def _bond(manifest_digest: str) -> str:
    return short(bond_id_from(manifest_digest))


def _standing(not_after: int | None) -> str:
    return f", and repeats until {local_time(not_after)}" if not_after else ""
