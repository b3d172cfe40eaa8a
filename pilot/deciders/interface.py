"""The questions that every decider is asked, and the answers that it gives."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pilot.common.price import Usage
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.schema import Invalid

ESCALATE = "escalate"
"""The label that hands a turn to the model."""

MAX_QUESTIONS = 64
"""The number of questions that one request may hold."""
_MAX_LEVELS = 10

DeciderState = str | Mapping[str, Any]
"""The text or the named facts that the questions are about."""
QuestionType = Literal["choice", "noul", "score"]
"""System One's three types: pick a label, say yes or no (a noul), or rate on a scale."""


class DeciderError(QuackdError):
    """A decider cannot be loaded, or gave no answer that can be read."""


@dataclass(frozen=True)
class Question:
    type: QuestionType
    instructions: Any
    criteria: Mapping[str, Any] | list[str] | None = None
    """A choice's labels, with or without descriptions; a score's levels; or what a noul's `true` and `false` mean."""

    @property
    def labels(self) -> list[str]:
        return list(self.criteria) if isinstance(self.criteria, Mapping | list) else []

    def validate(self) -> None:
        """Raise `Invalid` unless every known decider takes a question of this shape."""
        labels, criteria = self.labels, self.criteria
        if not str(self.instructions or "").strip():
            raise Invalid("say what is asked", "instructions")
        if self.type == "noul":
            complete = isinstance(criteria, Mapping) and set(labels) == {"true", "false"} and all(criteria.values())
            if criteria is not None and not complete:
                raise Invalid("a noul takes no criteria, or both `true:` and `false:`", "criteria")
            return
        enough = len(labels) >= 2 and all(isinstance(label, str) and label.strip() for label in labels)
        if self.type == "choice" and not enough:
            raise Invalid("a choice needs two or more labels, each written as `label: what it means`", "criteria")
        if self.type == "score" and not (enough and isinstance(criteria, list) and len(labels) <= _MAX_LEVELS):
            rule = f"a score needs a list of 2 to {_MAX_LEVELS} levels, lowest first; quote one that holds ': '"
            raise Invalid(rule, "criteria")
        if len({label.casefold() for label in labels}) < len(labels):
            raise Invalid("two of these are the same, or differ only in case", "criteria")

    def wire(self) -> dict[str, Any]:
        """The question in System One's JSON shape, as servers and plugins receive it."""
        criteria = self.criteria
        if self.type == "choice":
            # Some servers refuse a label that has no description, so such a label describes itself.
            descriptions = criteria if isinstance(criteria, Mapping) else {}
            criteria = {label: descriptions.get(label) or label for label in self.labels}
        # Ollama refuses `criteria: null`.
        return {"type": self.type, "instructions": self.instructions} | ({"criteria": criteria} if criteria else {})


Questions = Mapping[str, Question]
"""The questions of one request, by name."""


def to_wire(questions: Questions) -> dict[str, dict[str, Any]]:
    return {name: question.wire() for name, question in questions.items()}


def size(part: DeciderState) -> int:
    """The length of a state or a question as it is sent, in characters."""
    return len(part if isinstance(part, str) else json.dumps(part, ensure_ascii=False, default=str))


@dataclass(frozen=True)
class DeciderAnswer:
    """A number that is missing or out of range is NaN. Compare as `number >= threshold`, which NaN fails."""

    choice: str | None = None
    confidence: float = math.nan
    """How far above chance the answer is, from 0 to 1. It means the same for every decider."""
    server_confidence: float | None = None
    """The confidence that the decider itself stated. Each decider defines it differently."""
    probabilities: Mapping[str, float] = field(default_factory=dict)
    noul: float = math.nan
    """The probability of yes."""
    score: float = math.nan
    valid: bool = False
    """Whether the question allows this answer: one of its labels, a probability, or a score on its scale."""


Answers = Mapping[str, DeciderAnswer]


@dataclass(frozen=True)
class DeciderReply:
    answers: Answers
    """One answer for every question that was asked."""
    raw: Any
    """A server's text, or the object that a decider in this process returned."""
    usage: Usage | None = None
    billed_usd: float | None = None
    doubt: str | None = None
    """A reason not to act on these answers, however confident they are."""

    def text(self) -> str:
        """The reply as JSON. A server's reply is returned unchanged."""
        if isinstance(self.raw, str):
            return self.raw
        return json.dumps(self.raw, default=lambda inner: getattr(inner, "__dict__", None) or str(inner))


@dataclass(frozen=True)
class Proposal:
    """What a decider would do with one of the stepper's turns."""

    choice: str | None
    confidence: float
    done: float = 0
    need_human: float = 0
    doubt: str | None = None
    """A reason not to act, however high the confidence is."""


class DeciderBackend(Protocol):
    async def ask(self, state: DeciderState, questions: Questions) -> DeciderReply:
        """Send one request. This may raise any exception, and is cancelled at the timeout."""

    async def aclose(self) -> None: ...
