"""The pilot's loop. A turn goes to the next planned call, else to the stepper, else to the model."""

from pilot.common.calls import FinishedCall, ToolCall
from pilot.runtime import prompt, rules
from pilot.runtime.dialogue import Dialogue
from pilot.runtime.rules import RunOutcome
from pilot.runtime.sources import CallSource, Plan, StepperCalls
from pilot.runtime.turns import TurnRunner
from quackd_mcp.contract.transcript import PlanBrokenRow
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES

MAX_EMPTY_REPLIES = 3
LAST_TURNS = 2
"""Model calls allowed once the steps or minutes are spent. It is two because one may go on `stop` or `remember`."""
_ALLOWED_WHEN_SPENT = ("stop", *TASK_TOOL_NAMES)


class PilotLoop:
    def __init__(self, runner: TurnRunner, dialogue: Dialogue, plans: bool) -> None:
        self._runner, self._dialogue, self._plans = runner, dialogue, plans
        self._last_turns = 0
        self._outcome: RunOutcome | None = None

    async def run(self) -> RunOutcome:
        runner, dialogue = self._runner, self._dialogue
        while dialogue.calls < dialogue.max_calls:
            # The model hears of a broken plan or an empty reply before the stepper may act.
            task_stepper = None if dialogue.plan.broken or dialogue.empty_replies else runner.task_stepper
            if task_stepper and (outcome := await self._run(StepperCalls(task_stepper))):
                return outcome
            if spent := rules.spent(runner.state):
                if self._last_turns >= LAST_TURNS:
                    return RunOutcome("budget", spent)
                self._last_turns += 1
            plan = await dialogue.ask(spent)
            runner.mark_state_stale()
            if outcome := await self._run(plan):
                return outcome
            if dialogue.empty_replies >= MAX_EMPTY_REPLIES:
                return RunOutcome("error", f"the model made no tool call in {MAX_EMPTY_REPLIES} replies running")
        return RunOutcome("budget", f"the task's {dialogue.max_calls} model calls are spent")

    async def _run(self, source: CallSource) -> RunOutcome | None:
        """Run a source's calls. If the run goes on, tell the model and the record why the source broke."""
        runner = self._runner
        await runner.run(source, self._veto, self._review)
        if self._outcome:
            return self._outcome
        if source.surprise:
            self._dialogue.surprise = source.surprise
            runner.events.note(f"surprise: {source.surprise}")
        if source.broken and source.left:
            runner.events.emit(PlanBrokenRow(step=runner.steps, why=source.broken, dropped=list(map(str, source.left))))
        return None

    def _veto(self, source: CallSource, call: ToolCall) -> str | None:
        if call.name not in _ALLOWED_WHEN_SPENT and (spent := rules.spent(self._runner.state)):
            if self._last_turns:
                self._outcome = RunOutcome("budget", spent)
            return spent
        return prompt.ONE_CALL if isinstance(source, Plan) and source.finished and not self._plans else None

    async def _review(self, source: CallSource, finished: FinishedCall) -> str | None:
        if outcome := rules.outcome(finished):
            self._outcome = outcome
            return "the run is over"
        warning = await self._runner.adviser.warning(finished)
        self._dialogue.tell(finished, warning)
        return f"there is a warning about the result of {finished.call.name}" if warning else None
