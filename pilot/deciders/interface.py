"""What every decider is asked, and what it answers."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from pilot.common.price import Usage
from quackd_mcp.common.errors import QuackdError

ESCALATE = "escalate"
"""The label that hands a turn to the model."""

DeciderState = str | Mapping[str, Any]
"""The state that questions are about."""
Questions = Mapping[str, Mapping[str, Any]]
"""By name, each in the System One shape: a `type` of choice, noul or score, its `instructions` and its `criteria`."""


class DeciderError(QuackdError):
    """A decider cannot be loaded, or gave no answer that can be read."""


@dataclass(frozen=True)
class DeciderAnswer:
    """A figure that is missing or is no probability is NaN, so compare as `figure >= threshold`, which NaN fails."""

    choice: str | None = None
    confidence: float = math.nan
    """How far above chance the answer is, from 0 to 1. It means the same for every decider."""
    server_confidence: float | None = None
    """The decider's own figure, by its own definition."""
    probabilities: Mapping[str, float] = field(default_factory=dict)
    noul: float = math.nan
    score: float = math.nan


@dataclass(frozen=True)
class DeciderReply:
    answers: Mapping[str, DeciderAnswer]
    """One for every question that was asked."""
    raw: Any
    """A server's text, or the object that a decider in this process returned."""
    usage: Usage | None = None
    billed_usd: float | None = None
    doubt: str | None = None
    """Why nothing should be done on these answers, however sure they are."""

    def text(self) -> str:
        """The reply as JSON: a server's own, untouched."""
        if isinstance(self.raw, str):
            return self.raw
        return json.dumps(self.raw, default=lambda inner: getattr(inner, "__dict__", None) or str(inner))


class DeciderBackend(Protocol):
    async def ask(self, state: DeciderState, questions: Questions) -> DeciderReply:
        """It may raise anything, and is cancelled when its time is up."""

    async def aclose(self) -> None: ...
