"""Pages to see the tree of organizations and their effective policies, and to preview and sign a change."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

import msgspec
from starlette.responses import Response

from bondgate import OrgOutcome, OrgPolicy
from bondgate.calls.orgs import change_org
from bondgate_apps.console.double_clicks import once
from bondgate_apps.console.page_context import PageContext, http_status
from bondgate_apps.console.paged import Paged
from bondgate_apps.shared.org_text import describe_change, in_tree_order
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.orgs import changes
from bondgate_contracts.orgs.records import AttachmentKind, OrgRole
from bondgate_policies.system.files import InputFile

_ROWS_PER_PAGE: Final = 200


@dataclass(frozen=True)
class Preview:
    """A change, and the effects that the operator was shown."""

    slug: str
    change: changes.Change
    outcome: OrgOutcome


async def tree(context: PageContext, error: Refused | None = None) -> Response:
    rows = Paged.of(in_tree_order(await context.gate.orgs()), _ROWS_PER_PAGE, context.request.query_params)
    return await context.render("orgs.html", http_status(error) if error else 200, paged=rows, error=error)


async def org(context: PageContext) -> Response:
    return await _org_page(context, context.request.path_params["slug"])


async def preview(context: PageContext) -> Response:
    """A refusal comes back on the page of the form, with the policy as it was typed."""
    slug, action = context.field("org"), context.field("action")
    try:
        change = _posted_change(context, action)
        shown = Preview(slug, change, await change_org(context.gate, slug, change, dry_run=True))
    except Refused as refusal:
        page = context.field("parent") if action == "create" else slug
        return await (_org_page(context, page, refusal) if page else tree(context, refusal))
    return await _preview_page(context, shown)


@once
async def sign(context: PageContext) -> Response:
    shown = context.session.memory.kept(context.field("preview"), Preview)
    outcome = await change_org(context.gate, shown.slug, shown.change, dry_run=True)
    if outcome != shown.outcome:
        error = Refused(
            Reason.REVIEW_CHANGED, "the organizations have changed since you looked; this is the effect now"
        )
        return await _preview_page(context, Preview(shown.slug, shown.change, outcome), error)
    outcome = await change_org(context.gate, shown.slug, shown.change)
    path = f"/orgs/{shown.slug}" if context.gate.name in outcome.org.members else "/orgs"
    return context.redirect(path, f"You signed the change: {describe_change(shown.slug, shown.change)}.")


async def _preview_page(context: PageContext, shown: Preview, error: Refused | None = None) -> Response:
    return await context.render(
        "org_preview.html",
        http_status(error) if error else 200,
        preview=shown,
        preview_id=context.session.memory.keep(shown),
        summary=describe_change(shown.slug, shown.change),
        error=error,
    )


async def _org_page(context: PageContext, slug: str, error: Refused | None = None) -> Response:
    gate = context.gate
    found = await gate.org(slug)
    effective, attachments = await asyncio.gather(gate.effective_policy(slug), gate.org_attachments(slug))
    role = found.members[gate.name]
    return await context.render(
        "org.html",
        http_status(error) if error else 200,
        org=found,
        effective=effective,
        attachments=Paged.of(attachments, _ROWS_PER_PAGE, context.request.query_params),
        is_admin=role.includes(OrgRole.ADMIN) and found.status != "archived",
        is_owner=role.includes(OrgRole.OWNER) and found.status != "archived",
        policy_text=context.form.get("policy", _as_yaml(found.policy)),
        roles=list(OrgRole),
        kinds=list(AttachmentKind),
        error=error,
    )


def _posted_change(context: PageContext, action: str) -> changes.Change:
    field = context.field
    forms: dict[str, Callable[[], changes.Change]] = {
        "create": lambda: validated({"parent": field("parent") or None, "name": field("name") or None}, changes.Create),
        "move": lambda: validated({"parent": field("parent")}, changes.Move),
        "set_status": lambda: validated({"status": field("status")}, changes.SetStatus),
        "set_member": lambda: validated({"name": field("member"), "role": field("role") or None}, changes.SetMember),
        "put_policy": lambda: changes.PutPolicy(_typed_policy(context.form.get("policy", ""))),
        "attach": lambda: validated({"kind": field("kind"), "id": field("id")}, changes.Attach),
        "detach": lambda: validated({"kind": field("kind"), "id": context.form.get("id", "")}, changes.Detach),
    }
    if action not in forms:
        raise Refused(Reason.INVALID_INPUT, "the form names no change")
    return forms[action]()


def _typed_policy(text: str) -> OrgPolicy:
    """An empty box inherits everything."""
    source = InputFile("the policy", text.encode(), Reason.INVALID_POLICY)
    parsed = source.yaml()
    return source.convert({} if parsed is None else parsed, OrgPolicy)


def _as_yaml(policy: OrgPolicy) -> str:
    return "".join(f"{field}: {msgspec.json.encode(value).decode()}\n" for field, value in policy.values().items())
