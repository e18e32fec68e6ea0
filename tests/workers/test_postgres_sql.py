"""Each table module serves both databases: every statement in its source must be one that PostgreSQL accepts."""

import ast
from importlib import import_module
from pathlib import Path

import psycopg
import pytest

import bondgate_workers
from bondgate_workers.catalog import schema_of
from bondgate_workers.storage.postgres import dialect
from support.stores import as_worker, move_to_postgres

SOURCE = Path(bondgate_workers.__file__).parent
METHODS = {"rows", "rows_among", "row", "column", "scan", "run", "run_each", "run_long", "count", "erase"}
WORKER_OF = {"receiver": "receiver-1", "storage": "reviewer"}
# For the statements that are built from a function's own variables.
LOCALS = {
    "document_list": [{"key_matches": "key = ?4"}, {"key_matches": "CAST(?4 AS TEXT) IS NULL"}],
    "editions": [{"column": "approved"}],
    "matches": [{"unmarked": "replace(folded, ?, '')"}],
    "retention": [{"table": "items", "column": "bond", "condition": "instr(marks, ?) > 0"}],
    "standing": [{"due": "NOT warned AND warn_at <= ?1"}],
    "bonds": [{"order": "COALESCE(place, number)"}],
    "actions": [{"condition": "CAST(?1 AS TEXT) IS NULL"}, {"condition": "scope = ?1"}],
    "records": [{"older": "SELECT 1"}],
    "revocation_log": [{"statement": "SELECT 1"}],
}


def statements():
    """Yield the worker and the SQL of each call of a `Transaction`'s method."""
    for path in sorted(SOURCE.rglob("*.py")):
        parts = path.relative_to(SOURCE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(ast.Attribute(ast.Name("transaction"), method), [sql, *_]) if method in METHODS:
                    names = vars(import_module(".".join([SOURCE.name, *parts])))
                    for more in LOCALS.get(path.stem, [{}]):
                        text = eval(compile(ast.Expression(sql), path, "eval"), names | more)
                        yield WORKER_OF.get(parts[0], parts[0]), text


def test_postgresql_accepts_every_statement(home, postgres):
    move_to_postgres(home, postgres.url)
    found, refused = set(statements()), []
    for worker in {worker for worker, _ in found}:
        schema = schema_of(home.participant(worker).role)
        with as_worker(home, worker) as db:
            for sql in [*(sql for each, sql in found if each == worker), *schema.on_new_epoch]:
                try:
                    db.execute(f"PREPARE checked AS {dialect.statement(sql)}; DEALLOCATE checked")
                except psycopg.Error as error:
                    refused.append(f"{sql}: {error.diag.message_primary}")
    assert refused == []
    assert len(found) > 200


@pytest.mark.parametrize(
    ("sqlite", "expected"),
    [
        ("SELECT ?, ?", "SELECT $1, $2"),
        ("SELECT ?2, ?1, ?2", "SELECT $2, $1, $2"),
        ("INSERT OR IGNORE INTO t VALUES (?)", "INSERT INTO t VALUES ($1) ON CONFLICT DO NOTHING"),
        ("INSERT OR IGNORE INTO t SELECT 1 RETURNING n", "INSERT INTO t SELECT 1 ON CONFLICT DO NOTHING RETURNING n"),
        ("DELETE FROM t WHERE a IN (SELECT value FROM json_each(?))", "DELETE FROM t WHERE a = ANY($1)"),
    ],
)
def test_the_dialect_rewrites_only_its_forms(sqlite, expected):
    assert dialect.statement(sqlite) == expected
