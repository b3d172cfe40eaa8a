"""The page and its calls. They go round the executor, so they cost no step, keep no lease and fill no journal."""

from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.apps import APP_MIME_TYPE

from quackd_mcp.bodies.seam import Reading
from quackd_mcp.contract.chat_view import HALT, PAGE_URI, Watch
from quackd_mcp.executor import gates, operator
from quackd_mcp.executor.lease import Client
from quackd_mcp.executor.results import explained
from quackd_mcp.executor.running import read
from quackd_mcp.executor.server_state import ServerState

_HERE = Path(__file__).parent
_UNUSED = Reading("No call has reached the robot yet.")


def page() -> types.TextResourceContents:
    """One document, because a host lets an app load nothing else."""
    html, style, script = ((_HERE / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    text = html.replace("/* page.css */", style).replace("/* page.js */", script)
    meta = {"ui": {"prefersBorder": True}}
    return types.TextResourceContents(uri=PAGE_URI, mime_type=APP_MIME_TYPE, text=text, _meta=meta)


class ChatView:
    def __init__(self, server: ServerState) -> None:
        self._server = server
        self._newest_ms: dict[str | None, int] = {}
        """For each token, when its newest page was opened."""

    async def call(self, client: Client, tool: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        if tool == HALT:
            halted = await operator.stop(self._server, by=f"the Stop button in {client.name}")
            return _result(halted.summary, ok=halted.ok)
        args = gates.params(Watch, arguments)
        if isinstance(args, gates.Refusal):
            return _result(args.why, ok=False)
        newest = self._newest_ms[client.token] = max(args.opened_ms, self._newest_ms.get(client.token, 0))
        if args.opened_ms < newest:
            return _result("A newer view is open.", newest_ms=newest)
        server = self._server
        # Scrolling through an old chat opens its pages, and that must not open a real robot's port.
        in_use = server.in_use or not server.body.hardware
        state = server.state(client, await read(server.body) if in_use else _UNUSED)
        return _result(
            state.reading,
            state=state.model_dump(include={"halted", "moving", "warnings", "fault"}),
            robot=server.body.setup.spec,
            hardware=server.body.hardware,
            dry_run=server.dry_run,
            camera=server.body.has_camera and in_use,
            waiting=bool(server.approvals.waiting(server.clock())),
            picture=await self._picture(args) if in_use else {},
        )

    async def _picture(self, args: Watch) -> dict[str, Any]:
        body = self._server.body
        try:
            frame = await body.picture() if args.camera else None
            jpeg = frame.jpeg if frame else await body.drawing()
        except Exception as error:
            return {"trouble": explained(error)}
        if jpeg is None:
            return {}
        picture = {"digest": sha256(jpeg).hexdigest()[:16], "age_s": frame.age_s if frame else 0}
        return picture if picture["digest"] == args.shown else picture | {"jpeg": b64encode(jpeg).decode()}


def _result(text: str, *, ok: bool = True, **fields: Any) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=text)]
    return types.CallToolResult(content=content, structured_content={"text": text, **fields}, is_error=not ok)
