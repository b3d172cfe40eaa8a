"""A host's call at work, with the robot's questions and progress carried back to that host.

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

from quackd_mcp.contract.wire import CONFIRM_FIELD

Context = ServerRequestContext[Any, Any]
Work = Callable[["HostCall"], Awaitable[types.CallToolResult]]

ANSWER_S = 300.0
_NOBODY = types.ElicitResult(action="cancel")
_current: ContextVar["HostCall"] = ContextVar("job")


class HostCall:
    def __init__(self, ctx: Context, params: types.CallToolRequestParams) -> None:
        self.ctx, self.call = ctx, (params.name, params.arguments or {})
        self.scope = anyio.CancelScope()
        self.attended_at = anyio.current_time()
        """When the host last called or answered."""
        self.news_in, self.news = anyio.create_memory_object_stream[
            types.CallToolResult | types.ElicitRequestFormParams
        ](1)
        self._answer, self._answered = _NOBODY, anyio.Event()

    async def progress(self, progress: float, total: float | None, message: str | None) -> None:
        await self.ctx.session.report_progress(progress, total, message)

    async def ask(self, form: types.ElicitRequestFormParams) -> types.ElicitResult:
        capabilities = self.ctx.session.client_capabilities
        asking = capabilities.elicitation if capabilities else None
        if asking is None or (asking.url and not asking.form):
            return _NOBODY
        self._answered = anyio.Event()
        self.scope.deadline = anyio.current_time() + ANSWER_S
        await self.news_in.send(form)
        await self._answered.wait()
        return self._answer

    def answer(self, given: object) -> None:
        self._answer = given if isinstance(given, types.ElicitResult) else _NOBODY
        self.attended_at, self.scope.deadline = anyio.current_time(), float("inf")
        self._answered.set()


async def elicit(context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
    """The robot's question, put to the host whose call raised it."""
    job = _current.get(None)
    return await job.ask(params) if job and isinstance(params, types.ElicitRequestFormParams) else _NOBODY


class HostCalls:
    def __init__(self, group: TaskGroup) -> None:
        self._group = group
        self._waiting: dict[str, HostCall] = {}

    def abandon_waiting(self) -> None:
        while self._waiting:
            self._waiting.popitem()[1].scope.cancel()

    async def attend(
        self, ctx: Context, params: types.CallToolRequestParams, work: Work
    ) -> types.CallToolResult | types.InputRequiredResult | None:
        """Start `work`, or go on with the job that `params` answers. None means that its question has expired."""
        if params.request_state is None or params.name == "stop":
            job = HostCall(ctx, params)
            self._group.start_soon(self._run, job, work)
        else:
            waiting = self._waiting.get(params.request_state)
            if waiting is None or waiting.call != (params.name, params.arguments or {}):
                return None
            job = self._waiting.pop(params.request_state)
            job.ctx = ctx
            job.answer((params.input_responses or {}).get(CONFIRM_FIELD))
        try:
            return await self._follow(job)
        except BaseException:
            job.scope.cancel()
            raise

    async def _follow(self, job: HostCall) -> types.CallToolResult | types.InputRequiredResult | None:
        ctx = job.ctx
        async for news in job.news:
            if isinstance(news, types.CallToolResult):
                job.news.close()
                return news
            if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
                self._waiting[state := secrets.token_hex(16)] = job
                requests: types.InputRequests = {CONFIRM_FIELD: types.ElicitRequest(params=news)}
                return types.InputRequiredResult(input_requests=requests, request_state=state)
            answer = _NOBODY
            with anyio.move_on_after(ANSWER_S - 1), suppress(MCPError):
                answer = await ctx.session.elicit_form(news.message, news.requested_schema, ctx.request_id)
            job.answer(answer)
        return None

    async def _run(self, job: HostCall, work: Work) -> None:
        _current.set(job)
        with job.news_in, job.scope:
            await job.news_in.send(await work(job))
        self._waiting = {state: other for state, other in self._waiting.items() if other is not job}
