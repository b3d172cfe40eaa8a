"""The files of labelled cases: one shape for each use, and how each is put to a decider."""

import math
from abc import abstractmethod
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from pilot.checks import tool_results
from pilot.common.calls import ToolCall
from pilot.deciders.decider import Decider
from pilot.deciders.request_group import Finding, RequestGroup
from pilot.evaluation.scores import Scores
from pilot.evaluation.thresholds import Case
from pilot.tools import routing
from quackd_mcp.common.errors import near_miss
from quackd_mcp.common.schema import Invalid
from quackd_mcp.contract.fields import Section, Sentence, Slug


class CaseSet(Section):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    use: str

    @abstractmethod
    async def score(self, decider: Decider, scores: Scores) -> None:
        """One case at a time, so that each latency is its own."""


def _add(scores: Scores, sitting: RequestGroup, shown: str, expected: str | None, found: Finding) -> None:
    scores.cases.append((shown, Case(expected, found.label, found.confidence)))
    scores.spent(sitting.row())


class _Goal(Section):
    goal: Sentence
    expect: str


class SkillCases(CaseSet):
    skills: Annotated[dict[Slug, Sentence], Field(min_length=1)]
    cases: Annotated[list[_Goal], Field(min_length=1)]

    @model_validator(mode="after")
    def _known(self) -> Self:
        for at, case in enumerate(self.cases):
            if case.expect not in (known := [*self.skills, "none"]):
                raise Invalid(f"no such skill; {near_miss(case.expect, known)}", "cases", at, "expect")
        return self

    async def score(self, decider: Decider, scores: Scores) -> None:
        for case in self.cases:
            sitting = RequestGroup(decider, patient=True)
            found = await routing.pick_skill(sitting, case.goal, self.skills)
            _add(scores, sitting, case.goal, None if case.expect == "none" else case.expect, found)


class _Need(Section):
    goal: Sentence
    needs: list[str] = []


class ToolCases(CaseSet):
    groups: Annotated[dict[str, Annotated[dict[str, Sentence], Field(min_length=1)]], Field(min_length=1)]
    cases: Annotated[list[_Need], Field(min_length=1)]

    @model_validator(mode="after")
    def _known(self) -> Self:
        for at, case in enumerate(self.cases):
            if unknown := [name for name in case.needs if name not in self.groups]:
                raise Invalid(f"no such group; {near_miss(unknown[0], self.groups)}", "cases", at, "needs")
        return self

    async def score(self, decider: Decider, scores: Scores) -> None:
        for case in self.cases:
            sitting = RequestGroup(decider, patient=True)
            chances = await routing.needs(sitting, case.goal, self.groups)
            for group in self.groups:
                # A table acts at its threshold, and routing only below it.
                sureness = math.nextafter(round(1 - chances.get(group, math.nan), 12), 0)
                answer = "drop" if chances.get(group, 1) < 1 else None
                expected = None if group in case.needs else "drop"
                scores.cases.append((f"{group}: {case.goal}", Case(expected, answer, sureness)))
            scores.spent(sitting.row())


class _Called(Section):
    tool: str
    description: str = ""
    arguments: dict[str, Any] = {}
    expect: Literal["reads", "changes"]


class TriageCases(CaseSet):
    cases: Annotated[list[_Called], Field(min_length=1)]

    async def score(self, decider: Decider, scores: Scores) -> None:
        for case in self.cases:
            sitting, call = RequestGroup(decider, patient=True), ToolCall(case.tool, case.arguments)
            found = await tool_results.only_reads(sitting, call, case.description)
            _add(scores, sitting, str(call), "reads" if case.expect == "reads" else None, found)


class _Text(Section):
    text: Sentence
    expect: Literal["warn", "quiet"]


class _Answered(_Text):
    question: Sentence


def _warned(scores: Scores, sitting: RequestGroup, case: _Text, found: Finding) -> None:
    expected = "warn" if case.expect == "warn" else None
    _add(scores, sitting, case.text, expected, Finding(found.label and "warn", found.confidence))


class TextCases(CaseSet):
    cases: Annotated[list[_Text], Field(min_length=1)]

    async def score(self, decider: Decider, scores: Scores) -> None:
        check = tool_results.hidden_instructions if self.use == "instructions" else tool_results.hidden_error
        for case in self.cases:
            sitting = RequestGroup(decider, patient=True)
            _warned(scores, sitting, case, await check(sitting, case.text))


class TopicCases(CaseSet):
    cases: Annotated[list[_Answered], Field(min_length=1)]

    async def score(self, decider: Decider, scores: Scores) -> None:
        for case in self.cases:
            sitting = RequestGroup(decider, patient=True)
            _warned(scores, sitting, case, await tool_results.off_topic(sitting, case.question, case.text))
