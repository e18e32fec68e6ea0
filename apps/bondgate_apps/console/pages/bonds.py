"""The list of bonds, and one bond's timeline."""

import asyncio
from typing import Final
from urllib.parse import urlencode

from starlette.responses import Response

from bondgate import Gate
from bondgate_apps.console.bond_filters import ORDERS, BondFilter
from bondgate_apps.console.page_context import PageContext
from bondgate_apps.console.paged import Paged
from bondgate_apps.shared.bond_states import BOND_STATES
from bondgate_apps.shared.narration import narrate_trail
from bondgate_apps.shared.optional import optional_result
from bondgate_contracts.bonds.text_match import normalize

BONDS_PER_PAGE: Final = 50


async def bonds(context: PageContext) -> Response:
    token, query = context.query("search"), context.request.query_params
    chosen = BondFilter.of(query, context.session.memory.kept(token, str) if token else "")
    statuses, holders = await asyncio.gather(
        context.gate.statuses(skip_renewed=True), optional_result(_holding(context.gate, chosen.search))
    )
    return await context.render(
        "bonds.html",
        paged=Paged.of(chosen.apply(statuses, holders.value or ()), BONDS_PER_PAGE, query),
        chosen=chosen,
        search_error=holders.error,
        states=BOND_STATES,
        services=sorted({each.service for each in statuses} | {chosen.service} - {""}),
        policies=sorted({each.policy_id for each in statuses} | {chosen.policy} - {""}),
        orders={name: label for name, (label, _) in ORDERS.items()},
    )


async def search(context: PageContext) -> Response:
    query = {name: context.field(name) for name in ("state", "service", "policy", "order") if context.field(name)}
    if normalize(context.field("text")):
        query["search"] = context.session.memory.keep(context.field("text"))
    return context.redirect(f"/bonds?{urlencode(query)}")


async def timeline(context: PageContext) -> Response:
    status = await context.gate.status(context.request.path_params["bond"])
    records = await context.gate.audit_log(status.bond_id)
    return await context.render("timeline.html", status=status, records=narrate_trail(records))


async def _holding(gate: Gate, text: str) -> set[str]:
    return {each.bond_id for each in await gate.find(text)} if text else set()
