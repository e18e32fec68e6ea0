"""Blacking out text, and all that could give it away."""

from hypothesis import given
from hypothesis import strategies as st

from bondgate.text.redaction import MARKER, black_out, new_texts, still_holding, with_texts
from bondgate_contracts.base.limits import ITEM_CHARS_MAX
from support.samples import fails, item, policy

SPANS = st.lists(st.tuples(st.integers(0, 25), st.integers(1, 8)).map(lambda s: (s[0], min(26, sum(s)))), max_size=5)


@given(SPANS)
def test_exactly_the_chosen_characters_go_and_no_length_shows(spans):
    text = "".join(chr(0x1F600 + number) for number in range(26))
    kept = [each for number, each in enumerate(text) if not any(start <= number < end for start, end in spans)]
    result = black_out(text, spans)
    assert result.replace(MARKER, "") == "".join(kept)
    assert MARKER * 2 not in result
    assert (MARKER in result) == bool(spans)


def test_invisible_characters_leave_no_marker():
    assert black_out("pay\u200b\rment", [(3, 5)]) == "payment"


def test_a_change_that_makes_no_sense_is_refused():
    items = [item(text="Ask Ada.")]
    for redact, edit, code, message in (
        ({"a": [(0, 1)]}, {"a": "Other."}, "invalid_input", "not both"),
        ({}, {"a": "Ask Ada."}, "invalid_input", "nothing would change"),
        ({}, {"a": " \u200b"}, "invalid_input", "would be empty"),
        ({"a": [(-1, 2)]}, {}, "invalid_input", "not a range"),
        ({}, {"a": "x" * (ITEM_CHARS_MAX + 1)}, "too_large", "over 10,000"),
    ):
        with fails(code, message):
            new_texts(items, redact, edit)


def test_ids_and_labels_that_tell_of_the_removed_text_are_replaced():
    items = [
        item("i0123456789", "Ask Lovelace.", labels=["technical", "about-lovelace"]),
        item("sha-9f86d081", "A private technical matter.", labels=["technical", "private"]),
        item("lovelace-phone", "Ask the desk."),
        item("ask-1", "Ask Lovelace again."),
        item("iabcdef0123", "Unchanged."),
    ]
    new = with_texts(items, {"i0123456789": "Ask.", "sha-9f86d081": "A matter.", "ask-1": "Ask again."}, policy())
    assert [a.id == b.id for a, b in zip(items, new, strict=True)] == [False, False, False, True, True]
    assert [each.labels for each in new[:2]] == [["technical", "redacted"], ["technical", "private"]]


def test_a_leftover_is_found_whatever_its_case_but_not_in_a_marker():
    texts = {"a": f"Ask {MARKER}.", "b": "Ask ADA\nLovelace."}
    assert (still_holding("Ada Lovelace", texts), still_holding("red", texts)) == (["b"], [])
