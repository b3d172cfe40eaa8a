"""The MCP App that shows the robot in a chat, as the server and the relay both list it."""

from collections.abc import Collection, Iterable
from typing import Any

from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.apps import client_supports_apps

from quackd_mcp.common.schema import Args
from quackd_mcp.common.tool_schemas import input_schema

PAGE_URI = "ui://quackd/robot.html"
WATCH, HALT = "view_watch", "view_halt"
"""The page's own two tools. A host keeps them from its model."""
TOOL_NAMES = (WATCH, HALT)


class Watch(Args):
    camera: bool = False
    """Whether the picture is the camera's, or else the drawing."""
    shown: str = ""
    """The digest of the picture that the page has, which is then not sent again."""
    opened_ms: int = 0
    """When the page was opened. All but the newest in a chat fold themselves away."""


def listed(
    ctx: ServerRequestContext[Any, Any], tools: Iterable[types.Tool], opening: Collection[str]
) -> list[types.Tool]:
    """The tools for this client. If it can show an app, a call to one of `opening` opens the page."""
    if not client_supports_apps(ctx):
        return list(tools)

    def for_the_model(tool: types.Tool) -> types.Tool:
        ui = {"visibility": ["model"], **({"resourceUri": PAGE_URI} if tool.name in opening else {})}
        return tool.model_copy(update={"meta": {**(tool.meta or {}), "ui": ui}})

    return [
        *map(for_the_model, tools),
        _for_the_page(WATCH, "The robot's state and picture, for the chat's view.", Watch),
        _for_the_page(HALT, "The view's Stop button. It halts the robot until the operator resumes.", Args),
    ]


def _for_the_page(name: str, description: str, args: type[Args]) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=name == WATCH, destructive_hint=False, open_world_hint=False)
    return types.Tool(
        name=name,
        description=description,
        input_schema=input_schema(args),
        annotations=hints,
        _meta={"ui": {"visibility": ["app"]}},
    )
