"""What the loop needs of a language model."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from pilot.common.calls import FinishedCall, ToolCall
from pilot.common.price import Price, Usage
from quackd_mcp.contract.results import State


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Mapping[str, Any]


@dataclass(frozen=True)
class ChatSetup:
    """What stays the same for a whole run, and so can be cached."""

    system: str
    opening: str
    tools: Sequence[ToolSpec]
    plans: bool


@dataclass(frozen=True)
class Observation:
    """All that has happened since the model's last reply."""

    answers: Sequence[str]
    """One for each call of that reply, in order."""
    text: str
    jpeg: bytes | None
    finished: Sequence[FinishedCall]
    """Every call that ran, whoever chose it."""
    state: State
    surprise: str | None = None


@dataclass(frozen=True)
class ModelReply:
    calls: Sequence[ToolCall]
    text: str = ""
    usage: Usage = field(default_factory=Usage)
    stop_reason: str | None = None
    notice: str | None = None
    """Something that the person watching should know."""
    why_no_call: str | None = None
    """What the operator can change, when the reply holds no call and the cause is known."""


class Chat(Protocol):
    async def ask(self, observation: Observation) -> ModelReply:
        """A provider that fails for good is a `QuackdError`."""


class Model(Protocol):
    provider: str
    name: str
    price: Price | None

    def running(self) -> AbstractAsyncContextManager[None]:
        """Held around every other use. It starts the slow loading and returns at once."""

    async def ready(self) -> None: ...

    def chat(self, setup: ChatSetup) -> Chat: ...
