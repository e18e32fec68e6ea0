"""A home: the folder that holds a deployment's settings, trust file, policies, keys and state."""

import os
import time
from functools import cached_property
from itertools import dropwhile
from pathlib import Path

from platformdirs import user_data_path

from bondgate.home.keys import Passphrase, load_key, passphrase_from_environment
from bondgate.home.membership import Membership
from bondgate.home.records import load_record
from bondgate.home.settings import Settings
from bondgate.home.watched_file import WatchedFile
from bondgate.text.suggestions import did_you_mean
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.policy import Policy, RuleFile
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.identity.trust import Participant, Role, Trust, TrustFile
from bondgate_policies.policy_files import load_policies, load_rules, policy_paths
from bondgate_policies.system.files import files_in, load_yaml


class Home:
    """Paths and contents of a home. The default is never the working directory, since agents can write there."""

    def __init__(
        self, path: str | os.PathLike[str] | None = None, passphrase: Passphrase = passphrase_from_environment
    ) -> None:
        chosen = path or os.environ.get("BONDGATE_HOME") or user_data_path("bondgate")
        self.path = Path(os.path.expanduser(chosen)).absolute()
        self.settings_file = self.path / "bondgate.yaml"
        self.trust_file = self.path / "trust.yaml"
        self.policies_folder = self.path / "policies"
        self.rules_folder = self.path / "rules"
        self.collections_folder = self.path / "collections"
        self.keys_folder = self.path / "keys"
        self.tls_folder = self.path / "tls"
        self.hosts_folder = self.path / "hosts"
        self.pins_folder = self.path / "pins"
        self.state_folder = self.path / "state"
        self.tokens_folder = self.state_folder / "tokens"
        self.run_folder = self.state_folder / "run"
        self.sessions_folder = self.state_folder / "sessions"
        self.policy_changes_file = self.state_folder / "policy-changes.json"
        self.journal_folder = self.state_folder / "journal"
        self.versions_folder = self.path / "versions"
        self.published_file = self.versions_folder / "published.json"
        self.membership_file = self.versions_folder / "membership.json"
        self.actor: str | None = None
        """The administrator as whom commands change the home, for the trail and for signing."""
        self._membership = WatchedFile(
            lambda: [self.membership_file], lambda: load_record(self.membership_file, Membership)
        )
        self._policy_changes = WatchedFile(lambda: [self.policy_changes_file], self._load_policy_changes)
        self._watched_trust = WatchedFile(lambda: [self.trust_file], self._load_trust)
        self._trust: tuple[TrustFile, int, Trust] | None = None
        self._policies = WatchedFile(
            lambda: _folder_and_contents(self.policies_folder),
            lambda: load_policies(policy_paths(self.policies_folder)),
        )
        self._local_rules: dict[str, WatchedFile[list[RuleFile]]] = {}
        self.passphrase = passphrase
        self._identities: dict[str, WatchedFile[Identity]] = {}

    def exists(self) -> bool:
        return self.settings_file.is_file()

    def key_file(self, name: str) -> Path:
        return self.keys_folder / f"{name}.pem"

    def moved_mark(self, name: str) -> Path:
        """A marker file, which says that `deploy split` moved this participant's key and that it is not lost."""
        return self.keys_folder / f"{name}.moved"

    def store_file(self, name: str) -> Path:
        return self.state_folder / f"{name}.sqlite"

    def store_password_file(self, name: str) -> Path:
        """The password of a worker's role in PostgreSQL."""
        return self.keys_folder / f"{name}.store-password"

    def store_position_file(self, name: str) -> Path:
        """How far a worker's store in PostgreSQL is known to have got. It exists only while the store is there."""
        return self.state_folder / f"{name}.position"

    def archive_folder(self, worker: str) -> Path:
        return self.state_folder / "archive" / worker

    def archive_files(self, worker: str) -> list[Path]:
        return files_in(self.archive_folder(worker), "*.gz")

    @cached_property
    def settings(self) -> Settings:
        self.require_exists()
        return load_yaml(self.settings_file, Settings, Reason.INVALID_HOME)

    def listed(self) -> TrustFile:
        """All of `trust.yaml`, including removed participants and ended keys."""
        return self._watched_trust.get()

    def trust(self) -> Trust:
        """The participants and keys trusted now. The object is cached until the file changes or a key expires."""
        listed, now = self.listed(), time.time()
        ended = sum(at <= now for at in listed.ended_keys.values())
        if self._trust is None or self._trust[0] is not listed or self._trust[1] != ended:
            self._trust = listed, ended, listed.trust_at(now)
        return self._trust[2]

    def policies(self) -> dict[str, Policy]:
        return self._policies.get()

    def policy_changes(self) -> dict[str, int]:
        """Return how often a command has replaced the policy with each digest."""
        return self._policy_changes.get()

    def membership(self) -> Membership | None:
        """Return which version this home has from the main home. None in the main home, or if 0.1.0 made it."""
        return self._membership.get()

    def local_rules(self, receiver: str) -> list[RuleFile]:
        """A receiver's own Rego files, which are not part of any policy's digest."""
        if receiver not in self._local_rules:
            folder = self.rules_folder / receiver
            self._local_rules[receiver] = WatchedFile(
                lambda: _folder_and_contents(folder),
                lambda: [load_rules(path, str(path)) for path in files_in(folder, "[!.]*.rego")],
            )
        return self._local_rules[receiver].get()

    def policy(self, policy_id: str | None) -> Policy:
        policies = self.policies()
        if policy_id is None:
            if len(policies) == 1:
                return next(iter(policies.values()))
            names = ", ".join(policies) or "none"
            raise Refused(
                Reason.INVALID_INPUT, f"name a policy with --policy-id or `policy_id`; this home has: {names}"
            )
        if policy_id not in policies:
            raise Refused(Reason.UNKNOWN_POLICY, f"no policy {policy_id}; {did_you_mean(policy_id, policies)}")
        return policies[policy_id]

    def participant(self, name: str) -> Participant:
        participants = self.trust().participants
        if name not in participants:
            raise Refused(Reason.INVALID_INPUT, f"no participant {name}; {did_you_mean(name, participants)}")
        return participants[name]

    def identity(self, name: str) -> Identity:
        listed = self.participant(name)
        if not listed.keys:
            raise Refused(Reason.NOT_PERMITTED, f"{name} has only passkeys, which sign in the hosted console")
        if name not in self._identities:
            if name in self.remote():
                raise Unavailable(
                    "key", f"{self.keys_folder} has no key of {name}; if it has a home of its own, use that"
                )
            self._identities[name] = WatchedFile(
                lambda: [self.key_file(name)], lambda: load_key(self.key_file(name), name, self.passphrase)
            )
        identity = self._identities[name].get()
        if identity.public_key not in listed.keys:
            raise Unavailable("key", f"{self.key_file(name)} is not a key that trust.yaml lists for {name}")
        if identity.id_key:
            # Whoever stole that key, or a later key's file, has the secret. The ids then start afresh.
            holders = dropwhile(identity.id_key.key_id.__ne__, listed.key_ids)
            if not self.listed().revoked_keys.isdisjoint(holders):
                return Identity(name, identity.key)
        return identity

    def hmac_key(self) -> bytes:
        """Read the HMAC key for block tokens, without trailing line breaks."""
        path = self.path / os.path.expanduser(self.settings.hmac_key_file)
        try:
            key = path.read_bytes().rstrip(b"\r\n")
        except OSError as error:
            raise Unavailable("key", f"the HMAC key cannot be read from {path}: {error.strerror}") from None
        if not key:
            raise Unavailable("key", f"the HMAC key in {path} is empty")
        return key

    def remote(self) -> list[str]:
        """The participants that run on other machines: this home has neither their key nor their store."""
        return [name for name, each in self.trust().participants.items() if each.logins and not self._is_here(name)]

    def _is_here(self, name: str) -> bool:
        """A store file beside the mark of a split is an old one, which a move to PostgreSQL has left."""
        has_store = self.store_file(name).exists() or self.store_position_file(name).exists()
        return self.key_file(name).exists() or (has_store and not self.moved_mark(name).exists())

    def local(self, *roles: Role) -> list[str]:
        """The participants whose private keys are in this home, for the first of `roles` that has any."""
        owners = {owner.name: owner for owner, _ in self.trust().keys.values()}
        for role in roles:
            if names := [name for name, each in owners.items() if each.role is role and self.key_file(name).exists()]:
                return names
        others = ", ".join(name for name in self.remote() if self.participant(name).role in roles)
        advice = f"; use the home of {others}" if others else ""
        raise Unavailable("key", f"{self.keys_folder} has no key in force with the role {' or '.join(roles)}{advice}")

    def require_exists(self) -> None:
        if not self.exists():
            raise Unavailable(
                "home", f"there is no home at {self.path}; make one with `bondgate up --detach`, or `init`"
            )

    def _load_trust(self) -> TrustFile:
        self.require_exists()
        return load_yaml(self.trust_file, TrustFile, Reason.INVALID_HOME)

    def _load_policy_changes(self) -> dict[str, int]:
        path = self.policy_changes_file
        return load_yaml(path, dict[str, int], Reason.INVALID_HOME) if path.exists() else {}


def _folder_and_contents(folder: Path) -> list[Path]:
    return [folder, *folder.rglob("[!.]*")]
