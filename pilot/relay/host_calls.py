"""A host's call in progress, with the robot's questions and progress carried back to that host.

A 2026 host answers a question by calling again, so the work runs in a task that outlives the first call. In between it
only waits for the answer: nothing moves outside a host's call.
"""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import anyio
from anyio.abc import TaskGroup
from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from quackd_mcp.contract import elicitation

Context = ServerRequestContext[Any, Any]
Form = types.ElicitRequestFormParams
Work = Callable[["HostCall"], Awaitable[types.CallToolResult]]

ANSWER_S = 300.0
_current: ContextVar["HostCall"] = ContextVar("host_call")


class HostCall:
    def __init__(self, ctx: Context, params: types.CallToolRequestParams) -> None:
        self.ctx, self.call = ctx, (params.name, params.arguments or {})
        self.scope = anyio.CancelScope()
        self.active_at = anyio.current_time()
        """When the host last called or answered."""
        self.outbox, self.messages = anyio.create_memory_object_stream[types.CallToolResult | Form](1)
        """What goes to the host: any questions, and then the result."""
        self._answer, self._answered = elicitation.NO_ANSWER, anyio.Event()

    async def progress(self, progress: float, total: float | None, message: str | None) -> None:
        await self.ctx.session.report_progress(progress, total, message)

    async def ask(self, form: Form) -> types.ElicitResult:
        if not elicitation.can_ask(self.ctx):
            return elicitation.NO_ANSWER
        self._answered = anyio.Event()
        self.scope.deadline = anyio.current_time() + ANSWER_S
        await self.outbox.send(form)
        await self._answered.wait()
        return self._answer

    def answer(self, answer: types.ElicitResult) -> None:
        self._answer = answer
        self.active_at, self.scope.deadline = anyio.current_time(), float("inf")
        self._answered.set()


async def elicit(context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
    """The robot's question, put to the host whose call raised it."""
    host_call = _current.get(None)
    return await host_call.ask(params) if host_call and isinstance(params, Form) else elicitation.NO_ANSWER


class HostCalls:
    def __init__(self, group: TaskGroup) -> None:
        self._group = group
        self._waiting: dict[str, HostCall] = {}

    def abandon_waiting(self) -> None:
        while self._waiting:
            self._waiting.popitem()[1].scope.cancel()

    async def handle(
        self, ctx: Context, params: types.CallToolRequestParams, work: Work
    ) -> types.CallToolResult | types.InputRequiredResult | None:
        """Start `work`, or go on with the call that `params` answers. None means that its question has expired."""
        if params.request_state is None or params.name == "stop":
            host_call = HostCall(ctx, params)
            self._group.start_soon(self._run, host_call, work)
        else:
            waiting = self._waiting.get(params.request_state)
            if waiting is None or waiting.call != (params.name, params.arguments or {}):
                return None
            host_call = self._waiting.pop(params.request_state)
            host_call.ctx = ctx
            host_call.answer(elicitation.returned_answer(params))
        try:
            return await self._follow(host_call)
        except BaseException:
            host_call.scope.cancel()
            raise

    async def _follow(self, host_call: HostCall) -> types.CallToolResult | types.InputRequiredResult | None:
        ctx = host_call.ctx
        async for message in host_call.messages:
            if isinstance(message, types.CallToolResult):
                host_call.messages.close()
                return message
            if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
                self._waiting[state := secrets.token_hex(16)] = host_call
                return elicitation.input_required(message, state)
            answer = elicitation.NO_ANSWER
            with anyio.move_on_after(ANSWER_S - 1), suppress(MCPError):
                answer = await ctx.session.elicit_form(message.message, message.requested_schema, ctx.request_id)
            host_call.answer(answer)
        return None

    async def _run(self, host_call: HostCall, work: Work) -> None:
        _current.set(host_call)
        with host_call.outbox, host_call.scope:
            await host_call.outbox.send(await work(host_call))
        self._waiting = {state: other for state, other in self._waiting.items() if other is not host_call}
