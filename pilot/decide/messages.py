"""Reading messages: one to a line, JSON Lines, or a table's column. A bad row does not stop the others."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from io import StringIO

from pilot.deciders.interface import DeciderState
from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.text import clip

MAX_FILE_BYTES = 64 * 1024 * 1024
MAX_MESSAGE_CHARS = 1024 * 1024
_ROWS_ABOVE_A_HEADER = 20


@dataclass(frozen=True, slots=True)
class Message:
    line: int
    state: DeciderState = ""
    error: str | None = None


def parse_messages(text: str, source: str, column: str | None) -> list[Message]:
    suffix = source.lower().rpartition(".")[2]
    if "\0" in text:
        raise UsageError(f"{source}: not UTF-8 text; save it again with the encoding UTF-8")
    # `splitlines` would also break at characters that a message or a JSON string may hold.
    lines = [(at, line.strip()) for at, line in enumerate(re.split(r"\r\n|\r|\n", text), 1) if line.strip()]
    first = lines[0][1] if lines else ""
    if suffix in ("csv", "tsv") and column is None:
        raise UsageError(f"{source}: say which column holds the messages, with --column NAME")
    if suffix in ("jsonl", "ndjson", "json") or first.startswith('{"'):
        if first.startswith("["):
            raise UsageError(f"{source}: write one JSON value to a line, as `jq -c '.[]'` does")
        found = [_from_json(at, line, column) for at, line in lines]
    elif column and lines:
        found = list(_from_table(text, source, column))
    else:
        found = [Message(at, line) for at, line in lines]
    if not found:
        raise UsageError(f"{source}: holds no message")
    return found


def _from_json(line: int, text: str, key: str | None) -> Message:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return Message(line, error="not valid JSON")
    if key and isinstance(value, dict):
        if key not in value:
            return Message(line, error=f"no key '{key}'; {clip(near_miss(key, value), 200)}")
        value = value[key]
    if not isinstance(value, str | dict) or not value or str(value).isspace():
        return Message(line, error="a message is a text or an object, and is not empty")
    return Message(line, value)


def _from_table(text: str, source: str, column: str) -> Iterator[Message]:
    csv.field_size_limit(MAX_MESSAGE_CHARS)
    delimiter, skipped, header = _header(text, source, column)
    rows, at = csv.reader(StringIO(text, newline=""), delimiter=delimiter, strict=True), header.index(_key(column))
    line = 1
    try:
        for count, row in enumerate(rows):
            if count > skipped and any(map(str.strip, row)) and list(map(_key, row)) != header:
                cell = row[at].strip() if at < len(row) else ""
                if any(map(str.strip, row[len(header) :])):
                    yield Message(line, cell, "more cells than the header has; quote the message")
                else:
                    yield Message(line, cell, None if cell else "empty")
            line = rows.line_num + 1
    except csv.Error as error:
        # After a stray quote nobody can tell where the next row starts.
        raise UsageError(f"{source}:{line}: {error}; check the quotes in this row") from None


def _header(text: str, source: str, column: str) -> tuple[str, int, list[str]]:
    """Find the delimiter, the header's row number and its names, from the first row with `column` as a cell."""
    top = StringIO(text[:65_536], newline="").readlines()[:_ROWS_ABOVE_A_HEADER]
    found = [
        (skipped, delimiter, names)
        for delimiter in ",;\t|"
        for skipped, row in enumerate(csv.reader(top, delimiter=delimiter))
        if _key(column) in (names := list(map(_key, row)))
    ]
    if not found:
        raise UsageError(f"{source}: no column '{column}'; the first line is: {clip(top[0].strip(), 200)}")
    skipped, delimiter, names = min(found, key=lambda each: (each[0], -len(each[2])))
    if names.count(_key(column)) > 1:
        raise UsageError(f"{source}:{skipped + 1}: two columns are named '{column}'; rename one")
    return delimiter, skipped, names


def _key(name: str) -> str:
    return name.strip().casefold()
