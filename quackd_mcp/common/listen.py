"""Listening on HTTP: the TLS rule, and the Host and Origin checks that hold on every address."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quackd_mcp.common.errors import QuackdError, UsageError


@dataclass(frozen=True, kw_only=True)
class Listen:
    http: str | None = None
    """Listen on HOST:PORT. Port 0 takes a free one."""
    tls_cert: Path | None = None
    """The certificate chain, as PEM."""
    tls_key: Path | None = None
    """The certificate's private key, as PEM."""
    plain_http: bool = False
    """Allow HTTP without TLS off loopback, where the network can read every secret."""
    allow_host: list[str] = field(default_factory=list)
    """A name that clients use for this machine, besides its addresses and its own host name."""


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the process: uvicorn would let a move run to its end first."""
        yield


class Listener:
    """A bound socket. Connections queue on it until `serve` is called."""

    def __init__(self, listen: Listen) -> None:
        self._listen = listen
        host, port = _address(listen.http or "")
        if bool(listen.tls_cert) != bool(listen.tls_key):
            raise UsageError("give both --tls-cert and --tls-key")
        try:
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            if not (ipaddress.ip_address(address[0]).is_loopback or listen.tls_cert or listen.plain_http):
                raise UsageError(f"{host} is not loopback, so it needs --tls-cert and --tls-key, or else --plain-http")
            _check_certificate(listen)
            self._socket = socket.create_server(address, family=family, backlog=1024)
        except OSError as error:
            raise QuackdError(f"cannot listen on {listen.http}: {error.strerror}") from None
        except UnicodeError:
            raise UsageError(f"'{host}' is not a host name or an address") from None
        # asyncio sets this only on sockets that name their protocol; without it each reply can wait 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self._socket.getsockname()[1]
        own = socket.gethostname().lower()
        self._names = {"localhost", own, f"{own.partition('.')[0]}.local", host, *map(str.lower, listen.allow_host)}
        shown = next(iter(listen.allow_host), own) if ipaddress.ip_address(address[0]).is_unspecified else host
        self.url = f"http{'s' if listen.tls_cert else ''}://{f'[{shown}]' if ':' in shown else shown}:{self.port}"

    async def serve(self, app: ASGIApp) -> None:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            began = False

            async def reply(message: Message) -> None:
                nonlocal began
                began = True
                await send(message)

            try:
                await (self._refusal(scope) or app)(scope, receive, reply)
            except asyncio.CancelledError:
                # The process is exiting with this request in flight, which uvicorn would log as a crash.
                if not began:
                    await PlainTextResponse("This server is exiting.", 503)(scope, receive, send)

        config = uvicorn.Config(
            guarded,
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Longer than clients keep a connection, so that a call is never sent into one that is closing.
            timeout_keep_alive=75,
            ssl_certfile=self._listen.tls_cert,
            ssl_keyfile=self._listen.tls_key,
        )
        await _Server(config).serve([self._socket])

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        name = (host.rpartition(":")[0] if host.rpartition(":")[2].isdecimal() else host).strip("[]")
        # The address that the connection arrived on stands in for a wildcard bind's many.
        if name not in self._names and name not in (scope["server"][0], "127.0.0.1", "::1"):
            return PlainTextResponse("This is not a name of this server. The operator adds one with --allow-host.", 421)
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Pages from other origins may not call this server.", 403)
        return None


def _address(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.port is not None and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise UsageError(f"--http takes HOST:PORT, such as 127.0.0.1:8765, not '{text}'")


def _check_certificate(listen: Listen) -> None:
    if listen.tls_cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(listen.tls_cert, listen.tls_key)
        except OSError as error:
            raise UsageError(f"cannot use {listen.tls_cert} with {listen.tls_key}: {error.strerror}") from None
