"""A Merkle tree and its inclusion proofs, hashed as in RFC 9162. Leaves count from 0, and ranges are half-open."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache, reduce


def leaf_hash(data: bytes) -> bytes:
    return hashlib.sha256(b"\0" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\1" + left + right).digest()


def root_of(subtrees: Sequence[bytes]) -> bytes:
    """Combine the roots of adjacent full subtrees, given largest first, into one root."""
    if not subtrees:
        return hashlib.sha256().digest()
    return reduce(lambda right, left: node_hash(left, right), reversed(subtrees))


def full_subtrees(start: int, end: int) -> Iterator[tuple[int, int]]:
    """Split a range into full subtrees, largest first, and yield the height and end of each."""
    while start < end:
        height = (end - start).bit_length() - 1
        start += 1 << height
        yield height, start


def sibling_ranges(index: int, size: int) -> list[tuple[int, int]]:
    """Return the leaf ranges whose roots make up one leaf's inclusion proof, nearest first."""
    start, end, siblings = 0, size, []
    while end - start > 1:
        split = start + (1 << (end - start - 1).bit_length() - 1)
        siblings.append((split, end) if index < split else (start, split))
        start, end = (start, split) if index < split else (split, end)
    return siblings[::-1]


def is_included(data: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    return root_from_proof(data, index, size, proof) == root


def root_from_proof(data: bytes, index: int, size: int, proof: Sequence[bytes]) -> bytes | None:
    """Return the root that an inclusion proof leads to, or None if it does not fit a tree of that size."""
    siblings, node = sibling_ranges(index, size), leaf_hash(data)
    if not 0 <= index < size or len(proof) != len(siblings):
        return None
    for (start, _), sibling in zip(siblings, proof, strict=True):
        node = node_hash(node, sibling) if start > index else node_hash(sibling, node)
    return node


def is_prefix(size: int, root: bytes, later_size: int, later_root: bytes, proof: Sequence[bytes]) -> bool:
    """Whether a later tree starts with this one. `proof` is this one's last leaf hash, then its inclusion proof."""
    siblings = sibling_ranges(size - 1, later_size)
    if not 0 < size <= later_size or len(proof) != 1 + len(siblings):
        return False
    earlier = later = proof[0]
    for (start, _), sibling in zip(siblings, proof[1:], strict=True):
        if start < size:
            earlier, later = node_hash(sibling, earlier), node_hash(sibling, later)
        else:
            later = node_hash(later, sibling)
    return (earlier, later) == (root, later_root)


def root_and_proofs(leaves: Sequence[bytes]) -> tuple[bytes, list[list[bytes]]]:
    """Build a whole tree in memory, and return its root and each leaf's inclusion proof."""

    @cache
    def full(height: int, end: int) -> bytes:
        if height == 0:
            return leaf_hash(leaves[end - 1])
        return node_hash(full(height - 1, end - (1 << height - 1)), full(height - 1, end))

    def root(start: int, end: int) -> bytes:
        return root_of([full(*each) for each in full_subtrees(start, end)])

    size = len(leaves)
    return root(0, size), [[root(*each) for each in sibling_ranges(index, size)] for index in range(size)]


class Frontier:
    """The state needed to append to a tree: its size, and the roots of its full subtrees."""

    def __init__(self, size: int = 0, subtrees: Sequence[bytes] = ()) -> None:
        self.size, self.subtrees = size, list(subtrees)

    @property
    def root(self) -> bytes:
        return root_of(self.subtrees)

    def append(self, leaf: bytes) -> list[bytes]:
        """Add a leaf, and return the roots of the full subtrees that it completes, lowest first."""
        self.size += 1
        completed = [leaf]
        while self.size % (1 << len(completed)) == 0:
            completed.append(node_hash(self.subtrees.pop(), completed[-1]))
        self.subtrees.append(completed[-1])
        return completed
