"""The stepper of one process. It holds the decider and the mode, and makes a `TaskStepper` for each task."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Self

import anyio

from pilot.deciders.decider import Decider
from pilot.deciders.interface import DeciderError
from pilot.deciders.learned import Learner
from pilot.records.events import Events
from pilot.stepper.choices import ChoiceSet
from pilot.stepper.gates import FLOORS, Floors
from pilot.stepper.questions import TaskHistory
from pilot.stepper.task_stepper import StepperMode, TaskStepper
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.contract.datasheet import RobotInfo
from quackd_mcp.contract.results import State
from quackd_mcp.contract.terms import Briefing
from quackd_mcp.contract.wire import CLASS

if TYPE_CHECKING:
    from mcp.types import Tool


class Stepper(anyio.AsyncContextManagerMixin):
    def __init__(self, decider: Decider, mode: StepperMode, raised_floors: Floors | None = None) -> None:
        self.decider = decider
        self.mode = mode
        self.floors: Floors = {**FLOORS, **(raised_floors or {})}
        self.ready = False

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        async with self.decider, anyio.create_task_group() as self._background:
            yield self
            self._background.cancel_scope.cancel()

    async def load(self) -> list[str]:
        """Load the decider, and return notices for the person. If it fails, `ready` stays false and runs go on."""
        name = self.decider.entry.name
        try:
            await self.decider.load()
        except DeciderError as error:
            return [f"--decision-llm {name} asked for, running without it: {error}"]
        self.ready = True
        if self.mode == "shadow":
            return []
        return [f"{name} will take the turns that it is sure of. It has never been measured against a real robot"]

    def start_fields(self) -> dict[str, Any]:
        """The stepper's fields in the first row of a run."""
        return {
            "decision_llm": self.decider.identity(),
            "decision_price": self.decider.price.row(),
            "decision_floors": {kind.value: floor for kind, floor in self.floors.items()},
        }

    def begin(
        self,
        briefing: Briefing,
        robot: RobotInfo,
        tools: Sequence["Tool"],
        state: State,
        *,
        events: Events,
        scripted: bool = False,
    ) -> TaskStepper:
        learner = None
        if self.decider.entry.kind == "learned":
            schemas = {tool.name: tool.input_schema for tool in tools if CLASS in (tool.meta or {})}
            learner = Learner(briefing, robot, schemas, scripted)
            try:
                learner.load()
            except QuackdError as error:
                events.note(f"learned takes no turn in this run: {error}")
        history = TaskHistory(briefing, robot)
        return TaskStepper(
            self.decider, self.mode, ChoiceSet(tools), history, learner, state, events, self._background, self.floors
        )
