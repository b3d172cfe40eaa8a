"""A tool call, with its questions put to a person in the way that the client's MCP version has."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

import anyio
from mcp import MCPError, types
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from quackd_mcp.contract import elicitation, wire
from quackd_mcp.contract.verbs import canonical, unknown_tool
from quackd_mcp.executor.approvals import PersonQuestion
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.gates import Refusal
from quackd_mcp.executor.results import Reply
from quackd_mcp.executor.task_tools import TASK_TOOLS
from quackd_mcp.server.clients import Context, client_of, http_request_of, meta_text
from quackd_mcp.server.tools import tool_result

_POLL_S = 0.1
_STALE = Refusal("confirm", elicitation.STALE)
_WITHDRAWN = "Nobody answered before the question expired or was withdrawn, as by a stop. Nothing ran."


class CallHandler:
    def __init__(self, executor: Executor, ctx: Context, params: types.CallToolRequestParams) -> None:
        self._executor, self._ctx, self._params = executor, ctx, params
        self._client, self._request = client_of(ctx), http_request_of(ctx)
        self._arguments: Mapping[str, Any] = params.arguments or {}

    async def answer(self) -> types.CallToolResult | types.InputRequiredResult:
        if self._request is None or self._params.name == "stop":
            return await self._answer()
        # The SDK lets a call run on when a legacy client's connection drops, and ignores a 2026 client's cancel.
        with anyio.CancelScope() as scope:
            self._request.on_close = scope.cancel
            if self._request.closed:
                scope.cancel()
            return await self._answer()
        raise MCPError(types.INTERNAL_ERROR, "The call was cancelled.")

    async def _answer(self) -> types.CallToolResult | types.InputRequiredResult:
        params, server = self._params, self._executor.server
        if params.name not in TASK_TOOLS and canonical(params.name) not in server.verbs:
            why = unknown_tool(params.name, [*server.client_state(self._client).contract.allow, *TASK_TOOLS])
            server.journal.call(self._client.name, params.name, self._arguments, "allowlist", why)
            raise MCPError(types.INVALID_PARAMS, why)
        if params.request_state is not None and params.name != "stop" and not self._take_returned_answer():
            return tool_result(await self._executor.refuse(self._client, params.name, self._arguments, _STALE))
        reply = await self._call()
        if (question := reply.question) is None or not elicitation.can_ask(self._ctx):
            return tool_result(reply)
        if self._ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
            if params.request_state is None:
                return elicitation.input_required(_form(question), question.id)
        elif await self._ask_now(question):
            reply = await self._call()
        elif not self._waits(question):
            refusal = Refusal(reply.result.gate or "confirm", _WITHDRAWN)
            reply = await self._executor.refuse(self._client, params.name, self._arguments, refusal)
        return tool_result(reply)

    def _waits(self, question: PersonQuestion) -> bool:
        server = self._executor.server
        return question in server.approvals.waiting(server.clock())

    async def _call(self) -> Reply:
        async def report(fraction: float, message: str) -> None:
            await self._ctx.session.report_progress(fraction, 1.0, message)

        server, client, meta = self._executor.server, self._client, dict(self._ctx.meta or {})
        call_id, stops = meta_text(self._ctx, wire.CALL_ID), self._request.stops if self._request else server.stops
        if isinstance(known := meta.get(wire.STOPS), int):
            stops = min(stops, known)
        free = meta.get(wire.FREE_READ) is True
        # An observer's program must not take the place of the one that moves the robot.
        observer = client.read_only or server.other_controller(client)
        # A program's own readings carry no line, and must not look like its end.
        with (
            nullcontext() if free else server.program.during_call(client, None if observer else meta.get(wire.PROGRAM))
        ):
            return await self._executor.call(client, self._params.name, self._arguments, call_id, report, stops, free)

    async def _ask_now(self, question: PersonQuestion) -> bool:
        """Ask in mid-call, and say whether there is an answer, from there or from the console."""
        async with anyio.create_task_group() as group:

            async def elicit() -> None:
                with suppress(MCPError):
                    schema = _form(question).requested_schema
                    answer = await self._ctx.session.elicit_form(question.text, schema, self._ctx.request_id)
                    self._record(question, answer)
                group.cancel_scope.cancel()

            group.start_soon(elicit)
            # It can also be answered elsewhere, expire, or be voided by a stop.
            while self._waits(question):  # noqa: ASYNC110
                await anyio.sleep(_POLL_S)
            group.cancel_scope.cancel()
        return question.answer is not None

    def _take_returned_answer(self) -> bool:
        """Take the answer that a 2026 client sends with its second call, if this server is waiting for it."""
        server, params = self._executor.server, self._params
        question = server.approvals.find(params.request_state or "", server.clock())
        if question is None or question.client.id != self._client.id:
            return False
        self._record(question, elicitation.returned_answer(params))
        return True

    def _record(self, question: PersonQuestion, answer: types.ElicitResult) -> None:
        # `cancel` means that nobody chose, so the question stays open for the console.
        if answer.action != "cancel":
            given = elicitation.text_of(answer) if question.wants_text else elicitation.is_yes(answer)
            self._executor.answer(question.id, given, by=f"a person at {self._client.name}")


def _form(question: PersonQuestion) -> types.ElicitRequestFormParams:
    return elicitation.form(question.text, text=question.wants_text)
