"""Pages to find a text, see what a recall would end, and revoke or retire.

A text never enters an address, and so stays out of the browser's history. That goes for digests too: a short text can
be guessed from its digest.
"""

import asyncio
from collections import defaultdict
from typing import Final

from starlette.responses import Response

from bondgate import Exposure, FoundItem, Gate
from bondgate_apps.console.double_clicks import once
from bondgate_apps.console.page_context import OPTIONAL_CALL_SECONDS, PageContext, http_status
from bondgate_apps.console.paged import Paged
from bondgate_apps.console.pages.confirmations import Ending, redirect_to_confirmation
from bondgate_apps.console.recall_targets import BONDS_QUOTED_MAX, Target, texts_in
from bondgate_apps.shared.exposure_statuses import statuses_in
from bondgate_apps.shared.optional import optional_result
from bondgate_contracts.base.errors import BondgateError, Refused
from bondgate_contracts.bonds.phrases import Phrase

_TEXTS_PER_PAGE: Final = 20


async def start(context: PageContext) -> Response:
    if not context.query("search"):
        return await _search_page(context, "")
    text = context.session.memory.kept(context.query("search"), str)
    try:
        found = await context.gate.find(text)
    except Refused as refusal:
        return await _search_page(context, text, refusal)
    holders = defaultdict[str, list[FoundItem]](list)
    for each in reversed(found):
        holders[each.digest].append(each)
    paged = Paged.of(list(holders.values()), _TEXTS_PER_PAGE, context.request.query_params)
    texts = await texts_in(context.gate, (each[0].bond_id for each in paged.rows))
    return await context.render("recall.html", text=text, error=None, found=found, paged=paged, texts=texts)


async def find(context: PageContext) -> Response:
    return context.redirect(f"/recall?search={context.session.memory.keep(context.field('text'))}")


async def choose(context: PageContext) -> Response:
    if "bond" in context.form and not context.has_full_id("bond"):
        try:
            target = Target("bond", await _whole_id(context.gate, context.filled("bond", "give a bond's id")))
        except Refused as refusal:
            return await _search_page(context, "", refusal)
    else:
        target = posted_target(context)
    return context.redirect(f"/exposure?of={context.session.memory.keep(target)}")


async def exposure(context: PageContext) -> Response:
    return await _exposure_page(context, context.session.memory.kept(context.query("of"), Target))


@once
async def revoke(context: PageContext) -> Response:
    gate, target, purge = context.gate, posted_target(context), "purge" in context.form
    earlier = None
    if purge and target.field == "text":
        earlier = await optional_result(target.exposure(gate, purge=True), OPTIONAL_CALL_SECONDS)
    try:
        done = await target.revoke(gate, context.reason(), purge=purge)
    except Refused as refusal:
        return await _exposure_page(context, target, refusal)
    finally:
        if purge:  # An erasure that is not confirmed may be queued.
            context.session.memory.forget_text()
    ending = Ending("revoked", done, None if earlier else target, target.field != "bond", purge, earlier)
    return redirect_to_confirmation(context, ending)


@once
async def retire(context: PageContext) -> Response:
    done = await context.gate.retire(context.full_id("bond"), reason=context.reason(required=False))
    return redirect_to_confirmation(context, Ending("retired", done))


def posted_target(context: PageContext) -> Target:
    if "text" in context.form:
        Phrase.of(context.field("text"))  # Refuse a text without words now, and not after the operator has confirmed.
        return Target("text", context.field("text"))
    if "digest" in context.form:
        return Target("digest", context.full_id("digest"))
    return Target("bond", context.full_id("bond"))


async def _search_page(context: PageContext, text: str, error: Refused | None = None) -> Response:
    return await context.render("recall.html", http_status(error) if error else 200, text=text, error=error, found=None)


async def _exposure_page(context: PageContext, target: Target, error: BondgateError | None = None) -> Response:
    """Show what would end, and ask to confirm. Like revoking, this works while the auditor is down."""
    gate = context.gate
    report = await optional_result(target.exposure(gate))
    bond_ids = report.value.bonds if report.value else []
    texts, statuses, only_if_erased = await asyncio.gather(
        target.texts(gate, bond_ids), statuses_in(gate, report.value), _only_if_erased(gate, target, report.value)
    )
    return await context.render(
        "exposure.html",
        http_status(error) if error else 200,
        target=target,
        report=report,
        texts=texts,
        has_more_texts=len(bond_ids) > BONDS_QUOTED_MAX,
        statuses=statuses,
        only_if_erased=only_if_erased,
        error=error,
    )


async def _only_if_erased(gate: Gate, target: Target, report: Exposure | None) -> list[str]:
    """An erasure also revokes the bonds that came after an earlier recall of the same text."""
    wider = report and target.field != "bond" and (await optional_result(target.exposure(gate, purge=True))).value
    return sorted(set(wider.bonds).difference(report.bonds)) if wider and report else []


async def _whole_id(gate: Gate, typed: str) -> str:
    """Ask the reviewer if the auditor is unavailable."""
    status = await optional_result(gate.status(typed))
    return status.value.bond_id if status.value else (await gate.show(typed)).bond_id
