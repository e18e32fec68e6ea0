"""Read YAML and JSON input files into typed values, with errors that name the file, the line and the cause.

Parsers quote their input in errors. That could be item text or a secret, so the quotations are removed.
"""

import json
import re
import warnings
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
from ruamel.yaml import MappingNode, SequenceNode
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError, YAMLWarning

from bondgate_contracts.base.encoding import reject_duplicate_keys, validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.limits import CONFIG_FILE_BYTES_MAX, ITEM_YAML_VALUES_MAX, NESTING_MAX, YAML_VALUES_MAX
from bondgate_policies.system.validation_messages import explain_invalid_value, explain_syntax, explain_unknown_key
from bondgate_policies.system.yaml_parser import TooManyValues, TooMuchText, compose_bounded, load_bounded

T = TypeVar("T")


@dataclass(frozen=True)
class InputFile:
    """A file's bytes, its name for error messages, and the reason code to refuse it with."""

    name: str
    data: bytes
    reason: Reason

    @classmethod
    def read(cls, path: Path, reason: Reason, bytes_max: int = CONFIG_FILE_BYTES_MAX) -> "InputFile":
        try:
            with path.open("rb") as stream:
                return cls.of_stream(str(path), stream, reason, bytes_max)
        except OSError as error:
            raise Refused(reason, f"{path}: cannot be read: {error.strerror}") from None

    @classmethod
    def of_stream(cls, name: str, stream: BinaryIO, reason: Reason, bytes_max: int) -> "InputFile":
        data = stream.read(bytes_max + 1)
        if len(data) > bytes_max:
            raise Refused(Reason.TOO_LARGE, f"{name}: larger than the limit of {bytes_max:,} bytes")
        return cls(name, data, reason)

    def fault(self, cause: str, line: int | None = None) -> Refused:
        return Refused(self.reason, f"{self.name}, line {line}: {cause}" if line else f"{self.name}: {cause}")

    def syntax_fault(self, cause: str, line: int | None) -> Refused:
        if not self.data.strip():
            return self.fault("the file is empty")
        return self.fault(cause + explain_syntax(self.data.splitlines()[:line][-2:] if line else ()), line)

    def text(self) -> str:
        try:
            return self.data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise self.fault("not UTF-8 text; save the file as UTF-8", line) from None

    def json(self, one_line: tuple[int, str] | None = None) -> Any:
        """Parse the whole file as JSON, or only the given (line number, text) for JSON Lines."""
        line, content = one_line or (None, self.data)
        try:
            return json.loads(content, object_pairs_hook=reject_duplicate_keys)
        except json.JSONDecodeError as error:
            cause = f"not valid JSON at column {error.colno}: {error.msg}"
            raise self.syntax_fault(cause, line or error.lineno) from None
        except UnicodeDecodeError:
            raise self.fault("not Unicode text; save the file as UTF-8") from None
        except RecursionError:
            raise self.fault("nested too deeply", line) from None
        except ValueError as error:
            raise self.fault(str(error), line) from None

    def yaml(self) -> Any:
        try:
            with warnings.catch_warnings(action="ignore", category=YAMLWarning):
                return load_bounded(self.data, ITEM_YAML_VALUES_MAX if self._holds_items else YAML_VALUES_MAX)
        except (TooManyValues, TooMuchText) as error:
            is_items = self._holds_items and isinstance(error, TooManyValues)
            raise Refused(Reason.TOO_MANY_ITEMS if is_items else Reason.TOO_LARGE, f"{self.name}: {error}") from None
        except MaxDepthExceededError as error:
            raise self.fault(f"nested too deeply; the limit is {NESTING_MAX}", error.problem_mark.line + 1) from None
        except MarkedYAMLError as error:
            cause = str(error.problem or error.context).partition(" with value")[0]
            cause = re.sub(r"(alias|tag|handle|key) ['\"].*", r"\1", cause) if self._holds_items else cause
            mark = error.problem_mark or error.context_mark
            raise self.syntax_fault(f"not valid YAML: {cause}", mark and mark.line + 1) from None
        except YAMLError:
            raise self.fault("holds bytes that are not text; save the file as UTF-8") from None
        except RecursionError:
            raise self.fault("nested too deeply") from None
        except AssertionError:
            raise self.fault("not valid YAML: an unknown version, or a repeated key in an ordered map") from None
        except (ValueError, TypeError, LookupError, OverflowError):
            raise self.fault("not valid YAML: a date, number or key cannot be read; put it in quotes") from None

    def convert(self, value: Any, expected: type[T], *, root: str = "$", line: int | None = None) -> T:
        """Validate a parsed value as `expected`. `root` is the value's JSON path in the file."""
        if value is None and root == "$" and line is None:
            raise self.fault("the file is empty")
        try:
            return validated(msgspec.convert(value, expected), expected, self.reason)
        except UnicodeEncodeError:
            raise self.fault("the text holds a lone surrogate, which is not valid Unicode", line) from None
        except Refused as refusal:
            raise self.fault(f"{root}: {refusal}".removeprefix("$: "), line) from None
        except msgspec.ValidationError as error:
            cause, _, place = str(error).partition(" - at `$")
            path = root + place.rstrip("`")
            unknown = re.fullmatch(r"Object contains unknown field `(.*)`", cause)
            line = line or self._line_of(f"{path}.{unknown[1]}" if unknown else path)
            cause = (
                explain_unknown_key(unknown[1], expected, quoted=not self._holds_items)
                if unknown
                else explain_invalid_value(cause, path, expected)
            )
            where = path.removeprefix("$").removeprefix(".")
            raise self.fault(f"{where}: {cause}" if where else cause, line) from None

    @property
    def _holds_items(self) -> bool:
        """Whether even keys must not be quoted in errors: YAML reads item text that contains a colon as a key."""
        return self.reason is Reason.INVALID_CANDIDATE

    def _line_of(self, path: str) -> int | None:
        """Find the line of a JSON path, using the YAML parser for JSON too. Skipped for large files, as too slow."""
        if len(self.data) > CONFIG_FILE_BYTES_MAX:
            return None
        try:
            node, line = compose_bounded(self.data, YAML_VALUES_MAX), None
        except YAMLError:
            return None
        for key, index in re.findall(r"\.([^.\[]+)|\[(\d{1,9})\]", path):
            if isinstance(node, SequenceNode) and index and int(index) < len(node.value):
                marked = node = node.value[int(index)]
            elif isinstance(node, MappingNode) and (found := [p for p in node.value if p[0].value == key]):
                marked, node = found[0]
            else:
                break
            line = marked.start_mark.line + 1
        return line


def load_yaml(path: Path, expected: type[T], reason: Reason) -> T:
    source = InputFile.read(path, reason)
    return source.convert(source.yaml(), expected)


def files_in(folder: Path, pattern: str) -> list[Path]:
    """Like `glob`, sorted, except that a folder which cannot be listed is not taken for an empty one."""
    try:
        return sorted(path for path in folder.iterdir() if fnmatchcase(path.name, pattern))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise Refused(Reason.INVALID_HOME, f"{folder} cannot be listed: {error.strerror}") from None
