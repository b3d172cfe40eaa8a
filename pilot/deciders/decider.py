"""The one way to ask any decider. It validates, times and prices each request, and counts failures."""

import math
import time
from dataclasses import dataclass, field
from typing import Any, Self

import anyio

from pilot.common.environment import credential, setting
from pilot.common.price import Price, Usage
from pilot.common.secrets import Redactor
from pilot.deciders.catalogue import CATALOGUE, DeciderEntry
from pilot.deciders.interface import (
    MAX_QUESTIONS,
    Answers,
    DeciderBackend,
    DeciderError,
    DeciderReply,
    DeciderState,
    Questions,
    size,
    to_wire,
)
from pilot.deciders.plugins import Plugin, error_cause, installed_plugins
from quackd_mcp.common.errors import UsageError, leaves, near_miss
from quackd_mcp.common.redact import redact_url
from quackd_mcp.common.schema import Invalid
from quackd_mcp.common.text import clip

FAILURES_BEFORE_COOLDOWN = 2
COOLDOWN_S = 30
CHARS_PER_TOKEN = 4
"""For prose, and for estimating a cost."""
_DENSE_CHARS_PER_TOKEN = 3
"""For deciding what fits a context. Readings are mostly digits, which take more tokens than prose does."""


def find_decider(name: str, source: str) -> DeciderEntry:
    """The built-in decider or plugin of that name. `source` is the flag, variable or file that gave it."""
    known = CATALOGUE if name in CATALOGUE else CATALOGUE | installed_plugins()
    if name not in known:
        raise UsageError(f"unknown decision LLM '{clip(name, 60)}' from {source}; {near_miss(name, known)}")
    return known[name]


@dataclass(frozen=True)
class DeciderResult:
    """What came of one request: a reply or an error, and what it cost."""

    reply: DeciderReply | None
    error: str | None
    latency_s: float = 0
    usage: Usage = field(default_factory=Usage)
    estimated: bool = False
    """Whether the tokens were estimated from the request's length, because the decider reported none."""
    cost_usd: float = 0
    sent: bool = True

    def fault(self, *, need_confidence: bool = True) -> str | None:
        """Why some question has no usable answer, or None if all have one."""
        unusable = [
            name
            for name, answer in (self.reply.answers.items() if self.reply else ())
            if not answer.valid or (need_confidence and math.isnan(answer.confidence))
        ]
        return f"the reply has no usable answer to {clip(', '.join(unusable), 200)}" if unusable else self.error

    @property
    def answers(self) -> Answers | None:
        """The answers if they may be acted on: each is valid and has a confidence, and the reply is not in doubt."""
        return self.reply.answers if self.reply and not (self.reply.doubt or self.fault()) else None

    def row(self) -> dict[str, Any]:
        figures = {"latency_s": self.latency_s, "usage": self.usage.row(), "usage_estimated": self.estimated}
        return figures | {"cost_usd": self.cost_usd} | ({"error": self.error} if self.error else {})


class Decider:
    """Enter it with `async with`, call `load`, and then call `ask` as often and as concurrently as needed."""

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
        self.context_chars = entry.context_tokens * _DENSE_CHARS_PER_TOKEN
        self.timeout_text = f"no answer in {timeout_s:g} s; --decision-timeout allows longer"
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
        """Prepare the decider, without contacting a server. Any failure is raised as `DeciderError`."""
        try:
            if self.entry.kind == "module":
                self._backend = plugin = Plugin(self.entry, self.timeout_s)
                self.url, self.model = await plugin.load(self.url, self.model)
            elif self.entry.kind == "server":
                self._backend = await anyio.to_thread.run_sync(self._client)
        except Exception as error:
            raise DeciderError(_error_text(error, f"it did not load in {self.entry.load_s:g} s")) from None

    def _client(self) -> DeciderBackend:
        from pilot.deciders.system_one import SystemOne

        key = credential(self.entry.key_env or "")
        if self.entry.needs_key and not key:
            raise DeciderError(f"{self.entry.key_env} is not set; {self.entry.install}")
        return SystemOne(self.entry, str(self.url), str(self.model), key)

    @property
    def failing(self) -> bool:
        """Whether the last requests all failed. One reply resets this."""
        return self._failures >= FAILURES_BEFORE_COOLDOWN

    @property
    def cooling_down(self) -> bool:
        """Whether a run should skip this decider for now. `ask` ignores this, so that a batch tries every row."""
        return self.failing and time.monotonic() < self._failed_at + COOLDOWN_S

    def max_state_chars(self, questions: Questions, chars_per_token: int = _DENSE_CHARS_PER_TOKEN) -> int:
        """The longest state that fits beside these questions. Some servers cut a longer one without saying so."""
        longest = max((size(question.wire()) for question in questions.values()), default=0)
        return self.entry.context_tokens * chars_per_token - longest

    def require_free_questions(self) -> None:
        """Raise `UsageError` for the learned decider, which predicts the stepper's turns and can do nothing else."""
        if self.entry.kind == "learned":
            raise UsageError("learned takes no free questions; `quackd report` shows how it did as the stepper")

    def validate(self, questions: Questions) -> None:
        """Raise `UsageError` unless this decider can be asked these questions."""
        self.require_free_questions()
        if len(questions) > MAX_QUESTIONS:
            raise UsageError(f"a request may hold {MAX_QUESTIONS} questions, and this one has {len(questions)}")
        for name, question in questions.items():
            try:
                question.validate()
            except Invalid as error:
                raise UsageError(f"{name}: {error}") from None
            if question.type == "choice" and (count := len(question.labels)) > self.entry.most_options:
                raise UsageError(f"{name} has {count} labels, and {self.entry.name} takes {self.entry.most_options}")

    async def ask(self, state: DeciderState, questions: Questions, *, allow_long: bool = False) -> DeciderResult:
        """Validate and send one request. This never raises, and ends within the timeout, its one retry included.

        A state that the decider might cut short is sent only with `allow_long`.
        """
        try:
            self.validate(questions)
            if not allow_long and size(state) > self.max_state_chars(questions):
                raise UsageError(f"the text is too long for {self.entry.name}")
        except UsageError as refusal:
            return DeciderResult(None, str(refusal), sent=False)
        started, reply, error = time.monotonic(), None, None
        try:
            if self._backend is None:
                raise DeciderError(f"{self.entry.name} has not been loaded")
            with anyio.fail_after(self.timeout_s):
                reply = await self._backend.ask(state, questions)
            self._failures = 0
        except Exception as raised:
            error = _error_text(raised, self.timeout_text)
            self._failures += 1
            self._failed_at = time.monotonic()
        return self.priced(state, questions, time.monotonic() - started, reply, error)

    def priced(
        self, state: DeciderState, questions: Questions, latency_s: float, reply: DeciderReply | None, error: str | None
    ) -> DeciderResult:
        """The result of a request that was sent. One that failed may still be billed, so its cost is estimated."""
        reported = reply.usage if reply else None
        usage = reported or Usage((size(state) + size(to_wire(questions))) // CHARS_PER_TOKEN)
        billed = reply.billed_usd if reply and self.price is self.entry.price and self.entry.needs_key else None
        cost = self.price.cost(usage) if billed is None else billed
        return DeciderResult(reply, error, round(latency_s, 6), usage, reported is None, cost)


def _error_text(raised: Exception, timeout_text: str) -> str:
    error = leaves(raised)[0]
    return timeout_text if isinstance(error, TimeoutError) else clip(Redactor()(error_cause(error)), 400)
