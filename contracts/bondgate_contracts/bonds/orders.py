"""A recall as one durable order. The client stores it in a stream, and the revocation worker carries it out (G7)."""

from typing import Literal

from msgspec import UNSET, UnsetType

from bondgate_contracts.base.encoding import BondId, Count, Digest, Record, Token, digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.candidate import Note
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.bonds.recall import DigestPrefix
from bondgate_contracts.bonds.revocation import require_operator_or_owner
from bondgate_contracts.identity.signatures import Message, Signed, StreamMessage, verify
from bondgate_contracts.identity.trust import Right, Role, Trust
from bondgate_contracts.wire import subjects
from bondgate_contracts.wire.requests import Failure, Query


class Order(Message, frozen=True):
    """The part of a recall that enters the trail. It holds nothing from which a text could be guessed."""

    kind = "order"
    signers = frozenset({Role.OPERATOR, Role.SERVICE})
    right = Right.RECALL

    nonce: Token
    action: Literal["revoke", "retire"]
    bond_id: BondId | None
    """None when the order is for an item or a phrase."""
    purge: bool
    reason: Note
    target: Digest | UnsetType = UNSET
    """A salted commitment to the item or phrase. It binds them when a console signs the `Recall` around the order."""


class Recall(StreamMessage, frozen=True):
    """A signed `Order`, with the item or phrase that it is for. A service attaches the manifest of its own bond."""

    kind = "recall"
    signers = Order.signers | {Role.CONSOLE}
    right = Right.RECALL

    order: Signed
    manifest: Signed | None = None
    item: DigestPrefix | None = None
    phrase: Phrase | None = None
    salt: Token | UnsetType = UNSET
    """Opens the order's `target`."""

    @property
    def subject(self) -> str:
        return subjects.revoke(self.by)


def target_commitment(salt: str, item: str | None, phrase: Phrase | None) -> str:
    return digest([salt, item, phrase])


def verify_order(recall: Recall, trust: Trust) -> Order:
    """Only an operator recalls a text. A service may revoke or retire its own bond."""
    order = verify(recall.order, Order, trust)
    if order.by != recall.by:
        _require_faithful_relay(recall, order, trust)
    if [order.bond_id, recall.item, recall.phrase].count(None) != 2:
        raise Refused(Reason.INVALID_MESSAGE, "an order names one bond, one item or one phrase")
    if order.action == "retire" and (order.purge or order.bond_id is None):
        raise Refused(Reason.INVALID_MESSAGE, "an order to retire names a bond, and erases nothing")
    require_operator_or_owner(order.by, order.bond_id, recall.manifest, trust)
    return order


def _require_faithful_relay(recall: Recall, order: Order, trust: Trust) -> None:
    """Only a console sends another's order, and it cannot choose what the order is for."""
    if recall.by not in {each.name for each in trust.having(Role.CONSOLE)}:
        raise Refused(Reason.NOT_PERMITTED, f"{recall.by} sent an order of {order.by}")
    if recall.salt is UNSET or order.target != target_commitment(recall.salt, recall.item, recall.phrase):
        raise Refused(Reason.NOT_PERMITTED, f"{order.by} did not sign the order for what {recall.by} names")


class OrderProgress(Record, frozen=True):
    bonds: list[BondId] | None
    """The bonds that the order has ended, with their descendants, or None until it has."""
    log_length: Count
    is_done: bool
    failure: Failure | None
    """Why it was refused, or what it is waiting for."""


class AwaitOrder(Query[OrderProgress], frozen=True):
    """Wait until an order is done or held up, and report how far it has got."""

    is_taken_unsealed = True
    is_urgent = True

    order_digest: Digest


class Holders(Record, frozen=True):
    to_revoke: list[BondId]
    to_erase: list[BondId]
    """Bonds in which operators declined the text. No model got it from them, but the reviewer still holds it."""


class BarText(Query[Holders], frozen=True):
    """Have the reviewer bar the item or phrase of a signed `Recall`, and list the bonds that hold it. Idempotent."""

    askers = frozenset({Role.REVOCATION})
    is_urgent = True

    recall: Signed
    drained: bool = False
    """Answer only once every candidate that the bus has acknowledged so far is stored."""


class EraseText(Query[None], frozen=True):
    """Have the reviewer or the authorizer erase what it holds of these bonds, for a signed `Recall` with `purge`."""

    askers = frozenset({Role.REVOCATION})
    is_urgent = True

    recall: Signed
    bonds: list[BondId]
    log_length: Count
    """The worker first applies this many revocations, so that it takes in no more of the text afterwards."""


def verify_relayed(signed: Signed, history: Trust) -> tuple[Recall, Order]:
    """Verify an order that the revocation worker has accepted. It still counts if its signer's key has since ended."""
    recall = verify(signed, Recall, history)
    return recall, verify_order(recall, history)


def verify_purge(signed: Signed, history: Trust) -> tuple[Recall, Order]:
    recall, order = verify_relayed(signed, history)
    if not order.purge:
        raise Refused(Reason.NOT_PERMITTED, "the order does not ask for erasure")
    return recall, order
