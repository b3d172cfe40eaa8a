"""The one client for every server that answers `POST /v1/systemone`."""

import json
import math
from ipaddress import ip_address

import anyio
import httpx

from pilot.deciders.catalogue import DeciderEntry
from pilot.deciders.interface import DeciderError, DeciderReply, DeciderState, Questions, to_wire
from pilot.deciders.replies import parse_reply
from quackd_mcp.common.text import clip

_PATH = "/v1/systemone"
_MAX_REPLY_BYTES = 1024 * 1024
_RETRY_WAIT_S = 0.05
_NO_BRACES = str.maketrans("{}", "()")


class _RetryableError(DeciderError):
    """A failure that may not happen on a second try."""

    def __init__(self, message: str, wait_s: float = _RETRY_WAIT_S) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class SystemOne:
    def __init__(self, entry: DeciderEntry, url: str, model: str, key: str | None) -> None:
        base = httpx.URL(url)
        # Users often paste the whole route, or the /v1 address of a chat server.
        self._url = base.copy_with(path=base.path.rstrip("/").removesuffix(_PATH).removesuffix("/v1") + _PATH)
        self._entry = entry
        self._model = model
        secure, local = base.scheme == "https", _is_this_machine(base.host)
        if entry.needs_key and not (secure or local):
            raise DeciderError(f"{entry.key_env} would cross the network in the clear; use an https address")
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {key or 'local'}", "Accept-Encoding": "identity"},
            timeout=None,
            # Loading certificates is slow, and redirects are not followed, so plain HTTP can do without.
            verify=secure,
            trust_env=not local,
        )

    async def ask(self, state: DeciderState, questions: Questions) -> DeciderReply:
        sent = to_wire(questions)
        for question in sent.values():
            if self._entry.rejects_braces and isinstance(question["instructions"], str):
                question["instructions"] = question["instructions"].translate(_NO_BRACES)
        body = json.dumps({"model": self._model, "state": state, "questions": sent}).encode()
        try:
            text = await self._post(body)
        except _RetryableError as failure:
            if anyio.current_time() + failure.wait_s >= anyio.current_effective_deadline():
                raise
            await anyio.sleep(failure.wait_s)
            text = await self._post(body)
        return parse_reply(text, questions)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _post(self, body: bytes) -> str:
        received = bytearray()
        headers = {"Content-Type": "application/json"}
        try:
            async with self._client.stream("POST", self._url, content=body, headers=headers) as response:
                async for chunk in response.aiter_bytes():
                    received += chunk
                    if len(received) > _MAX_REPLY_BYTES:
                        raise DeciderError(f"the reply is larger than {_MAX_REPLY_BYTES // 1024} KiB")
        except httpx.TransportError as error:
            raise _RetryableError(f"cannot reach {self._url}: {str(error) or type(error).__name__}") from None
        text, status = received.decode(errors="replace"), response.status_code
        if response.is_success:
            return text
        message = f"HTTP {status}: {clip(_server_error(text), 200)}{self._hint(status)}"
        if status in (408, 429) or status >= 500:
            raise _RetryableError(message, _retry_after_s(response.headers))
        raise DeciderError(message)

    def _hint(self, status: int) -> str:
        if status in (401, 403) and self._entry.key_env:
            return f" (check {self._entry.key_env})"
        return f" (does this server have {_PATH}, and the model '{self._model}'?)" if status == 404 else ""


def _is_this_machine(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _server_error(text: str) -> str:
    """Find the error's message in a reply. Each server keeps it under a different key."""
    try:
        found = json.loads(text)
    except ValueError:
        return " ".join(text.split())
    while isinstance(found, dict) and (key := next((k for k in ("error", "message", "detail") if found.get(k)), None)):
        found = found[key]
    if isinstance(found, list) and all(isinstance(fault, dict) for fault in found):
        return "; ".join(f"{'.'.join(map(str, fault.get('loc', ())))}: {fault.get('msg')}" for fault in found)
    return str(found)


def _retry_after_s(headers: httpx.Headers) -> float:
    try:
        if "retry-after-ms" in headers:
            return max(0.0, float(headers["retry-after-ms"]) / 1000)
        return max(0.0, float(headers.get("retry-after", _RETRY_WAIT_S)))
    except ValueError:
        # The header holds a date, which is too coarse to fall inside a timeout, so there is no retry.
        return math.inf
