"""Show an evidence file that has been verified."""

import msgspec
import typer

from bondgate_apps.cli.failures import REFUSED
from bondgate_apps.cli.output import print_json
from bondgate_apps.cli.views.trail import show_trail
from bondgate_apps.shared.id_lists import IDS_SHOWN, some_of
from bondgate_apps.shared.terminal import echo
from bondgate_apps.shared.times import local_time
from bondgate_contracts.audit.evidence import ItemProof, VerifiedEvidence
from bondgate_contracts.base.ids import short
from bondgate_contracts.bonds.lineage import Edge


def _show_edges(edges: list[Edge]) -> None:
    sources: dict[str, list[str]] = {}
    for edge in edges:
        sources.setdefault(edge.derived, []).append(edge.source)
    for bond_id, own in sources.items():
        echo(f"The bond {short(bond_id)} is derived from {some_of(own, IDS_SHOWN)}.")


def present_evidence(evidence: VerifiedEvidence, proofs: list[ItemProof], as_json: bool) -> None:
    file, all_approved = evidence.file, all(each.approved_by for each in proofs)
    if as_json:
        result = {"verified": True, "bonds": file.bonds, "edges": evidence.edges, "unconfirmed": file.unconfirmed}
        items = [msgspec.to_builtins(each) | {"approved": bool(each.approved_by)} for each in proofs]
        failure = {} if all_approved else {"error": "not_reviewed", "message": "an item is not among the approved"}
        print_json(
            result | {"revoked_keys": evidence.revoked_keys, "records": evidence.records, "items": items} | failure
        )
    else:
        echo(
            f"The evidence holds. {file.exported_by} exported it at {local_time(file.exported_at)}.", "green", bold=True
        )
        show_trail(evidence.records)
        _show_edges(evidence.edges)
        if file.unconfirmed:
            echo(f"It may be incomplete: not all had been heard from {', '.join(file.unconfirmed)}.", "yellow")
        if evidence.revoked_keys:
            echo(f"Some of it was signed with keys that are now revoked: {', '.join(evidence.revoked_keys)}.", "yellow")
        for each in proofs:
            if each.approved_by:
                echo(
                    f"The item {each.id} was approved by {', '.join(each.approved_by)}, in {', '.join(each.bonds)}.",
                    "green",
                )
            else:
                echo(
                    f"The item {each.id} is not one that was approved, with this id, kind, topic, labels and text.",
                    "red",
                )
    raise typer.Exit(0 if all_approved else REFUSED)
