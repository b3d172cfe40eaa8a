"""The interface of a transport to a server, and the HTTP transport."""

import ssl
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any, Protocol

import httpx2
from mcp.client.streamable_http import streamable_http_client

from pilot.common.environment import credential
from quackd_mcp.common.errors import QuackdError, UsageError, leaves
from quackd_mcp.common.redact import redact_url

# A server that is busy with a long call still sends a keep-alive every 15 s.
_TIMEOUT = httpx2.Timeout(60, connect=5)
_MAX_EVENT_BYTES = 16 * 1024 * 1024
_REFUSALS = {
    401: "does not accept QUACKD_TOKEN; make a token there with `quackd token add NAME`",
    421: "does not answer to that host name; use the address that it printed",
    429: "is limiting this client's requests",
}


class Transport(Protocol):
    name: str
    remote: bool
    refusal: str | None
    """Why the server is turning this client away, which MCP's own errors leave out."""

    def open(self) -> AbstractAsyncContextManager[Any]: ...

    def failure(self, error: BaseException) -> QuackdError:
        """What to tell the user when the first exchange fails."""


class HttpTransport:
    remote = True

    def __init__(self, url: str, ca: Path | None = None) -> None:
        self.name = redact_url(url)
        self.refusal: str | None = None
        try:
            given = httpx2.URL(url)
        except httpx2.InvalidURL:
            given = httpx2.URL()
        if given.scheme not in ("http", "https") or not given.host or given.userinfo:
            raise UsageError(f"--robot {self.name}: write https://HOST:PORT/mcp, with the token in QUACKD_TOKEN")
        if ca and given.scheme != "https":
            raise UsageError(f"--ca needs an https URL, and {self.name} is not encrypted")
        if not (token := credential("QUACKD_TOKEN")):
            raise UsageError(f"{self.name} needs QUACKD_TOKEN; make one beside the robot with `quackd token add NAME`")
        self._url = str(given.copy_with(path=given.path.rstrip("/") or "/mcp"))
        self._headers = {"Authorization": f"Bearer {token}"}
        try:
            self._verify = ssl.create_default_context(cafile=ca) if ca else True
        except OSError as error:
            raise UsageError(f"--ca {ca}: cannot be read as a PEM certificate ({error.strerror})") from None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        # trust_env is off so that a proxy meant for the internet never sees the robot's token.
        http = httpx2.AsyncClient(
            headers=self._headers,
            verify=self._verify,
            timeout=_TIMEOUT,
            trust_env=False,
            event_hooks={"response": [self._on_response]},
        )
        options: dict[str, Any] = {"max_sse_event_size": _MAX_EVENT_BYTES, "keep_open_on_network_error": True}
        async with http, streamable_http_client(self._url, http_client=http, **options) as streams:
            yield streams

    async def _on_response(self, response: httpx2.Response) -> None:
        why = _REFUSALS.get(response.status_code)
        self.refusal = why and f"{self.name} {why}"

    def failure(self, error: BaseException) -> QuackdError:
        first = leaves(error)[0]
        if self.refusal:
            return QuackdError(self.refusal)
        if first.__cause__ is None and not isinstance(first, TimeoutError):
            return QuackdError(f"{self.name} does not answer as a quackd-mcp server does")
        cause = str(first.__cause__ or "") or "no answer"
        advice = "; give its certificate with --ca FILE" if "certificate" in cause.lower() else ""
        return QuackdError(f"cannot reach {self.name}: {cause}{advice}")
