"""The console's web app: the page, and the operator's actions passed on to the running servers.

A browser keeps six connections to a host, for all its tabs. So that one is always free for Stop, no read and no stop
is held open while a server is waited for.
"""

from functools import partial
from pathlib import Path
from typing import Any

from anyio.abc import TaskGroup
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from quackd_mcp.common.errors import QuackdError
from quackd_mcp.console.bearer import has_secret
from quackd_mcp.console.client import listed_servers, stop_all
from quackd_mcp.console.polling import Feeds, in_thread
from quackd_mcp.console.routines import listed_routines
from quackd_mcp.console.view import entries, latch_id
from quackd_mcp.contract.routines import ROUTINES, set_approval
from quackd_mcp.executor.latch_store import LATCHES, resume_stored

_PAGE = Path(__file__).with_name("page")
# Named here because Windows takes types from the registry, where .js can be text/plain.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_ACTION_S = 2


class Console:
    def __init__(self, secret: str, group: TaskGroup) -> None:
        self._secret, self._group = secret, group
        self._feeds: dict[str, Feeds] = {}
        self._stops = 0
        self._last_stop: dict[str, Any] = {"number": 0}
        files = {"/": _PAGE / "index.html"} | {f"/{path.name}": path for path in _PAGE.iterdir()}
        routes = [Route(at, partial(_file, path)) for at, path in files.items()]
        routes += [
            Route("/api/view", self._view),
            Route("/api/stop", self._stop, methods=["POST"]),
            Route("/api/routines", _routines),
            Route("/api/routines", _approve_routine, methods=["POST"]),
            Route("/api/stored/{latch}", self._resume_stored, methods=["POST"]),
            Route("/api/{server}/{feed}", self._feed),
            Route("/api/{server}/{action}", self._act, methods=["POST"]),
        ]
        self._app = ExceptionMiddleware(Router(routes), {QuackdError: _unavailable})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["path"].startswith("/api/") and not has_secret(Request(scope), self._secret):
            await PlainTextResponse("Open the link that `quackd console` printed.", 401)(scope, receive, with_headers)
        else:
            await self._app(scope, receive, with_headers)

    async def _view(self, request: Request) -> Response:
        # A server that was taken for dead may have listed itself again.
        polled = {name: feeds for name, feeds in self._feeds.items() if not feeds.gone}
        self._feeds = {found.id: polled.get(found.id) or Feeds(found, self._group) for found in listed_servers()}
        servers = {feeds.server: feeds.observed() for feeds in self._feeds.values()}
        # A damaged file must not take the running servers off the page.
        try:
            latches, troubles = LATCHES.read().robots, []
        except QuackdError as error:
            latches, troubles = [], [str(error)]
        view = {"robots": entries(servers, latches), "troubles": troubles, "stop": self._last_stop}
        return JSONResponse(view | {"routines_stamp": str(ROUTINES.stamp())})

    async def _stop(self, request: Request) -> Response:
        """What was read back arrives in a later view, under this number or a higher one."""
        self._stops += 1
        self._group.start_soon(self._halt, self._stops)
        return JSONResponse({"number": self._stops}, 202)

    async def _halt(self, number: int) -> None:
        before = {feeds: feeds.stops for feeds in self._feeds.values()}
        try:
            said = {"ok": True, "summary": "\n".join(await in_thread(stop_all))}
        except QuackdError as error:
            said = {"ok": False, "summary": str(error)}
            for feeds, stops in before.items():
                feeds.note_failed_stop(stops)
        if number > self._last_stop["number"]:
            self._last_stop = {"number": number, **said}

    async def _feed(self, request: Request) -> Response:
        name = request.path_params["feed"]
        if name not in ("journal", "drawing", "camera"):
            raise HTTPException(404)
        feed = self._named(request).get(name)
        if feed.trouble:
            return PlainTextResponse(feed.trouble, 503)
        kind = "application/json" if name == "journal" else "image/jpeg"
        return Response(feed.content, headers={"x-stale": "yes"} if feed.stale else None, media_type=kind)

    async def _act(self, request: Request) -> Response:
        # The channel's other actions, such as going limp, stay at the terminal.
        if (action := request.path_params["action"]) not in ("resume", "answer"):
            raise HTTPException(404)
        server = self._named(request).server
        return JSONResponse(await in_thread(partial(server.post, f"/{action}", await _body(request), _ACTION_S)))

    async def _resume_stored(self, request: Request) -> Response:
        shown = (latch for latch in LATCHES.read().robots if latch_id(latch) == request.path_params["latch"])
        latch = next(shown, None)
        if latch is not None and await in_thread(partial(resume_stored, latch)):
            return JSONResponse({"ok": True, "summary": "The halt is cleared. Its next server may move it."})
        return JSONResponse(
            {"ok": False, "summary": "Its halt has changed since it was shown, so nothing was resumed."}
        )

    def _named(self, request: Request) -> Feeds:
        if feeds := self._feeds.get(request.path_params["server"]):
            return feeds
        raise HTTPException(404, "That server has exited.")


async def _routines(request: Request) -> Response:
    return JSONResponse(await in_thread(listed_routines))


async def _approve_routine(request: Request) -> Response:
    given = await _body(request)
    found = await in_thread(partial(set_approval, given.get("digest"), given.get("approved") is True))
    summary = "Recorded." if found else "It has changed since it was shown, so read it again."
    return JSONResponse({"ok": found, "summary": summary})


async def _body(request: Request) -> dict[str, Any]:
    try:
        return dict(await request.json())
    except (ValueError, TypeError):
        raise HTTPException(400, "The body is not a JSON object.") from None


async def _unavailable(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 503)


async def _file(path: Path, request: Request) -> Response:
    return FileResponse(path, media_type=_TYPES.get(path.suffix))
