"""Setting one value in a JSON text that may hold comments and trailing commas. Every other character stays."""

import json
import re
from dataclasses import dataclass
from typing import Any

# The closing marks are optional so that a broken file is still scanned once; the JSON parser then names the fault.
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*+,|(,)(?=\s*+[\]}}])")
_GAP = re.compile(r"[\s,:]*")
_INDENT = re.compile(r'^[ \t]+(?=")', re.MULTILINE)


@dataclass(frozen=True)
class _Member:
    name: str
    key_at: int
    value_at: int
    end: int


def plain(text: str) -> str:
    """`text` with spaces in place of its comments and trailing commas, so that every position still holds."""
    return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))


def with_value(text: str, path: list[str], value: Any) -> str:
    """`text`, which must parse, with `value` at `path`. Comments inside a value that is replaced move above it."""
    bare = plain(text)
    indent = found[0] if (found := _INDENT.search(bare)) else "  "
    newline = "\r\n" if "\r\n" in text else "\n"
    opening = bare.index("{")
    for depth, name in enumerate(path, 1):
        members, closing = _members(bare, opening)
        # Of two equal keys, hosts read the last.
        member = next((member for member in reversed(members) if member.name == name), None)
        if member is None or depth == len(path) or bare[member.value_at] != "{":
            break
        opening = member.value_at
    for inner in reversed(path[depth:]):
        value = {inner: value}
    line = newline + indent * depth
    written = f"{json.dumps(name)}: " + json.dumps(value, indent=indent).replace("\n", line)
    if member:
        comments = [found[1] for found in _COMMENT.finditer(text, member.key_at, member.end) if found[1]]
        return text[: member.key_at] + line.join([*comments, written]) + text[member.end :]
    head = text[:closing].rstrip()
    if members and "," not in _blanked(_COMMENT, head[(end := members[-1].end) :]):
        head = f"{head[:end]},{head[end:]}"
    return head + line + written + newline + indent * (depth - 1) + text[closing:]


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: re.sub(r"[^\r\n]", " ", found[0]) if found[1] else found[0], text)


def _members(bare: str, opening: int) -> tuple[list[_Member], int]:
    """The members of the object that opens here, and where it closes."""

    def skip(at: int) -> int:
        gap = _GAP.match(bare, at)
        return gap.end() if gap else at

    decode = json.JSONDecoder().raw_decode
    members, at = [], skip(opening + 1)
    while bare[at] != "}":
        name, after = decode(bare, at)
        _, end = decode(bare, skip(after))
        members.append(_Member(name, at, skip(after), end))
        at = skip(end)
    return members, at
