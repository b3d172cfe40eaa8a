"""The operator's way into a running server: JSON over loopback, behind a secret that only this account can read."""

import json
import os
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict

import anyio
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.files import replace_text
from quackd_mcp.common.folders import folder, home
from quackd_mcp.common.listen import Listen, Listener
from quackd_mcp.console.bearer import has_secret
from quackd_mcp.console.client import AGE_HEADER, LISTING_VERSION, SERVER_HEADER, SERVERS_FOLDER, RunningServer
from quackd_mcp.console.status import status_of
from quackd_mcp.executor import operator
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.lease import OPERATOR
from quackd_mcp.executor.results import CallResult, explained
from quackd_mcp.executor.running import read


class OperatorChannel:
    """It listens from the moment that it is made. Call `publish` before any motion, so that `quackd stop` finds it."""

    def __init__(self, executor: Executor, *, serves_clients: bool = True) -> None:
        self._serves_clients = serves_clients
        self._executor, self._server = executor, executor.server
        self._secret = secrets.token_urlsafe(32)
        self._listener = Listener(Listen(http="127.0.0.1:0"))
        self._routes: dict[tuple[str, str], Callable[[Request], Awaitable[Response]]] = {
            ("GET", "/status"): self._status,
            ("GET", "/state"): self._state,
            ("GET", "/journal"): self._journal,
            ("GET", "/camera"): self._camera,
            ("GET", "/drawing"): self._drawing,
            ("POST", "/stop"): self._stop,
            ("POST", "/resume"): self._resume,
            ("POST", "/answer"): self._answer,
            ("POST", "/command"): self._command,
        }
        setup = self._server.body.setup
        self.listing = RunningServer(
            self._server.id,
            os.getpid(),
            self._listener.port,
            self._secret,
            setup.spec,
            setup.name,
            setup.options.address,
        )
        self._file = home() / SERVERS_FOLDER / f"{self._server.id}.json"
        self._withdrawn = False

    def publish(self) -> None:
        try:
            folder(SERVERS_FOLDER)
            replace_text(self._file, json.dumps({"version": LISTING_VERSION, **asdict(self.listing)}))
        except OSError as error:
            why = f"cannot write in {self._file.parent}: {error.strerror}"
            raise QuackdError(f"{why}. `quackd stop` could not find this process, so nothing may move") from None

    async def serve(self) -> None:
        await self._listener.serve(self)

    def stay_listed(self) -> None:
        """Put back this server's listing, which a sandbox or another machine with this home may take for dead."""
        with suppress(QuackdError):
            if not (self._withdrawn or self._file.exists()):
                self.publish()

    def withdraw(self) -> None:
        self._withdrawn = True
        with suppress(OSError):
            self._file.unlink()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        route = self._routes.get((request.method, scope["path"]))
        if not has_secret(request, self._secret):
            response: Response = JSONResponse({"summary": "This is the operator's channel."}, 401)
        else:
            try:
                response = await route(request) if route else JSONResponse({"summary": "No such action."}, 404)
            except Exception as error:
                # A reply without the header below would make the caller take this server for dead, and unlist it.
                response = JSONResponse({"summary": explained(error)}, 503)
        response.headers[SERVER_HEADER] = self._server.id
        await response(scope, receive, send)

    async def _status(self, request: Request) -> Response:
        # Another server of this robot may have saved a halt, which a resume here would clear.
        await self._server.latches.load()
        status = status_of(self._server, serves_clients=self._serves_clients)
        return JSONResponse(status.model_dump(mode="json"))

    async def _state(self, request: Request) -> Response:
        state = self._server.state(self._server.active_client(), await read(self._server.body))
        return JSONResponse(state.model_dump(mode="json", exclude_none=True))

    async def _journal(self, request: Request) -> Response:
        return Response(b"[" + b",".join(self._server.journal.recent) + b"]", media_type="application/json")

    async def _camera(self, request: Request) -> Response:
        picture = await self._server.body.operator_picture()
        return Response(picture.jpeg, headers={AGE_HEADER: f"{picture.age_s:.2f}"}, media_type="image/jpeg")

    async def _drawing(self, request: Request) -> Response:
        jpeg = await self._server.body.drawing()
        return Response(jpeg, media_type="image/jpeg") if jpeg else Response(status_code=204)

    async def _stop(self, request: Request) -> Response:
        return _response(await operator.stop(self._server))

    async def _resume(self, request: Request) -> Response:
        """Given the `stops` and `halted` of a status, it cannot clear a halt that came after the operator looked."""
        given = json.loads(await request.body() or "{}")
        await self._server.latches.load()
        now = {"stops": self._server.stops, "halted": self._server.halted}
        if any(given.get(name, value) != value for name, value in now.items()):
            return _response(CallResult("halted", "There has been another stop since, so nothing was resumed."))
        return _response(await operator.resume(self._server))

    async def _answer(self, request: Request) -> Response:
        given = await request.json()
        question = self._executor.answer(given["id"], given.get("text") or given.get("yes") is True, by=OPERATOR.name)
        if question is None:
            return _response(CallResult("failed", "That question was answered already, or has expired."))
        if question.wants_text:
            return _response(CallResult(None, f"The question is {'answered' if question.answer else 'declined'}."))
        return _response(CallResult(None, f"{question.tool} is {'approved' if question.answer else 'denied'}."))

    async def _command(self, request: Request) -> Response:
        given = await request.json()
        result = CallResult("stopped", "The operator's command was interrupted.")
        async with anyio.create_task_group() as group:

            async def end_with_the_connection() -> None:
                await request.receive()
                group.cancel_scope.cancel()

            group.start_soon(end_with_the_connection)
            result = await operator.command(self._server, given["name"], given["arguments"], given.get("stops"))
            group.cancel_scope.cancel()
        return _response(result)


def _response(result: CallResult) -> Response:
    return JSONResponse({"ok": result.ok, "gate": result.gate, "summary": result.summary, "data": result.data})
