"""Tool calls as servers really deliver them: with arguments in several encodings, or left in the reply's text."""

import json
import re
from collections.abc import Collection
from typing import Any

from pilot.common.calls import ToolCall

NO_REPLY = "(no reply)"
"""Stands in the history for an empty reply, which several APIs refuse to be sent."""
MAX_TEXT_CHARS = 100_000
"""A longer text is not searched for calls."""

_OPENING = re.compile(r"^[ \t]*(?=<tool_call>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>)", re.MULTILINE)
_WRAPPERS = re.compile(r"(?:\s|;|</?tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|<\|eo[mt]_id\|>)*")
_FUNCTION = re.compile(r"<function=([\w.-]+)>(.*?)</function>", re.DOTALL)
_PARAMETER = re.compile(r"\s*<parameter=([\w.-]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_NAME_THEN_ARGUMENTS = re.compile(r"([\w.-]+)\[ARGS\]\s*")
_FENCED = re.compile(r"```(?:json)?\n(.*)\n```", re.DOTALL)
_MARKUP = re.compile(r"<\|?(tool.?call|function[=_]|python_|channel\|)|\[TOOL_CALLS\]|tool▁call")


def tool_call(name: str, arguments: object, call_id: str) -> ToolCall:
    """A call whose arguments are an object, JSON text, JSON text encoded twice, or nothing."""
    try:
        for _ in range(2):
            if isinstance(arguments, str):
                arguments = json.loads(arguments) if arguments.strip() else None
    except (ValueError, RecursionError):
        return ToolCall(name, id=call_id, garbled=True)
    if arguments is None or isinstance(arguments, dict):
        return ToolCall(name, arguments or {}, id=call_id)
    return ToolCall(name, id=call_id, garbled=True)


def calls_in_text(text: str, id_prefix: str) -> list[ToolCall]:
    """The calls that a server with no tool parser left in a reply.

    They must start a line and run to the end of the reply, outside its reasoning and any code block, so that a call
    which the model only quotes or considers moves nothing. If one cannot be read, none is returned.
    """
    text = _without_reasoning(text)
    if len(text) > MAX_TEXT_CHARS:
        return []
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    opening = _OPENING.search(text)
    start = opening.end() if opening and not text.startswith(("{", "[{", "[\n")) else 0
    if text.count("```", 0, start) % 2:
        return []
    try:
        found = _read_calls(text, start)
    except (ValueError, RecursionError):
        return []
    return [tool_call(name, arguments, f"{id_prefix}_{at}") for at, (name, arguments) in enumerate(found)]


def looks_like_a_call(text: str, tools: Collection[str]) -> bool:
    """Whether the model seems to have tried to call a tool in its text."""
    names = "|".join(map(re.escape, tools))
    text = _without_reasoning(text)[:MAX_TEXT_CHARS]
    return bool(_MARKUP.search(text) or re.search(rf'"({names})"|\b({names})\(', text))


def _without_reasoning(text: str) -> str:
    return text.rpartition("</think>")[2].partition("<think>")[0].strip()


def _read_calls(text: str, at: int) -> list[tuple[str, Any]]:
    decoder, found = json.JSONDecoder(), list[tuple[str, Any]]()
    while (at := _after_wrappers(text, at)) < len(text):
        if function := _FUNCTION.match(text, at):
            found.append((function[1], _parameters(function[2].strip())))
            at = function.end()
        elif named := _NAME_THEN_ARGUMENTS.match(text, at):
            arguments, at = decoder.raw_decode(text, named.end())
            found.append((named[1], arguments))
        else:
            value, at = decoder.raw_decode(text, at)
            found += map(_name_and_arguments, value if isinstance(value, list) else [value])
    return found


def _after_wrappers(text: str, at: int) -> int:
    wrappers = _WRAPPERS.match(text, at)
    return wrappers.end() if wrappers else at


def _parameters(body: str) -> str | dict[str, str]:
    """JSON text, or `<parameter=NAME>` elements. Their values stay text, which the robot's server decodes by schema."""
    if not body.startswith("<"):
        return body
    values, at = {}, 0
    while at < len(body):
        if not (parameter := _PARAMETER.match(body, at)):
            raise ValueError
        values[parameter[1]], at = parameter[2], parameter.end()
    return values


def _name_and_arguments(value: object) -> tuple[str, Any]:
    match value:
        case {"name": str(name), "arguments": arguments} | {"name": str(name), "parameters": arguments}:
            return name, arguments
    raise ValueError
