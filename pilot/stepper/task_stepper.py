"""The stepper's work during one task. It only proposes calls, and never raises because a decider failed."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import anyio
from anyio.abc import TaskGroup

from pilot.common.calls import FinishedCall, ToolCall
from pilot.common.price import Usage
from pilot.deciders.decider import COOLDOWN_S, Decider, DeciderResult
from pilot.deciders.interface import ESCALATE, Proposal
from pilot.deciders.learned import Asked, Learner, Prediction
from pilot.programs.tools import RUN_ROUTINE
from pilot.records.events import Events
from pilot.stepper.choices import ChoiceSet, limit_choices
from pilot.stepper.gates import FLOORS, Floors, Streak
from pilot.stepper.questions import TaskHistory
from pilot.stepper.turn import ChooseTurn, StepperTurn, option_choices
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.contract.results import State
from quackd_mcp.contract.routines import Routine
from quackd_mcp.contract.transcript import ComparisonRow, DecisionRow, ShadowRow

StepperMode = Literal["on", "shadow"]

_NOTE_WAIT_ABOVE_S = 2


@dataclass
class TaskStepper:
    _decider: Decider
    _mode: StepperMode
    _choices: ChoiceSet
    _history: TaskHistory
    _learner: Learner | None
    _state: State
    _events: Events
    _background: TaskGroup
    floors: Floors = field(default_factory=lambda: FLOORS)

    def __post_init__(self) -> None:
        self.taken = 0
        self.routines: list[Routine] = []
        """The approved routines that it may choose."""
        self.audits = True
        """Whether there is a model for `learned` to be checked against now and then."""
        self._last_in_program: FinishedCall | None = None
        self._asked: Asked | None = None
        self._anything_ran = False
        self._turn: StepperTurn | None = None
        self._streak = Streak()
        self._unreported: list[FinishedCall] = []
        self._pending: dict[anyio.CancelScope, anyio.Event] = {}
        self._totals: dict[str, Any] = {"asked": 0, "errors": 0, "latency_s": 0.0, "cost_usd": 0.0}
        self._usage = Usage()
        self._estimated = self._noted_cooldown = False

    @property
    def why(self) -> str:
        """Why the last turn went to the model."""
        return self._turn.why if self._turn else ""

    def offer_routines(self, routines: Sequence[Routine]) -> None:
        self.routines = [routine for routine in routines if routine.approved and routine.closed_arguments()]
        self._choices.set_routines(self.routines)

    async def next_call(self, state: State, step: int) -> ToolCall | None:
        """The stepper's call, or None if the turn is the model's. It waits only for an answer that it may act on."""
        self._state = state
        offer, dropped = limit_choices(self._choices.offer(state), self._decider.entry.most_options - 1)
        turn = StepperTurn(self._next_number, step, offer, self._streak, dropped, self.floors)
        self._streak = Streak()
        label = await self._take(turn, state, lambda learner: self._predict_call(turn, learner))
        if label is None:
            return None
        self._streak = Streak(turn.streak.length + 1, label)
        return replace(offer[label].call, id=f"decision-{self.taken}")

    async def choose(self, question: str, options: Sequence[str], state: State, step: int) -> str | None:
        """The answer to a program's `choose`, or None if it is the model's to give.

        The program does the repeating, so the gates on a streak of turns do not apply.
        """
        offer = option_choices(options) if len(options) < self._decider.entry.most_options else {}
        turn = ChooseTurn(self._next_number, step, offer, Streak(), [], self.floors, question=question)
        asked = Asked(question, options, state, self._last_in_program)
        self._asked = asked if offer else None
        return await self._take(turn, state, lambda learner: learner.predict_answer(asked))

    def add_answer(self, answer: str, *, by_model: bool) -> None:
        """Take in the answer that the last `choose` got."""
        if self._learner and self._asked:
            self._learner.add_answer(self._asked, answer, by_model=by_model)

    def add_model_reply(
        self, calls: Sequence[ToolCall], *, latency_s: float, usage: Usage, cost_usd: float | None
    ) -> None:
        """Compare the model's reply with what the decider proposed for the same turn."""
        if (turn := self._turn) and turn.model is None and (self._mode == "shadow" or turn.gate != "taken"):
            spent = {"llm_latency_s": latency_s, "llm_usage": usage.row(), "llm_cost_usd": cost_usd}
            turn.set_model_reply(calls, self._choices, **spent)
            self._compare(turn)

    def add_result(self, finished: FinishedCall) -> None:
        """Take in a finished call, whoever chose it."""
        self._history.add(finished)
        self._anything_ran = True
        if finished.call.source == "program":
            # Nobody chose this call now. The one that ran the program is what counts as a turn.
            self._last_in_program = finished
            return
        if finished.call.source == "decision":
            self._unreported.append(finished)
        else:
            self._streak = Streak()
        if self._learner:
            label = self._choices.label(finished.call)
            self._learner.add_result(self._state, finished, label or ESCALATE, choice=bool(label))
        self._state = finished.result.state

    def report_for_model(self) -> str | None:
        """List the stepper's calls since the last report, since the model's own history holds none of them."""
        unreported, self._unreported = self._unreported, []
        heading = "While you were not asked, the stepper chose these (newest last):"
        return "\n".join([heading, *(f"- {finished}" for finished in unreported)]) if unreported else None

    async def wait_for_pending(self, outcome: str) -> None:
        """Wait one more timeout for pending shadow answers. If this is cancelled, they are abandoned."""
        limit_s = self._decider.timeout_s if self._mode == "shadow" and outcome not in ("aborted", "error") else 0
        try:
            if self._pending and limit_s > _NOTE_WAIT_ABOVE_S:
                self._events.note(f"the task is over; waiting up to {limit_s:g} s for the decider's last answers")
            with anyio.move_on_after(limit_s):
                await self._join_pending()
        finally:
            for scope in self._pending:
                scope.cancel()

    async def finish(self, outcome: str) -> None:
        """Record the pending answers, and store what was learned."""
        if not all(scope.cancel_called for scope in self._pending):
            await self.wait_for_pending(outcome)
        await self._join_pending()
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

    async def _join_pending(self) -> None:
        for ended in list(self._pending.values()):
            await ended.wait()

    @property
    def _next_number(self) -> int:
        return self._turn.number + 1 if self._turn else 1

    async def _take(self, turn: StepperTurn, state: State, predict: Callable[[Learner], Prediction]) -> str | None:
        """Put a turn to the decider, and return its label if that may be acted on."""
        self._turn = turn
        if not turn.worth_asking:
            turn.gate = "not_offered"
        elif self._learner:
            self._predict(turn, self._learner, predict)
        elif not await self._ask(turn, state):
            return None
        self._record(turn)
        if self._mode == "shadow" or turn.gate != "taken" or turn.proposal is None:
            return None
        self.taken += 1
        return turn.proposal.choice

    def _predict_call(self, turn: StepperTurn, learner: Learner) -> Prediction:
        """A task begins with the newest routine that was saved from it and approved for it, if that needs no choice."""
        for routine in reversed(self.routines):
            label = self._choices.label(ToolCall(RUN_ROUTINE, {"name": routine.name}))
            if routine.task_digest == learner.task_digest and label in turn.offer and not self._anything_ran:
                return Prediction(Proposal(label, 1), audit_due=False)
        return Prediction(learner.predict(self._state), learner.audit_due)

    def _predict(self, turn: StepperTurn, learner: Learner, predict: Callable[[Learner], Prediction]) -> None:
        started = time.perf_counter()
        proposal, audit_due = predict(learner)
        turn.propose(proposal)
        turn.fields |= {"latency_s": round(time.perf_counter() - started, 6), "cost_usd": 0.0}
        if turn.gate == "taken" and self._mode == "on" and audit_due and self.audits:
            turn.gate = "shadow_only"
        self._totals["asked"] += 1
        self._totals["latency_s"] += turn.fields["latency_s"]

    async def _ask(self, turn: StepperTurn, state: State) -> bool:
        """Ask the decider about the turn. Return False if it will answer later, in the background."""
        fitted = self._history.fit(state, self._decider.max_state_chars(turn.questions))
        turn.set_state(fitted)
        if not fitted.fits:
            turn.gate = "state_too_large"
        elif self._decider.cooling_down:
            turn.gate = "rested"
        elif self._mode == "shadow" or self._decider.failing:
            # After a cooldown, a decider must answer once in the background before the run waits for it again.
            turn.fields["beside"] = True
            ahead = next(reversed(self._pending.values()), None) if self._decider.entry.one_at_a_time else None
            self._pending[scope := anyio.CancelScope()] = anyio.Event()
            self._background.start_soon(self._ask_in_background, turn, scope, ahead)
            return False
        else:
            self._add_answer(turn, await self._decider.ask(turn.state, turn.questions))
        return True

    async def _ask_in_background(self, turn: StepperTurn, scope: anyio.CancelScope, ahead: anyio.Event | None) -> None:
        started = None
        try:
            with scope:
                if ahead:
                    await ahead.wait()
                if not (self._decider.cooling_down or scope.cancel_called):
                    started = time.monotonic()
                    self._add_answer(turn, await self._decider.ask(turn.state, turn.questions))
            if turn.gate is None and started is not None:
                error, waited_s = "the run ended before the decider answered", time.monotonic() - started
                self._add_answer(turn, self._decider.priced(turn.state, turn.questions, waited_s, None, error))
            elif turn.gate is None:
                turn.gate = "rested"
            elif turn.gate == "taken" and self._mode == "on":
                turn.gate = "shadow_only"
            self._record(turn)
            self._compare(turn)
        finally:
            self._pending.pop(scope).set()

    def _add_answer(self, turn: StepperTurn, result: DeciderResult) -> None:
        turn.set_result(result)
        self._usage += result.usage
        self._estimated |= result.estimated
        spent = {"asked": 1, "errors": bool(result.error), "latency_s": result.latency_s, "cost_usd": result.cost_usd}
        for name, amount in spent.items():
            self._totals[name] += amount

    def _record(self, turn: StepperTurn) -> None:
        entry = self._decider.entry
        self._events.emit(DecisionRow(mode=self._mode, llm=entry.name, model=self._decider.model, **turn.row()))
        if turn.gate == "error" and self._decider.cooling_down and not self._noted_cooldown:
            self._noted_cooldown = True
            self._events.note(f"{entry.name} keeps failing ({turn.why}); it is tried again every {COOLDOWN_S} s")

    def _compare(self, turn: StepperTurn) -> None:
        """Record the decider's answer beside the model's, once both have arrived."""
        if turn.gate is None or turn.model is None:
            return
        if self._mode == "shadow":
            self._events.emit(ShadowRow(**turn.comparison()))
        elif turn.proposal:
            self._events.emit(ComparisonRow(**turn.comparison()))
