"""Where calls come from. `TurnRunner.run` takes any `CallSource`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from pilot.common.calls import FinishedCall, ToolCall
from pilot.programs.tools import RUN_ROUTINE
from pilot.runtime import rules
from pilot.stepper.task_stepper import TaskStepper
from quackd_mcp.contract.results import State


class CallSource(ABC):
    """Yields one call at a time and receives each result. The runner fills in the attributes."""

    def __init__(self, calls: Iterable[ToolCall] = ()) -> None:
        self.left = list(calls)
        """The calls that were chosen and have not run."""
        self.finished: list[FinishedCall] = []
        self.broken: str | None = None
        """Why the source ended early, or why the model must read its last result."""
        self.surprise: str | None = None

    @abstractmethod
    async def next_call(self, state: State, step: int) -> ToolCall | None:
        """The next call, or None when there are no more."""

    def interruption(self, state: State) -> str | None:
        """Why the call that was just given must not be sent after all, going by the newest state."""
        return None

    def receive(self, finished: FinishedCall) -> str | None:
        """Take a result, and return why it ends this source, if it does. A surprise ends every source."""
        return rules.setback(finished)


class Plan(CallSource):
    """The calls of one reply from a model, or of one `run_plan`.

    It may end with `declare_success` only when `checked` says that something other than its author will judge that.
    """

    def __init__(self, calls: Iterable[ToolCall] = (), checked: Callable[[], bool] = lambda: False) -> None:
        super().__init__(calls)
        self._checked = checked

    async def next_call(self, state: State, step: int) -> ToolCall | None:
        if self.left and rules.claims_unseen_success(self.left[0], self.finished) and not self._checked():
            self.broken = "declare_success must wait until you have seen the results before it"
        return self.left.pop(0) if self.left and not self.broken else None


class StepperCalls(CallSource):
    """The stepper's calls until it hands a turn back. `limit` gives a reason not to ask it again."""

    def __init__(self, task_stepper: TaskStepper, limit: Callable[[], str | None] = lambda: None) -> None:
        super().__init__()
        self._task_stepper, self._limit = task_stepper, limit

    async def next_call(self, state: State, step: int) -> ToolCall | None:
        self.broken = self._limit() or rules.spent(state) or state.aborted
        return None if self.broken else await self._task_stepper.next_call(state, step)

    def receive(self, finished: FinishedCall) -> str | None:
        # An unmet precondition tells the stepper something, such as that nothing is held, and it may go on from there.
        may_go_on = finished.result.gate == "precondition" and finished.call.name != RUN_ROUTINE
        return None if may_go_on else rules.setback(finished)
