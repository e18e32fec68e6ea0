"""Signed requests and replies, with replay protection by nonce.

A reply is accepted only if it carries the request's digest and is signed by the worker that was asked.
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Final, Generic, TypeVar, get_args

import msgspec
from msgspec import UNSET, UnsetType

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Count, Digest, Record, Token, decode, sha256
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.identity.signatures import Message
from bondgate_contracts.identity.trust import WORKERS, KeyId, Name, Participant, Right, Role, Trust

R = TypeVar("R")
Wait = Annotated[float, msgspec.Meta(ge=0, le=limits.LONG_POLL_SECONDS_MAX)]

ANSWER_SECONDS: Final = 8
TIMEOUT_HEADER: Final = "Bondgate-Timeout"
"""A NATS header with the seconds for which the caller waits. It is unsigned, as it only decides when to give up."""


def timeout_in(headers: Mapping[str, str] | None) -> float:
    """Return the caller's timeout, or the default if it names none that is usable."""
    try:
        return msgspec.json.decode((headers or {})[TIMEOUT_HEADER], type=Annotated[float, msgspec.Meta(gt=0, le=3600)])
    except (KeyError, ValueError):
        return ANSWER_SECONDS


class Query(Record, Generic[R], frozen=True):
    """The body of a request, whose answer has the type `R`. `askers` lists the roles that may send it."""

    askers: ClassVar[frozenset[Role]] = frozenset({Role.OPERATOR, Role.SERVICE})
    right: ClassVar[Right] = Right.READ
    """The right that an operator needs. Set it if the query changes something without carrying a signed decision."""
    speaks_for_home: ClassVar[bool] = False
    """Whether it reports on the sender's own home, so that a console may not send it in an operator's name."""
    allows_revoked_key: ClassVar[bool] = False
    """Whether a revoked key may still send it, so that an operator who revokes their own key learns the outcome."""
    is_urgent: ClassVar[bool] = False
    """Whether it ends or releases a bond, or checks a worker's health. It then never queues behind reads."""
    is_sealed: ClassVar[bool] = True
    """False only if neither it nor its answer holds text, and it must work whatever the worker's release or key."""
    is_taken_unsealed: ClassVar[bool] = False
    """Whether a home that requires sealing still takes it unsealed, because a recall needs it. It holds no text."""
    answer_is_self_signed: ClassVar[bool] = False
    """Whether the asker checks signatures inside the answer, and so need not know the worker's newest key."""

    @classmethod
    def answer_type(cls) -> Any:
        return get_args(cls.__dict__["__orig_bases__"][0])[0]


class Page(Record, Generic[R], frozen=True):
    """One page of results. While `more` is true, ask again with `after=cursor`."""

    rows: list[R]
    cursor: Count
    more: bool

    @classmethod
    def of(cls, rows: list[R], scanned: list[int], after: int, size: int = limits.PAGE_SIZE) -> "Page[R]":
        """`scanned` has the cursor of every row that was examined, including those filtered out of `rows`."""
        return cls(rows, max(scanned, default=after), len(scanned) == size)


def without_fields(page: Page[Any], *names: str) -> Page[object]:
    """Leave fields out of each row, for a client of release 0.1.0, which refuses those that it does not know."""
    rows = [
        {name: value for name, value in msgspec.structs.asdict(row).items() if name not in names} for row in page.rows
    ]
    return Page(list(rows), page.cursor, page.more)


class Request(Message, frozen=True):
    kind = "request"
    signers = frozenset(Role) - {Role.ISSUER}
    bytes_max = limits.LARGE_MESSAGE_BYTES_MAX

    to: Name
    nonce: Token
    at_ms: Count
    name: str
    query: msgspec.Raw
    on_behalf_of: KeyId | UnsetType = UNSET
    """From a console: the passkey with which its operator signed in."""

    @classmethod
    def of(
        cls, query: Query[Any], *, by: str, to: str, nonce: str, now: float, on_behalf_of: str | UnsetType = UNSET
    ) -> "Request":
        body = msgspec.Raw(msgspec.json.encode(query))
        return cls(by, to, nonce, int(now * 1000), type(query).__name__, body, on_behalf_of)


def asker_of(request: Request, kind: type[Query[Any]], trust: Trust) -> Participant:
    """Return whom a verified request is answered for: its sender, or the operator for whom a console asks.

    A console's word is good for reading only. Anything more needs a message that the operator signed.
    """
    asker = trust.participants[request.by]
    if request.on_behalf_of is not UNSET:
        if asker.role is not Role.CONSOLE or request.on_behalf_of not in trust.passkeys:
            raise Refused(Reason.NOT_PERMITTED, "only a console asks for another, and only for a trusted passkey")
        if kind.right is not Right.READ:
            raise Refused(Reason.NOT_PERMITTED, f"a console cannot use an operator's right {kind.right}")
        if kind.speaks_for_home:
            raise Refused(Reason.NOT_PERMITTED, "a console cannot use an operator's name to speak for a home")
        asker = trust.keys[request.on_behalf_of][0]
    if asker.role not in kind.askers:
        raise Refused(Reason.NOT_PERMITTED, f"{asker.name} may not ask {request.to} that")
    asker.require_right(kind.right)
    return asker


class Failure(Record, frozen=True):
    code: Reason
    reason: str
    waiting_on: str | None

    @classmethod
    def of(cls, error: BondgateError) -> "Failure":
        return cls(error.reason, str(error), error.waiting_on if isinstance(error, Unavailable) else None)

    def error(self) -> BondgateError:
        if self.waiting_on is None:
            return Refused(self.code, self.reason)
        return Unavailable(self.waiting_on, self.reason, self.code)


class Reply(Message, frozen=True):
    kind = "reply"
    signers = WORKERS | {Role.CONSOLE}
    bytes_max = limits.LARGE_MESSAGE_BYTES_MAX

    request_digest: Digest
    failure: Failure | None
    answer: msgspec.Raw

    @classmethod
    def to(cls, request: bytes, outcome: object, *, by: str) -> "Reply":
        if isinstance(outcome, BondgateError):
            return cls(by, sha256(request), Failure.of(outcome), msgspec.Raw(b"null"))
        return cls(by, sha256(request), None, msgspec.Raw(msgspec.json.encode(outcome)))


def answer_in(reply: Reply, query: Query[R], request: bytes, worker: str) -> R:
    """Return the reply's answer or raise its failure, after checking that it is `worker`'s reply to `request`."""
    if reply.by != worker or reply.request_digest != sha256(request):
        raise Unavailable(worker, f"the reply that came is not {worker}'s answer to this request")
    if reply.failure:
        raise reply.failure.error()
    answer: R = decode(reply.answer, query.answer_type(), Reason.INVALID_MESSAGE)
    return answer


def require_understood(error: Refused, worker: str) -> None:
    """For a valid and permitted query, these refusals mean that the worker does not know it or one of its fields."""
    is_unknown_query = error.reason is Reason.NOT_PERMITTED and str(error).endswith(f" may not ask {worker} that")
    if is_unknown_query or (error.reason, str(error)) == (Reason.INVALID_MESSAGE, "the message is malformed"):
        raise upgrade_required(worker) from None


def upgrade_required(worker: str) -> Unavailable:
    message = f"{worker} runs an older release of Bondgate, which cannot do this; upgrade it"
    return Unavailable(worker, message, Reason.UPGRADE_REQUIRED)


class ReplayGuard:
    """Replay protection: accept each nonce once.

    Nonces are kept only in memory, so a request dated before this guard started is not accepted. That leaves requests
    from a clock that is ahead. For those, the worker stores a mark for the sender, and passes it to the next guard.
    """

    def __init__(self, worker: str, *, now: float) -> None:
        self._worker = worker
        self._started, self._taken_over_ms = now, -1.0
        self._seen: dict[str, float] = {}
        self.earlier_marks: Mapping[str, int] = {}
        """By sender: the latest `at_ms` that the worker may have accepted before it restarted."""

    def take_over(self, earlier_clock_ms: int, *, now: float) -> None:
        """Refuse all that the last leader may have accepted. Its clock may have been ahead of this one."""
        self._taken_over_ms = min(max(now * 1000, earlier_clock_ms), (now + limits.CLOCK_SKEW_SECONDS) * 1000)

    def require_new(self, request: Request, *, now: float) -> None:
        at = request.at_ms / 1000
        if request.to != self._worker:
            raise Refused(Reason.NOT_PERMITTED, f"the request is addressed to {request.to}")
        if not -limits.CLOCK_SKEW_SECONDS <= now - at <= limits.REQUEST_AGE_SECONDS_MAX:
            raise Refused(Reason.EXPIRED, f"the request is dated {at - now:+.0f} s from now; compare the clocks")
        if at < self._started <= now or request.at_ms <= max(
            self.earlier_marks.get(request.by, -1), self._taken_over_ms
        ):
            raise Unavailable(self._worker, f"{self._worker} has restarted since the request was made")
        if request.nonce in self._seen:
            raise Refused(Reason.REPLAYED, "the request has been answered before")
        self._seen[request.nonce] = at

    def forget_old(self, *, now: float) -> None:
        self._seen = {n: at for n, at in self._seen.items() if now - at <= limits.REQUEST_AGE_SECONDS_MAX}
