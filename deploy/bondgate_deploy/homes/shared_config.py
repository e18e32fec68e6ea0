"""Copy what all homes of a pipeline share (bus settings, trust and policies) into a home made by `join` or `split`."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from bondgate.home import Home
from bondgate.home.edits import change_settings, file_errors, locked_for_change, note_edits
from bondgate.home.journal import queue_changes
from bondgate.home.membership import ALL_AUDIENCES, Membership
from bondgate.home.private_files import replace_file
from bondgate.home.records import save_record
from bondgate.home.shared_files import write_policies, yaml_bytes
from bondgate_contracts.administration.bundles import Administrators
from bondgate_contracts.administration.changes import Cause, Change, Topic
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.trust import TrustFile
from bondgate_contracts.wire.sealing import SealedBus
from bondgate_deploy.config.certificates import BUS_CA_FILE


def write_shared_config(
    home: Home,
    bus: list[str],
    tenant: str,
    authority: str | None,
    trust: TrustFile,
    policies: dict[str, Policy],
    **settings: object,
) -> None:
    """Write the shared files. The settings go last, because a folder counts as a home once it has them."""
    write_policies(home, policies)
    if authority:
        replace_file(home.path / BUS_CA_FILE, authority.encode())
    replace_file(home.trust_file, yaml_bytes(trust))
    change_settings(home, bus=bus, tenant=tenant, tls_ca=authority and BUS_CA_FILE, **settings)


def save_membership(
    home: Home,
    offered: TrustFile,
    threshold: int,
    version: int,
    audience: str | None,
    follow: bool | None,
    publisher_key: bytes | None = None,
) -> None:
    """Note which version the home now has, and whose signatures count from here on. `follow` None keeps the choice."""
    administrators = Administrators.of(offered, threshold)
    held = home.membership() or Membership(secrets.token_hex(16), False, administrators, {}, offered)
    new = replace(
        held,
        follows=held.follows if follow is None else follow,
        administrators=administrators,
        versions=held.versions | {audience or ALL_AUDIENCES: version},
        offered=offered,
        publisher_key=publisher_key or held.publisher_key,
    )
    if new != held:
        terms = f"threshold {threshold}, {'following' if new.follows else 'not following'}"
        queue_changes(home, Cause.COMMAND, home.actor, [Change.deed(Topic.TRUST_VERSION, version, terms)])
    save_record(home.membership_file, new)


@contextmanager
def locked_or_new(home: Home) -> Iterator[None]:
    """Lock a home for a command that may also create it."""
    if home.exists():
        with locked_for_change(home):
            yield
    else:
        with file_errors(home):
            yield
        note_edits(home)


def merged_trust(home: Home, offered: TrustFile) -> TrustFile:
    """Return the offered trust, plus this home's revoked keys and its participants that the offer lacks so far."""
    if not home.exists():
        return offered
    listed, known = home.listed(), offered.history.participants
    waiting = [each for each in listed.participants if each.name not in known and home.key_file(each.name).exists()]
    revoked = {key: at for key, at in listed.ended_keys.items() if at == 0}
    return validated(TrustFile([*known.values(), *waiting], offered.ended_keys | revoked), TrustFile)


def merged_sealing(home: Home, offered: SealedBus) -> SealedBus | None:
    """Another home can make this one seal, but never stop. `off` is None, as release 0.1.0 refuses the setting."""
    own = home.settings.sealed_bus if home.exists() else "off"
    return "required" if "required" in (own, offered) else "on" if "on" in (own, offered) else None


def is_member_home(home: Home, tenant: str) -> bool:
    """Return whether `join` or `split` made this home for the tenant. Only a home made by `init` has an admin login."""
    return home.settings.tenant == tenant and not home.settings.admin_login
