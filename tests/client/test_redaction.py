"""Blacking out text, and all that could give it away."""

from hypothesis import given
from hypothesis import strategies as st

from bondgate.text.leftovers import leftovers, leftovers_of_amendment
from bondgate.text.redaction import MARKER, black_out, new_texts, with_texts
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
    for each in "\ufe0f\u034f\u3164\U000e0100":
        assert black_out(f"pay{each}ment", [(3, 4)]) == "payment"
    assert black_out("no\u00a0table", [(2, 3)]) == f"no{MARKER}table"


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
    assert leftovers(["Ada Lovelace", "red"], texts) == {"Ada Lovelace": ["b"]}


def test_a_name_in_the_removed_text_is_a_leftover_and_a_common_word_is_not():
    texts = {"a": "Maria's desk.", "b": "The Mariana will sail. Tickets are sold on Monday."}
    removed = ["Maria Gonzalez", "The Will", "Tickets for the late ferry go out on Monday."]
    assert leftovers(removed, texts) == {"Maria": ["a"]}


def test_what_an_amendment_removed_is_worked_out_from_its_texts():
    originals = {"a": "Call ada king or 555-0100.", "b": "It was sent by Maria Gonzalez at nine."}
    texts = {"a": f"Call {MARKER} or {MARKER}.", "b": "It was sent.", "c": "Dial 555-0100 at nine for Maria."}
    assert leftovers_of_amendment(originals, texts) == {"555-0100": ["c"], "Maria": ["c"]}


def test_an_id_loses_a_blacked_out_name_that_another_item_still_has():
    items = [item("mueller-muller-ticket", "Ingrid Müller sees timeouts."), item("billing", "Müller is late.")]
    new = with_texts(items, {items[0].id: f"{MARKER} sees timeouts."}, policy())
    assert [a.id == b.id for a, b in zip(items, new, strict=True)] == [False, True]


def test_a_name_is_a_leftover_in_a_path_a_login_or_without_its_accent_and_is_reported_once():
    texts = {"a": "/exports/tobias_lindqvist.csv", "b": "The user tlindqvist.", "c": "Renee and dubois."}
    assert leftovers(["Tobias Lindqvist", "Renée Dubois", "RENÉE DUBOIS"], texts) == {
        "Tobias": ["a"],
        "Lindqvist": ["a", "b"],
        "Renée": ["c"],
        "Dubois": ["c"],
    }
