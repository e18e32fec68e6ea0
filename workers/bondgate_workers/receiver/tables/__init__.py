"""All of a receiver's SQL, and its schema."""

from typing import Final

from bondgate_workers.receiver.tables import retention
from bondgate_workers.storage.schema import SHARED_V2, Schema

# A row of `bonds` pins a bond to the first delivery seen with valid evidence, for good (G4).
# Text is in `deliveries` alone, and only while the bond is live.
_TABLES: Final = """
CREATE TABLE bonds (id TEXT PRIMARY KEY, delivery_digest TEXT NOT NULL, state TEXT NOT NULL, keys TEXT NOT NULL);
CREATE TABLE deliveries (
    number INTEGER PRIMARY KEY AUTOINCREMENT, bond_id TEXT NOT NULL UNIQUE, policy_digest TEXT NOT NULL,
    content TEXT NOT NULL, expires_at INTEGER NOT NULL, item_count INTEGER NOT NULL, delivery BLOB NOT NULL
);
CREATE INDEX expiry ON deliveries (expires_at);
CREATE INDEX same_content ON deliveries (content);
CREATE TABLE rests (origin TEXT NOT NULL, bond_id TEXT NOT NULL, PRIMARY KEY (origin, bond_id)) WITHOUT ROWID;
CREATE TABLE reads (session TEXT NOT NULL, bond_id TEXT NOT NULL, UNIQUE (bond_id, session));
CREATE INDEX reads_of_session ON reads (session);
CREATE TABLE tainted (session TEXT PRIMARY KEY, bond_id TEXT NOT NULL) WITHOUT ROWID;
"""
# Any bond that was read may have been revoked in the time that the restored log has forgotten.
_ON_NEW_EPOCH: Final = ("DELETE FROM deliveries", "INSERT OR IGNORE INTO tainted SELECT session, bond_id FROM reads")
# `policy_version` is the count from `Worker.policy_versions` at admission.
# `readers` has the agents that have read in each session. '' is an unnamed one, and counts for any.
# `place` orders the list that a model pages through. `is_restricted` says that only some agents may see the bond.
# A row of `documents` names the newest bond that was ever admitted for it, so that no older one can come back.
_V2: Final = """
ALTER TABLE deliveries ADD policy_version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE deliveries ADD place INTEGER;
ALTER TABLE deliveries ADD is_restricted BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX list_order ON deliveries (COALESCE(place, number));
ALTER TABLE bonds ADD edition TEXT;
CREATE TABLE documents (
    key TEXT PRIMARY KEY, title_digest TEXT NOT NULL, edition TEXT NOT NULL, edition_number INTEGER NOT NULL,
    renewal_number INTEGER NOT NULL, bond_id TEXT NOT NULL, place INTEGER NOT NULL
);
CREATE INDEX same_title ON documents (title_digest);
CREATE INDEX document_of_edition ON documents (edition);
CREATE INDEX origins_of_bond ON rests (bond_id);
CREATE TABLE readers (session TEXT NOT NULL, agent TEXT NOT NULL, PRIMARY KEY (session, agent)) WITHOUT ROWID;
INSERT INTO readers SELECT DISTINCT session, '' FROM reads;
"""
SCHEMA: Final = Schema(
    _TABLES, on_new_epoch=_ON_NEW_EPOCH, migrations=[SHARED_V2 + _V2 + retention.V2], ordered_tables=["reads"]
)
