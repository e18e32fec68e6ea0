"""Create a home, with its settings, a policy, and a participant of each role."""

import random
import secrets
import socket
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Final

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bondgate.home import Home
from bondgate.home.disk import file_system
from bondgate.home.edits import file_errors, note_edits
from bondgate.home.keys import login_of, save_key
from bondgate.home.private_files import write_private
from bondgate.home.settings import HISTORY_DAYS
from bondgate.home.trust_versions import BUS_ADMIN
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.identity.trust import SINGLE_WORKERS, Role
from bondgate_deploy.config.home_policies import install_policy
from bondgate_deploy.homes.participants import enrol
from bondgate_policies.policy_files import load_policy

STARTER_POLICY: Final = Path(__file__).with_name("starter_policy.yaml")

_SETTINGS: Final = """\
# Changes to this file take effect at the next `bondgate up`.
bus: nats://127.0.0.1:{port}
run_bus: true           # `bondgate up` runs nats-server itself
tenant: {tenant}       # keeps this home apart from others on a shared bus
admin_login: {admin_login}
sealed_bus: on          # encrypts each message for its recipients; `required` also refuses unsealed ones
bus_storage_bytes: {bus_storage_bytes}  # the most that the bus's streams may hold on disk
revocation_max_age: 10  # seconds that a receiver may serve without fresh word from the revocation worker
retention_days: 7       # how long the reviewer keeps a bond's text after the bond has ended
history_days: {history_days}        # after this, ended bonds and old records move from the stores to state/archive
hmac_key_file: keys/authorizer.hmac  # point it at an existing Delegatic key, to keep that one's tokens valid
# webhook_url: https://...  # is told when a bond or an action waits, and of recalls; ids and counts only
"""
_TRUST: Final = """\
# Who takes part. A signature counts only if its key is listed here, under a role that may make it.
participants: []
"""


def init_home(home: Home, policy_file: Path | None = None) -> None:
    """Build the home in a temporary folder and move it in, settings last, so a failure leaves no partial home."""
    policy = load_policy(policy_path := policy_file or STARTER_POLICY)
    entries = (home.trust_file, home.policies_folder, home.keys_folder, home.state_folder, home.settings_file)
    if taken := next((entry for entry in reversed(entries) if entry.exists()), None):
        raise Refused(Reason.ALREADY_EXISTS, f"{taken} exists, and `init` never overwrites; choose another --home")
    with file_errors(home):
        home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home.path, prefix=".init-") as folder:
            draft = Home(folder)
            _populate(draft, policy_path, policy)
            for entry in entries:
                (draft.path / entry.name).rename(entry)
    note_edits(home)


def _populate(home: Home, policy_path: Path, policy: Policy) -> None:
    for folder in (home.policies_folder, home.keys_folder, home.state_folder):
        folder.mkdir(mode=0o700)
    save_key(home.key_file(BUS_ADMIN), admin := Identity(BUS_ADMIN, Ed25519PrivateKey.generate()))
    settings = _SETTINGS.format(
        port=_free_port(),
        tenant=f"t{secrets.token_hex(4)}",
        admin_login=login_of(admin),
        history_days=HISTORY_DAYS,
        bus_storage_bytes=bus_storage_for(file_system(home).free_bytes),
    )
    write_private(home.settings_file, settings.encode())
    write_private(home.trust_file, _TRUST.encode())
    install_policy(home, policy_path, policy)
    write_private(home.path / home.settings.hmac_key_file, secrets.token_hex(32).encode())
    for role in SINGLE_WORKERS:
        enrol(home, role, role.value)
    enrol(home, Role.RECEIVER, "receiver-1", audience=policy.audience)
    enrol(home, Role.SERVICE, "service-1")
    enrol(home, Role.GATEWAY, "gateway-1", receiver="receiver-1")
    enrol(home, Role.EXECUTOR, "executor-1")
    numbered = [f"operator-{n}" for n in range(1, policy.review_rules.quorum + 1)]
    for name in dict.fromkeys([*numbered, *(policy.review_rules.operators or ())]):
        enrol(home, Role.OPERATOR, name)


def bus_storage_for(free_bytes: int) -> int:
    """Give the streams a quarter of the free disk, in whole MiB. The least fits the largest candidate on a cluster."""
    return min(max(free_bytes // 4 // 2**20, 512), 8192) * 2**20


def _free_port() -> int:
    """Pick a free port below the ephemeral range, so that no outgoing connection takes it later."""
    for port in random.sample(range(20_000, 32_000), 100):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise Unavailable("nats", "no free port was found on 127.0.0.1")
