"""The page that follows a revocation or a retirement. It updates itself until every receiver has confirmed."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from starlette.responses import Response

from bondgate import Confirmation, Exposure, Gate
from bondgate_apps.console.page_context import PageContext
from bondgate_apps.console.recall_targets import Target
from bondgate_apps.shared.exposure_statuses import statuses_in
from bondgate_apps.shared.optional import OptionalResult, optional_result
from bondgate_apps.shared.siblings import Siblings, live_siblings


@dataclass(frozen=True)
class Ending:
    kind: Literal["revoked", "retired"]
    done: Confirmation
    target: Target | None = None
    """What to report the exposure of."""
    barred: bool = False
    purged: bool = False
    earlier_report: OptionalResult[Exposure] | None = None
    """An erased phrase can be neither kept nor searched, so its report is made before the recall."""


def redirect_to_confirmation(context: PageContext, ending: Ending) -> Response:
    return context.redirect(f"/confirmation?of={context.session.memory.keep(ending)}")


async def confirmation(context: PageContext) -> Response:
    gate, ending = context.gate, context.session.memory.kept(context.query("of"), Ending)
    done, report, siblings = await asyncio.gather(
        confirmed_by_now(gate, ending.done), _report(gate, ending), optional_result(_siblings(gate, ending))
    )
    return await context.render(
        f"{ending.kind}.html",
        ending=ending,
        done=done,
        report=report,
        statuses=await statuses_in(gate, report.value if report else None),
        siblings=siblings,
    )


async def confirmed_by_now(gate: Gate, done: Confirmation) -> Confirmation:
    if not done.unconfirmed and not done.outdated:
        return done
    return (await optional_result(gate.confirm_again(done))).value or done


async def _report(gate: Gate, ending: Ending) -> OptionalResult[Exposure] | None:
    if ending.target is None:
        return ending.earlier_report
    return await optional_result(ending.target.exposure(gate, purge=ending.purged))


async def _siblings(gate: Gate, ending: Ending) -> Siblings:
    return Siblings() if ending.barred else await live_siblings(gate, ending.done)
