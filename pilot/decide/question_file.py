"""A file of questions in the System One shape, and how their answers are told."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from pilot.deciders.decider import CHARS_PER_TOKEN, Decider, DeciderResult, size
from pilot.deciders.interface import DeciderAnswer, DeciderReply, DeciderState, Questions
from quackd_mcp.common.schema import Invalid
from quackd_mcp.common.text import clip
from quackd_mcp.contract.fields import Section, Sentence, shaped

MOST_QUESTIONS = 64
MOST_MESSAGE_CHARS = 1024 * 1024
_MOST_LEVELS = 10
_SIDES = {"true": "true", "yes": "true", "false": "false", "no": "false"}


class QuestionSpec(Section):
    type: Literal["choice", "noul", "score"]
    instructions: Any
    criteria: Any = None

    @model_validator(mode="after")
    def _answerable(self) -> Self:
        if not str(self.instructions or "").strip():
            raise Invalid("say what is asked", "instructions")
        self.wire()
        return self

    def wire(self) -> dict[str, Any]:
        criteria = {"choice": _options, "noul": _sides, "score": _levels}[self.type](self.criteria)
        return {"type": self.type, "instructions": self.instructions} | ({"criteria": criteria} if criteria else {})


def _options(given: Any) -> dict[str, Any]:
    labels = list(given) if isinstance(given, dict | list) else []
    _distinct(labels, "a choice needs two or more labels, each written as `label: what it means`")
    # Some servers refuse a label that has no description.
    return {label: (given[label] if isinstance(given, dict) else None) or label for label in labels}


def _levels(given: Any) -> list[str]:
    levels = given if isinstance(given, list) and len(given) <= _MOST_LEVELS else []
    _distinct(levels, f"a score needs a list of 2 to {_MOST_LEVELS} levels, lowest first; quote one that holds ': '")
    return levels


def _distinct(labels: list[Any], rule: str) -> None:
    if len(labels) < 2 or not all(isinstance(label, str) and label.strip() for label in labels):
        raise Invalid(rule, "criteria")
    if len({label.casefold() for label in labels}) < len(labels):
        raise Invalid("two of these are the same, or differ only in case", "criteria")


def _sides(given: Any) -> dict[str, Any] | None:
    if given is None:
        return None
    sides = {_SIDES.get(key.lower(), ""): text for key, text in given.items()} if isinstance(given, dict) else {}
    if sides.keys() != {"true", "false"} or not all(sides.values()):
        raise Invalid("a noul takes no criteria, or both `true:` and `false:`", "criteria")
    return sides


class QuestionFile(Section):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    name: Annotated[str, shaped(r"[A-Za-z][A-Za-z0-9_-]{0,63}", "up to 64 letters, digits, _ and -")] | None = None
    description: Sentence | None = None
    decider: str | None = None
    url: str | None = None
    timeout_s: Annotated[float, Field(gt=0, le=3600)] | None = None
    questions: Annotated[dict[str, QuestionSpec], Field(min_length=1, max_length=MOST_QUESTIONS)]

    @model_validator(mode="before")
    @classmethod
    def _no_tools(cls, data: Any) -> Any:
        for key in ("tools", "mcpServers", "verbs"):
            if isinstance(data, dict) and key in data:
                raise Invalid("a decider only answers questions and never calls a tool; take this out", key)
        return data

    @field_validator("url")
    @classmethod
    def _http(cls, url: str) -> str:
        if not url.startswith(("http://", "https://")):
            raise ValueError("write it as http://HOST:PORT")
        return url


class Asker:
    def __init__(self, sheet: QuestionFile, decider: Decider) -> None:
        self.decider = decider
        self.questions: Questions = {name: question.wire() for name, question in sheet.questions.items()}
        self._room = decider.entry.context_tokens * CHARS_PER_TOKEN - max(map(size, self.questions.values()))

    async def ask(self, message: DeciderState) -> DeciderReply | str:
        """A reply that answers every question, or why there is none."""
        if size(message) > MOST_MESSAGE_CHARS:
            return f"the message is longer than the limit of {MOST_MESSAGE_CHARS:,} characters"
        asked: DeciderResult = await self.decider.ask(message, self.questions)
        if asked.reply is None:
            return str(asked.error)
        answers = asked.reply.answers
        if missing := [name for name, question in self.questions.items() if not _told(question, answers[name])]:
            return f"the reply has no usable answer to {clip(', '.join(missing), 200)}"
        return asked.reply

    def doubt(self, message: DeciderState, reply: DeciderReply) -> str | None:
        """Some servers cut a long message without saying so."""
        too_long = f"{self.decider.entry.name} may have read only part of so long a message"
        return reply.doubt or (too_long if size(message) > self._room else None)

    def lines(self, reply: DeciderReply) -> Iterator[str]:
        return (f"{name}: {_told(question, reply.answers[name])}" for name, question in self.questions.items())


def _told(question: Any, answer: DeciderAnswer) -> str | None:
    if question["type"] == "noul":
        return f"{'yes' if answer.noul >= 0.5 else 'no'} (p {answer.noul:.2f})" if 0 <= answer.noul <= 1 else None
    criteria, sure = question["criteria"], f"confidence {answer.confidence:.2f}" * (not math.isnan(answer.confidence))
    if question["type"] == "choice":
        return f"{answer.choice} ({sure})".removesuffix(" ()") if answer.choice in criteria else None
    if not 0 <= answer.score <= len(criteria) - 1 + 1e-6:
        return None
    figures = filter(None, (f"score {answer.score:.2f} of {len(criteria) - 1}", sure))
    return f"{criteria[round(answer.score)]} ({', '.join(figures)})"
