"""The stepper over one task. Nothing here raises on a decider's account, and no call is sent from here."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import anyio
from anyio.abc import TaskGroup

from pilot.common.calls import FinishedCall, ToolCall
from pilot.common.price import Usage
from pilot.deciders.decider import COOLDOWN_S, Decider, DeciderResult
from pilot.deciders.interface import ESCALATE, Questions
from pilot.deciders.learned import Learner
from pilot.records.events import Events
from pilot.stepper.choices import ChoiceSet, limit_choices
from pilot.stepper.gates import Streak
from pilot.stepper.questions import FittedState, TaskHistory, questions
from pilot.stepper.turn import StepperTurn
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.contract.results import State

StepperMode = Literal["on", "shadow"]

_WORTH_SAYING_S = 2


class TaskStepper:
    def __init__(
        self,
        decider: Decider,
        mode: StepperMode,
        menu: ChoiceSet,
        story: TaskHistory,
        learner: Learner | None,
        state: State,
        events: Events,
        background: TaskGroup,
    ) -> None:
        self._decider, self._mode, self._menu, self._story, self._learner = decider, mode, menu, story, learner
        self._state, self._events, self._background = state, events, background
        self.taken = 0
        self._turn: StepperTurn | None = None
        self._streak = Streak()
        self._untold: list[FinishedCall] = []
        self._out: dict[anyio.CancelScope, anyio.Event] = {}
        self._totals: dict[str, Any] = {"asked": 0, "errors": 0, "latency_s": 0.0, "cost_usd": 0.0}
        self._usage = Usage()
        self._estimated = self._said_resting = False

    @property
    def why(self) -> str:
        """Why the last turn was handed back."""
        return self._turn.why if self._turn else ""

    async def next_call(self, state: State, step: int) -> ToolCall | None:
        """The stepper's call, or None for the model's turn. An answer that cannot be acted on is never waited for."""
        self._state = state
        offer, dropped = limit_choices(self._menu.offer(state), self._decider.entry.most_options - 1)
        self._turn = turn = StepperTurn(self._turn.number + 1 if self._turn else 1, step, offer, self._streak, dropped)
        self._streak = Streak()
        if not turn.worth_asking:
            turn.gate = "not_offered"
        elif self._learner:
            self._recall(turn, self._learner)
        elif not await self._put(turn):
            return None
        self._record(turn)
        if self._mode == "shadow" or turn.gate != "taken" or turn.chosen is None:
            return None
        self.taken += 1
        self._streak = Streak(turn.streak.length + 1, str(turn.chosen.call))
        return replace(turn.chosen.call, id=f"decision-{self.taken}")

    def add_model_reply(
        self, calls: Sequence[ToolCall], *, latency_s: float, usage: Usage, cost_usd: float | None
    ) -> None:
        """The model has replied."""
        if (turn := self._turn) and turn.model is None and (self._mode == "shadow" or turn.gate != "taken"):
            turn.heard(calls, self._menu, llm_latency_s=latency_s, llm_usage=usage.row(), llm_cost_usd=cost_usd)
            self._compare(turn)

    def add_result(self, finished: FinishedCall) -> None:
        """A call has been answered, whoever chose it."""
        if finished.call.source == "decision":
            self._untold.append(finished)
        else:
            self._streak = Streak()
        if self._learner:
            label = self._menu.label(finished.call)
            self._learner.ran(self._state, finished, label or ESCALATE, choice=bool(label))
        self._story.add(finished)
        self._state = finished.result.state

    def report_for_model(self) -> str | None:
        """What the stepper has done since the model was last told. The model's own history holds none of it."""
        untold, self._untold = self._untold, []
        heading = "While you were not asked, the stepper chose these (newest last):"
        return "\n".join([heading, *(f"- {finished}" for finished in untold)]) if untold else None

    async def wait_for_pending(self, outcome: str) -> None:
        """Give the shadow answers that are still out one more timeout. Cancelling this gives them up."""
        limit_s = self._decider.timeout_s if self._mode == "shadow" and outcome not in ("aborted", "error") else 0
        try:
            if self._out and limit_s > _WORTH_SAYING_S:
                self._events.note(f"the task is over; waiting up to {limit_s:g} s for the decider's last answers")
            with anyio.move_on_after(limit_s):
                await self._all_in()
        finally:
            for scope in self._out:
                scope.cancel()

    async def finish(self, outcome: str) -> None:
        """Record the answers that are still out, and store what was learned."""
        if not all(scope.cancel_called for scope in self._out):
            await self.wait_for_pending(outcome)
        await self._all_in()
        if self._learner:
            try:
                await anyio.to_thread.run_sync(self._learner.finish, outcome == "success")
            except QuackdError as error:
                self._events.note(f"nothing was learned from this run: {error}")

    def summary(self) -> dict[str, Any]:
        """The `decision` block of a run's summary."""
        identity = self._decider.identity()
        return {
            "mode": self._mode,
            "llm": identity.pop("name"),
            **identity,
            **self._totals,
            "latency_s": round(self._totals["latency_s"], 6),
            "taken": self.taken,
            "usage": self._usage.row(),
            "cost_estimated": self._estimated,
            "price": self._decider.price.row(),
        }

    async def _all_in(self) -> None:
        for ended in list(self._out.values()):
            await ended.wait()

    def _recall(self, turn: StepperTurn, learner: Learner) -> None:
        began = time.perf_counter()
        turn.recalled(learner.recall(self._state), time.perf_counter() - began)
        if turn.gate == "taken" and self._mode == "on" and learner.audit_due:
            turn.gate = "shadow_only"
        self._totals["asked"] += 1
        self._totals["latency_s"] += turn.figures["latency_s"]

    async def _put(self, turn: StepperTurn) -> bool:
        """Put the turn to the decider. False if the answer will come later, beside the model's."""
        asked = questions({label: choice.description for label, choice in turn.offer.items()})
        told = self._story.tell(self._state, asked, self._decider.entry.context_tokens)
        turn.told(told)
        if not told.fits:
            turn.gate = "state_too_large"
        elif self._decider.resting:
            turn.gate = "rested"
        elif self._mode == "shadow" or self._decider.failing:
            # After its rest a decider must answer once in time before the run waits for it again.
            turn.figures["beside"] = True
            ahead = next(reversed(self._out.values()), None) if self._decider.entry.one_at_a_time else None
            self._out[scope := anyio.CancelScope()] = anyio.Event()
            self._background.start_soon(self._ask_beside, turn, told, asked, scope, ahead)
            return False
        else:
            self._charge(turn, await self._decider.ask(told.state, asked))
        return True

    async def _ask_beside(
        self,
        turn: StepperTurn,
        told: FittedState,
        asked: Questions,
        scope: anyio.CancelScope,
        ahead: anyio.Event | None,
    ) -> None:
        began = None
        try:
            with scope:
                if ahead:
                    await ahead.wait()
                if not (self._decider.resting or scope.cancel_called):
                    began = time.monotonic()
                    self._charge(turn, await self._decider.ask(told.state, asked))
            if turn.gate is None and began is not None:
                late = "the run ended before the decider answered"
                self._charge(turn, self._decider.charged(told.state, asked, time.monotonic() - began, None, late))
            elif turn.gate is None:
                turn.gate = "rested"
            elif turn.gate == "taken" and self._mode == "on":
                turn.gate = "shadow_only"
            self._record(turn)
            self._compare(turn)
        finally:
            self._out.pop(scope).set()

    def _charge(self, turn: StepperTurn, asked: DeciderResult) -> None:
        turn.answered(asked)
        self._usage += asked.usage
        self._estimated |= asked.estimated
        spent = {"asked": 1, "errors": bool(asked.error), "latency_s": asked.latency_s, "cost_usd": asked.cost_usd}
        for name, amount in spent.items():
            self._totals[name] += amount

    def _record(self, turn: StepperTurn) -> None:
        entry = self._decider.entry
        self._events.emit("decision", mode=self._mode, llm=entry.name, model=self._decider.model, **turn.row())
        if turn.gate == "error" and self._decider.resting and not self._said_resting:
            self._said_resting = True
            self._events.note(f"{entry.name} keeps failing ({turn.why}); it rests for {COOLDOWN_S} s between tries")

    def _compare(self, turn: StepperTurn) -> None:
        """Write the two answers side by side, once both are in."""
        if turn.gate is None or turn.model is None:
            return
        if self._mode == "shadow":
            self._events.emit("decision_shadow", **turn.comparison())
        elif turn.opinion:
            self._events.emit("decision_check", **turn.comparison())
