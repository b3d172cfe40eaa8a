"""A running program as a source of calls. Its tool calls go to the runner, and its own functions are answered here."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import anyio

from pilot.common.calls import FinishedCall, ProgramLine, ToolCall
from pilot.programs import checks
from pilot.programs.functions import Function, is_own
from pilot.programs.messages import FunctionCall, ProgramExit
from pilot.programs.readings import Readings
from pilot.programs.sandbox import Sandbox
from pilot.runtime import prompt, rules
from pilot.runtime.sources import CallSource
from quackd_mcp.common.text import clip
from quackd_mcp.contract.results import Gate, Result, State
from quackd_mcp.contract.transcript import CheckRow, ChooseRow, PrintRow
from quackd_mcp.contract.verbs import ASK_PERSON
from quackd_mcp.contract.verify import READING_FUNCTIONS

if TYPE_CHECKING:
    from pilot.runtime.turns import TurnRunner

MAX_WAIT_S = 600
MAX_OPTIONS = 100
CATCHABLE_GATES = ("params", "precondition", "failed")
_POLL_S = 0.05
_LOGGED_LINES = 24


class ProgramQuestion(NamedTuple):
    """A `choose` that waits for the model."""

    text: str
    options: Mapping[str, Any]
    """Each option, by the text that stands for it."""


class _Break(Exception):
    """Ends the program. It never reaches the sandbox, so no program can catch it."""

    def __init__(self, why: str, gate: Gate = "stopped") -> None:
        super().__init__(why)
        self.gate = gate


class _Pause(Exception):
    """The call that the program waits on will be taken up again by `resume`."""


def _end_unless_catchable(reading: Result) -> None:
    if reading.gate and reading.gate not in CATCHABLE_GATES:
        raise _Break(f"a reading was refused: {reading.summary}", reading.gate)


class ProgramCalls(CallSource):
    def __init__(
        self,
        runner: "TurnRunner",
        code: str,
        functions: Mapping[str, Function],
        inputs: Mapping[str, Any],
        out_of_time: Callable[[], bool],
    ) -> None:
        super().__init__()
        self.code, self._runner, self._functions, self._out_of_time = code, runner, functions, out_of_time
        self._sandbox = Sandbox(code, functions, inputs)
        self._readings = Readings(runner.robot, self._take_state, _end_unless_catchable)
        self._waiting: FunctionCall | None = None
        self._reply: object = None
        self._stops = runner.state.stops or 0
        self._dry = False
        self._paused_state: State | None = None
        self._motions: int | None = None
        """The server's count of motions when the program paused."""
        self._began_s: float | None = None
        self._wake_s: float | None = None
        self._skipped_s = 0.0
        self.ended_task = False
        self.line: int | None = None
        self.gate: Gate = "stopped"
        """How it broke, once `broken` is set."""
        self.question: ProgramQuestion | None = None
        self.log: deque[str] = deque(maxlen=_LOGGED_LINES)
        """What it has done since it began or was resumed, for the model."""

    @property
    def paused(self) -> bool:
        return self._paused_state is not None

    def close(self) -> None:
        self._sandbox.close()

    def resume(self, answer: str | None) -> None:
        """`answer` must be an option of `question`, if there is one. The runner's state must be fresh."""
        assert self._paused_state, "the program is not paused"
        self.broken = self.surprise = rules.surprise(self._paused_state, self._runner.state, grips=False)
        if not self.broken and self._runner.state.motions != self._motions:
            self.broken = self.surprise = "somebody else moved the robot while the program was paused"
        self._paused_state, self.finished = None, []
        self.log.clear()
        if self.question and answer is not None and not self.broken:
            self._reply, self._waiting = self._chosen(self.question, answer, "model"), None
        self.question = None

    def interruption(self, state: State) -> str | None:
        """Why the program may not go on. The count of stops shows even one that came between two calls."""
        if state.halted:
            return f"halted by {state.halted}"
        return "stop was called" if (state.stops or 0) != self._stops else None

    async def next_call(self, state: State, step: int) -> ToolCall | None:
        try:
            while not self.ended_task and (call := self._waiting or await self._advance()):
                if why := self.interruption(self._runner.state):
                    raise _Break(why)
                if self._out_of_time():
                    raise _Pause
                function = self._functions[call.name]
                try:
                    if not is_own(function):
                        return self._tool_call(call, function.bind(call))
                    self._reply = await self._serve(call.name, function.bind(call))
                except (RuntimeError, TypeError, ValueError) as error:
                    self._reply = error
                self._waiting = None
        except _Pause:
            self._motions = (await self._runner.robot.state()).motions
            self._paused_state = self._runner.state
        except _Break as broken:
            self.broken, self.gate = str(broken), broken.gate
        return None

    def receive(self, finished: FinishedCall) -> str | None:
        call, result = finished.call, finished.result
        self._waiting = None
        self._stops += call.name == "stop"
        self._dry |= result.gate == "dry_run"
        self.ended_task = rules.ends_task(finished)
        self._note(f"{clip(str(call), 160)}: {clip(prompt.answer(finished), 600)}")
        if result.gate in CATCHABLE_GATES:
            self._reply = RuntimeError(f"{call.name} did not succeed: {result.summary}")
        elif result.gate not in (None, "dry_run"):
            self.gate = result.gate or "failed"
            return f"{rules.setback(finished)}: {result.summary}"
        elif call.name == ASK_PERSON:
            self._reply = (result.data or {}).get("answer", "")
        else:
            self._reply = {"gate": None, "data": {}} | result.wire()
        return None

    async def _advance(self) -> FunctionCall | None:
        """Run the code up to its next call. None means that it has run to its end."""
        event = await self._sandbox.advance(self._reply)
        if printed := self._sandbox.take_printed().rstrip():
            self._runner.events.emit(PrintRow(step=self._runner.steps, text=printed))
            self.log.append(f"printed: {printed}")
        self.line = event.line
        if isinstance(event, ProgramExit):
            if event.error:
                raise _Break(event.error, "failed" if event.started else "params")
            return None
        self._waiting = event
        return event

    def _tool_call(self, call: FunctionCall, arguments: Mapping[str, Any]) -> ToolCall:
        if call.name == "declare_success" and self._dry:
            raise _Break("declare_success was not sent, since this is a dry run and nothing moved", "failed")
        if call.name == "declare_success" and not self._runner.success_is_checked():
            why = "no check has passed since the last motion; call check(condition, claim) on a reading first"
            raise _Break(f"declare_success was not sent, because {why}", "failed")
        return ToolCall(call.name, arguments, "program", program=ProgramLine(self.code, call.line, self._stops))

    async def _serve(self, name: str, arguments: Mapping[str, Any]) -> object:
        if arguments.keys() != self._functions[name].parameters.keys():
            raise TypeError(f"{name} is called as {self._functions[name].signature()}")
        if name in READING_FUNCTIONS:
            return await getattr(self._readings, name)(**arguments)
        own: dict[str, Callable[..., Any]] = {
            "wait": self._wait,
            "now": self._now,
            "check": self._check,
            "choose": self._choose,
        }
        return await own[name](**arguments)

    def _take_state(self, state: State) -> None:
        self.surprise = self._runner.take_state(state)
        if why := self.interruption(state) or self.surprise:
            raise _Break(why)

    async def _now(self) -> float:
        if (clock_s := (await self._readings.read_state()).clock_s) is None:
            raise _Break("the server does not give its clock; run the same release at both ends", "failed")
        self._began_s = clock_s if self._began_s is None else self._began_s
        return clock_s - self._began_s + self._skipped_s

    async def _wait(self, seconds: float) -> None:
        if not isinstance(seconds, int | float) or not 0 <= seconds <= MAX_WAIT_S:
            raise ValueError(f"wait takes 0 to {MAX_WAIT_S} seconds")
        now_s = await self._now()
        wake_s = self._wake_s = now_s + seconds if self._wake_s is None else self._wake_s
        while now_s < wake_s:
            if why := self._runner.state.aborted or rules.minutes_spent(self._runner.state):
                raise _Break(why, "abort_when" if self._runner.state.aborted else "budget")
            if self._out_of_time():
                raise _Pause
            await anyio.sleep(min(_POLL_S, wake_s - now_s))
            before_s, now_s = now_s, await self._now()
            if now_s == before_s:
                # A mock's clock runs only while it moves, so its waits take no time, as its motions do.
                self._skipped_s += wake_s - now_s
                break
        self._wake_s = None

    async def _check(self, condition: object, claim: str) -> None:
        if not isinstance(claim, str):
            raise TypeError("check takes the condition first, and then the claim as text")
        claim, readings = clip(claim, 300), self._readings.take_recent()
        passed = checks.passes(condition)
        if passed and self._waiting and checks.is_constant(self._waiting.text):
            self._note(f"check ignored, since a constant tests nothing: {claim}")
            return
        if excused := self._dry and not passed:
            passed, readings = None, ["nothing moves in a dry run"]
        row = CheckRow(step=self._runner.steps, by="program", claim=claim, passed=passed, readings=readings)
        row.line = self.line
        self._runner.events.emit(row)
        self._runner.checked = bool(passed)
        if not (passed or excused):
            raise _Break(f"the check failed: {claim}" + (f" ({'; '.join(readings)})" if readings else ""), "failed")
        self._note(f"check {'skipped in this dry run' if excused else 'passed'}: {claim}")

    async def _choose(self, question: str, options: object) -> object:
        listed = list(options) if isinstance(options, list | dict) else []
        if not (isinstance(question, str) and question.strip() and 1 <= len(listed) <= MAX_OPTIONS):
            raise ValueError(f"choose takes a question and a list of 1 to {MAX_OPTIONS} options")
        asked = ProgramQuestion(question, {str(option): option for option in listed})
        if len(asked.options) == 1:
            return listed[0]
        runner = self._runner
        if runner.task_stepper:
            answer = await runner.task_stepper.choose(question, list(asked.options), runner.state, runner.steps)
            if answer is not None:
                return self._chosen(asked, answer, "stepper")
        self.question = asked
        raise _Pause

    def _chosen(self, question: ProgramQuestion, answer: str, by: Literal["stepper", "model"]) -> object:
        runner, options = self._runner, list(question.options)
        runner.events.emit(
            ChooseRow(step=runner.steps, question=question.text, options=options, answer=answer, by=by, line=self.line)
        )
        if runner.task_stepper:
            runner.task_stepper.add_answer(answer, by_model=by == "model")
        self._note(f"the {by} chose {clip(answer, 100)}: {clip(question.text, 200)}")
        return question.options[answer]

    def _note(self, text: str) -> None:
        self.log.append(f"line {self.line}: {text}")
