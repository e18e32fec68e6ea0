"""Building each message of the pipeline by hand, with whichever keys a test holds."""

import base64
import time
from copy import copy
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from bondgate.home.keys import login_of
from bondgate_contracts.base.encoding import canonical
from bondgate_contracts.bonds.approvals import Approval
from bondgate_contracts.bonds.candidate import Manifest, NewEdition, propose
from bondgate_contracts.bonds.capsule import Envelope, seal
from bondgate_contracts.bonds.delivery import Clearance, Delivery, Evidence, Opening
from bondgate_contracts.bonds.editions import Filing, Renewal
from bondgate_contracts.bonds.quorum import Grounds, Link, Precedent, Reviewed
from bondgate_contracts.identity.signatures import Identity, unverified
from bondgate_contracts.identity.trust import SINGLE_WORKERS, Participant, Role, Trust
from support.samples import item, word


def stranger(name):
    return Identity(name, Ed25519PrivateKey.generate())


class Keyring(dict):
    """Identities by name, and a trust file that lists them all. No home and no process."""

    def __init__(self):
        roles = {role.value: role for role in SINGLE_WORKERS}
        roles |= {f"{role}-{n}": role for role in (Role.SERVICE, Role.OPERATOR) for n in (1, 2, 3)}
        roles["console-1"] = Role.CONSOLE
        super().__init__({name: stranger(name) for name in roles})
        self.trust = Trust(
            Participant(name, roles[name], [each.public_key], [login_of(each)]) for name, each in self.items()
        )


@dataclass
class Forge:
    """Builds a candidate and each later pipeline message about it, without the workers' checks."""

    key_of: object
    policy: object
    items: list = None
    now: int = None
    service: str = "service-1"
    to: list = None
    title: str = None
    number: int = 1

    def __post_init__(self):
        self.items = self.items or [item("a"), item("b")]
        self.now = self.now or int(time.time())
        edition = self.title and NewEdition(self.title, self.number, Filing(None, "0" * 64))
        self.candidate = propose(
            self.key_of(self.service), self.policy.policy_id, self.items, "", word(), self.to, edition
        )
        self.bond_id, self.manifest = self.candidate.about, self.candidate.manifest

    def approval(self, operator="operator-1", positions=None, signed_by=None, **changes):
        positions = range(len(self.items)) if positions is None else positions
        approval = Approval(operator, self.manifest.digest, self.now, self.policy.digest, list(positions))
        return (signed_by or self.key_of(operator)).sign(replace(approval, **changes))

    def reviewed(self, approvals, disclosures=None):
        return Reviewed("reviewer", self.manifest, disclosures or self.candidate.disclosures, Grounds(approvals))

    def clearance(self, approvals, disclosures=None):
        kept = disclosures or self.candidate.disclosures
        return Clearance("policy-filter", self.manifest, kept, Grounds(approvals), self.policy.digest)

    def delivery(self, approvals=None, disclosures=None, issuer=None, precedents=(), **capsule_changes):
        """Build the delivery that a signer would send if it checked nothing."""
        kept, issuer = disclosures or self.candidate.disclosures, issuer or self.key_of("signer")
        capsule = seal(self.bond_id, [each.item for each in kept], self.policy, issuer, now=self.now).capsule
        capsule = replace(capsule, **capsule_changes)
        envelope = Envelope(capsule, base64.b64encode(issuer.key.sign(canonical(capsule))).decode())
        openings = [Opening(each.position, each.salt, each.item.labels) for each in kept]
        evidence = Evidence(
            self.manifest,
            Grounds([self.approval()] if approvals is None else approvals, list(precedents)),
            openings,
            self.candidate.title,
        )
        return Delivery("signer", self.policy.audience, envelope, evidence)

    def renewal(self, number=1, **changes):
        """Build the same edition's next bond."""
        renewal, manifest = copy(self), unverified(self.manifest, Manifest)
        renewal.manifest = self.key_of(self.service).sign(
            replace(manifest, **{"renews": Renewal(self.bond_id, number)} | changes)
        )
        renewal.candidate = replace(self.candidate, manifest=renewal.manifest)
        renewal.bond_id = renewal.candidate.about
        return renewal

    def edited(self, **changes):
        first, *others = self.candidate.disclosures
        return [replace(first, item=replace(first.item, **changes)), *others]

    def precedent(self, approval):
        """This bond's approval, offered for a later bond whose items are in the same places."""
        return Precedent(
            self.manifest,
            approval,
            [Link(each.position, each.position, each.salt) for each in self.candidate.disclosures],
        )
