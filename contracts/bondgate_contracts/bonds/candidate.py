"""Build and verify a candidate and its manifest, and derive the bond's id.

The manifest holds one salted commitment (a hash) per item, so it can be shown to anyone. An item is disclosed
together with its salt; without the salt, a commitment reveals nothing, even about a guessable text (G2).
"""

import hmac
import uuid
from collections.abc import Sequence
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import BondId, Count, Digest, Record, Slug, Token, digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.editions import Edition, Filing, Recipients, Renewal, Title, TitleText
from bondgate_contracts.bonds.items import ITEM_COUNT, Item
from bondgate_contracts.identity.signatures import Identity, Message, Signed, StreamMessage, unverified, verify
from bondgate_contracts.identity.trust import Name, Participant, Right, Role, Trust
from bondgate_contracts.wire import subjects

Position = Annotated[int, Meta(ge=0, lt=limits.ITEMS_MAX)]
Note = Annotated[str, Meta(max_length=limits.NOTE_CHARS_MAX)]


class Amends(Record, frozen=True):
    """Names the bond that an operator has amended, and that bond's service, to which the amendment belongs too."""

    bond_id: BondId
    service: Name


class Manifest(Message, frozen=True, omit_defaults=True):
    kind = "manifest"
    signers = frozenset({Role.SERVICE, Role.OPERATOR})
    right = Right.REVIEW
    malformed = Reason.INVALID_CANDIDATE

    policy_id: Slug
    items: Annotated[list[Digest], ITEM_COUNT]
    note: Digest
    to: Recipients | None = None
    """The only agents that may list, find or read the bond."""
    edition: Edition | None = None
    renews: Renewal | None = None
    amends: Amends | None = None

    def __post_init__(self) -> None:
        if self.renews and not self.edition:
            raise ValueError("only an edition of a document is renewed")

    @property
    def service(self) -> str:
        """The service that the bond belongs to. That is its signer, unless an operator wrote it."""
        return self.amends.service if self.amends else self.by

    def require_right_of(self, signer: Participant) -> None:
        """An operator signs only amendments. A service signs one only to renew it, and only its own."""
        super().require_right_of(signer)
        is_amendment = self.amends is not None and self.renews is None
        if is_amendment != (signer.role is Role.OPERATOR) or not (is_amendment or self.by == self.service):
            raise Refused(Reason.NOT_PERMITTED, f"{signer.name} has no role that may sign this manifest")

    def is_same_edition(self, other: "Manifest") -> bool:
        one, another = (replace(each, by=each.service, renews=None) for each in (self, other))
        return self.edition is not None and one == another


class Disclosure(Record, frozen=True):
    """An item, with the salt that opens the commitment at its position in the manifest."""

    position: Position
    salt: Token
    item: Item


class _Titled(StreamMessage, frozen=True, kw_only=True):
    title: Title | UnsetType = UNSET


class BondMessage(_Titled, frozen=True):
    """Base of the messages that carry a bond as far as the signer: the manifest, and some or all of its items."""

    bytes_max = limits.LARGE_MESSAGE_BYTES_MAX

    manifest: Signed
    disclosures: Annotated[list[Disclosure], ITEM_COUNT]

    @property
    def about(self) -> str:
        return bond_id_of(self.manifest)

    @property
    def items(self) -> list[Item]:
        return [each.item for each in self.disclosures]

    @property
    def texts(self) -> list[str]:
        """All that would reach a model: each item's text, and then the title if there is one."""
        return [*(item.text for item in self.items), *([self.title.text] if self.title else [])]


class Candidate(BondMessage, frozen=True):
    kind = "candidate"
    signers = frozenset({Role.SERVICE})
    malformed = Reason.INVALID_CANDIDATE

    note: Note
    note_salt: Token
    filing: Filing | UnsetType = UNSET

    @property
    def subject(self) -> str:
        return subjects.candidate(self.by)


def bond_id_of(manifest: Signed) -> str:
    return bond_id_from(manifest.digest)


def bond_id_from(manifest_digest: str) -> str:
    """Make a UUIDv8 from the manifest's digest, so that a bond's id identifies its exact content and its service."""
    bits = bytearray.fromhex(manifest_digest[:32])
    bits[6], bits[8] = bits[6] & 0x0F | 0x80, bits[8] & 0x3F | 0x80
    return str(uuid.UUID(bytes=bytes(bits)))


def edition_id_of(manifest: Signed) -> str | None:
    """Return the id of the first bond of this manifest's edition, or None if it is no document's."""
    about = unverified(manifest, Manifest)
    if about.edition is None:
        return None
    return about.renews.of if about.renews else bond_id_of(manifest)


def is_pipeline_id(bond_id: str) -> bool:
    """Whether the id is a UUIDv8, like every id that is derived from a manifest."""
    return bond_id[14] == "8"


def commitment(salt: str, content: Item | str) -> str:
    return commitment_to(salt, digest(content))


def commitment_to(salt: str, content_digest: str) -> str:
    return digest([salt, content_digest])


class NewEdition(Record, frozen=True):
    title: TitleText
    number: Count
    filing: Filing


def propose(
    service: Identity,
    policy_id: str,
    items: Sequence[Item],
    note: str,
    key: str,
    to: list[str] | None = None,
    edition: NewEdition | None = None,
) -> Candidate:
    """Build a candidate. The same idempotency `key` and content always give the same bond.

    Salts are derived from a secret of the service, so a receiver cannot guess them.
    """
    content = digest([key, policy_id, items, note, *filter(None, [to, edition])])
    seed = service.derive_lasting("salts", content.encode())
    note_salt, *salts = (hmac.digest(seed, b"%d" % n, "sha256")[:16].hex() for n in range(len(items) + 2))
    disclosures = [Disclosure(position, salts[position], item) for position, item in enumerate(items)]
    commitments = [commitment(each.salt, each.item) for each in disclosures]
    manifest = Manifest(service.name, policy_id, commitments, commitment(note_salt, note), to)
    if edition is None:
        return Candidate(service.name, service.sign(manifest), disclosures, note, note_salt)
    title = Title(edition.title, salts[-1])
    manifest = replace(manifest, edition=Edition(commitment(title.salt, title.text), edition.number))
    return Candidate(service.name, service.sign(manifest), disclosures, note, note_salt, edition.filing, title=title)


def require_disclosed(manifest: Manifest, disclosures: Sequence[Disclosure], reason: Reason) -> None:
    """Require that each item matches the manifest's commitment at its position, and appears only once."""
    unopened = dict(enumerate(manifest.items))
    for each in disclosures:
        if unopened.pop(each.position, None) != commitment(each.salt, each.item):
            raise Refused(reason, f"the item at position {each.position} is not the one in the manifest")


def require_title(manifest: Manifest, title: Title | UnsetType, reason: Reason) -> None:
    """Require that an edition comes with the title that its manifest commits to, and any other bond with none."""
    if (commitment(title.salt, title.text) if title else None) != (manifest.edition and manifest.edition.title):
        raise Refused(reason, "the title is not the one in the manifest")


def verify_whole(bond: BondMessage, trust: Trust) -> Manifest:
    """Verify the manifest's signature, and that the message discloses all of its items, in order."""
    manifest = verify(bond.manifest, Manifest, trust)
    if [each.position for each in bond.disclosures] != list(range(len(manifest.items))):
        raise Refused(Reason.INVALID_CANDIDATE, "the items are not all those of the manifest, in its order")
    require_disclosed(manifest, bond.disclosures, Reason.INVALID_CANDIDATE)
    require_title(manifest, bond.title, Reason.INVALID_CANDIDATE)
    return manifest


def verify_candidate(candidate: Candidate, trust: Trust) -> Manifest:
    """Verify the manifest, items, sender and note. The reviewer runs this, and so does the operator's tool."""
    manifest = verify_whole(candidate, trust)
    if manifest.service != candidate.by:
        raise Refused(Reason.NOT_PERMITTED, f"{candidate.by} submitted a manifest of {manifest.service}")
    if manifest.note != commitment(candidate.note_salt, candidate.note):
        raise Refused(Reason.INVALID_CANDIDATE, "the note is not the one in the manifest")
    return manifest


class Origin(Record, frozen=True):
    """Who submitted a bond, and under which policy. A bond from an external issuer has no manifest."""

    bond_id: BondId
    service: str
    policy_id: str
    manifest: Signed | None
