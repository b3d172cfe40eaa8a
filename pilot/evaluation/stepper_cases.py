"""Stepper turns: a labelled run is replayed on a mock robot, and the real stepper is asked before each call."""

import json
import math
from typing import Annotated, Any, Self

import anyio
from pydantic import BeforeValidator, Field, model_validator

from pilot.client.child import ChildTransport
from pilot.client.robot import connect
from pilot.common.calls import FinishedCall, ToolCall
from pilot.deciders.decider import Decider
from pilot.evaluation.case_sets import CaseSet
from pilot.evaluation.scores import Scores
from pilot.records.events import Events
from pilot.stepper.choices import ChoiceSet
from pilot.stepper.questions import TaskHistory
from pilot.stepper.task_stepper import TaskStepper
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.schema import Invalid
from quackd_mcp.contract.duckfile import find_duck
from quackd_mcp.contract.fields import Section, Sentence, shaped
from quackd_mcp.contract.terms import Briefing
from quackd_mcp.contract.transcript import DecisionRow, Row

# With these gates only the confidence decides. Every other gate gives the turn to the model at any threshold.
_CONFIDENCE_GATES = ("taken", "below_floor", "shadow_only")
_UNANSWERED_GATES = ("error", "rested", "state_too_large", "unreadable")


def _call(written: Any) -> ToolCall:
    name, _, rest = written.strip().partition(" ") if isinstance(written, str) else ("", "", "?")
    try:
        return ToolCall(name, {**json.loads(rest or "{}")})
    except (ValueError, TypeError):
        raise ValueError(
            """write a tool's name and its arguments as JSON, in quotes: 'gripper {"open": true}'"""
        ) from None


class _Run(Section):
    task: str | None = None
    goal: Sentence | None = None
    robot: Annotated[str, shaped(r"[a-z][a-z0-9_]*:mock", "a mock, such as lerobot:mock")] = "lerobot:mock"
    calls: Annotated[list[Annotated[Any, BeforeValidator(_call)]], Field(min_length=1)]

    @model_validator(mode="after")
    def _one_task(self) -> Self:
        if (self.task is None) == (self.goal is None):
            raise Invalid("give either a task or a goal")
        return self


class StepperCases(CaseSet):
    runs: Annotated[list[_Run], Field(min_length=1)]

    async def score(self, decider: Decider, scores: Scores) -> None:
        for run in self.runs:
            await _replay(run, decider, scores)


async def _replay(run: _Run, decider: Decider, scores: Scores) -> None:
    """Replay a run and score each turn. The labelled call always runs, whatever the stepper chose."""

    def score_turn(row: Row) -> None:
        if not isinstance(row, DecisionRow) or row.gate == "not_offered":
            return
        scores.add_request(vars(row) | {"error": row.why if row.gate in _UNANSWERED_GATES else None})
        expected = choices.label(run.calls[row.turn - 1])
        answer = row.choice if row.gate in _CONFIDENCE_GATES else None
        confidence = row.confidence if isinstance(row.confidence, float | int) else math.nan
        title = f"turn {row.turn} of {run.task or run.goal}"
        scores.add(title, expected if expected in row.labels else None, answer, confidence)

    task = {"duck": find_duck(run.task).text} if run.task else {"goal": run.goal}
    async with connect(ChildTransport(run.robot)) as robot, anyio.create_task_group() as background:
        result = await robot.call("start_task", task)
        if not result.ok:
            raise UsageError(f"{run.task or run.goal}: {result.summary}")
        choices, history = ChoiceSet(robot.tools), TaskHistory(Briefing.model_validate(result.data), robot.info)
        stepper = TaskStepper(decider, "on", choices, history, None, result.state, Events(score_turn), background)
        for step, call in enumerate(run.calls):
            chosen = await stepper.next_call(result.state, step)
            ran = chosen if chosen and str(chosen) == choices.label(call) else call
            result = await robot.call(call.name, call.arguments)
            if result.gate not in (None, "failed"):
                raise UsageError(f"{run.task or run.goal}: the labelled call {call} is refused: {result.summary}")
            stepper.add_result(FinishedCall(ran, result))
        await stepper.finish("aborted")
