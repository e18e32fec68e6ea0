"""Work out the word-by-word differences that a page shows for its items."""

from collections.abc import Iterable

from bondgate_apps.console.differences import Change, differences
from bondgate_apps.shared.review_view import ItemView

Differences = dict[tuple[str, str], list[Change]]


def compare(items: Iterable[ItemView]) -> Differences:
    """Compare each item with its text before an amendment, and with the approved one. The key is the pair of texts."""
    pairs = dict.fromkeys(
        (earlier, each.item.text)
        for each in items
        for earlier in (each.original_text, each.change.earlier.text if each.change and each.change.earlier else None)
        if earlier is not None
    )
    return dict(zip(pairs, differences(pairs), strict=True))
