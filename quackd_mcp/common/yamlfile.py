"""YAML that users write, read into a model. Every error names the file, the line and the key.

Scalars stay text until the model says what they are, so an unquoted `on`, `no` or `010` means what was typed.
"""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.files import read_text
from quackd_mcp.common.schema import KeyPath, dotted, problems

T = TypeVar("T", bound=BaseModel)

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_ERRORS = 20
_SPARE_CHARS = 64 * 1024
_NULLS = ("", "~", "null", "Null", "NULL")
_FENCE = re.compile(r"\s*(```+|~~~+)\s*[\w.-]*\s*")


def read_yaml(path: Path, model: type[T]) -> T:
    return Document(unfenced(read_text(path, MAX_BYTES)), str(path)).as_model(model)


def unfenced(text: str) -> str:
    """`text` without the Markdown fence that it was copied in from a chat or a page. Line numbers stay as they were."""
    lines = text.split("\n")
    filled = [at for at, line in enumerate(lines) if line.strip()]
    fences = [at for at in filled if _FENCE.fullmatch(lines[at])]
    if not fences or fences[0] != filled[0]:
        return text
    lines[fences[0]] = ""
    # An odd count means that the closing fence was not copied. It may close a header alone, or the whole text.
    if len(fences) % 2 == 0:
        after_header = lines[fences[1] - 1].strip() == "---" and not lines[fences[1]].strip("`~ \r")
        lines[fences[1] if after_header else fences[-1]] = ""
    return "\n".join(lines)


class Document:
    """One parsed YAML document that remembers the line of each key."""

    def __init__(self, text: str, source: str, first_line: int = 1, most_values: int = MAX_VALUES) -> None:
        self._source = source
        self._first_line = first_line
        self._lines: dict[KeyPath, int] = {(): first_line}
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._chars = 0
        self._most_values, self._most_chars = most_values, 4 * len(text) + _SPARE_CHARS
        self.value: Any = {}
        # Text pasted from a page has no-break spaces, which YAML takes neither as an indent nor after `-` or `:`.
        text = text.replace("\xa0", " ")
        try:
            self._events: Iterator[Any] = yaml.parse(text, yaml.CBaseLoader)
            for count, _ in enumerate(e for e in self._events if isinstance(e, yaml.DocumentStartEvent)):
                if (event := next(self._events)) and count and getattr(event, "value", None) != "":
                    raise self._error(self._line(event), "a second YAML document; keep one in a file")
                self.value = self._node(event, ()) or self.value
        except yaml.MarkedYAMLError as error:
            line = first_line + (error.problem_mark.line if error.problem_mark else 0)
            advice = "indent with spaces, and quote text that holds ': ' or starts with a symbol"
            raise self._error(line, f"not valid YAML: {error.problem}; {advice}") from None
        except (yaml.YAMLError, UnicodeError):
            found = yaml.reader.Reader.NON_PRINTABLE.search(text)
            line = first_line + text.count("\n", 0, found.start() if found else 0)
            raise self._error(line, "holds control characters; save it as plain UTF-8 text") from None

    def as_model(self, model: type[T]) -> T:
        try:
            return model.model_validate(self.value)
        except ValidationError as error:
            raise UsageError("\n".join(self.at(*found) for found in islice(problems(error), MAX_ERRORS))) from None

    def at(self, path: KeyPath, message: str) -> str:
        """`message`, led by the file, the line and the key."""
        known = next(path[:depth] for depth in range(len(path), -1, -1) if path[:depth] in self._lines)
        key = f"{dotted(path)}: " if path else ""
        return f"{self._source}:{self._lines[known]}: {key}{message}"

    def _error(self, line: int, message: str) -> UsageError:
        return UsageError(f"{self._source}:{line}: {message}")

    def _line(self, event: Any) -> int:
        return self._first_line + int(event.start_mark.line)

    def _grow(self, event: Any, values: int, chars: int) -> None:
        self._values += values
        self._chars += chars
        if self._values > self._most_values or self._chars > self._most_chars:
            limit = f"{self._most_values:,} values or {self._most_chars:,} characters"
            raise self._error(self._line(event), f"more than {limit} once its aliases are expanded")

    def _node(self, event: Any, path: KeyPath) -> Any:
        if len(path) > MAX_DEPTH:
            raise self._error(self._line(event), f"nested deeper than {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(self._line(event), f"no anchor named '{event.anchor}'; quote text that starts with *")
            value, values, chars = self._anchors[event.anchor]
            self._grow(event, values, chars)
            return value
        values, chars = self._values, self._chars
        self._grow(event, 1, len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in _NULLS else event.value
        else:
            value = self._sequence(path) if isinstance(event, yaml.SequenceStartEvent) else self._mapping(path)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - values, self._chars - chars
        return value

    def _sequence(self, path: KeyPath) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            self._lines[*path, len(items)] = self._line(event)
            items.append(self._node(event, (*path, len(items))))
        return items

    def _mapping(self, path: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(self._line(event), "a key must be plain text; quote text that starts with [ or {")
            key, here = event.value, (*path, event.value)
            first = self._lines.setdefault(here, self._line(event))
            value = self._node(next(self._events), here)
            # Letting the last one win could silently drop a `confirm` or a budget.
            if own.setdefault(key, value) != value:
                raise self._error(self._line(event), f"{dotted(here)}: differs from the same key on line {first}")
        merged = own["<<"] if isinstance(own.get("<<"), list) else [own.get("<<")]
        if all(isinstance(other, dict) for other in merged):
            del own["<<"]
            return {key: value for mapping in (*reversed(merged), own) for key, value in mapping.items()}
        return own
