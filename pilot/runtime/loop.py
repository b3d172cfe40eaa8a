"""The pilot's loop. A turn goes to the next call of a program or a plan, else to the stepper, else to the model."""

from pilot.common.calls import FinishedCall, ToolCall
from pilot.programs.tools import PROGRAM_TOOL_NAMES
from pilot.runtime import prompt, rules
from pilot.runtime.dialogue import Dialogue
from pilot.runtime.rules import RunOutcome
from pilot.runtime.sources import CallSource, Plan, StepperCalls
from pilot.runtime.turns import TurnRunner
from quackd_mcp.contract.transcript import PlanBrokenRow
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES

MAX_EMPTY_REPLIES = 3
MAX_SAME_REFUSALS = 3
LAST_TURNS = 2
"""Model calls allowed once the steps or minutes are spent. It is two because one may go on `stop` or `remember`."""
_ALLOWED_WHEN_SPENT = ("stop", *TASK_TOOL_NAMES, *PROGRAM_TOOL_NAMES)


class PilotLoop:
    def __init__(self, runner: TurnRunner, dialogue: Dialogue, plans: bool) -> None:
        self._runner, self._dialogue, self._plans = runner, dialogue, plans
        self._last_turns = 0
        self._outcome: RunOutcome | None = None
        self._refusals: list[tuple[str, str | None, str]] = []

    async def run(self, start: ToolCall | None = None) -> RunOutcome:
        """`start` runs the operator's program or routine before anybody is asked."""
        runner, dialogue = self._runner, self._dialogue
        plan = Plan([start] if start else [])
        if outcome := await self._run(plan):
            return outcome
        if start and not dialogue.max_calls:
            return RunOutcome("failure", self._unfinished(plan))
        while dialogue.calls < dialogue.max_calls:
            # The model hears of a broken plan, an empty reply or a program's question before the stepper may act.
            waiting = plan.broken or dialogue.empty_replies or runner.programs.paused
            task_stepper = None if waiting else runner.task_stepper
            if task_stepper and (outcome := await self._run(StepperCalls(task_stepper))):
                return outcome
            if spent := rules.spent(runner.state):
                if self._last_turns >= LAST_TURNS:
                    return RunOutcome("budget", spent)
                self._last_turns += 1
            plan, motions = await dialogue.ask(spent), runner.motions
            runner.mark_state_stale()
            if outcome := await self._run(plan) or self._stuck(plan, moved=runner.motions > motions):
                return outcome
        return RunOutcome("budget", f"the task's {dialogue.max_calls} model calls are spent")

    def _unfinished(self, plan: Plan) -> str:
        """Why a program that had no model behind it did not end the task."""
        if paused := self._runner.programs.paused:
            return (
                f"Nobody answered the program's choose at line {paused.line}. "
                "Name a model with --llm, or a decider that is sure of the answer with --decision-llm."
            )
        if not plan.broken:
            return "The program ended without calling declare_success."
        if not plan.finished:
            return f"{plan.broken}."
        result = plan.finished[-1].result
        why = result.summary.partition("\n")[0]
        if result.gate == "confirm" and "waiting in the console" in why:
            return f"{why} The run is over, so run it again at a terminal, or with --wait-for-approval SECONDS."
        return why

    def _stuck(self, plan: Plan, moved: bool) -> RunOutcome | None:
        """The ending for a model that keeps making no call, or keeps meeting one refusal."""
        if self._dialogue.empty_replies >= MAX_EMPTY_REPLIES:
            said = [f"the model made no tool call in {MAX_EMPTY_REPLIES} replies running", self._dialogue.why_no_call]
            return RunOutcome("error", "; ".join(filter(None, said)))
        last = plan.finished[-1] if plan.finished and not moved else None
        # A program's own error is as sure to come again as a refusal is.
        tries = (None,) if last and last.call.name in PROGRAM_TOOL_NAMES else (None, "dry_run", "failed", "stopped")
        if last is None or last.result.gate in tries:
            self._refusals = []
            return None
        refusal = (last.call.name, last.result.gate, last.result.summary)
        self._refusals = [*self._refusals, refusal] if refusal in self._refusals else [refusal]
        if len(self._refusals) < MAX_SAME_REFUSALS:
            return None
        return RunOutcome("error", f"the model was refused the same way {MAX_SAME_REFUSALS} times running: {last}")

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
        # The call that ran a program is reviewed after the program's own, one of which may have ended the run.
        if outcome := self._outcome or rules.outcome(finished):
            self._outcome = outcome
            return "the run is over"
        warning = await self._runner.adviser.warning(finished)
        self._dialogue.tell(finished, warning)
        return f"there is a warning about the result of {finished.call.name}" if warning else None
