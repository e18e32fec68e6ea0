"""Look for the items of a user's file among those that an evidence file shows as approved."""

from pathlib import Path
from typing import Any

from bondgate.text.documents import Defaults, items_in, open_document, read_items, read_titled_items
from bondgate_contracts.audit.evidence import ItemProof, VerifiedEvidence
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.bonds.items import Item


def proofs_for(item_file: Path, evidence: VerifiedEvidence) -> list[ItemProof]:
    defaults = Defaults("fact", "general", ["technical"])
    items = _read_item_file(item_file, defaults, is_titled=any(each.edition for each in evidence.manifests.values()))
    return [evidence.proof_of(each, any_derived_id=each.id in defaults.derived_ids) for each in items]


def _read_item_file(path: Path, defaults: Defaults, *, is_titled: bool) -> list[Item]:
    """Read items in any format that `submit` takes (with the starter policy's defaults), or from `show --json`."""
    source = open_document(path, Reason.INVALID_INPUT)
    if path.suffix.lower() != ".json":
        return read_titled_items(source, defaults) if is_titled else read_items(source, None, defaults)
    value: Any = source.json()
    entries = value.get("items", [value]) if isinstance(value, dict) else value
    if isinstance(entries, list) and all(isinstance(each, dict) for each in entries):
        entries = [{name: each[name] for name in Item.__struct_fields__ if name in each} for each in entries]
    return items_in(entries, source, defaults)
