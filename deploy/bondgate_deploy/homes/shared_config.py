"""Copy what all homes of a pipeline share (bus settings, trust and policies) into a home made by `join` or `split`."""

import io

import msgspec
from ruamel.yaml import YAML

from bondgate.home import Home
from bondgate.home.edits import change_settings, record_policy_changes
from bondgate.home.private_files import replace_file
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.trust import TrustFile
from bondgate_contracts.wire.sealing import SealedBus
from bondgate_deploy.config.certificates import BUS_CA_FILE
from bondgate_policies.policy_files import RuleFileName, policy_paths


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
    before = home.policies() if home.exists() else {}
    written = {home.policies_folder / f"{policy_id}.yaml": policy for policy_id, policy in policies.items()}
    for path, policy in written.items():
        for rules in policy.rego or ():
            replace_file(home.policies_folder / validated(rules.name, RuleFileName), rules.text.encode())
        names = {"rego": [rules.name for rules in policy.rego]} if isinstance(policy.rego, list) else {}
        replace_file(path, yaml_bytes(msgspec.to_builtins(policy) | names))
    for stale in set(policy_paths(home.policies_folder)) - written.keys():
        stale.unlink()
    record_policy_changes(home, before)
    if authority:
        replace_file(home.path / BUS_CA_FILE, authority.encode())
    replace_file(home.trust_file, yaml_bytes(trust))
    change_settings(home, bus=bus, tenant=tenant, tls_ca=authority and BUS_CA_FILE, **settings)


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


def ca_certificate_of(home: Home) -> str | None:
    return (home.path / home.settings.tls_ca).read_text() if home.settings.tls_ca else None


def yaml_bytes(value: object) -> bytes:
    yaml, output = YAML(), io.BytesIO()
    yaml.dump(msgspec.to_builtins(value), output)
    return output.getvalue()
