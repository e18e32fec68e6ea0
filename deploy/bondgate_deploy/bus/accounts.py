"""NATS accounts and permissions: what each participant's login may do.

Permissions alone do not confine a client within one account: the server publishes to any reply subject that the
client names, which is enough to purge or delete a stream. So each tenant's JetStream lives in a "hub" account of its
own, and each participant gets an account that imports only the subjects that its role needs.
"""

from dataclasses import dataclass
from typing import Any

from bondgate.home import Home
from bondgate.home.settings import Settings
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import WORKERS, Participant, Role, Trust, key_id
from bondgate_contracts.wire import subjects

Json = dict[str, Any]


@dataclass(frozen=True)
class Tenant:
    """One pipeline's settings and participants. Several tenants can share a bus."""

    settings: Settings
    trust: Trust

    @classmethod
    def of(cls, home: Home) -> "Tenant":
        if home.settings.admin_login is None:
            raise Refused(Reason.INVALID_HOME, f"{home.path} was made by `join`; use the home that `init` made")
        return cls(home.settings, home.trust())

    def accounts(self) -> Json:
        everyone = [each for each in self.trust.participants.values() if each.logins]
        return {self._name_of(None): self._hub(everyone)} | {
            self._name_of(each): self._account(each) for each in everyone
        }

    def _name_of(self, participant: Participant | None) -> str:
        return f"{self.settings.tenant}_{participant.name if participant else 'HUB'}"

    def _hub(self, everyone: list[Participant]) -> Json:
        exports = [
            {
                "service": subject,
                "accounts": [self._name_of(participant)],
                "response_type": "stream" if ".MSG.NEXT." in subject else "singleton",
            }
            for participant in everyone
            for subject in _hub_imports(participant)
        ]
        storage = {"max_file": max_bytes} if (max_bytes := self.settings.bus_storage_bytes) else "enabled"
        return {"jetstream": storage, "users": [{"nkey": self.settings.admin_login}], "exports": exports}

    def _account(self, me: Participant) -> Json:
        """Build a participant's account. It may send requests to any worker; workers authorize by signature."""
        others = [worker for worker in self.trust.having(*WORKERS) if worker != me]
        consoles = self.trust.having(Role.CONSOLE) if me.role is Role.OPERATOR else []  # For enrolment.
        asks = {subjects.ask(each.name, me.name): each for each in [*others, *consoles]}
        imports: list[Json] = [
            {"service": {"account": self._name_of(None), "subject": subject}}
            | ({"to": local} if local != subject else {})
            for subject, local in _hub_imports(me).items()
        ]
        imports += [{"service": {"account": self._name_of(w), "subject": subject}} for subject, w in asks.items()]
        inbox = f"{subjects.inbox(me.name)}.>"
        publish, subscribe, exports = [*_hub_imports(me).values(), *asks], [inbox], list[Json]()
        if me.role in WORKERS or me.role is Role.CONSOLE:
            exports.append({"service": subjects.ask(me.name, "*")})
            subscribe.append(subjects.ask(me.name, "*"))
            publish.append("_R_.>")  # Replies to other accounts. `allow_responses` forgets open requests at a reload.
            publish += [subjects.ask(me.name, me.name), inbox]  # For `health`, when a home has only this key.
        if me.role is Role.REVOCATION:
            exports.append({"stream": subjects.REVOCATION_STATUS, "accounts": [self._name_of(w) for w in others]})
            publish.append(subjects.REVOCATION_STATUS)
        elif me.role in WORKERS:
            for author in self.trust.having(Role.REVOCATION):
                imports.append({"stream": {"account": self._name_of(author), "subject": subjects.REVOCATION_STATUS}})
            subscribe.append(subjects.REVOCATION_STATUS)
        permissions = {
            "publish": {"allow": publish} if publish else {"deny": [">"]},  # An empty list would allow everything.
            "subscribe": {"allow": subscribe},
        }
        # Logins pair with keys by position, and a login is valid only while its key is.
        logins = [login for key, login in zip(me.keys, me.logins, strict=True) if key_id(key) in self.trust.keys]
        return {
            "users": [{"nkey": each, "permissions": permissions} for each in logins],
            "imports": imports,
            "exports": exports,
        }


def _stream_subjects(participant: Participant) -> list[str]:
    """The stream subjects that a participant may publish to."""
    name = participant.name
    onward = {
        Role.SERVICE: [subjects.candidate(name), subjects.revoke(name), subjects.submitted(name)],
        Role.OPERATOR: [subjects.revoke(name)],
        Role.CONSOLE: [subjects.revoke(name)],
        Role.REVIEWER: [subjects.REVIEWED, subjects.revoke(name)],
        Role.POLICY_FILTER: [subjects.CLEARED],
        Role.SIGNER: [subjects.delivery("*")],
    }.get(participant.role, [])
    return [*onward, subjects.event(name)] if participant.role in WORKERS else onward


def _hub_imports(participant: Participant) -> dict[str, str]:
    """Map each hub service that a participant imports to its subject in the participant's account."""
    services = {subject: subject for subject in _stream_subjects(participant)}
    for stream in subjects.read_by(participant.role):
        consumer = f"{stream.name}.{participant.name}"
        services |= {subject: subject for subject in _ack_subjects(consumer)}
        for call in ("CONSUMER.MSG.NEXT", "CONSUMER.INFO"):
            services[f"$JS.API.{call}.{consumer}"] = f"{subjects.JETSTREAM_PREFIX}.{call}.{consumer}"
    # Both check their own streams before calling a bond unknown. The auditor also reports how full every stream is.
    inspected = {Role.REVIEWER: subjects.read_by(Role.REVIEWER), Role.AUDITOR: list(subjects.STREAMS)}
    for stream in inspected.get(participant.role, []):
        services[f"$JS.API.STREAM.INFO.{stream.name}"] = f"{subjects.JETSTREAM_PREFIX}.STREAM.INFO.{stream.name}"
    return services


def _ack_subjects(consumer: str) -> list[str]:
    """The short form has nine tokens. The long one has eleven or more, with a domain and an account's hash first.

    The patterns fix those lengths. With a bare `>` at its end, each would also match another consumer's other form.
    """
    return [f"$JS.ACK.{consumer}.*.*.*.*.*", f"$JS.ACK.*.*.{consumer}.*.*.*.*.>"]
