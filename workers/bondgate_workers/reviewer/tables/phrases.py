"""Barred phrases, each kept as a keyed hash of its words, and the item texts that were found to hold them."""

import hmac
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Final

from bondgate_contracts.bonds.phrases import Phrase, candidate_digests
from bondgate_workers.storage.transaction import Transaction

# `searched` is set once the texts that were stored before the phrase was barred have been searched for it.
V2: Final = """
CREATE TABLE phrase_key (key BLOB NOT NULL);
INSERT INTO phrase_key VALUES (randomblob(32));
CREATE TABLE phrases (
    hash BLOB PRIMARY KEY, hint INTEGER NOT NULL, length INTEGER NOT NULL, searched BOOLEAN NOT NULL DEFAULT FALSE
) WITHOUT ROWID;
CREATE TABLE phrase_texts (
    hash BLOB NOT NULL, fingerprint BLOB NOT NULL, PRIMARY KEY (hash, fingerprint)
) WITHOUT ROWID;
"""


async def hash_of(transaction: Transaction, phrase: Phrase) -> bytes:
    return _keyed(await _key(transaction), phrase.digest)


async def add(transaction: Transaction, phrase_hash: bytes, phrase: Phrase) -> None:
    await transaction.run(
        "INSERT OR IGNORE INTO phrases (hash, hint, length) VALUES (?, ?, ?)", phrase_hash, phrase.hint, phrase.length
    )


async def is_searched(transaction: Transaction, phrase_hash: bytes) -> bool:
    return bool(await transaction.row("SELECT 1 FROM phrases WHERE hash = ? AND searched", phrase_hash))


async def mark_searched(transaction: Transaction, phrase_hash: bytes) -> None:
    await transaction.run("UPDATE phrases SET searched = TRUE WHERE hash = ?", phrase_hash)


async def add_texts(transaction: Transaction, phrase_hash: bytes, fingerprints: Iterable[bytes]) -> None:
    await transaction.run_each(
        "INSERT OR IGNORE INTO phrase_texts VALUES (?, ?)", [(phrase_hash, each) for each in fingerprints]
    )


async def texts_with(transaction: Transaction, phrase_hash: bytes) -> list[bytes]:
    """Return the fingerprints of the texts that hold a barred phrase. They are kept after the texts are erased."""
    return await transaction.column("SELECT fingerprint FROM phrase_texts WHERE hash = ?", phrase_hash)


async def barred_in(transaction: Transaction, texts: Sequence[str]) -> list[tuple[int, bytes]]:
    """Return the position of each text that holds a barred phrase, with that phrase's hash."""
    rows = await transaction.rows("SELECT hash, hint, length FROM phrases")
    if not rows:
        return []
    key, barred, lengths = await _key(transaction), {row[0] for row in rows}, defaultdict[int, set[int]](set)
    for _, hint, length in rows:
        lengths[hint].add(length)
    return [
        (position, phrase_hash)
        for position, text in enumerate(texts)
        for phrase_hash in barred.intersection(_keyed(key, each) for each in set(candidate_digests(text, lengths)))
    ]


async def _key(transaction: Transaction) -> bytes:
    return bytes((await transaction.row("SELECT key FROM phrase_key"))[0])


def _keyed(key: bytes, digest: str) -> bytes:
    return hmac.digest(key, digest.encode(), "sha256")
