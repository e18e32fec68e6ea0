"""Which texts hold a phrase."""

# ruff: noqa: RUF001
import pytest

from bondgate_contracts.base import limits
from bondgate_contracts.bonds.phrases import Phrase
from support.samples import fails


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        ("acquire Northwind", "We acquire Northwind."),
        ("acquire Northwind", "ACQUIRE\r\n  *northwind*"),
        ("acquire Northwind", "«Acquire» North\u200bwind — done"),
        ("Straße 12", "STRASSE １２"),
        ("café", "Cafe\u0301!"),
        ("don't sell", "Don’t sell"),
        ("三月に買収", "私たちは三月に買収します"),
        ("acquire Northwind", "We acquire **North**wind"),
        ("acquire Northwind", "acquire <b>North</b>wind"),
        ("acquire Northwind", "acquire<br/>Northwind"),
        ("acquire Northwind", "acquire&nbsp;Northwind"),
        ("acquire Northwind", '{"line": "acquire\\nNorthwind"}'),
        ("acquire Northwind now", "acquire [Northwind](https://example.com/a) now"),
        ("acquire Northwind now", 'acquire [Northwind](https://example.com/a "Its home") now'),
        ("acquire Northwind now", "acquire [Northwind](https://example.com/a_(firm)) now"),
        ("acquire Northwind now", "acquire [Northwind][its home] now"),
        ("acquire Northwind now", "acquire Northwind[^1] now"),
        ("acquire Northwind", '<a title="acquire Northwind">news</a>'),
        ("istanbul şubesi kapanıyor", "İSTANBUL ŞUBESİ KAPANIYOR"),
        ("\u0130\u064b marks", "Two \u0130\u064b marks"),  # Normalizing it a second time would swap them.
        ("Gruß\u0301 aus Bonn", "Gruß\u0301 <B>au</B>s Bonn"),
        ("πρωτεΐνη άλφα".upper(), "η πρωτεΐνη άλφα"),
        ("πρωτεΐνη άλφα", "η πρωτεΐνη άλφα".upper()),
        ("a a b", "a a a b"),
    ],
)
def test_case_spacing_markup_and_invisible_characters_do_not_hide_a_phrase(phrase, text):
    assert Phrase.of(phrase).is_in(text)


@pytest.mark.parametrize(
    ("phrase", "text"),
    [("north", "Northwind"), ("we acquire", "we never acquire"), ("b a", "a b"), ("a b c", "a b"), ("कल", "काल")],
)
def test_a_phrase_is_whole_words_in_their_order(phrase, text):
    assert not Phrase.of(phrase).is_in(text)


def test_a_phrase_has_a_longest_length_and_must_be_unicode():
    assert Phrase.of("a " * limits.PHRASE_WORDS_MAX).length == limits.PHRASE_WORDS_MAX
    with fails("too_large"):
        Phrase.of("a " * (limits.PHRASE_WORDS_MAX + 1))
    with fails("invalid_input", "surrogate"):
        Phrase.of("a \ud800")
