"""JSON Schemas of the published formats, generated from the types that decode them."""

from typing import Any, Final

import msgspec

from bondgate_contracts.actions.approvals import ActionAnswer
from bondgate_contracts.actions.blocks import AuthorizationBlock
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import ExecutorConsent
from bondgate_contracts.administration.bundles import Release, Update
from bondgate_contracts.audit.archives import ArchiveHead
from bondgate_contracts.audit.events import Event
from bondgate_contracts.audit.evidence import EvidenceFile
from bondgate_contracts.audit.trail import Checkpoint
from bondgate_contracts.bonds.amendments import AmendmentVeto
from bondgate_contracts.bonds.approvals import Approval, Rejection
from bondgate_contracts.bonds.candidate import Candidate, Manifest
from bondgate_contracts.bonds.capsule import Capsule, Envelope
from bondgate_contracts.bonds.delivery import Clearance, Delivery
from bondgate_contracts.bonds.items import CandidateFile, ReviewFile
from bondgate_contracts.bonds.orders import Order, Recall
from bondgate_contracts.bonds.policy import Policy, PolicyExamples
from bondgate_contracts.bonds.quorum import Reviewed
from bondgate_contracts.bonds.revocation import LogStatus, RelayedRevocation, Revocation, Veto
from bondgate_contracts.identity.signatures import Message, Signed
from bondgate_contracts.identity.trust import TrustFile
from bondgate_contracts.orgs.changes import OrgChange
from bondgate_contracts.orgs.policy import OrgPolicy
from bondgate_contracts.wire.enrolment import LinkInvitation
from bondgate_contracts.wire.requests import Reply, Request

_MESSAGES: Final[list[type[Message]]] = [
    *(Manifest, Candidate, Approval, Rejection, Reviewed),
    *(Clearance, Delivery, Revocation, LogStatus, ActionAnswer),
    *(Request, Reply, Event, Checkpoint, ArchiveHead),
    *(Order, Recall, Veto, ExecutorConsent, RelayedRevocation, LinkInvitation, AmendmentVeto, OrgChange),
]
PUBLISHED: Final[dict[str, type]] = {
    "capsule": Capsule,
    "envelope": Envelope,
    "candidate": CandidateFile,
    "review": ReviewFile,
    "policy": Policy,
    "action-policy": ActionPolicy,
    "org-policy": OrgPolicy,
    "block": AuthorizationBlock,
    "trust": TrustFile,
    "trust-release": Release,
    "trust-update": Update,
    "evidence": EvidenceFile,
    "signed": Signed,
    **{f"message-{each.kind}": each for each in _MESSAGES},
}


def schema_of(name: str) -> dict[str, Any]:
    definitions = msgspec.json.schema(PUBLISHED[name])["$defs"]
    root = definitions.pop(PUBLISHED[name].__name__)
    if name == "policy":  # In the file, `rego` lists file names; the loader replaces them with their contents.
        root["properties"]["rego"]["items"] = {"type": "string"}
        del definitions["RuleFile"]
        root["properties"]["examples"] = examples = msgspec.json.schema(PolicyExamples)  # The loader takes them out.
        definitions |= examples.pop("$defs")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}
