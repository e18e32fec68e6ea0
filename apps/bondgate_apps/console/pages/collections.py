"""The page on which a collection's waiting documents are reviewed as one piece of work."""

import asyncio
from typing import Final
from urllib.parse import urlencode

from starlette.responses import Response

from bondgate import Answers, QueueEntry
from bondgate.bus.retry import map_concurrently
from bondgate_apps.console.comparisons import compare
from bondgate_apps.console.double_clicks import once
from bondgate_apps.console.durations import chosen_seconds, durations_up_to
from bondgate_apps.console.page_context import PageContext, http_status
from bondgate_apps.console.paged import Paged
from bondgate_apps.shared.review_view import ReviewView
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.base.ids import BOND_ID_LENGTH, short
from bondgate_contracts.base.plurals import count

DOCUMENTS_PER_PAGE: Final = 200
_SKIPPED_NAMED_MAX: Final = 3


async def collection(context: PageContext) -> Response:
    return await _collection_page(context, context.query("name"))


@once
async def approve(context: PageContext) -> Response:
    """Each tick holds a bond's id and the version of its review. What is not ticked goes on waiting."""
    name = context.form.get("name", "")
    versions = {value[:BOND_ID_LENGTH]: value[BOND_ID_LENGTH + 1 :] for value in context.form.getlist("item")}
    try:
        _require_answerable(context, versions)
        answers = await context.gate.approve_each(
            dict.fromkeys(versions, "all"), stand_for=chosen_seconds(context.field("stand_for")), as_shown=versions
        )
    except BondgateError as error:
        return await _collection_page(context, name, error)
    has_more = answers.skipped or str(len(versions)) != context.field("waiting")
    path = f"/collection?{urlencode({'name': name})}" if has_more else "/"
    return context.redirect(path, describe_answers(answers, "approved", "document"))


def describe_answers(answers: Answers, verb: str, noun: str) -> str:
    sentences = [f"You {verb} {count(len(answers.documents), noun)}."]
    if waiting := sum(each.pending for each in answers.documents):
        sentences.append(f"Another answer is still needed for {waiting:,}.")
    named = answers.skipped[:_SKIPPED_NAMED_MAX]
    sentences += [f"Not {verb}: {each.title or short(each.bond_id)}: {each.reason}." for each in named]
    if rest := len(answers.skipped) - len(named):
        sentences.append(f"Nor {count(rest, 'other')}.")
    return " ".join(sentences)


def _require_answerable(context: PageContext, versions: dict[str, str]) -> None:
    if not versions or not all(versions.values()):
        raise Refused(Reason.INVALID_INPUT, "tick at least one document")
    if changed := next((each for each in versions if context.session.memory.draft(each).texts), None):
        raise Refused(Reason.REVIEW_CHANGED, f"you have unsent changes to {short(changed)}; submit or discard them")


async def _collection_page(context: PageContext, name: str, error: BondgateError | None = None) -> Response:
    gate = context.gate
    entries = sorted((each for each in await gate.queue() if each.bond.collection == name), key=_title)
    paged = Paged.of([each for each in entries if each.needs_answer], DOCUMENTS_PER_PAGE, context.request.query_params)

    async def view_of(entry: QueueEntry) -> ReviewView:
        return await ReviewView.of(gate, await gate.show(entry.bond.bond_id))

    views = [each for each in await map_concurrently(view_of, list(paged.rows)) if each.review.pending]
    return await context.render(
        "collection.html",
        http_status(error) if error else 200,
        name=name,
        views=views,
        paged=paged,
        others=[each for each in entries if not each.needs_answer],
        drafted={each.review.bond_id for each in views if context.session.memory.draft(each.review.bond_id).texts},
        differences=await asyncio.to_thread(lambda: compare(item for each in views for item in each.items)),
        durations=durations_up_to(min((each.review.max_standing_seconds for each in views), default=0)),
        ticked=set(context.form.getlist("item")),
        error=error,
    )


def _title(entry: QueueEntry) -> str:
    return entry.bond.title or ""
