"""One run. A turn goes to the next planned call, else to the stepper, else to the model."""

from pilot.runtime import prompt, rules
from pilot.runtime.dialogue import Dialogue
from pilot.runtime.rules import RunOutcome
from pilot.runtime.turns import Plan, TurnRunner
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES

MAX_EMPTY_REPLIES = 3
LAST_TURNS = 2
"""Model calls once the steps or minutes are spent: one of them may go on `stop` or `remember`."""
_FREE = ("stop", *TASK_TOOL_NAMES)


class Loop:
    def __init__(self, runner: TurnRunner, dialogue: Dialogue, plans: bool) -> None:
        self._runner, self._dialogue, self._plans = runner, dialogue, plans
        self._last_turns = 0

    async def run(self) -> RunOutcome:
        while (ending := await self._turn()) is None:
            pass
        return ending

    async def _turn(self) -> RunOutcome | None:
        runner, dialogue = self._runner, self._dialogue
        plan, spent = dialogue.plan, rules.spent(runner.state)
        if plan.going:
            return await self._planned_turn(plan, spent)
        if dialogue.empty_replies >= MAX_EMPTY_REPLIES:
            return RunOutcome("error", f"the model made no tool call in {MAX_EMPTY_REPLIES} replies running")
        if dialogue.calls >= dialogue.max_calls:
            return RunOutcome("budget", f"the task's {dialogue.max_calls} model calls are spent")
        if spent and self._last_turns >= LAST_TURNS:
            return RunOutcome("budget", spent)
        stepping = None if spent or dialogue.pressing else runner.stepping
        if stepping and (call := await stepping.next_call(runner.state, runner.steps)):
            return await self._advance(Plan([call]))
        self._last_turns += bool(spent)
        await dialogue.ask(spent)
        await runner.recheck(dialogue.plan)
        self._review(dialogue.plan)
        return None

    async def _planned_turn(self, plan: Plan, spent: str | None) -> RunOutcome | None:
        if spent and plan.left[0].name not in _FREE:
            if self._last_turns:
                return RunOutcome("budget", spent)
            plan.broken = spent
        elif plan.finished and not self._plans:
            plan.broken = prompt.ONE_CALL
        else:
            return await self._advance(plan)
        self._review(plan)
        return None

    async def _advance(self, plan: Plan) -> RunOutcome | None:
        runner, dialogue = self._runner, self._dialogue
        finished = await runner.advance(plan)
        if finished and (ending := rules.ending(finished)):
            return ending
        if finished:
            warning = await runner.adviser.warning(finished)
            dialogue.tell(finished, warning)
            if warning:
                plan.broken = plan.broken or f"there is a warning about the result of {finished.call.name}"
        self._review(plan)
        return None

    def _review(self, plan: Plan) -> None:
        """Tell the model and the record of a plan that has just broken."""
        events = self._runner.events
        if plan.surprise:
            self._dialogue.surprise = plan.surprise
            events.note(f"surprise: {plan.surprise}")
        if plan.broken and plan.left:
            events.emit("plan_broken", step=self._runner.steps, why=plan.broken, dropped=list(map(str, plan.left)))
