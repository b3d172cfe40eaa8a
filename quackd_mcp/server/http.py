"""Streamable HTTP at /mcp: tokens, limits, and ending a call whose connection is gone."""

import logging
import time
from contextlib import nullcontext
from typing import Any

import anyio
from mcp.server import Server
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import RequestBodyLimitMiddleware
from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Message, Receive, Scope, Send

from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.listen import Listener
from quackd_mcp.common.stdio import MAX_MESSAGE_BYTES, TOO_LARGE
from quackd_mcp.executor import operator
from quackd_mcp.executor.lease import Client
from quackd_mcp.executor.server_state import ServerState
from quackd_mcp.server import tokens
from quackd_mcp.server.clients import REQUEST_KEY, HttpRequestState
from quackd_mcp.server.rate import RateLimit, rate_bucket
from quackd_mcp.server.stop_priority import StopPriority

log = logging.getLogger(__name__)

_WATCH_TOKENS_S = 0.05


class AuthMiddleware:
    """The ASGI app in front of the SDK's."""

    def __init__(self, mcp: Server[Any], server: ServerState, per_second: float) -> None:
        self._server = server
        self._rate = RateLimit(per_second)
        # Host and Origin are the listener's to check.
        self._sessions = StreamableHTTPSessionManager(mcp)
        self._with_whole_body = RequestBodyLimitMiddleware(self._admitted, MAX_MESSAGE_BYTES)
        self._clients: dict[str, Client] = {}
        self._stamp: object = None
        self._open: dict[HttpRequestState, Any] = {}
        self._priority = StopPriority()

    async def serve(self, listener: Listener) -> None:
        async with self._sessions.run(), anyio.create_task_group() as group:
            group.start_soon(listener.serve, self)
            while True:
                self._refresh_tokens()
                await anyio.sleep(_WATCH_TOKENS_S)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._refresh_tokens()
        scheme, _, secret = Headers(scope=scope).get("authorization", "").partition(" ")
        client = self._clients.get(tokens.digest(secret.strip())) if scheme.lower() == "bearer" else None
        if scope["path"].rstrip("/") != "/mcp":
            await PlainTextResponse("The robot is at /mcp.", 404)(scope, receive, send)
        elif client is None:
            why = "Send `Authorization: Bearer TOKEN`. The operator makes one with `quackd token add NAME`."
            self._server.journal.turn_away("unknown", "The token is missing, wrong or revoked.")
            await PlainTextResponse(why, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        else:
            scope[REQUEST_KEY] = request = HttpRequestState(client, self._server.stops)
            # The SDK ties each legacy session to the user who opened it.
            scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=client.id, scopes=[]))

            async def watched(message: Message) -> None:
                if message.get("status") == 413:
                    self._server.journal.turn_away(client.name, TOO_LARGE)
                await send(message)

            self._open[request] = None
            try:
                await self._with_whole_body(scope, receive, watched)
            finally:
                del self._open[request]
                request.close()

    async def _admitted(self, scope: Scope, receive: Receive, send: Send) -> None:
        request: HttpRequestState = scope[REQUEST_KEY]
        unread = [await receive()]
        method, request_id, params = _peek(unread[0].get("body", b""))

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        bucket = rate_bucket(method, params)
        if not self._rate.allows(request.client.id, bucket, time.monotonic()):
            why = f"More than {self._rate.per_second:g} requests a second. stop is never limited."
            self._server.journal.turn_away(request.client.name, why)
            await PlainTextResponse(why, 429, {"Retry-After": "1"})(scope, receive, send)
            return
        # Request ids are a session's own, and the SDK cancels within sessions itself.
        sessionless = "mcp-session-id" not in Headers(scope=scope)
        if sessionless and method == "notifications/cancelled":
            self._cancel(request.client, params.get("requestId"))
        self._open[request] = request_id if sessionless else None
        async with self._priority.passed(urgent=bucket is None) if bucket in (None, "other") else nullcontext():
            await self._sessions.handle_request(scope, replay, send)

    def _cancel(self, client: Client, request_id: Any) -> None:
        for request, its_id in self._open.items():
            if request.client.id == client.id and its_id is not None and its_id == request_id:
                request.close()

    def _refresh_tokens(self) -> None:
        """Follow the store, which every write replaces. One that cannot be read lets nobody in."""
        if (stamp := tokens.STORE.stamp()) == self._stamp:
            return
        self._stamp, self._clients = stamp, {}
        try:
            for name, token in tokens.STORE.read().by_name.items():
                self._clients[token.sha256] = Client(token.sha256, name, token.sha256, read_only=token.read_only)
        except QuackdError as error:
            log.error("%s", error)
        operator.revoke(self._server, set(self._clients))
        # The move that was just ended is left to say why. Any other call might still be about to start one.
        mover = self._server.motion and self._server.motion.client.token
        for request in self._open:
            if request.client.token not in (*self._clients, mover):
                request.close()


def _peek(body: bytes) -> tuple[Any, Any, dict[str, Any]]:
    """A request's method, id and params. What is malformed is the SDK's to refuse."""
    try:
        message = from_json(body)
        return message.get("method"), message.get("id"), {**(message.get("params") or {})}
    except (ValueError, AttributeError, TypeError):
        return None, None, {}
