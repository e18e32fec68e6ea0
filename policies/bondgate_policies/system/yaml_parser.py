"""A safe YAML parser with limits on size, nesting depth and alias expansion (the "billion laughs" attack)."""

from functools import cache
from io import BytesIO
from itertools import chain
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from bondgate_contracts.base.limits import CANDIDATE_BYTES_MAX, CONFIG_FILE_BYTES_MAX, NESTING_MAX


class _BoundedConstructor(SafeConstructor):
    """Measure a document before building it, since aliases let a few lines expand to gigabytes."""

    def construct_document(self, node: Node) -> Any:
        @cache
        def size(part: Node) -> int:
            if isinstance(part, ScalarNode):
                return len(part.value) or 1
            return 1 + sum(map(size, chain(*part.value) if isinstance(part, MappingNode) else part.value))

        if size(node) > node.end_mark.index + CONFIG_FILE_BYTES_MAX:
            raise MarkedYAMLError(problem=f"its aliases add more than {CONFIG_FILE_BYTES_MAX:,} characters")
        return super().construct_document(node)


class TooManyValues(YAMLError):
    pass


class TooMuchText(YAMLError):
    pass


class _MeteredInput(BytesIO):
    """Ends the parsing as soon as a limit is passed. The parser would take minutes over the rest of a large file."""

    def __init__(self, data: bytes, values_max: int) -> None:
        super().__init__(data)
        self._values_max, self._values, self._chars, self._last_value_at = values_max, 0, 0, 0

    def read(self, size: int | None = -1) -> bytes:
        if self.tell() - self._last_value_at > CONFIG_FILE_BYTES_MAX:
            raise TooMuchText(f"a value or a comment takes more than {CONFIG_FILE_BYTES_MAX:,} bytes")
        return super().read(size)

    def count(self, node: Node) -> None:
        self._values, self._last_value_at = self._values + 1, self.tell()
        self._chars += len(node.value) if isinstance(node, ScalarNode) else 0
        if self._values > self._values_max:
            raise TooManyValues(f"more than {self._values_max:,} keys and values")
        if self._chars > CANDIDATE_BYTES_MAX:
            raise TooMuchText(f"its text takes more than {CANDIDATE_BYTES_MAX:,} characters")


class _CountingComposer(Composer):
    def compose_node(self, parent: Any, index: Any) -> Any:
        self.loader.reader.stream.count(node := super().compose_node(parent, index))
        return node


def load_bounded(data: bytes, values_max: int) -> Any:
    return _parser().load(_MeteredInput(data, values_max))


def compose_bounded(data: bytes, values_max: int) -> Any:
    """Return the tree of nodes, which know their lines."""
    return _parser().compose(_MeteredInput(data, values_max))


def _parser() -> YAML:
    parser = YAML(typ="safe", pure=True)
    parser.Composer, parser.Constructor, parser.max_depth = _CountingComposer, _BoundedConstructor, NESTING_MAX
    return parser
