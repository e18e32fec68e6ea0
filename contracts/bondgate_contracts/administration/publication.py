"""What the main home has published for followers, and the change that still waits for signatures."""

from collections.abc import Iterable

from msgspec.structs import replace

from bondgate_contracts.administration.bundles import Administrators, Bundle, SignedRelease, Update
from bondgate_contracts.base.encoding import Record, canonical
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.signatures import Signature
from bondgate_contracts.identity.trust import key_id


class Shortfall(Record, frozen=True):
    """A change needs `number` more signatures, from among `names`."""

    number: int
    names: list[str]

    def implies(self, other: "Shortfall") -> bool:
        return self.number >= other.number and set(self.names) <= set(other.names)

    def __str__(self) -> str:
        if (lacking := self.number - len(self.names)) < 0:
            return f"{'one' if self.number == 1 else self.number} of {', '.join(self.names)}"
        return " and ".join([*self.names, *[f"{count(lacking, 'more administrator')} with a key file"] * bool(lacking)])


class Publication(Record, frozen=True):
    administrators: Administrators
    """Those whom an up-to-date follower trusts."""
    handovers: list[SignedRelease]
    current: Bundle | None
    waiting: Bundle | None

    @property
    def newest(self) -> Bundle | None:
        return self.waiting or self.current

    @property
    def version(self) -> int:
        """The version that followers should have."""
        return self.current.version if self.current else 0

    @property
    def signing_input(self) -> bytes:
        """What the main home signs when it hands this to the revocation worker."""
        return b"bondgate/v1/publication\0" + canonical(self)

    def needed_signers(self) -> list[Administrators]:
        """Return the groups whose thresholds the waiting change needs: the present one, and the one that it names."""
        return [self.administrators, self.waiting.release.release.administrators] if self.waiting else []

    def signers_of_waiting(self) -> list[str]:
        waiting = self.waiting
        return (
            sorted({name for each in self.needed_signers() for name in each.signers_of(waiting.release)})
            if waiting
            else []
        )

    def missing_signers(self) -> list[str]:
        """Return the administrators whose signatures would help the waiting change."""
        if not (waiting := self.waiting):
            return []
        short = [each for each in self.needed_signers() if not each.have_signed(waiting.release)]
        return sorted({name for each in short for name in each.keys.keys() - each.signers_of(waiting.release)})

    def shortfalls(self) -> list[Shortfall]:
        """Return whose signatures to ask for. A removed administrator is named only if the others are too few."""
        if not (waiting := self.waiting):
            return []
        found: list[Shortfall] = []
        for group in self.needed_signers():
            signed = group.signers_of(waiting.release)
            number, others = group.threshold - len(signed), sorted(group.keys.keys() - signed)
            staying = [name for name in others if name in waiting.trust.members.participants]
            new = Shortfall(number, staying if len(staying) >= number else others)
            if number > 0 and not any(each.implies(new) for each in found):
                found = [*(each for each in found if not new.implies(each)), new]
        return found

    def awaited(self) -> str:
        return ", and ".join(map(str, self.shortfalls()))

    def with_signatures(self, offered: Iterable[Signature]) -> "Publication":
        """Add the valid signatures to the waiting change, which becomes current once it has enough."""
        if not (waiting := self.waiting):
            return self
        keys = {key_id(key): key for each in self.needed_signers() for own in each.keys.values() for key in own}
        valid = {
            each.keyid: each
            for each in (*offered, *waiting.release.signatures)
            if each.keyid in keys and replace(waiting.release, signatures=[each]).is_signed_by(keys[each.keyid])
        }
        signed = replace(waiting.release, signatures=[valid[name] for name in sorted(valid)])
        if not all(each.have_signed(signed) for each in self.needed_signers()):
            return replace(self, waiting=replace(waiting, release=signed))
        successors = signed.release.administrators
        handovers = self.handovers if successors == self.administrators else [*self.handovers, signed]
        return Publication(successors, handovers, replace(waiting, release=signed), None)

    def is_ahead_of(self, other: "Publication | None") -> bool:
        """Return whether this has a version that `other` does not know, and so would not take `other`'s."""
        own, theirs = self.newest, other and other.newest
        if not (own and theirs):
            return own is not None
        return own.version >= theirs.version and own.release.digest != theirs.release.digest

    def updated_by(self, offered: "Publication") -> "Publication":
        """Take the main home's newer state. An older one changes nothing, and no signature or version is lost.

        Nobody has vouched for the number of a change that waits, so it holds back no newer signed version.
        """
        own, other = self.newest, offered.newest
        if own and other and own.release.digest == other.release.digest:
            return self.with_signatures(other.release.signatures)
        if offered.version > self.version:
            return offered
        if own and (other is None or other.version <= own.version):
            return self
        return offered if offered.version == self.version else replace(offered, current=self.current)

    def update_for(self, audience: str | None, held: int) -> Update | None:
        if self.current is None or self.version <= held:
            return None
        handovers = [each for each in self.handovers if held < each.release.version < self.version]
        return Update(handovers, self.current.for_audience(audience))
