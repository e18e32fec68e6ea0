"""`bondgate audit`: print, checkpoint, export, archive and verify the audit trail."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Final

import typer

from bondgate.calls.trail import trail_records
from bondgate.home import Home
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.files import text_or_stdin
from bondgate_apps.cli.gates import OBSERVER_ROLES, open_gate
from bondgate_apps.cli.item_proofs import proofs_for
from bondgate_apps.cli.options import (
    AsOption,
    HomeOption,
    ItemOption,
    JsonOption,
    OptionalBond,
    OutOption,
    TextOption,
    duration_option,
)
from bondgate_apps.cli.output import present, print_json, save_json
from bondgate_apps.cli.views.evidence import present_evidence
from bondgate_apps.cli.views.trail import show_record, show_trail
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step
from bondgate_contracts.audit.evidence import verify_evidence
from bondgate_contracts.audit.queries import TrailRecord
from bondgate_contracts.audit.trail import Checkpoint
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.signatures import Signed, unverified
from bondgate_contracts.identity.trust import Role, TrustFile
from bondgate_policies.system.files import InputFile, load_yaml

_FAULTS_SHOWN: Final = 20


@async_command
async def log(
    bond: Annotated[str | None, typer.Argument(metavar="[BOND]", help="Only this bond's records.")] = None,
    after: Annotated[int, typer.Option(metavar="INDEX", min=0, help="Only the records after this one.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", help="Go on printing new records, through outages.")] = False,
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print each record as one line of JSON.")] = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the trail. It holds no item text.

    Example: bondgate audit log 3f2a9c1e
    """
    if as_json and (follow or jsonl):
        raise Refused(Reason.INVALID_INPUT, "--json prints one value; for a stream of them, give --jsonl in its place")
    async with open_gate(home_path, name, *OBSERVER_ROLES) as gate:
        if follow:
            records = gate.follow_audit_log(bond, after=after, on_outage=lambda error: echo_err(f"Waiting: {error}"))
        else:
            records = trail_records(gate, bond, after)
        if bond is None and after == 0:
            records = _saying_what_is_left_out(records)
        if follow or jsonl:
            async for record in records:
                print_json(record) if jsonl else show_record(record)
        else:
            present([record async for record in records], as_json, show_trail)


async def _saying_what_is_left_out(records: AsyncIterator[TrailRecord]) -> AsyncIterator[TrailRecord]:
    if first := await anext(records, None):
        if first.index > 1:
            echo_err(f"The records up to {first.index - 1} are left out: their archives are not in state/archive.")
        yield first
    async for record in records:
        yield record


@async_command
async def checkpoint(
    out: OutOption, home_path: HomeOption = None, name: AsOption = None, as_json: JsonOption = False
) -> None:
    """Save the trail's signed head. Keep it where the auditor's host cannot write.

    Example: bondgate audit checkpoint --out checkpoint.json
    """
    async with open_gate(home_path, name, Role.OPERATOR) as gate:
        signed = await gate.checkpoint()
    save_json(out, signed)
    head = unverified(signed, Checkpoint)
    present(head, as_json, lambda _: echo(f"Saved the head of {count(head.size, 'record')} in {out}."))


@async_command
async def export(
    out: OutOption,
    bond: OptionalBond = None,
    item: ItemOption = None,
    text: TextOption = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write an evidence file: the whole story of a bond and its descendants, with proofs and no item text.

    Example: bondgate audit export 3f2a9c1e --out evidence.json
    """
    phrase = text_or_stdin(text)
    async with open_gate(home_path, name, Role.OPERATOR) as gate:
        file = await gate.export(bond, item=item, text=phrase)
    save_json(out, file)
    if as_json:
        print_json({"bonds": file.bonds, "records": len(file.records), "unconfirmed": file.unconfirmed})
        return
    echo(f"Wrote {count(len(file.records), 'record')} about {count(len(file.bonds), 'bond')} to {out}.")
    if file.unconfirmed:
        echo_err(f"It may be incomplete, and says so: not all has been heard from {', '.join(file.unconfirmed)}.")
    echo_next_step(f"audit verify {out} --trust {gate.home.trust_file}")


@async_command
async def archive(
    out: OutOption,
    before: Annotated[float, duration_option("--before", "How old a record must be, such as 30d.", "DURATION")],
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move old records out of the auditor's store, and save a copy of the archives that are not yet saved.

    Example: bondgate audit archive --before 30d --out trail-1.jsonl.gz
    """
    async with open_gate(home_path, name, Role.OPERATOR) as gate:
        saved = await gate.archive_trail(out, before_seconds=before)
    if saved.left_out:
        echo_err(f"This leaves out {count(saved.left_out, 'record')} in archives that were moved away unsaved.")
    if as_json:
        print_json({"records": saved.records, "left_out": saved.left_out, "file": str(out) if saved.records else None})
    elif saved.records:
        echo(f"Saved {count(saved.records, 'archived record')} in {out}.")
        echo_next_step(f"audit verify --archive {out}")
    else:
        echo("There is no archive to save, so no file was written.")


@async_command
async def verify(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="An evidence file. Default: the trail.")] = None,
    trust: Annotated[Path | None, typer.Option(metavar="FILE", help="A trust.yaml, in place of a home.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(metavar="FILE", help="A head of the trail, saved earlier.")] = None,
    item_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Items to look for among the approved.")
    ] = None,
    archives: Annotated[
        list[Path] | None,
        typer.Option("--archive", metavar="FILE", help="An archive, or a folder of them. Repeatable."),
    ] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the whole trail, or an evidence file with no bus and no home.

    Example: bondgate audit verify evidence.json --trust trust.yaml
    """
    if (checkpoint or archives) if file else item_file:
        raise Refused(
            Reason.INVALID_INPUT, "--item-file goes with an evidence file, and --checkpoint and --archive without one"
        )
    trust_file = load_yaml(trust, TrustFile, Reason.INVALID_INPUT) if trust else None
    if file:
        trust_file = trust_file or Home(home_path).listed()
        evidence = verify_evidence(
            InputFile.read(file, Reason.BAD_EVIDENCE, limits.EVIDENCE_FILE_BYTES_MAX).json(), trust_file
        )
        present_evidence(evidence, proofs_for(item_file, evidence) if item_file else [], as_json)
        return
    source = checkpoint and InputFile.read(checkpoint, Reason.INVALID_INPUT)
    async with open_gate(home_path, name, Role.OPERATOR) as gate:
        saved = source.convert(source.json(), Signed) if source else None
        report = await gate.verify_trail(saved, trust_file, archives=archives or ())
    if report.faults:
        problems = [fault.problem for fault in report.faults]
        more = [f"and {len(problems) - _FAULTS_SHOWN:,} more"] if len(problems) > _FAULTS_SHOWN else []
        raise Refused(Reason.TRAIL_BROKEN, "; ".join(problems[:_FAULTS_SHOWN] + more))
    result = {"verified": True, "records": report.records} | (
        {"unchecked": report.unchecked} if report.unchecked else {}
    )
    present(result, as_json, lambda _: echo(f"The trail is whole: {count(report.records, 'record')}.", "green"))
    if report.unchecked and not as_json:
        echo_err(
            f"Of those, {report.unchecked:,} are archived, and only their signed heads were checked. Add --archive."
        )
