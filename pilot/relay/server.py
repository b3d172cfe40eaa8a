"""The relay as an MCP server: the robot's tools, resources and prompts, with the relay's own tools added."""

import sys
from contextlib import nullcontext
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.apps import EXTENSION_ID
from pydantic import ValidationError

from pilot.client.child import ChildTransport
from pilot.client.robot import Robot, connect, result_of
from pilot.client.transports import Transport
from pilot.common.calls import FinishedCall, ToolCall
from pilot.programs.tools import RESUME_PROGRAM, RUN_ROUTINE
from pilot.records.events import Events
from pilot.relay.hold_back import HoldBack
from pilot.relay.host_calls import Context, HostCall, HostCalls, elicit
from pilot.relay.replies import for_any_host, own_copy, tool_result, with_routines
from pilot.relay.tool_specs import HAND_OVER
from pilot.relay.tools import RelayTools
from pilot.runtime import rules
from pilot.runtime.turns import TurnRunner
from pilot.stepper.stepper import Stepper
from quackd_mcp import __version__
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.schema import explain
from quackd_mcp.common.signals import exit_on_signal
from quackd_mcp.common.stdio import serve_stdio
from quackd_mcp.common.text import clip, printable
from quackd_mcp.common.tool_schemas import decoded
from quackd_mcp.contract import chat_view, wire
from quackd_mcp.contract.elicitation import STALE
from quackd_mcp.contract.results import Gate, Result, State
from quackd_mcp.contract.transcript import NoteRow, Row
from quackd_mcp.contract.verbs import canonical, unknown_tool

Page = types.PaginatedRequestParams | None

_PLAN_HINT = "To save time, do a whole task in one run_program, or the calls that you can foresee in one run_plan."
_UNKNOWN_STATE = State(reading="The robot's state is not known.")


class Relay:
    def __init__(self, robot: Robot, stepper: Stepper | None, host_calls: HostCalls, hold_back: HoldBack) -> None:
        self._robot, self._stepper, self._host_calls = robot, stepper, host_calls
        self._runner = TurnRunner(robot, _UNKNOWN_STATE, Events(_show_note), withheld=["start_task"])
        self._tools = RelayTools(self._runner, stepper)
        self._own = self._tools.offered
        self._listed = {tool.name: tool for tool in robot.tools} | self._own
        self._hold_back = hold_back
        self._running_call: HostCall | None = None
        self._loaded = anyio.Event()

    async def load(self) -> None:
        for notice in await self._stepper.load() if self._stepper else []:
            self._runner.events.note(notice)
        self._loaded.set()

    def server(self) -> Server[Any]:
        robot, client = self._robot, self._robot.client

        async def list_tools(ctx: Context, params: Page) -> types.ListToolsResult:
            self._listed[RUN_ROUTINE] = await self._tools.run_routine_tool()
            opening = ["assess_task", *filter(self._moves, self._own)]
            return types.ListToolsResult(
                tools=chat_view.listed(ctx, map(self._described, self._listed.values()), opening)
            )

        async def read_resource(ctx: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
            try:
                return types.ReadResourceResult(contents=(await robot.read(params.uri)).contents)
            except QuackdError as error:
                raise MCPError(types.INVALID_PARAMS, str(error)) from None

        server: Server[Any] = Server(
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
        server.extensions[EXTENSION_ID] = {}
        return server

    async def _call_tool(
        self, ctx: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if hello := ctx.session.client_params:
            self._robot.meta[wire.HOST] = hello.client_info.name
        name = params.name
        if name in ("stop", chat_view.HALT):
            self._tools.stop_was_called()
            self._host_calls.abandon_waiting()
        if name in chat_view.TOOL_NAMES:
            return await self._pass_on(params)
        why, went_wrong = self._hold_back.arrived(name, self._may_be_held(params), anyio.current_time()), True
        try:
            reply = self._refusal("busy", why) if why else await self._answer(ctx, params)
            if isinstance(reply, types.InputRequiredResult):
                went_wrong = False
                return reply
            went_wrong = (reply.structured_content or {}).get("gate") not in (None, "dry_run")
            # A paused program has not got to where the reply's next call expects it to be.
            went_wrong |= self._moves(name) and self._runner.programs.paused is not None
            return for_any_host(reply)
        finally:
            self._hold_back.answered(clip(name, 64), went_wrong, anyio.current_time())

    def _may_be_held(self, params: types.CallToolRequestParams) -> bool:
        # An answer to a question, or a resumed program, only goes on with what had begun.
        if params.request_state is not None or params.name == RESUME_PROGRAM:
            return False
        return self._runs_alone(params.name)

    def _runs_alone(self, name: str) -> bool:
        # A success parks the arm, and a motion beside it could undo what verify has just seen.
        return self._moves(name) or name == "declare_success"

    async def _answer(
        self, ctx: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if canonical(params.name) not in self._listed:
            return await self._unlisted(params)
        if self._runs_alone(params.name) and params.request_state is None:
            self._host_calls.abandon_waiting()
        return await self._host_calls.handle(ctx, params, self._work) or self._refusal("confirm", STALE)

    def _described(self, tool: types.Tool) -> types.Tool:
        """The description of assess_task stands in for the instructions, which some hosts never show."""
        if tool.name == "assess_task":
            added = _PLAN_HINT
        elif tool.name in self._own and self._moves(tool.name):
            added = f"See assess_task on this {'REAL' if self._robot.info.hardware else 'simulated'} robot."
        else:
            return tool
        return tool.model_copy(update={"description": f"{tool.description}\n{added}"})

    def _moves(self, name: str) -> bool:
        tool = self._listed.get(canonical(name))
        return bool(tool and tool.annotations and tool.annotations.destructive_hint)

    async def _pass_on(self, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            return own_copy(await self._robot.send(params.name, params.arguments or {}))
        except QuackdError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None

    async def _unlisted(self, params: types.CallToolRequestParams) -> types.CallToolResult:
        """The server journals the call, and refuses it as a forbidden verb if it is one."""
        try:
            return await self._pass_on(params)
        except MCPError:
            raise MCPError(types.INVALID_PARAMS, unknown_tool(params.name, self._listed)) from None

    async def _work(self, host_call: HostCall) -> types.CallToolResult:
        name, arguments = host_call.call
        # Whatever its arguments, stop must get through.
        call = ToolCall(name, {} if name == "stop" else decoded(self._listed[canonical(name)].input_schema, arguments))
        if refused := rules.unencodable(call, self._runner.state):
            return tool_result(refused)
        if self._runs_alone(name):
            # The server would let a second motion overtake one that is still being planned.
            if (running := self._running_call) and not running.scope.cancel_called:
                return self._refusal("busy", f"{running.call[0]} is still running. Wait for it, or call stop.")
            self._running_call = host_call
        try:
            if name in (HAND_OVER.name, "start_task"):
                await self._loaded.wait()
            answer = self._take_turns if name in self._own else self._forward
            return await answer(call, host_call)
        except ValidationError as error:
            return self._refusal("params", f"{explain(error)}.")
        except QuackdError as error:
            self._runner.state = _UNKNOWN_STATE
            return self._refusal("failed", f"{error}. What {name} did is not known; read the state.")
        finally:
            self._running_call = None if self._running_call is host_call else self._running_call

    async def _forward(self, call: ToolCall, host_call: HostCall) -> types.CallToolResult:
        if call.name == "declare_success" and (refused := await self._tools.unverified()):
            return tool_result(refused)
        # The server decodes the arguments itself, and must see which were blank.
        arguments = {} if call.name == "stop" else host_call.call[1]
        try:
            reply = await self._robot.send(call.name, arguments, host_call.progress)
        except BaseException:
            self._runner.track_cut_short(call)
            raise
        result = result_of(reply)
        # A running program finds a surprise by comparing states, so a read beside it must not be the first to take one.
        if self._running_call is None or not self._runner.only_reads(call):
            await self._tools.track_forwarded(FinishedCall(call, result))
        if call.name == "assess_task" and result.ok and result.state.verdict == "feasible":
            return with_routines(own_copy(reply), await self._tools.routine_lines())
        return own_copy(reply)

    async def _take_turns(self, call: ToolCall, host_call: HostCall) -> types.CallToolResult:
        result = await self._tools.call(call, host_call)
        return tool_result(result, *(self._runner.pictures if self._moves(call.name) else ()))

    def _refusal(self, gate: Gate, why: str) -> types.CallToolResult:
        return tool_result(Result(ok=False, gate=gate, summary=why, state=self._runner.state))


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
        relay = Relay(robot, stepper, HostCalls(group), HoldBack())
        group.start_soon(relay.load)
        # A child must end as it would have as the host's own: it parks when its input closes, and holds at a signal.
        child = transport if isinstance(transport, ChildTransport) else None
        group.start_soon(exit_on_signal, child.terminate if child else anyio.lowlevel.checkpoint)
        await serve_stdio(relay.server())
        if child:
            await child.close_input()
        group.cancel_scope.cancel()
