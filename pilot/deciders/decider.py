"""One decider, whatever is behind it: loaded, timed, priced, and rested when it keeps failing."""

import json
import time
from dataclasses import dataclass
from typing import Any, Self

import anyio

from pilot.common.environment import credential, setting
from pilot.common.price import Price, Usage
from pilot.deciders.catalogue import CATALOGUE, DeciderEntry
from pilot.deciders.interface import DeciderBackend, DeciderError, DeciderReply, DeciderState, Questions
from pilot.deciders.plugins import Plugin, cause, installed
from pilot.records.secrets import Redactor
from quackd_mcp.common.errors import UsageError, leaves, near_miss
from quackd_mcp.common.redact import redact_url
from quackd_mcp.common.text import clip

FAILURES_BEFORE_COOLDOWN = 2
COOLDOWN_S = 30
CHARS_PER_TOKEN = 4


def find(name: str, source: str) -> DeciderEntry:
    """The built-in decider or plugin of that name. `source` is the flag, variable or file that gave it."""
    known = CATALOGUE if name in CATALOGUE else CATALOGUE | installed()
    if name not in known:
        raise UsageError(f"unknown decision LLM '{clip(name, 60)}' from {source}; {near_miss(name, known)}")
    return known[name]


@dataclass(frozen=True)
class DeciderResult:
    """One request. It has a reply or an error."""

    reply: DeciderReply | None
    error: str | None
    latency_s: float
    usage: Usage
    estimated: bool
    """Whether the tokens were reckoned from the request's length, because the decider counted none."""
    cost_usd: float

    def row(self) -> dict[str, Any]:
        figures = {"latency_s": self.latency_s, "usage": self.usage.row(), "usage_estimated": self.estimated}
        return figures | {"cost_usd": self.cost_usd} | ({"error": self.error} if self.error else {})


class Decider:
    """Use as `async with decider:`, then `load`, then `ask` as often and as concurrently as needed."""

    def __init__(
        self,
        entry: DeciderEntry,
        *,
        model: str | None = None,
        url: str | None = None,
        timeout_s: float = 1,
        price: Price | None = None,
    ) -> None:
        self.entry = entry
        self.model = model or setting(entry.model_env or "") or entry.model
        self.url = url or entry.url
        self.timeout_s = timeout_s
        self.price = price or entry.price
        self._backend: DeciderBackend | None = None
        self._failures = 0
        self._failed_at = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._backend:
            with anyio.CancelScope(shield=True):
                await self._backend.aclose()

    def identity(self) -> dict[str, str | None]:
        return {"name": self.entry.name, "model": self.model, "url": self.url and redact_url(self.url)}

    async def load(self) -> None:
        """Raises `DeciderError`, and nothing else, when it cannot run here. It contacts no server."""
        try:
            if self.entry.kind == "module":
                self._backend = plugin = Plugin(self.entry, self.timeout_s)
                self.url, self.model = await plugin.load(self.url, self.model)
            elif self.entry.kind == "server":
                self._backend = await anyio.to_thread.run_sync(self._client)
        except Exception as error:
            raise DeciderError(_said(error, f"it did not load in {self.entry.load_s:g} s")) from None

    def _client(self) -> DeciderBackend:
        from pilot.deciders.system_one import SystemOne

        key = credential(self.entry.key_env or "")
        if self.entry.needs_key and not key:
            raise DeciderError(f"{self.entry.key_env} is not set; {self.entry.install}")
        return SystemOne(self.entry, str(self.url), str(self.model), key)

    @property
    def failing(self) -> bool:
        """Whether its last requests all failed. One answer clears it."""
        return self._failures >= FAILURES_BEFORE_COOLDOWN

    @property
    def resting(self) -> bool:
        """Whether a run should leave it alone for now. `ask` does not look, so a batch loses no row to it."""
        return self.failing and time.monotonic() < self._failed_at + COOLDOWN_S

    async def ask(self, state: DeciderState, questions: Questions) -> DeciderResult:
        """Never raises, and never takes longer than the timeout, which covers the one retry too."""
        began, reply, error = time.monotonic(), None, None
        try:
            if self._backend is None:
                raise DeciderError(f"{self.entry.name} answers only the stepper, and takes no free questions")
            with anyio.fail_after(self.timeout_s):
                reply = await self._backend.ask(state, questions)
            self._failures = 0
        except Exception as raised:
            error = _said(raised, f"no answer in {self.timeout_s:g} s; --decision-timeout allows longer")
            self._failures += 1
            self._failed_at = time.monotonic()
        return self.charged(state, questions, time.monotonic() - began, reply, error)

    def charged(
        self, state: DeciderState, questions: Questions, latency_s: float, reply: DeciderReply | None, error: str | None
    ) -> DeciderResult:
        """A request with its cost. One that failed may still be billed, so it is charged at the estimate."""
        counted = reply.usage if reply else None
        usage = counted or Usage((size(state) + size(questions)) // CHARS_PER_TOKEN)
        billed = reply.billed_usd if reply and self.price is self.entry.price and self.entry.needs_key else None
        cost = self.price.cost(usage) if billed is None else billed
        return DeciderResult(reply, error, round(latency_s, 6), usage, counted is None, cost)


def size(part: DeciderState) -> int:
    """In characters, as it is sent."""
    return len(part if isinstance(part, str) else json.dumps(part, ensure_ascii=False, default=str))


def _said(raised: Exception, if_late: str) -> str:
    error = leaves(raised)[0]
    return if_late if isinstance(error, TimeoutError) else clip(Redactor()(cause(error)), 400)
