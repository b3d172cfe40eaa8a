"""The relay as an MCP server: the robot's tools, resources and prompts as they are, and two tools more."""

import sys
from contextlib import nullcontext
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server
from pydantic import ValidationError

from pilot.client.robot import Robot, connect, result_of
from pilot.client.transports import Transport
from pilot.common.calls import FinishedCall, ToolCall
from pilot.records.events import Events
from pilot.relay.host_calls import Context, HostCall, HostCalls, elicit
from pilot.relay.tools import HAND_OVER, RUN_PLAN, HandOver, RelayTools, RunPlan
from pilot.runtime import prompt, rules
from pilot.runtime.turns import TurnRunner
from pilot.stepper.stepper import Stepper
from quackd_mcp import __version__
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.schema import explain
from quackd_mcp.common.signals import exit_on_signal
from quackd_mcp.common.stdio import serve_stdio
from quackd_mcp.common.text import printable
from quackd_mcp.contract.elicitation import STALE
from quackd_mcp.contract.results import Gate, Result, State
from quackd_mcp.contract.transcript import NoteRow, Row

Page = types.PaginatedRequestParams | None

_PLAN_HINT = "To save time, put the calls that you can foresee in one run_plan."
_UNKNOWN_STATE = State(reading="The robot's state is not known.")


class Relay:
    def __init__(self, robot: Robot, stepper: Stepper | None, host_calls: HostCalls) -> None:
        self._robot, self._stepper, self._host_calls = robot, stepper, host_calls
        self._runner = TurnRunner(robot, _UNKNOWN_STATE, Events(_show_note), withheld=["start_task"])
        self._tools = RelayTools(self._runner, stepper)
        self._own = {tool.name: tool for tool in ([RUN_PLAN, HAND_OVER] if stepper else [RUN_PLAN])}
        self._running_call: HostCall | None = None
        self._loaded = anyio.Event()

    async def load(self) -> None:
        for notice in await self._stepper.load() if self._stepper else []:
            self._runner.events.note(notice)
        self._loaded.set()

    def server(self) -> Server[Any]:
        robot, client = self._robot, self._robot.client

        async def list_tools(ctx: Context, params: Page) -> types.ListToolsResult:
            return types.ListToolsResult(tools=[*robot.tools, *self._own.values()])

        async def read_resource(ctx: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
            try:
                return types.ReadResourceResult(contents=(await robot.read(params.uri)).contents)
            except QuackdError as error:
                raise MCPError(types.INVALID_PARAMS, str(error)) from None

        return Server(
            "quackd-relay",
            version=__version__,
            instructions=f"{client.instructions or ''} {_PLAN_HINT}",
            on_list_tools=list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=lambda ctx, params: client.list_resources(),
            on_list_resource_templates=lambda ctx, params: client.list_resource_templates(),
            on_read_resource=read_resource,
            on_list_prompts=lambda ctx, params: client.list_prompts(),
            on_get_prompt=lambda ctx, params: client.get_prompt(params.name, params.arguments),
        )

    async def _call_tool(
        self, ctx: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name == "stop":
            self._tools.stop_was_called()
        if params.name == "stop" or (params.name in self._own and params.request_state is None):
            self._host_calls.abandon_waiting()
        return await self._host_calls.handle(ctx, params, self._work) or self._refusal("confirm", STALE)

    async def _work(self, host_call: HostCall) -> types.CallToolResult:
        call = ToolCall(*host_call.call)
        # Whatever its arguments, stop must get through.
        call = ToolCall("stop") if call.name == "stop" else call
        try:
            if refused := rules.unencodable(call, self._runner.state):
                return _tool_result(refused)
            if call.name in (HAND_OVER.name, "start_task"):
                await self._loaded.wait()
            answer = self._take_turns if call.name in self._own else self._forward
            return await answer(call, host_call)
        except ValidationError as error:
            return self._refusal("params", f"{explain(error)}.")
        except QuackdError as error:
            self._runner.state = _UNKNOWN_STATE
            return self._refusal("failed", f"{error}. What {call.name} did is not known; read the state.")

    async def _forward(self, call: ToolCall, host_call: HostCall) -> types.CallToolResult:
        reply = await self._robot.send(call.name, call.arguments, host_call.progress)
        await self._tools.track_forwarded(FinishedCall(call, result_of(reply)))
        return types.CallToolResult(
            content=reply.content, structured_content=reply.structured_content, is_error=reply.is_error
        )

    async def _take_turns(self, call: ToolCall, host_call: HostCall) -> types.CallToolResult:
        if self._running_call and not self._running_call.scope.cancel_called:
            return self._refusal("busy", f"{self._running_call.call[0]} is still running. Wait for it, or call stop.")
        self._running_call = host_call
        try:
            if call.name == RUN_PLAN.name:
                result = await self._tools.run_plan(RunPlan.model_validate(call.arguments), host_call)
            else:
                result = await self._tools.hand_over(HandOver.model_validate(call.arguments), host_call)
            return _tool_result(result, *self._runner.pictures)
        finally:
            self._running_call = None if self._running_call is host_call else self._running_call

    def _refusal(self, gate: Gate, why: str) -> types.CallToolResult:
        return _tool_result(Result(ok=False, gate=gate, summary=why, state=self._runner.state))


def _tool_result(result: Result, *pictures: types.ImageContent) -> types.CallToolResult:
    text = types.TextContent(type="text", text="\n".join([result.summary, *prompt.state_lines(result.state, "")]))
    return types.CallToolResult(content=[text, *pictures], structured_content=result.wire(), is_error=not result.ok)


def _show_note(row: Row) -> None:
    if isinstance(row, NoteRow):
        print(f"quackd: {printable(row.text)}", file=sys.stderr)


async def serve(transport: Transport, stepper: Stepper | None) -> None:
    """The relay sends no heartbeats. To the robot it is a chat host, whose lease lapses while it is idle."""
    async with (
        stepper or nullcontext(),
        connect(transport, elicit, heartbeats=False) as robot,
        anyio.create_task_group() as group,
    ):
        relay = Relay(robot, stepper, HostCalls(group))
        group.start_soon(relay.load)
        # There is nothing to clean up: the server ends any motion when this connection closes.
        group.start_soon(exit_on_signal, anyio.lowlevel.checkpoint)
        await serve_stdio(relay.server())
        group.cancel_scope.cancel()
