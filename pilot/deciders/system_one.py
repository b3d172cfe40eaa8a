"""The one client for every server that answers `POST /v1/systemone`."""

import json
import math
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

import anyio
import httpx

from pilot.deciders.catalogue import DeciderEntry
from pilot.deciders.interface import DeciderError, DeciderReply, DeciderState, Questions
from pilot.deciders.replies import parse_reply
from quackd_mcp.common.text import clip

_PATH = "/v1/systemone"
_MOST_BYTES = 1024 * 1024
_PAUSE_S = 0.05
_NO_BRACES = str.maketrans("{}", "()")


class _Passing(DeciderError):
    """A failure that one more try may get past."""

    def __init__(self, message: str, wait_s: float = _PAUSE_S) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class SystemOne:
    def __init__(self, entry: DeciderEntry, url: str, model: str, key: str | None) -> None:
        base = httpx.URL(url)
        # People paste the whole route, or the /v1 that chat servers want.
        self._url = base.copy_with(path=base.path.rstrip("/").removesuffix(_PATH).removesuffix("/v1") + _PATH)
        self._entry = entry
        self._model = model
        secure, here = base.scheme == "https", _is_this_machine(base.host)
        if entry.needs_key and not (secure or here):
            raise DeciderError(f"{entry.key_env} would cross the network in the clear; use an https address")
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {key or 'local'}", "Accept-Encoding": "identity"},
            timeout=None,
            # Loading certificates is slow, and redirects are not followed, so plain HTTP can do without.
            verify=secure,
            trust_env=not here,
        )

    async def ask(self, state: DeciderState, questions: Questions) -> DeciderReply:
        sent = {name: self._fitted(question) for name, question in questions.items()}
        body = json.dumps({"model": self._model, "state": state, "questions": sent}).encode()
        try:
            text = await self._post(body)
        except _Passing as failure:
            if anyio.current_time() + failure.wait_s >= anyio.current_effective_deadline():
                raise
            await anyio.sleep(failure.wait_s)
            text = await self._post(body)
        return parse_reply(text, questions)

    async def aclose(self) -> None:
        await self._client.aclose()

    def _fitted(self, question: Mapping[str, Any]) -> dict[str, Any]:
        # Ollama refuses `criteria: null`.
        fitted = {key: value for key, value in question.items() if value is not None}
        if self._entry.chokes_on_braces and isinstance(fitted.get("instructions"), str):
            fitted["instructions"] = fitted["instructions"].translate(_NO_BRACES)
        return fitted

    async def _post(self, body: bytes) -> str:
        received = bytearray()
        headers = {"Content-Type": "application/json"}
        try:
            async with self._client.stream("POST", self._url, content=body, headers=headers) as response:
                async for chunk in response.aiter_bytes():
                    received += chunk
                    if len(received) > _MOST_BYTES:
                        raise DeciderError(f"the reply is larger than {_MOST_BYTES // 1024} KiB")
        except httpx.TransportError as error:
            raise _Passing(f"cannot reach {self._url}: {str(error) or type(error).__name__}") from None
        text, status = received.decode(errors="replace"), response.status_code
        if response.is_success:
            return text
        message = f"HTTP {status}: {clip(_complaint(text), 200)}{self._cure(status)}"
        if status in (408, 429) or status >= 500:
            raise _Passing(message, _asked_wait_s(response.headers))
        raise DeciderError(message)

    def _cure(self, status: int) -> str:
        if status in (401, 403) and self._entry.key_env:
            return f" (check {self._entry.key_env})"
        return f" (does this server have {_PATH}, and the model '{self._model}'?)" if status == 404 else ""


def _is_this_machine(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _complaint(text: str) -> str:
    """A server's own words for an error, wherever it keeps them."""
    try:
        found = json.loads(text)
    except ValueError:
        return " ".join(text.split())
    while isinstance(found, dict) and (key := next((k for k in ("error", "message", "detail") if found.get(k)), None)):
        found = found[key]
    if isinstance(found, list) and all(isinstance(fault, dict) for fault in found):
        return "; ".join(f"{'.'.join(map(str, fault.get('loc', ())))}: {fault.get('msg')}" for fault in found)
    return str(found)


def _asked_wait_s(headers: httpx.Headers) -> float:
    try:
        if "retry-after-ms" in headers:
            return max(0.0, float(headers["retry-after-ms"]) / 1000)
        return max(0.0, float(headers.get("retry-after", _PAUSE_S)))
    except ValueError:
        # A date, which is too coarse to fall inside a timeout.
        return math.inf
