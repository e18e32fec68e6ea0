"""Run the named-entity model that finds people and places. Its libraries, the `names` extra, are imported on use."""

import os
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Final

import regex
from platformdirs import user_cache_path

from bondgate_contracts.base.errors import Unavailable
from bondgate_policies.detectors.spans import Span

VARIABLE: Final = "BONDGATE_NAMES_MODEL"
TOKENIZER_FILE: Final = "tokenizer.json"
CLASSIFIER_FILE: Final = "classifier.npz"
PERSON: Final = "person"
PLACE: Final = "place"

_LIBRARIES: Final = ("ctranslate2", "huggingface_hub", "numpy", "safetensors", "tokenizers")
# The classifier's outputs for the first and for a later word of each kind of entity.
_OUTPUTS: Final = {PERSON: [1, 2], PLACE: [5, 6]}
# Less than a half, since a missed name costs more than a needless mark.
_PROBABILITY_MIN: Final = 0.2
# Long text is read in windows, which keeps the time linear. Each is read with some of the text on both sides.
_WINDOW_TOKENS: Final = 96
_CONTEXT_TOKENS: Final = 12
_WORD: Final = regex.compile(r"\p{Han}|[[\p{L}\p{M}\p{N}]--\p{Han}]+|\S", regex.VERSION1)
_TOKENS_PER_WORD_MAX: Final = 8

_loading: Final = Lock()


def folder() -> Path:
    return Path(os.environ.get(VARIABLE) or user_cache_path("bondgate") / "names-1")


def require_libraries() -> None:
    if not all(map(find_spec, _LIBRARIES)):
        raise Unavailable(
            "names",
            "`detect.names` needs the extra: in Bondgate's folder, run `pip install '.[names]'`,"
            " and then `bondgate install-names`",
        )


def require_installed() -> None:
    require_libraries()
    if not (folder() / CLASSIFIER_FILE).is_file():
        raise Unavailable("names", f"`detect.names` needs its model in {folder()}: run `bondgate install-names`")


class Model:
    def __init__(self, path: Path) -> None:
        import ctranslate2
        import numpy
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(path / TOKENIZER_FILE)).compile()
        self._opening, self._closing = self._tokenizer.encode("").ids
        self._encoder = ctranslate2.Encoder(str(path), intra_threads=1)
        with numpy.load(path / CLASSIFIER_FILE) as classifier:
            self._weight, self._bias = classifier["weight"], classifier["bias"]

    def entities(self, text: str) -> Iterator[Span]:
        """Yield each word that belongs to the name of a person or a place. A word's first token decides."""
        ids, first_tokens = list[int](), list[tuple[int, tuple[int, int]]]()
        for word in _WORD.finditer(text):
            if tokens := self._tokenizer.encode(word[0], add_special_tokens=False).ids[:_TOKENS_PER_WORD_MAX]:
                first_tokens.append((len(ids), word.span()))
                ids += tokens
        kinds = list(self._in_windows(ids))
        return (Span(kind, *place) for at, place in first_tokens if (kind := kinds[at]))

    def _in_windows(self, ids: list[int]) -> Iterator[str | None]:
        for start in range(0, len(ids), _WINDOW_TOKENS):
            first, end = max(0, start - _CONTEXT_TOKENS), start + _WINDOW_TOKENS
            kinds = self._kinds([self._opening, *ids[first : end + _CONTEXT_TOKENS], self._closing])[1:-1]
            yield from kinds[start - first : end - first]

    def _kinds(self, ids: list[int]) -> list[str | None]:
        import numpy

        states = numpy.array(self._encoder.forward_batch([ids]).last_hidden_state)[0]
        scores = numpy.einsum("th,oh->to", states, self._weight) + self._bias  # `@` would start a pool of threads.
        odds = numpy.exp(scores - scores.max(axis=1, keepdims=True))
        return [
            next((kind for kind, outputs in _OUTPUTS.items() if row[outputs].sum() >= _PROBABILITY_MIN), None)
            for row in odds / odds.sum(axis=1, keepdims=True)
        ]


def model() -> Model:
    require_installed()
    with _loading:
        return _load(folder())


@cache
def _load(path: Path) -> Model:
    try:
        return Model(path)
    except Exception as error:  # The three libraries' errors share no base class.
        raise Unavailable(
            "names", f"the model in {path} does not load ({error}): run `bondgate install-names`"
        ) from None
