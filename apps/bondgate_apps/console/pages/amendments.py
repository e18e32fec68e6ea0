"""Pages to black out, edit and comment on a bond's items, and to submit the changes as an amendment."""

import re
from collections.abc import Callable

from starlette.responses import Response

from bondgate import Review
from bondgate.text.redaction import Span
from bondgate_apps.console.double_clicks import once
from bondgate_apps.console.drafts import Draft, span_in
from bondgate_apps.console.page_context import PageContext, http_status
from bondgate_apps.console.pages.review import bond_page
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.base.limits import NOTE_CHARS_MAX
from bondgate_contracts.bonds.text_match import normalize
from bondgate_contracts.identity.trust import Right

Change = Callable[[Draft, Review], object]


async def edit_page(context: PageContext) -> Response:
    return await _item_page(context, "edit.html", context.request.path_params["bond"], context.query("item"))


async def comment_page(context: PageContext) -> Response:
    return await _item_page(context, "comment.html", context.request.path_params["bond"], context.query("item"))


async def black_out(context: PageContext) -> Response:
    """A `finding` counts characters of the item, and a `selection` those on the page."""
    item_id, span = _place(context.field("finding") or context.field("selection"))

    def change(draft: Draft, review: Review) -> None:
        step = (context.field("draft"), item_id, span)
        if step == draft.last_step and step[0] != draft.version:  # The second click of a double click.
            return
        draft.require_version(context.field("draft"))
        spans = [span if "finding" in context.form else span_in(draft.text_of(review, item_id), span)]
        draft.black_out(review, item_id, spans)
        draft.last_step = step

    return await _change_draft(context, change, item_id)


async def black_out_words(context: PageContext) -> Response:
    def change(draft: Draft, review: Review) -> None:
        if not draft.black_out_everywhere(review, context.filled("words", "give the words to black out")):
            raise Refused(Reason.INVALID_INPUT, "no item has exactly those words; select or edit the text instead")

    return await _change_draft(context, change, context.field("item"), "edit.html" if "item" in context.form else None)


async def edit(context: PageContext) -> Response:
    item_id, text = context.field("item"), _with_newlines(context.form.get("text", ""))

    def change(draft: Draft, review: Review) -> None:
        draft.require_version(context.field("draft"))
        if text != _with_newlines(draft.text_of(review, item_id)):
            draft.put(review, item_id, text)

    return await _change_draft(context, change, item_id, "edit.html")


async def comment(context: PageContext) -> Response:
    item_id, text = context.field("item"), _with_newlines(context.field("text"))

    def change(draft: Draft, review: Review) -> None:
        draft.text_of(review, item_id)
        if len(text) > NOTE_CHARS_MAX:
            raise Refused(Reason.TOO_LARGE, f"a comment takes {NOTE_CHARS_MAX:,} characters at most")
        draft.comments[item_id] = text
        if not normalize(text):
            del draft.comments[item_id]

    return await _change_draft(context, change, item_id, "comment.html")


async def undo(context: PageContext) -> Response:
    """Undo the changes to one item, or with none named, to all."""
    item_id = context.field("undo")

    def change(draft: Draft, _review: Review) -> None:
        for each in [item_id] if item_id else list(draft.texts):
            draft.undo(each)

    return await _change_draft(context, change, item_id)


@once
async def amend(context: PageContext) -> Response:
    bond_id, memory = context.full_id("bond"), context.session.memory
    draft = memory.draft(bond_id)
    try:
        draft.require_version(context.field("draft"))
        amendment = await context.gate.amend(bond_id, edit=dict(draft.texts))
    except BondgateError as error:
        return await bond_page(context, bond_id, error)
    memory.discard_draft(bond_id)
    carried = memory.draft_to_change(amendment.bond_id)
    carried.ticked = set(context.form.getlist("item")) - draft.texts.keys()
    carried.comments = {item_id: text for item_id, text in draft.comments.items() if item_id not in draft.texts}
    notice = "Your amended version has replaced the original. It is not approved yet: check it, and approve it below."
    return context.redirect(f"/bonds/{amendment.bond_id}", notice)


async def _change_draft(context: PageContext, change: Change, item_id: str, form_page: str | None = None) -> Response:
    """Go back to the item on the bond's page. After a refusal, show the page that the form was on."""
    review = await _open_review(context, context.full_id("bond"))
    try:
        change(context.session.memory.draft_to_change(review.bond_id), review)
    except Refused as refusal:
        if form_page:
            return await _item_page(context, form_page, review.bond_id, item_id, refusal)
        return await bond_page(context, review.bond_id, refusal)
    is_known = any(item.id == item_id for item in review.items)
    return context.redirect(f"/bonds/{review.bond_id}#{f'item-{item_id}' if is_known else 'main'}")


async def _item_page(
    context: PageContext, template: str, bond: str, item_id: str, error: Refused | None = None
) -> Response:
    review = await _open_review(context, bond)
    draft = context.session.memory.draft(review.bond_id)
    return await context.render(
        template,
        http_status(error) if error else 200,
        review=review,
        text=draft.text_of(review, item_id),
        item_id=item_id,
        number=[item.id for item in review.items].index(item_id) + 1,
        draft=draft,
        typed=context.form.get("text"),
        error=error,
    )


async def _open_review(context: PageContext, bond: str) -> Review:
    gate = context.gate
    review = await gate.show(bond)
    if not review.pending:
        raise Refused(Reason.ALREADY_DECIDED, "the bond's review is over, so it can no longer be changed")
    if not (gate.may(Right.REVIEW) and gate.home.policy(review.policy_id).review_rules.admits(gate.name)):
        raise Refused(Reason.NOT_PERMITTED, "you may read this bond, but not answer it")
    return review


def _place(value: str) -> tuple[str, Span]:
    if not (found := re.fullmatch("(.+):([0-9]{1,9})-([0-9]{1,9})", value)):
        raise Refused(Reason.INVALID_INPUT, "select the text to black out")
    return found[1], (int(found[2]), int(found[3]))


def _with_newlines(text: str) -> str:
    """A browser sends every line break of a text area as CR LF."""
    return re.sub(r"\r\n?", "\n", text)
