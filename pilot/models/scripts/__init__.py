"""Scripts for `--llm fake`: one module for each bundled task, named as the task is, with `_` for `-`.

A module has `script(state) -> Script`, and may have `NEEDS`, the `needs` of its verdict. The script yields a list of
calls, is sent their results once all of them have succeeded, and returns its reason for declaring success.
"""

from collections.abc import Generator
from typing import Any

from pilot.common.calls import ToolCall
from quackd_mcp.contract.results import Result

Script = Generator[list[ToolCall], list[Result], str]


class Wrong(Exception):
    """The results are not what the task needs. The message is the reason for declaring failure."""


def call(tool: str, /, **arguments: Any) -> ToolCall:
    return ToolCall(tool, arguments)


def expect(true: object, otherwise: str) -> None:
    if not true:
        raise Wrong(otherwise)
