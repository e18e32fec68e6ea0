"""Take a signed update of trust and policies into a following home (G13)."""

from pathlib import Path

from msgspec.structs import replace

from bondgate.home.edits import locked_for_notes
from bondgate.home.home import Home
from bondgate.home.journal import note_changes
from bondgate.home.membership import ALL_AUDIENCES, Membership
from bondgate.home.private_files import replace_file
from bondgate.home.records import load_record, save_record
from bondgate.home.shared_files import raise_policy_changes, write_policies, yaml_bytes
from bondgate_contracts.administration.bundles import Bundle, Update, audience_of, verify_update
from bondgate_contracts.administration.changes import Cause, Change, Topic
from bondgate_contracts.administration.own_trust import followed_trust
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.trust import TrustFile


class _Unfinished(Record, frozen=True):
    update: Update
    audience: str | None

    def is_acceptable_to(self, held: Membership, tenant: str) -> bool:
        """It is not if a `join` has brought a newer version, or other administrators, since."""
        try:
            verify_update(
                self.update, held.administrators, tenant=tenant, audience=self.audience, held=held.oldest_acceptable
            )
        except Refused:
            return False
        return True


def following(home: Home) -> Membership | None:
    membership = home.membership()
    return membership if membership and membership.follows else None


def audience_here(home: Home, name: str) -> str | None:
    return audience_of(home.listed().history.participants[name], home.listed())


def take_update(home: Home, update: Update, audience: str | None) -> None:
    """First finish an update that a crash has cut short, whose changes would otherwise pass for the home's own."""
    with locked_for_notes(home):
        unfinished, held = load_record(_unfinished_file(home), _Unfinished), following(home)
        if unfinished and held and unfinished.is_acceptable_to(held, home.settings.tenant):
            _take(home, unfinished.update, unfinished.audience)
        _take(home, update, audience)
        _unfinished_file(home).unlink(missing_ok=True)


def _take(home: Home, update: Update, audience: str | None) -> None:
    """Verify first, so that a refused update changes nothing. The version is saved last, so a crash repeats it."""
    if (held := following(home)) is None:
        raise Refused(Reason.NOT_PERMITTED, "this home does not follow; see `bondgate join --help`")
    bundle, tenant = update.bundle, home.settings.tenant
    administrators = verify_update(
        update, held.administrators, tenant=tenant, audience=audience, held=held.oldest_acceptable
    )
    held = _with_signed_policies(held, bundle)
    if bundle.version == held.version_for(audience):
        save_record(home.membership_file, held)
        return
    here = [each.name for each in home.listed().participants if home.key_file(each.name).exists()]
    trust = followed_trust(home.listed(), held.offered, bundle.trust, here)
    policies = _policies_after(home, bundle, audience, here)
    save_record(_unfinished_file(home), _Unfinished(update, audience))
    write_policies(home, policies)
    raise_policy_changes(home, bundle.policy_changes)
    _write_trust(home, trust)
    taken = Change.deed(Topic.TRUST_VERSION, bundle.version, f"digest {bundle.release.digest}")
    note_changes(home, Cause.FOLLOWED, instead=[taken])
    versions = held.versions | {audience or ALL_AUDIENCES: bundle.version}
    save_record(
        home.membership_file, replace(held, administrators=administrators, versions=versions, offered=bundle.trust)
    )


def _unfinished_file(home: Home) -> Path:
    return home.state_folder / "unfinished-update.json"


def edit_warnings(home: Home) -> list[str]:
    """Warn of each policy that is no longer as it was signed."""
    try:
        held, policies, names = following(home), home.policies(), home.trust().participants
    except Refused:  # A part that needs a broken file reports it.
        return []
    if held is None or held.signed_version != held.newest:
        return []
    here = ", ".join(name for name in names if home.key_file(name).exists())
    return [
        f"the policy {name} was edited or deleted in the home of {here}, so its new bonds are denied there;"
        " undo that, or join again with a new invitation"
        for name, signed in held.signed_policies.items()
        if name not in policies or policies[name].digest != signed
    ]


def _with_signed_policies(held: Membership, bundle: Bundle) -> Membership:
    """A home with several audiences gets one version in several bundles."""
    known = held.signed_policies if held.signed_version == bundle.version else {}
    digests = {each.policy_id: each.digest for each in bundle.policies}
    return replace(held, signed_policies=known | digests, signed_version=bundle.version)


def _policies_after(home: Home, bundle: Bundle, audience: str | None, here: list[str]) -> dict[str, Policy]:
    """One audience's bundle leaves those policies of other audiences that a participant of this home needs."""
    needed = {audience_here(home, name) for name in here}
    own = home.policies() if audience and needed - {audience} else {}
    others = {name: each for name, each in own.items() if audience != each.audience and needed & {None, each.audience}}
    return others | {each.policy_id: each for each in bundle.policies}


def _write_trust(home: Home, trust: TrustFile) -> None:
    if trust != home.listed():
        replace_file(home.trust_file, yaml_bytes(trust))
