"""Action policies, and what deciding under them needs: blocks, waiting requests, grants, limits and sessions' marks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Final, NamedTuple

import msgspec

from bondgate_contracts.actions.approvals import ActionRequest, Grant
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.rules import Rule
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.wire.requests import Page
from bondgate_policies.action_rules import require_found
from bondgate_policies.constraints.outcome import Fit
from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.transaction import Transaction

# A block can be redeemed only while it has a row, so nothing is redeemed that this store did not issue.
# `requests.asked` is a digest of who asks for exactly what. The row is deleted when it is used, or at `ends_at`.
SCHEMA: Final = """
CREATE TABLE policies (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, policy BLOB NOT NULL);
CREATE TABLE blocks (id TEXT PRIMARY KEY, expires_at INTEGER NOT NULL, answer BLOB, redeemed BOOLEAN NOT NULL);
CREATE INDEX expiry ON blocks (expires_at);
CREATE TABLE requests (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, asked TEXT NOT NULL UNIQUE,
    gateway TEXT NOT NULL, ends_at INTEGER NOT NULL, request BLOB NOT NULL, answer BLOB
);
"""

# `bonds_read` and `marks` are the session's counts when the operator was asked. An approval lapses once they grow.
# `outcomes` has what the rules made of the block's arguments, which are not stored.
# `grants.rule` is the digest of the rule that a grant was given under.
# `calls` has a row for each block that counts against a rule's limit, until `counts_until`.
# `session_receivers` has the receivers to ask about a session besides a block's own, until its last block expires.
V2: Final = """
ALTER TABLE blocks ADD bonds_read INTEGER;
ALTER TABLE blocks ADD marks INTEGER NOT NULL DEFAULT 0;
ALTER TABLE blocks ADD outcomes BLOB;
ALTER TABLE blocks ADD goal TEXT;
ALTER TABLE requests ADD marks INTEGER NOT NULL DEFAULT 0;
CREATE TABLE marks (session TEXT, action TEXT, results INTEGER NOT NULL, PRIMARY KEY (session, action)) WITHOUT ROWID;
CREATE TABLE calls (counter TEXT NOT NULL, at REAL NOT NULL, counts_until REAL NOT NULL);
CREATE INDEX calls_of_counter ON calls (counter, at);
CREATE INDEX call_expiry ON calls (counts_until);
CREATE TABLE grants (
    number INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, policy_id TEXT NOT NULL, rule TEXT NOT NULL,
    not_after INTEGER NOT NULL, was_marked BOOLEAN NOT NULL, answer BLOB NOT NULL, details BLOB NOT NULL
);
CREATE INDEX grants_of_scope ON grants (scope);
CREATE TABLE session_receivers (
    session TEXT NOT NULL, receiver TEXT NOT NULL, expires_at INTEGER NOT NULL, PRIMARY KEY (session, receiver)
) WITHOUT ROWID;
"""
# This many fit in one message, even at their largest.
_POLICIES_PER_PAGE: Final = 4
_REQUESTS_PER_PAGE: Final = 2


@dataclass(frozen=True)
class StoredRequest:
    request: ActionRequest
    answer: Signed | None
    marks: int


async def find_request(transaction: Transaction, request_key: str, *, now: int) -> StoredRequest | None:
    row = await transaction.row(
        "SELECT request, answer, marks FROM requests WHERE asked = ? AND ends_at > ?", request_key, now
    )
    if row is None:
        return None
    return StoredRequest(
        transaction.decode(row[0], ActionRequest), row[1] and transaction.decode(row[1], Signed), row[2]
    )


async def add_request(
    transaction: Transaction, request_key: str, request: ActionRequest, marks: int, *, now: int
) -> None:
    await erase_expired_requests(transaction, now=now)
    await transaction.erase("DELETE FROM requests WHERE asked = ?", request_key)
    (waiting,) = await transaction.row(
        "SELECT COUNT(*) FROM requests WHERE gateway = ? AND answer IS NULL", request.gateway
    )
    if waiting >= limits.PENDING_ACTIONS_MAX:
        raise Refused(Reason.TOO_MANY_PENDING, f"{request.gateway} has {waiting} actions waiting, which is the limit")
    await transaction.run(
        "INSERT INTO requests (id, asked, gateway, ends_at, request, marks) VALUES (?, ?, ?, ?, ?, ?)",
        *(request.id, request_key, request.gateway, request.expires_at, msgspec.json.encode(request), marks),
    )


async def waiting_requests(transaction: Transaction, after: int, *, now: int) -> Page[ActionRequest]:
    rows = await transaction.rows(
        "SELECT number, request FROM requests WHERE number > ? AND answer IS NULL AND ends_at > ? ORDER BY 1 LIMIT ?",
        *(after, now, _REQUESTS_PER_PAGE),
    )
    return Page.of(
        [transaction.decode(data, ActionRequest) for _, data in rows],
        [row[0] for row in rows],
        after,
        _REQUESTS_PER_PAGE,
    )


async def unanswered_request(transaction: Transaction, prefix: str, *, now: int) -> ActionRequest:
    rows = await transaction.rows(
        "SELECT request, answer FROM requests WHERE id >= ?1 AND id < ?1 || '~' AND ends_at > ?2 LIMIT 2", prefix, now
    )
    if not rows:
        raise Refused(
            Reason.UNKNOWN_REQUEST,
            f"no request like {prefix} waits; it may have expired, been used, or been replaced: see `bondgate pending`",
        )
    if len(rows) > 1:
        raise Refused(Reason.AMBIGUOUS_ID, f"more than one request starts with {prefix}; give more of the id")
    if rows[0][1] is not None:
        raise Refused(Reason.ALREADY_DECIDED, "an operator has already answered this request")
    return transaction.decode(rows[0][0], ActionRequest)


async def store_answer(transaction: Transaction, request: ActionRequest, signed: Signed, *, holds_until: int) -> None:
    await transaction.run(
        "UPDATE requests SET answer = ?, ends_at = ? WHERE id = ?", signed.encode(), holds_until, request.id
    )


async def erase_request(transaction: Transaction, request: ActionRequest) -> None:
    await transaction.erase("DELETE FROM requests WHERE id = ?", request.id)


async def erase_expired_requests(transaction: Transaction, *, now: int) -> None:
    await transaction.erase("DELETE FROM requests WHERE ends_at <= ?", now)


async def put_policy(transaction: Transaction, policy: ActionPolicy) -> None:
    await delete_policy(transaction, policy.policy_id)
    await transaction.run(
        "INSERT INTO policies (id, policy) VALUES (?, ?)", policy.policy_id, msgspec.json.encode(policy)
    )


async def find_policy(transaction: Transaction, policy_id: str) -> ActionPolicy | None:
    if "\0" in policy_id:  # A forged block can name any id, and PostgreSQL would fail the whole commit.
        return None
    row = await transaction.row("SELECT policy FROM policies WHERE id = ?", policy_id)
    try:
        return _decode_policy(row[0]) if row else None
    except (ValueError, TypeError):
        return transaction.decode(row[0], ActionPolicy)  # This reports the damaged store.


@lru_cache(maxsize=32)
def _decode_policy(data: bytes) -> ActionPolicy:
    """Every call needs its policy, and decoding one compiles all of its patterns."""
    return msgspec.json.decode(data, type=ActionPolicy)


async def get_policy(transaction: Transaction, policy_id: str) -> ActionPolicy:
    return require_found(await find_policy(transaction, policy_id), policy_id)


async def policies(transaction: Transaction, after: int) -> Page[ActionPolicy]:
    rows = await transaction.rows(
        "SELECT number, policy FROM policies WHERE number > ? ORDER BY 1 LIMIT ?", after, _POLICIES_PER_PAGE
    )
    found = [transaction.decode(data, ActionPolicy) for _, data in rows]
    return Page.of(found, [row[0] for row in rows], after, _POLICIES_PER_PAGE)


async def delete_policy(transaction: Transaction, policy_id: str) -> bool:
    return bool(await transaction.count("DELETE FROM policies WHERE id = ?", policy_id))


@dataclass(frozen=True)
class StoredBlock:
    """What a block was issued on. `answer` is an operator's approval of this one block."""

    outcomes: dict[str, dict[str, Fit]]
    answer: Signed | None = None
    bonds_read: int | None = None
    marks: int = 0
    goal: str | None = None


async def add_block(transaction: Transaction, block_id: str, expires_at: int, block: StoredBlock) -> None:
    await transaction.run(
        "INSERT INTO blocks VALUES (?, ?, ?, FALSE, ?, ?, ?, ?)",
        *(block_id, expires_at, block.answer and block.answer.encode(), block.bonds_read, block.marks),
        *(msgspec.json.encode(block.outcomes), block.goal),
    )


async def mark_redeemed(transaction: Transaction, block_id: str) -> StoredBlock:
    """Use a block up. A later refusal rolls this back."""
    row = await transaction.row(
        "SELECT redeemed, answer, bonds_read, marks, outcomes, goal FROM blocks WHERE id = ?", block_id
    )
    if row is None:
        raise Refused(Reason.EXPIRED, "the authorizer holds no such block: it has expired, or predates a restore")
    if row[0]:
        raise Refused(Reason.ALREADY_REDEEMED, "the block has been redeemed; each permits its action once")
    await transaction.run("UPDATE blocks SET redeemed = TRUE WHERE id = ?", block_id)
    outcomes = transaction.decode(row[4] or b"{}", dict[str, dict[str, Fit]])
    return StoredBlock(outcomes, row[1] and transaction.decode(row[1], Signed), row[2], row[3], row[5])


async def goal_of_block(transaction: Transaction, block_id: str) -> str | None:
    return next(iter(await transaction.column("SELECT goal FROM blocks WHERE id = ?", block_id)), None)


async def delete_expired(transaction: Transaction, *, now: int) -> None:
    await transaction.run("DELETE FROM blocks WHERE expires_at < ?", now - 1)
    await transaction.run("DELETE FROM session_receivers WHERE expires_at < ?", now - 1)
    await transaction.run("DELETE FROM calls WHERE counts_until < ?", now - 1)
    await transaction.run("DELETE FROM grants WHERE not_after < ?", now - 1)


async def latest_block_expiry(transaction: Transaction) -> int:
    return int((await transaction.row("SELECT COALESCE(MAX(expires_at), 0) FROM blocks"))[0])


async def session_receivers(transaction: Transaction, session: str) -> list[str]:
    return await transaction.column("SELECT receiver FROM session_receivers WHERE session = ?", session)


async def add_session_receivers(transaction: Transaction, session: str, receivers: Iterable[str], until: int) -> None:
    await transaction.run_each(
        "INSERT INTO session_receivers VALUES (?1, ?2, ?3) ON CONFLICT (session, receiver)"
        " DO UPDATE SET expires_at = GREATEST(session_receivers.expires_at, ?3)",
        [(session, receiver, until) for receiver in receivers],
    )


async def all_requests(transaction: Transaction) -> list[ActionRequest]:
    """Return the stored requests, whether or not they are answered."""
    return [transaction.decode(row[0], ActionRequest) for row in await transaction.scan("SELECT request FROM requests")]


async def is_waiting(transaction: Transaction, request_id: str, *, now: int) -> bool:
    return bool(
        await transaction.row("SELECT 1 FROM requests WHERE id = ? AND answer IS NULL AND ends_at > ?", request_id, now)
    )


async def marks(transaction: Transaction, session: str | None) -> dict[str, int]:
    """Return how many unreviewed results the session has had, by action."""
    return dict(await transaction.rows("SELECT action, results FROM marks WHERE session = ?", session))


async def add_mark(transaction: Transaction, session: str, action: str) -> bool:
    """Return whether it is the session's first unreviewed result of this action."""
    (results,) = await transaction.row(
        "INSERT INTO marks VALUES (?, ?, 1) ON CONFLICT (session, action)"
        " DO UPDATE SET results = marks.results + 1 RETURNING results",
        session,
        action,
    )
    return bool(results == 1)


async def nth_latest_call(transaction: Transaction, counter: str, n: int) -> float | None:
    row = await transaction.row(
        "SELECT at FROM calls WHERE counter = ? ORDER BY at DESC LIMIT 1 OFFSET ?", counter, n - 1
    )
    return row[0] if row else None


async def add_call(transaction: Transaction, counter: str, at: float, counts_until: float) -> None:
    await transaction.run("INSERT INTO calls VALUES (?, ?, ?)", counter, at, counts_until)


class StoredGrant(NamedTuple):
    number: int
    grant: Grant
    answer: Signed
    was_marked: bool
    """Whether the session had had an unreviewed result when the operator was asked."""


async def add_grant(
    transaction: Transaction, scope: str, rule: Rule, grant: Grant, answer: Signed, *, was_marked: bool
) -> None:
    await transaction.run(
        "INSERT INTO grants (scope, policy_id, rule, not_after, was_marked, answer, details)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)",
        *(scope, grant.policy_id, digest(rule), grant.not_after),
        *(was_marked, answer.encode(), msgspec.json.encode(grant)),
    )


async def end_grants(transaction: Transaction, policy_id: str, *, except_under: Iterable[Rule] = ()) -> None:
    await transaction.run(
        "DELETE FROM grants WHERE policy_id = ? AND NOT (rule IN (SELECT value FROM json_each(?)))",
        *(policy_id, ValueList(map(digest, except_under))),
    )


async def grants(transaction: Transaction, scope: str | None, after: int = 0, *, now: int) -> list[StoredGrant]:
    """Return a page of the unexpired grants of one scope, or of all."""
    condition = "CAST(?1 AS TEXT) IS NULL" if scope is None else "scope = ?1"
    rows = await transaction.rows(
        f"SELECT number, details, answer, was_marked FROM grants WHERE {condition} AND number > ?2 AND not_after > ?3"
        " ORDER BY number LIMIT ?4",
        scope,
        after,
        now,
        limits.PAGE_SIZE,
    )
    return [
        StoredGrant(row[0], transaction.decode(row[1], Grant), transaction.decode(row[2], Signed), row[3])
        for row in rows
    ]
