"""The tree, against RFC 9162's own recursive definition."""

import hashlib

import pytest

from bondgate_contracts.base import merkle


def head(leaves):
    if len(leaves) <= 1:
        return hashlib.sha256(b"\0" + leaves[0] if leaves else b"").digest()
    split = max(2**n for n in range(10) if 2**n < len(leaves))
    return hashlib.sha256(b"\1" + head(leaves[:split]) + head(leaves[split:])).digest()


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4, 5, 7, 8, 9, 21, 32, 33])
def test_roots_and_proofs(size):
    leaves, frontier = [b"%d" % n for n in range(size)], merkle.Frontier()
    nodes = {n + 1: frontier.append(merkle.leaf_hash(leaf)) for n, leaf in enumerate(leaves)}
    assert frontier.root == head(leaves)
    for index, leaf in enumerate(leaves):
        ranges = merkle.sibling_ranges(index, size)
        proof = [merkle.root_of([nodes[end][height] for height, end in merkle.full_subtrees(*each)]) for each in ranges]
        assert proof == [head(leaves[start:end]) for start, end in ranges]
        assert [n for n in range(-1, size + 1) if merkle.is_included(leaf, n, size, proof, frontier.root)] == [index]
        assert not merkle.is_included(leaf + b"x", index, size, proof, frontier.root)
        assert not merkle.is_included(leaf, index, size, [*proof, frontier.root], frontier.root)


def test_a_proof_links_a_tree_only_to_those_that_start_with_it():
    leaves = [bytes([n]) for n in range(11)]
    later_root, proofs = merkle.root_and_proofs(leaves)
    for size in range(1, 12):
        proof = [merkle.leaf_hash(leaves[size - 1]), *proofs[size - 1]]
        root, other = (merkle.root_and_proofs([first, *leaves[1:size]])[0] for first in (leaves[0], b"other"))
        assert merkle.is_prefix(size, root, 11, later_root, proof)
        assert not merkle.is_prefix(size, other, 11, later_root, proof)
        assert not merkle.is_prefix(size, root, 11, other, proof)
        assert not merkle.is_prefix(size, root, 11, later_root, proof[1:])
