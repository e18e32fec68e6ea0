"""Compares what clients were told with what the stores hold. Of the product it uses only what reads a store."""

import base64
import gzip
import hashlib
import json
import re
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing

from bondgate_contracts.base.packing import unpack
from support.samples import packed_rows_in
from support.stores import run_sql, store_file, stored_bytes

ONCE = ("queued", "approved", "decided", "admitted")
TEXT_HOLDERS = ("reviewer", "receiver-1", "authorizer")


def column(home, worker, query):
    return [value for (value,) in run_sql(home, worker, query)]


def trail_in(home):
    """Every event, archived or not. One transaction sees a record in exactly one of the two places."""
    with store_file(home, "auditor") as path, closing(sqlite3.connect(path)) as db:
        db.execute("BEGIN")
        files = [home.archive_folder("auditor") / name for (name,) in db.execute("SELECT file FROM archives")]
        live = [unpack(signed) for (signed,) in db.execute("SELECT event FROM events")]
    archived = [line for file in files for line in gzip.decompress(file.read_bytes()).splitlines()[1:]]
    return [json.loads(base64.b64decode(json.loads(signed)["payload"])) for signed in archived + live]


def events_in(home):
    """By the kind of fact, and the bond or block that it is about."""
    events, trail = defaultdict(list), trail_in(home)
    bonds = {
        hashlib.sha256(b"bondgate/v1/batch\0" + bond.encode()).hexdigest()[:32]: bond
        for bond in {event["bond_id"] for event in trail} - {None}
    }
    for event in trail:
        fact = event["fact"]
        events[fact["kind"], event["bond_id"] or fact.get("binding", {}).get("block_id")].append(event)
        for bond_hash in fact.get("bond_hashes", ()):
            events[fact["kind"].removesuffix("_batch"), bonds.get(bond_hash)].append(event)
    return events


def marks_in(home, worker):
    """The bonds' marks in the bytes of a store and its write-ahead log, plain, packed or in base64."""
    data = stored_bytes(home, worker)
    data = b"\n".join([data, *packed_rows_in(data)])
    runs = [run[start:] for run in re.findall(rb"[A-Za-z0-9+/]{40,}", data) for start in range(4)]
    decoded = [base64.b64decode(run[: len(run) // 4 * 4]) for run in runs]
    return {mark.decode() for mark in re.findall(rb"xqmark[a-z]{12}", b"\n".join([data, *decoded]))}


class Fate:
    """What the stored orders mean for one bond. A recall reaches all descendants, and a retirement none."""

    def __init__(self, told):
        self.recalls = [(each, order) for each in told.line() for order in each.orders if order.kind != "retire"]
        self.retirements = [(told, order) for order in told.orders if order.kind == "retire"]
        self.own = [order for each, order in self.recalls if each is told]
        self.is_purged = any(order.purge for _, order in self.recalls)


def violations(history, home_of, max_age):
    """`home_of` gives the home of a worker."""
    events = events_in(home_of("auditor"))
    held = set(column(home_of("receiver-1"), "receiver-1", "SELECT bond_id FROM deliveries"))
    marks = {name: marks_in(home_of(name), name) for name in TEXT_HOLDERS}
    for digest in column(home_of("revocation"), "revocation", "SELECT digest FROM orders WHERE recall IS NOT NULL"):
        yield f"{digest}: the order is still open"
    entries = map(json.loads, column(home_of("revocation"), "revocation", "SELECT entry FROM revocations"))
    for (target, _), count in Counter((each["target"], each.get("retired")) for each in entries).items():
        if count > 1:
            yield f"{target}: it is in the revocation log {count} times"
    for told in history:
        fate = Fate(told)
        problems = list(erasure_problems(told, fate, marks))
        if told.bond:
            problems += [*record_problems(told, fate, events), *serving_problems(told, fate, events, held, max_age)]
        yield from (f"{told.bond or told.mark}: {problem}" for problem in problems)


def record_problems(told, fate, events):
    """Nothing is lost, and nothing is doubled."""
    expected = dict.fromkeys(ONCE, 1) | {
        "revoked": len(fate.own),
        "cascaded": len(fate.recalls) - len(fate.own),
        "recalled": sum(order.kind != "bond" for order in fate.own),
        "retired": len(fate.retirements),
        "purged": int(fate.is_purged),
    }
    for kind, count in expected.items():
        recorded = len(events[kind, told.bond])
        if recorded != count and not (told.races and kind in ONCE and recorded == 0):
            yield f"`{kind}` was due {count} time(s), and recorded {recorded}"
    sources = [source for event in events["derived", told.bond] for source in event["fact"]["sources"]]
    if sorted(sources) != sorted(each.bond for each in told.sources):
        yield "its recorded sources are not its sources"
    if len(events["read", told.bond]) < len(told.reads):
        yield "a read was answered and not recorded"
    if told.block and (told.redemptions.count("done") > 1 or len(events["redeemed", told.block]) != 1):
        yield f"its block was not redeemed exactly once: {told.redemptions}"


def serving_problems(told, fate, events, held, max_age):
    def bound(orders, kind):
        """From the earlier of a client's knowing it and the trail's time, which is rounded down to a second."""
        times = [each.orders[order] + (0 if each.confirmed else max_age) for each, order in orders]
        times += [event["at"] + 1 + max_age for each, _ in orders for event in events[kind, each.bond]]
        return min(times, default=float("inf"))

    revoked_by, retired_by = bound(fate.recalls, "revoked"), bound(fate.retirements, "retired")
    has_ended = bool(fate.recalls or fate.retirements)
    if (told.bond in held) == has_ended:
        yield f"the receiver {'still holds an ended' if has_ended else 'has lost a live'} bond"
    if any(texts != told.approved for _, texts in told.reads):
        yield "what was served is not what was approved"
    if any(started > min(revoked_by, retired_by) for started, _ in told.reads):
        yield f"{'it' if fate.own or not fate.recalls else 'a descendant'} was served past the bound"
    if any(started > revoked_by for started in told.uses):
        yield "a session that had read it proposed or acted past the bound"
    allowed = {"revoked", "session_tainted"} if fate.recalls else set()
    allowed |= {"retired"} if fate.retirements else {"unknown_bond"} if told.races else set()
    for code in told.refusals - allowed:
        yield f"a call was refused as `{code}`, for which no order gives grounds"


def erasure_problems(told, fate, marks):
    """A text that nobody purged must be found, which also shows that the search works."""
    for name, found in marks.items():
        if fate.is_purged and told.mark in found:
            yield f"it was purged, and the {name} still has its text"
    if told.bond and not fate.is_purged and told.mark not in marks["reviewer"]:
        yield "nobody purged it, and the reviewer has lost its text"
    if not (fate.recalls or fate.retirements) and told.mark not in marks["receiver-1"]:
        yield "it is live, and the search does not find its text at the receiver"
