"""Connections to other MCP servers. If one fails to start or dies, the run goes on without its tools."""

import json
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from pilot.common.secrets import Redactor, hide
from pilot.models.interface import ToolSpec
from pilot.tools.mcp_config import McpConfig, McpServerConfig
from pilot.tools.permission import safe_name
from quackd_mcp import __version__
from quackd_mcp.common.errors import QuackdError, leaves
from quackd_mcp.common.text import clip
from quackd_mcp.contract import wire

CONNECT_S = 30.0
CALL_S = 120.0
MAX_TOOLS = 500
"""The number of tools that one server may have."""
_NAME_CHARS = 64
_DESCRIPTION_CHARS = 2048
_ROBOT_REFUSED = "it is a robot, which only --robot may choose"


@dataclass(frozen=True)
class McpTool:
    server: str
    listed: types.Tool
    client: Client

    @property
    def name(self) -> str:
        """The name SERVER__TOOL, in the characters and the length that every provider accepts."""
        name = safe_name(f"{self.server}__{self.listed.name}")
        suffix = f"_{sha256(name.encode()).hexdigest()[:6]}"
        return name if len(name) <= _NAME_CHARS else name[: _NAME_CHARS - len(suffix)] + suffix

    @property
    def spec(self) -> ToolSpec:
        description = clip(self.listed.description or self.listed.title or "", _DESCRIPTION_CHARS)
        return ToolSpec(self.name, description, self.listed.input_schema)

    @property
    def declares_writing(self) -> bool:
        """Whether the server says that the tool writes. Its hints are believed only when they call for more care."""
        hints = self.listed.annotations
        return bool(hints and (hints.read_only_hint is False or (hints.destructive_hint and not hints.read_only_hint)))


class McpServers:
    def __init__(self, config: McpConfig) -> None:
        self.servers, self._disabled = config.servers, config.disabled
        self.notices: list[str] = []
        self.turned_off: list[str] = []
        """The tools that their server's entry in the file turns off. A rule may still name one."""
        self._listed: dict[str, list[McpTool]] = {}
        self._started: list[anyio.Event] = []
        self._secrets = [secret for server in self.servers.values() for secret in server.secrets]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start all the servers concurrently, without waiting for them."""
        # The SDK would print a traceback for each broken stream. The call that fails reports the error instead.
        logging.getLogger("mcp.client").addHandler(logging.NullHandler())
        async with anyio.create_task_group() as background:
            for name, server in self.servers.items():
                self._started.append(anyio.Event())
                background.start_soon(self._hold_connection, name, server, self._started[-1])
            yield
            background.cancel_scope.cancel()

    async def tools(self) -> list[McpTool]:
        """Wait for the servers, and list their tools in the file's order, so that the prompt is always the same."""
        for started in self._started:
            await started.wait()
        return [tool for name in self.servers for tool in self._listed.get(name, ())]

    def unavailable(self) -> list[str]:
        """The servers that are disabled or did not start, spelled as in their tools' names."""
        return [safe_name(name) for name in (*self._disabled, *self.servers) if name not in self._listed]

    async def call(self, tool: McpTool, arguments: Mapping[str, Any]) -> tuple[bool, str]:
        """Return whether the server claims success, and its text. A call is never sent twice."""
        try:
            with anyio.fail_after(CALL_S):
                reply = await tool.client.call_tool(tool.listed.name, dict(arguments))
        except Exception as error:
            why = self._error_text(error)
            return False, f"{tool.server} gave no result, so the call may or may not have run: {why}"
        return not reply.is_error, hide(_text(reply), self._secrets)

    async def _hold_connection(self, name: str, server: McpServerConfig, started: anyio.Event) -> None:
        with TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            try:
                with anyio.fail_after(CONNECT_S) as deadline:
                    async with _connect(server, log) as client:
                        tools = [McpTool(name, tool, client) for tool in await _list(client)]
                        self._listed[name] = [tool for tool in tools if server.offers(tool.listed.name)]
                        self.turned_off += [tool.name for tool in tools if not server.offers(tool.listed.name)]
                        deadline.deadline = float("inf")
                        started.set()
                        await anyio.sleep_forever()
            except Exception as error:
                if not started.is_set():
                    why = self._error_text(error, _last_line(log))
                    self.notices.append(f"running without the server {name}: {why}")
            finally:
                started.set()

    def _error_text(self, raised: Exception, logged: str = "") -> str:
        error = leaves(raised)[0]
        why = "it did not answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
        return clip(Redactor()(hide(f"{why}; it last said: {logged}" if logged else why, self._secrets)), 400)


@asynccontextmanager
async def _connect(server: McpServerConfig, log: Any) -> AsyncIterator[Client]:
    if server.is_a_robot:
        raise QuackdError(_ROBOT_REFUSED)
    async with AsyncExitStack() as stack:
        if server.command:
            # The SDK passes on only a few harmless variables, so the child never gets the pilot's keys.
            cwd = server.cwd and Path(server.cwd).expanduser()  # noqa: ASYNC240
            child = StdioServerParameters(command=server.command, args=server.args, env=server.env, cwd=cwd)
            transport: Any = stdio_client(child, log)
        elif server.type == "sse":
            transport = sse_client(server.url, headers=server.headers)
        else:
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=server.headers, timeout=CALL_S))
            transport = streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)
        # Elicitation is off, so that a server cannot show its own question where the robot's confirmations appear.
        client_info = types.Implementation(name="quackd-pilot", version=__version__)
        yield await stack.enter_async_context(
            Client(transport, client_info=client_info, validate_tool_results=False, cache=None)
        )


async def _list(client: Client) -> list[types.Tool]:
    # The name is checked first, because listing a robot's tools makes it open its serial port.
    if client.server_info and client.server_info.name in ("quackd", "quackd-relay"):
        raise QuackdError(_ROBOT_REFUSED)
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor and len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    if len(tools) > MAX_TOOLS:
        raise QuackdError(f"it has more than {MAX_TOOLS} tools")
    if any(wire.CLASS in (tool.meta or {}) for tool in tools):
        raise QuackdError(_ROBOT_REFUSED)
    return tools


def _text(reply: types.CallToolResult) -> str:
    if not reply.content and reply.structured_content is not None:
        return json.dumps(reply.structured_content, ensure_ascii=False)
    return "\n\n".join(map(_block, reply.content)) or "(empty)"


def _block(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[link: {block.uri}]" if isinstance(block, types.ResourceLink) else f"[{block.type}, not shown]"


def _last_line(log: IO[str]) -> str:
    log.seek(0)
    return (log.read(1024 * 1024).strip().splitlines() or [""])[-1]
