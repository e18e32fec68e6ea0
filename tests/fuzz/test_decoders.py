"""Every decoder gives a value that survives a round trip, or a `BondgateError`, whatever it is given."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bondgate_contracts.identity.signatures import Message
from bondgate_contracts.schemas import PUBLISHED
from bondgate_contracts.wire.requests import Query
from support.decoders import DECODERS, FRAGMENTS, QUERIES
from support.parsers import PARSERS

PIECES = st.sampled_from([each.encode() for each in FRAGMENTS]) | st.binary(max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*FRAGMENTS, "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FRAGMENTS), inner, max_size=2),
    max_leaves=3,
)


@st.composite
def spliced(draw, data):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data = data[:start] + draw(PIECES) + data[start + draw(st.integers(0, 8)) :]
    return data


@st.composite
def reshaped(draw, value):
    """JSON with one part replaced, which gets past the parser to the types and the checks."""
    if not value or not isinstance(value, dict | list) or draw(st.integers(0, 9)) == 9:
        return draw(VALUES)
    place = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed = value.copy()
    changed[place] = draw(reshaped(value[place]))
    return changed


def near(seed):
    if seed.startswith((b"{", b"[")) and b"\n" not in seed:
        return spliced(seed) | reshaped(json.loads(seed)).map(lambda value: json.dumps(value).encode())
    return spliced(seed)


@pytest.mark.parametrize("name", DECODERS | PARSERS)
def test_any_input_gives_a_value_or_a_refusal(name):
    decoder = (DECODERS | PARSERS)[name]
    assert {decoder.check(seed) for seed in decoder.seeds} == {None}

    @settings(max_examples=15 if name in {each.__name__ for each in QUERIES} else 60)
    @given(st.one_of(*map(near, decoder.seeds), st.binary()))
    def holds(data):
        decoder.check(data)

    holds()


def test_every_message_and_query_is_listed():
    messages = [each for each in PUBLISHED.values() if issubclass(each, Message)]
    assert {each.__name__ for each in [*messages, *Query.__subclasses__()]} <= set(DECODERS)
