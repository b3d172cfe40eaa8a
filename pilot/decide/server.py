"""A file of questions as one MCP tool."""

import json
import re
from typing import Annotated, Any

import anyio
from mcp import types
from mcp.server import Server
from pydantic import Field, ValidationError

from pilot.decide.answers import answer
from pilot.decide.question_file import QuestionFile
from pilot.deciders.decider import Decider
from pilot.deciders.interface import Questions
from quackd_mcp import __version__
from quackd_mcp.common.schema import Args, explain
from quackd_mcp.common.signals import exit_on_signal
from quackd_mcp.common.stdio import serve_stdio
from quackd_mcp.common.text import clip


class _ToolArgs(Args):
    text: Annotated[str, Field(pattern=r"\S")]


def mcp_server(file: QuestionFile, stem: str, decider: Decider, questions: Questions) -> Server[Any]:
    asks = " ".join(f"{name}: {question.instructions}" for name, question in questions.items())
    tool = types.Tool(
        name=file.name or re.sub(r"[^A-Za-z0-9_-]", "_", stem)[:64],
        description=clip(f"{file.description or 'Judge one text.'} It sees only that text, and answers: {asks}", 2000),
        input_schema={
            "type": "object",
            "properties": {"text": {"type": "string", "description": "The whole text to judge."}},
            "required": ["text"],
            "additionalProperties": False,
        },
        annotations=types.ToolAnnotations(read_only_hint=True),
    )

    async def list_tools(ctx: Any, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool])

    async def call_tool(ctx: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name != tool.name:
            return _result(f"There is no tool '{clip(params.name, 64)}'; the only one is {tool.name}.")
        try:
            text = _ToolArgs.model_validate(params.arguments or {}).text
        except ValidationError as error:
            return _result(explain(error))
        result = await answer(decider, questions, text)
        if result.error:
            return _result(result.error)
        lines = result.all_lines()
        # Some hosts show a model only the text, and others only the structured content.
        return _result("\n".join([*lines, result.reply_json]), {"lines": lines, "reply": json.loads(result.reply_json)})

    return Server("quackd-decide", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)


def _result(text: str, answers: dict[str, Any] | None = None) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=text)]
    return types.CallToolResult(content=content, structured_content=answers, is_error=answers is None)


async def serve(server: Server[Any]) -> None:
    async with anyio.create_task_group() as background:
        background.start_soon(exit_on_signal, anyio.lowlevel.checkpoint)
        await serve_stdio(server)
        background.cancel_scope.cancel()
