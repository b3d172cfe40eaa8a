"""The executor as an MCP server, for either transport."""

from collections.abc import Callable
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.apps import EXTENSION_ID

from quackd_mcp import __version__
from quackd_mcp.contract import chat_view
from quackd_mcp.executor.executor import Executor
from quackd_mcp.server import resources
from quackd_mcp.server.calls import CallHandler
from quackd_mcp.server.clients import Context, client_of
from quackd_mcp.server.guidance import for_chat_hosts, instructions
from quackd_mcp.server.tools import tool_list
from quackd_mcp.server.view.serving import ChatView, page

Page = types.PaginatedRequestParams | None


def mcp_server(executor: Executor, on_use: Callable[[], None] = lambda: None) -> Server[Any]:
    """`on_use` is called when a client lists or calls tools, which is the cue for slow start-up work."""
    server = executor.server
    view, tools = ChatView(server), tool_list(server)
    host_tools = for_chat_hosts(server, tools)
    schemas = {tool.name: tool.input_schema for tool in tools}

    async def list_tools(ctx: Context, params: Page) -> types.ListToolsResult:
        on_use()
        # A client that sends heartbeats is a program such as the pilot, which writes its model's prompt itself.
        described = tools if client_of(ctx).heartbeats else host_tools
        return types.ListToolsResult(tools=chat_view.listed(ctx, described, ["assess_task"]))

    async def call_tool(
        ctx: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        on_use()
        if params.name in chat_view.TOOL_NAMES:
            return await view.call(client_of(ctx), params.name, params.arguments or {})
        return await CallHandler(executor, ctx, params).answer()

    async def list_resources(ctx: Context, params: Page) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=resources.resource_list(server))

    async def list_templates(ctx: Context, params: Page) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read_resource(ctx: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        if params.uri == chat_view.PAGE_URI:
            return types.ReadResourceResult(contents=[page()])
        return types.ReadResourceResult(contents=[await resources.resource(executor, client_of(ctx), params.uri)])

    async def list_prompts(ctx: Context, params: Page) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=resources.prompt_list(server))

    async def get_prompt(ctx: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        return resources.prompt(server, params.name)

    mcp: Server[Any] = Server(
        "quackd",
        version=__version__,
        instructions=instructions(server),
        get_tool_input_schema=schemas.get,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
    )
    # The journal is this server's record; a tracing span on every call would only cost time.
    mcp.middleware.clear()
    mcp.extensions[EXTENSION_ID] = {}
    return mcp
