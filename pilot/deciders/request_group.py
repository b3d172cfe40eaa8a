"""One piece of advice: its requests share one deadline, and any trouble leaves it with no opinion."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import anyio

from pilot.deciders.decider import Decider, DeciderResult, size
from pilot.deciders.interface import DeciderAnswer, DeciderState, Questions

TIMEOUT_S = 2
THRESHOLDS = {"skills": 0.6, "tools": 0.2, "triage": 0.9, "instructions": 0.8, "errors": 0.95, "topic": 0.8}

_AT_ONCE = 4
_CHARS_PER_TOKEN = 3
# Lets the first requests meet the decider's own timeout, which is what counts towards its rest.
_GRACE_S = 0.05

Answers = Mapping[str, DeciderAnswer]


@dataclass(frozen=True)
class Finding:
    """What a decider would act on. A label of None is advice to do nothing."""

    label: str | None = None
    confidence: float = math.nan

    def reaches(self, threshold: float) -> bool:
        return self.label is not None and self.confidence >= threshold


def room(decider: Decider) -> int:
    """The characters that a state and one question may take. Some servers cut a longer one without saying so."""
    return decider.entry.context_tokens * _CHARS_PER_TOKEN


class RequestGroup:
    def __init__(self, decider: Decider, *, patient: bool = False) -> None:
        """`patient` asks even a decider that is resting."""
        self.decider = decider
        self.trouble: str | None = None
        """Why an answer is missing."""
        self._resting = decider.resting and not patient
        self._began = self._ended = anyio.current_time()
        self._asked: list[DeciderResult] = []

    async def ask(self, state: DeciderState, questions: Questions) -> Answers | None:
        decider = self.decider
        if self._resting:
            return self._failed(f"{decider.entry.name} keeps failing, and is resting")
        if size(state) + max(map(size, questions.values())) > room(decider):
            return self._failed(f"the text is too long for {decider.entry.name}")
        late, began = f"no answer in {decider.timeout_s:g} s; --decision-timeout allows longer", anyio.current_time()
        if began >= self._began + decider.timeout_s:
            return self._failed(late)
        with anyio.move_on_at(self._began + decider.timeout_s + _GRACE_S) as scope:
            asked = await decider.ask(state, questions)
        self._ended = anyio.current_time()
        if scope.cancelled_caught:
            asked = decider.charged(state, questions, self._ended - began, None, late)
        self._asked.append(asked)
        if asked.reply is None or asked.reply.doubt:
            return self._failed(asked.reply.doubt if asked.reply else asked.error)
        answers = asked.reply.answers
        if not all(_readable(answers[name], question) for name, question in questions.items()):
            return self._failed("the answer held no usable probability, or a label that was not offered")
        return answers

    async def ask_each(self, requests: Sequence[tuple[DeciderState, Questions]]) -> list[Answers | None]:
        """A few at a time, and the first ones first."""
        answers: list[Answers | None] = [None] * len(requests)
        waiting = enumerate(requests)

        async def work() -> None:
            for at, request in waiting:
                answers[at] = await self.ask(*request)

        async with anyio.create_task_group() as workers:
            for _ in range(1 if self.decider.entry.one_at_a_time else _AT_ONCE):
                workers.start_soon(work)
        return answers

    def row(self) -> dict[str, Any]:
        return {
            "asked": len(self._asked),
            "latency_s": round(self._ended - self._began, 6),
            "cost_usd": sum(asked.cost_usd for asked in self._asked),
            **({"error": self.trouble} if self.trouble else {}),
        }

    def _failed(self, why: str | None) -> Answers | None:
        self.trouble = self.trouble or why
        return None


def _readable(answer: DeciderAnswer, question: Mapping[str, Any]) -> bool:
    if question["type"] == "noul":
        return 0 <= answer.noul <= 1
    return answer.choice in question["criteria"] and 0 <= answer.confidence <= 1
