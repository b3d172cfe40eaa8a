"""Results in the form that goes to a host."""

from collections.abc import Sequence

from mcp import types

from pilot.runtime import prompt
from quackd_mcp.contract import wire
from quackd_mcp.contract.results import Result


def tool_result(result: Result, *pictures: types.ImageContent) -> types.CallToolResult:
    summary = f"[{result.gate}] {result.summary}" if result.gate else result.summary
    text = types.TextContent(type="text", text="\n".join([summary, *prompt.state_lines(result.state, "")]))
    return types.CallToolResult(content=[text, *pictures], structured_content=result.wire(), is_error=not result.ok)


def own_copy(reply: types.CallToolResult) -> types.CallToolResult:
    """The reply without the `_meta` that belongs to the relay's own connection."""
    return types.CallToolResult(
        content=reply.content, structured_content=reply.structured_content, is_error=reply.is_error
    )


def for_any_host(reply: types.CallToolResult) -> types.CallToolResult:
    """Some hosts show their model only `structuredContent` when it is there, and so would lose a picture."""
    if not any(isinstance(part, types.ImageContent) for part in reply.content):
        return reply
    meta = {wire.RESULT: reply.structured_content}
    return types.CallToolResult(content=reply.content, is_error=reply.is_error, _meta=meta)


def with_routines(reply: types.CallToolResult, lines: Sequence[str]) -> types.CallToolResult:
    """A verdict, with the saved routines. A host may keep one tool list for days, so a description is not enough."""
    if not lines:
        return reply
    text = types.TextContent(type="text", text="\n- ".join(["Saved routines, for run_routine:", *lines]))
    whole = dict(reply.structured_content or {})
    whole["data"] = whole.get("data", {}) | {"routines": list(lines)}
    return types.CallToolResult(content=[*reply.content, text], structured_content=whole)
