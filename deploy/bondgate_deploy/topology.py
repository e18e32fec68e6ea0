"""The bus's accounts, streams and consumers.

Within one account, permissions do not confine a client: the server publishes to any reply subject that it names,
which is enough to purge or delete a stream. So JetStream has an account to itself, and each participant has
one that imports only the subjects of its own job.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlsplit

from nats.js import api

from bondgate.bus import Bus, bus_errors
from bondgate_contracts import limits, subjects
from bondgate_contracts.trust import WORKERS, Participant, Role, Trust, key_id

ADMIN: Final = "bus-admin"
HUB: Final = "HUB"
ACK_WAIT_SECONDS: Final = 5
SYNCS_EVERY_WRITE_SINCE: Final = (2, 10)

Json = dict[str, Any]


def server_config(trust: Trust, admin_login: str, url: str, store: Path, version: tuple[int, ...]) -> str:
    """JSON, which nats-server reads as its own format. It holds public keys and no secret."""
    jetstream = {"store_dir": str(store)}
    if version >= SYNCS_EVERY_WRITE_SINCE:
        jetstream["sync_interval"] = "always"
    everyone = [each for each in trust.participants.values() if each.logins]
    accounts = {HUB: _hub(everyone, admin_login)} | {_account_name(p): _account(p, trust) for p in everyone}
    config = {
        "listen": urlsplit(url).netloc,
        "max_payload": limits.BUS_PAYLOAD_BYTES,
        "jetstream": jetstream,
        "accounts": accounts,
    }
    return json.dumps(config, indent=1, ensure_ascii=False)


async def provision(admin: Bus, trust: Trust) -> None:
    """Make what is missing. Only this login can: a worker that could make consumers could read any stream."""
    jetstream = (await admin.connection()).jetstream()
    with bus_errors("making the streams"):
        for role, stream in subjects.STREAM_OF.items():
            # Several receivers read one delivery, and one that is added later still gets the live bonds.
            retention = api.RetentionPolicy.LIMITS if role is Role.RECEIVER else api.RetentionPolicy.WORK_QUEUE
            await jetstream.add_stream(
                name=stream.name,
                subjects=[stream.subject],
                retention=retention,
                max_age=stream.max_age_seconds,
                discard=api.DiscardPolicy.NEW,
            )
        for worker in trust.having(*subjects.STREAM_OF):
            await jetstream.add_consumer(
                subjects.STREAM_OF[worker.role].name,
                durable_name=worker.name,
                filter_subject=subjects.consumed_by(worker),
                ack_policy=api.AckPolicy.EXPLICIT,
                ack_wait=ACK_WAIT_SECONDS,
            )


def _account_name(participant: Participant) -> str:
    return f"P-{participant.name}"


def _stores(participant: Participant) -> list[str]:
    """The stream subjects that a participant may publish to."""
    name = participant.name
    onward = {
        Role.SERVICE: [subjects.candidate(name), subjects.revoke(name), subjects.event(name)],
        Role.OPERATOR: [subjects.revoke(name)],
        Role.REVIEWER: [subjects.REVIEWED, subjects.revoke(name)],
        Role.POLICY_FILTER: [subjects.CLEARED],
        Role.SIGNER: [subjects.delivery("*")],
    }.get(participant.role, [])
    return [*onward, subjects.event(name)] if participant.role in WORKERS else onward


def _from_hub(participant: Participant) -> dict[str, str]:
    """Each service of the hub that a participant imports, and the subject that it has in that account."""
    services = {subject: subject for subject in _stores(participant)}
    if stream := subjects.STREAM_OF.get(participant.role):
        consumer = f"{stream.name}.{participant.name}"
        services[f"$JS.ACK.{consumer}.>"] = f"$JS.ACK.{consumer}.>"
        for call in ("CONSUMER.MSG.NEXT", "CONSUMER.INFO"):
            services[f"$JS.API.{call}.{consumer}"] = f"{subjects.JETSTREAM_PREFIX}.{call}.{consumer}"
    return services


def _hub(everyone: Iterable[Participant], admin_login: str) -> Json:
    exports = [
        {
            "service": subject,
            "accounts": [_account_name(participant)],
            "response_type": "stream" if ".MSG.NEXT." in subject else "singleton",
        }
        for participant in everyone
        for subject in _from_hub(participant)
    ]
    return {"jetstream": "enabled", "users": [{"nkey": admin_login}], "exports": exports}


def _logins(participant: Participant, trust: Trust) -> list[str]:
    """A login ends with the key at the same place in the list."""
    pairs = zip(participant.keys, participant.logins, strict=True)
    return [login for key, login in pairs if key_id(key) in trust.keys]


def _account(me: Participant, trust: Trust) -> Json:
    """Anyone may reach any worker with a request. The worker decides by the signature what it answers."""
    others = [worker for worker in trust.having(*WORKERS) if worker != me]
    imports: list[Json] = [
        {"service": {"account": HUB, "subject": subject}} | ({"to": local} if local != subject else {})
        for subject, local in _from_hub(me).items()
    ]
    imports += [{"service": {"account": _account_name(w), "subject": subjects.ask(w.name)}} for w in others]
    publish = [*_from_hub(me).values(), *(subjects.ask(worker.name) for worker in others)]
    subscribe = [f"{subjects.inbox(me.name)}.>"]
    exports: list[Json] = []
    permissions: Json = {"publish": {"allow": publish}, "subscribe": {"allow": subscribe}}
    if me.role in WORKERS:
        exports.append({"service": subjects.ask(me.name)})
        subscribe.append(subjects.ask(me.name))
        permissions["allow_responses"] = True
    if me.role is Role.REVOCATION:
        exports.append({"stream": subjects.REVOCATION_STATUS, "accounts": [_account_name(w) for w in others]})
        publish.append(subjects.REVOCATION_STATUS)
    elif me.role in WORKERS:
        authors = trust.having(Role.REVOCATION)
        imports += [{"stream": {"account": _account_name(w), "subject": subjects.REVOCATION_STATUS}} for w in authors]
        subscribe.append(subjects.REVOCATION_STATUS)
    if not publish:  # To nats-server, an empty list allows everything.
        permissions["publish"] = {"deny": [">"]}
    users = [{"nkey": login, "permissions": permissions} for login in _logins(me, trust)]
    return {"users": users, "imports": imports, "exports": exports}
