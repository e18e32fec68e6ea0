"""Print the readiness of the bus, the workers and their policy engines, with disk use and warnings."""

from bondgate import HealthReport
from bondgate_apps.cli.output import print_json
from bondgate_apps.shared.terminal import echo, echo_table
from bondgate_contracts.wire.usage import size_text


def present_health(report: HealthReport, as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    echo_table(
        ("part", "state", "pid", "why"),
        (
            (name, "ready" if part.ready else f"waiting on {part.waiting_on}", part.pid, part.reason)
            for name, part in report.parts.items()
        ),
    )
    echo(f"This home uses {size_text(report.disk.used_bytes)}, and {size_text(report.disk.free_bytes)} is free.")
    for warning in report.warnings:
        echo(f"Warning: {warning}.", "yellow")
