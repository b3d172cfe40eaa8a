"""Who sent a request."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from mcp.server import ServerRequestContext

from quackd_mcp.common.text import clip, printable
from quackd_mcp.contract import wire
from quackd_mcp.executor.lease import Client

Context = ServerRequestContext[Any, Any]

REQUEST_KEY = "quackd.request"


@dataclass(eq=False)
class HttpRequestState:
    """One HTTP request, kept in its ASGI scope under `REQUEST_KEY`."""

    client: Client
    stops: int
    """How many stops the server had seen when the request arrived."""
    closed: bool = False
    on_close: Callable[[], None] | None = None

    def close(self) -> None:
        self.closed = True
        if self.on_close:
            self.on_close()


def http_request_of(ctx: Context) -> HttpRequestState | None:
    return ctx.request.scope[REQUEST_KEY] if ctx.request is not None else None


def meta_text(ctx: Context, key: str) -> str | None:
    value = dict(ctx.meta or {}).get(key)
    return value[:128] if isinstance(value, str) and value else None


def client_of(ctx: Context) -> Client:
    """Over stdio there is one client. Over HTTP it is the token, and the id that a pilot adds."""
    meta: dict[str, Any] = dict(ctx.meta or {})
    heartbeats, left = meta.get(wire.HEARTBEAT) is True, meta.get(wire.TIME_LEFT)
    time_left_s = max(0.0, left) if isinstance(left, int | float) else float("inf")
    if request := http_request_of(ctx):
        client, own = request.client, meta_text(ctx, wire.CLIENT)
        if own:
            client = replace(client, id=f"{client.id}/{own}", name=f"{client.name}/{printable(own[:8])}")
        return replace(client, heartbeats=heartbeats, time_left_s=time_left_s)
    hello = ctx.session.client_params
    name = meta_text(ctx, wire.HOST) or (hello.client_info.name if hello else "client")
    return Client("stdio", f"{clip(printable(name), 40)} (stdio)", heartbeats=heartbeats, time_left_s=time_left_s)
