"""The pilot's side of MCP: one robot, whether it is a child process or across the network."""

import secrets
from base64 import b64decode
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any, TypeVar, cast

import anyio
from mcp import Client, MCPError, types
from mcp.client.session import ElicitationFnT
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError
from pydantic import ValidationError

from pilot.client.transports import Transport
from pilot.common.stopwatch import Stopwatch
from quackd_mcp import __version__
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.contract import wire
from quackd_mcp.contract.datasheet import RobotInfo
from quackd_mcp.contract.elicitation import NO_ANSWER
from quackd_mcp.contract.results import Result, State

T = TypeVar("T")

CONNECT_S = 60.0
RECONNECT_S = 15.0
_RETRY_S = 0.25
_MAX_UNANSWERED_HEARTBEATS = 50
"""After this many unanswered heartbeats in a row, no reply that is still awaited will come."""


class ConnectionLost(QuackdError):
    """This client can no longer reach the server that it was talking to."""


class Robot:
    tools: list[types.Tool]
    info: RobotInfo

    def __init__(self, client: Client, transport: Transport, heartbeats: bool, person_wait: Stopwatch) -> None:
        self.client = client
        self.transport = transport
        self.person_wait = person_wait
        """It runs while a call waits for a person's answer."""
        self.dropped = False
        """Set when the connection was lost and came back. Whoever tells the model clears it."""
        self.meta: dict[str, Any] = {wire.CLIENT: secrets.token_hex(8)} | ({wire.HEARTBEAT: True} if heartbeats else {})
        self._call_ids = count(1)
        self._unanswered = 0
        self._must_reconnect = False
        self._pending_requests: set[anyio.CancelScope] = set()

    async def send(
        self,
        name: str,
        arguments: Mapping[str, Any],
        progress: ProgressFnT | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> types.CallToolResult:
        """Call a tool. If the reply is lost it is asked for again under the same id, so nothing runs twice."""
        sent = self._meta({wire.CALL_ID: str(next(self._call_ids)), **(meta or {})})
        return await self._request(lambda: self.client.call_tool(name, dict(arguments), None, progress, meta=sent))

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Result:
        return result_of(await self.send(name, arguments))

    async def read(self, uri: str) -> types.ReadResourceResult:
        return await self._request(lambda: self.client.read_resource(uri, meta=self._meta()))

    async def state(self) -> State:
        return State.model_validate_json(text_of(await self.read(wire.STATE_URI)))

    async def unless_stopped(self, question: Callable[[], Awaitable[T]]) -> T | None:
        """The answer to one of the server's questions, or None once a stop or the server's loss has voided it."""
        answer = None

        async def ask() -> None:
            nonlocal answer
            answer = await question()
            group.cancel_scope.cancel()

        async with anyio.create_task_group() as group:
            with suppress(QuackdError):
                first = state = await self.state()
                group.start_soon(ask)
                while state.stops == first.stops and not state.halted:
                    await anyio.sleep(_RETRY_S)
                    state = await self.state()
            group.cancel_scope.cancel()
        return answer

    async def picture(self) -> tuple[bytes, float]:
        """The newest JPEG, and its age in seconds."""
        read = await self.read(wire.CAMERA_URI)
        frame = cast(types.BlobResourceContents, read.contents[0])
        return b64decode(frame.blob), float((frame.meta or read.meta or {}).get("age_s", 0))

    async def send_heartbeats(self) -> None:
        """Each heartbeat is sent on time, whether or not the last has been answered."""
        async with anyio.create_task_group() as beats:
            while True:
                await anyio.sleep(wire.HEARTBEAT_S)
                self._unanswered += 1
                if self._unanswered % _MAX_UNANSWERED_HEARTBEATS == 0:
                    for scope in self._pending_requests:
                        scope.cancel()
                beats.start_soon(self._send_heartbeat)

    async def _send_heartbeat(self) -> None:
        with anyio.move_on_after(_MAX_UNANSWERED_HEARTBEATS * wire.HEARTBEAT_S), suppress(MCPError):
            try:
                await self.client.read_resource(wire.HEARTBEAT_URI, meta=self._meta())
                self._unanswered = 0
            except ConnectionClosedError:
                self.dropped = self._must_reconnect = True

    def _meta(self, extra: Mapping[str, Any] | None = None) -> types.RequestParamsMeta:
        return cast(types.RequestParamsMeta, {**self.meta, **(extra or {})})

    async def _identify(self) -> RobotInfo:
        read = await self.client.read_resource(wire.ROBOT_URI, meta=self._meta())
        return RobotInfo.model_validate_json(text_of(read))

    async def _attempt(self, request: Callable[[], Awaitable[T]]) -> T | None:
        """The reply, or None if the connection lost it."""
        scope = anyio.CancelScope()
        self._pending_requests.add(scope)
        try:
            with scope, suppress(ConnectionClosedError, RequestTimeoutError):
                return await request()
        except MCPError as error:
            refusal = self.transport.refusal
            raise (ConnectionLost(refusal) if refusal else QuackdError(error.message)) from None
        finally:
            self._pending_requests.discard(scope)
        return None

    async def _request(self, request: Callable[[], Awaitable[T]]) -> T:
        for _ in range(3):
            if self._must_reconnect:
                await self._reconnect()
            if (reply := await self._attempt(request)) is not None:
                return reply
            self.dropped = self._must_reconnect = True
        raise ConnectionLost(f"the connection to {self.transport.name} keeps dropping")

    async def _reconnect(self) -> None:
        with anyio.move_on_after(RECONNECT_S if self.transport.remote else _RETRY_S):
            while (info := await self._attempt(self._identify)) is None:  # noqa: ASYNC110
                await anyio.sleep(_RETRY_S)
            restarted, self.info, self._must_reconnect = info.server != self.info.server, info, False
            # A new server knows neither the task's limits nor which calls have run.
            if restarted:
                raise ConnectionLost(f"the server at {self.transport.name} was restarted, so nothing was sent again")
            return
        how = f"has not answered for {RECONNECT_S:g} s" if self.transport.remote else "has exited or hung"
        raise ConnectionLost(f"the server of {self.transport.name} {how}")

    async def _open(self) -> None:
        self.tools = (await self.client.list_tools(meta=self._meta())).tools
        self.info = await self._identify()


def text_of(read: types.ReadResourceResult) -> str:
    return cast(types.TextResourceContents, read.contents[0]).text


def result_of(reply: types.CallToolResult) -> Result:
    try:
        return Result.model_validate(reply.structured_content)
    except ValidationError:
        raise QuackdError("the server's result cannot be read; run the same release at both ends") from None


@asynccontextmanager
async def connect(
    transport: Transport, ask: ElicitationFnT | None = None, heartbeats: bool = True
) -> AsyncIterator[Robot]:
    """`ask` answers the server's questions for a person. Without it the server knows that nobody is here."""
    person_wait = Stopwatch()

    async def timed_ask(context: Any, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        assert ask
        with person_wait.running():
            # Watching for a stop would keep the lease of a client with no heartbeats, which must lapse while it idles.
            if not heartbeats:
                return await ask(context, params)
            return await robot.unless_stopped(lambda: ask(context, params)) or NO_ANSWER

    client = Client(
        transport.open(),
        elicitation_callback=timed_ask if ask else None,
        elicitation_capabilities=types.ElicitationCapability(),
        client_info=types.Implementation(name="quackd-pilot", version=__version__),
        validate_tool_results=False,
        cache=None,
    )
    opened = False
    try:
        with anyio.fail_after(CONNECT_S) as deadline:
            async with client, anyio.create_task_group() as background:
                robot = Robot(client, transport, heartbeats, person_wait)
                await robot._open()
                opened, deadline.deadline = True, float("inf")
                if heartbeats:
                    background.start_soon(robot.send_heartbeats)
                yield robot
                background.cancel_scope.cancel()
    except* (MCPError, TimeoutError, ValidationError) as errors:
        if opened:
            raise
        raise transport.failure(errors) from None
