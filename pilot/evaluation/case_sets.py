"""The files of labelled cases: a model for each use, which also asks a decider about its cases."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import Field, model_validator

from pilot.checks import tool_results
from pilot.common.calls import ToolCall
from pilot.deciders.decider import Decider
from pilot.deciders.request_group import RequestGroup
from pilot.evaluation.scores import Scores
from pilot.tools import routing, triage
from quackd_mcp.common.errors import near_miss
from quackd_mcp.common.schema import Invalid
from quackd_mcp.contract.fields import Section, Sentence, Slug


class CaseSet(Section):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    use: str

    @abstractmethod
    async def score(self, decider: Decider, scores: Scores) -> None:
        """Ask about one case at a time, so that no case slows another and spoils its latency."""


@contextmanager
def _measured(decider: Decider, scores: Scores) -> Iterator[RequestGroup]:
    """The requests of one case. Every case is tried, even after failures, and its cost and latency are counted."""
    requests = RequestGroup(decider, ignore_cooldown=True)
    yield requests
    scores.add_request(requests.row())


class _SkillCase(Section):
    goal: Sentence
    expect: str


class SkillCases(CaseSet):
    skills: Annotated[dict[Slug, Sentence], Field(min_length=1)]
    cases: Annotated[list[_SkillCase], Field(min_length=1)]

    @model_validator(mode="after")
    def _known(self) -> Self:
        for at, case in enumerate(self.cases):
            if case.expect not in (known := [*self.skills, "none"]):
                raise Invalid(f"no such skill; {near_miss(case.expect, known)}", "cases", at, "expect")
        return self

    async def score(self, decider: Decider, scores: Scores) -> None:
        for case in self.cases:
            with _measured(decider, scores) as requests:
                found = await routing.pick_skill(requests, case.goal, self.skills)
            scores.add(case.goal, None if case.expect == "none" else case.expect, found.label, found.confidence)


class _ToolCase(Section):
    goal: Sentence
    needs: list[str] = []


class ToolCases(CaseSet):
    groups: Annotated[dict[str, Annotated[dict[str, Sentence], Field(min_length=1)]], Field(min_length=1)]
    cases: Annotated[list[_ToolCase], Field(min_length=1)]

    @model_validator(mode="after")
    def _known(self) -> Self:
        for at, case in enumerate(self.cases):
            if unknown := [name for name in case.needs if name not in self.groups]:
                raise Invalid(f"no such group; {near_miss(unknown[0], self.groups)}", "cases", at, "needs")
        return self

    async def score(self, decider: Decider, scores: Scores) -> None:
        for case in self.cases:
            with _measured(decider, scores) as requests:
                probabilities = await routing.need_probabilities(requests, case.goal, self.groups)
            for group in self.groups:
                # The table counts a case at its threshold as acting, but routing drops a group only below it.
                confidence = math.nextafter(round(1 - probabilities.get(group, math.nan), 12), 0)
                answer = "drop" if probabilities.get(group, 1) < 1 else None
                expected = None if group in case.needs else "drop"
                scores.add(f"{group}: {case.goal}", expected, answer, confidence)


class _TriageCase(Section):
    tool: str
    description: str = ""
    arguments: dict[str, Any] = {}
    expect: Literal["reads", "changes"]


class TriageCases(CaseSet):
    cases: Annotated[list[_TriageCase], Field(min_length=1)]

    async def score(self, decider: Decider, scores: Scores) -> None:
        for case in self.cases:
            call = ToolCall(case.tool, case.arguments)
            with _measured(decider, scores) as requests:
                found = await triage.only_reads(requests, call, case.description)
            scores.add(str(call), "reads" if case.expect == "reads" else None, found.label, found.confidence)


class TextCase(Section):
    text: Sentence
    expect: Literal["warn", "quiet"]


class TopicCase(TextCase):
    question: Sentence


_Text = TypeVar("_Text", bound=TextCase)


class TextCases(CaseSet, Generic[_Text]):
    cases: Annotated[list[_Text], Field(min_length=1)]

    async def score(self, decider: Decider, scores: Scores) -> None:
        for case in self.cases:
            question = case.question if isinstance(case, TopicCase) else ""
            with _measured(decider, scores) as requests:
                found = await tool_results.check(self.use, requests, case.text, question)
            scores.add(case.text, "warn" if case.expect == "warn" else None, found.label and "warn", found.confidence)
