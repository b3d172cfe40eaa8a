"""The one runner of turns, for the pilot and the relay. A turn is one call and its result."""

import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field

import anyio
from mcp import types
from mcp.shared.dispatcher import ProgressFnT

from pilot.client.robot import Robot, result_of
from pilot.common.calls import FinishedCall, ToolCall
from pilot.programs import verify
from pilot.records.events import Events
from pilot.records.rows import CallRecorder
from pilot.runtime import rules
from pilot.runtime.adviser import Adviser
from pilot.runtime.program import ProgramCalls
from pilot.runtime.program_tools import ProgramTools
from pilot.runtime.sources import CallSource
from pilot.stepper.task_stepper import TaskStepper
from quackd_mcp.contract import wire
from quackd_mcp.contract.results import Result, State
from quackd_mcp.contract.transcript import CheckedBy
from quackd_mcp.contract.verbs import ASK_PERSON, TASK_TOOL_NAMES, VerbClass, canonical

Veto = Callable[[CallSource, ToolCall], str | None]
Review = Callable[[CallSource, FinishedCall], Awaitable[str | None]]

DROPPED = "the connection to the robot dropped and came back, and the state was read again"
_APPROVAL_POLL_S = 0.5
_STALE_S = 1.0
"""After a wait this long, as for a slow decider, the state is read again before a call is sent."""


@dataclass
class TurnRunner:
    robot: Robot
    state: State
    """The newest state that the server reported."""
    events: Events
    withheld: Collection[str] = ()
    """The robot's tools that no source may call."""
    task_stepper: TaskStepper | None = None
    adviser: Adviser = field(default_factory=Adviser)
    approval_s: float = 0
    """How long a call may wait for a person's answer in the console."""
    time_left_s: Callable[[], float] | None = None
    """How long a chat host will still wait. The server ends a motion that would outlast it."""
    steps: int = 0
    in_flight: bool = False
    """Whether a call has been sent and not answered."""
    pictures: list[types.ImageContent] = field(default_factory=list)
    """The pictures of the last result that had any."""
    verify: Sequence[str] = ()
    """The task's expressions, all of which must hold before `declare_success` is sent."""
    checked: bool = False
    """Whether a program's check has passed since the last motion or surprise."""
    checked_by: CheckedBy | None = None
    """What the last declared success rested on."""
    calls: int = 0
    """How many calls it has made."""
    motions: int = 0
    """How many motions have succeeded."""

    def __post_init__(self) -> None:
        self._tools = {tool.name: tool.meta or {} for tool in self.robot.tools}
        self._seen_at = time.monotonic()
        self.programs = ProgramTools(self)

    async def run(self, source: CallSource, veto: Veto, review: Review, progress: ProgressFnT | None = None) -> None:
        """Run a source's calls until it has no more, or breaks.

        The caller adds its own rules with `veto`, which sees each call before it is sent, and `review`, which sees each
        result. Either breaks the source by returning a reason.
        """

        async def run_program(program: ProgramCalls) -> None:
            await self.run(program, veto, review, progress)

        while not source.broken and (call := await source.next_call(self.state, self.steps)):
            unmet = await self.unverified() if call.name == "declare_success" else None
            # Giving up is right whatever has changed, so it never waits for a reading.
            if self._state_is_stale and call.name not in ("stop", "declare_failure"):
                source.surprise = self.take_state(await self.robot.state())
            # Nothing is awaited between the veto and the call, so a stop either is seen here or follows the call.
            source.broken = source.surprise or source.interruption(self.state) or veto(source, call)
            if source.broken:
                source.left.insert(0, call)
                return
            before, planned = self.state, call.source == "agent" and bool(source.finished)
            if call.name in self.programs.names and call.name not in self._tools:
                finished = await self.programs.answer(call, run_program)
                # The program has already met any surprise among its own calls.
                before = self.state
            else:
                finished = await self._call(call, planned, progress, unmet)
            source.finished.append(finished)
            if self.robot.dropped:
                await self.read_state()
            source.surprise = self._surprise(before, self._tools.get(canonical(call.name), {}).get(wire.GRIPS, False))
            setback, objection = source.receive(finished), await review(source, finished)
            source.broken = _joined(setback, source.surprise) or objection
            if self.programs.paused and call.name in self.programs.names:
                source.broken = source.broken or "the program is paused"

    async def unverified(self) -> Result | None:
        """Evaluate and record the task's `verify`. Returns the refusal of `declare_success`, unless all of it holds."""
        checks = [await verify.evaluate(expression, self.robot, self.steps) for expression in self.verify]
        for row in checks:
            self.events.emit(row)
        if checks:
            # A stop or a surprise may have come meanwhile.
            self.mark_state_stale()
        why = verify.unmet(checks)
        return Result(ok=False, gate="precondition", summary=why, state=self.state) if why else None

    def success_is_checked(self) -> bool:
        return self._success_rests_on() != "model"

    def _success_rests_on(self) -> CheckedBy:
        # A paused program has checked only the part of the task that it has done.
        return "task" if self.verify else "program" if self.checked and not self.programs.paused else "model"

    def _voids_check(self, call: ToolCall) -> bool:
        name = canonical(call.name)
        return name in self._tools and not self.only_reads(call) and name not in ("stop", "assess_task")

    def only_reads(self, call: ToolCall) -> bool:
        name = canonical(call.name)
        return name in ("remember", ASK_PERSON) or self._tools.get(name, {}).get(wire.CLASS) == VerbClass.READ

    def take_state(self, state: State) -> str | None:
        """Take in a state that was read between two calls, and return what is surprising in it."""
        before, self.state, self._seen_at = self.state, state, time.monotonic()
        return self._surprise(before, grips=False)

    async def read_state(self) -> None:
        self.state, self._seen_at = await self.robot.state(), time.monotonic()

    def mark_state_stale(self) -> None:
        """Have the state read again before the next call, however recent it is."""
        self._seen_at = float("-inf")

    @property
    def _state_is_stale(self) -> bool:
        return self.robot.dropped or time.monotonic() > self._seen_at + _STALE_S

    def _surprise(self, before: State, grips: bool) -> str | None:
        dropped, self.robot.dropped = self.robot.dropped, False
        surprise = _joined(DROPPED if dropped else None, rules.surprise(before, self.state, grips))
        self.checked &= not surprise
        return surprise

    def track(self, finished: FinishedCall) -> None:
        """Keep the state, the step count and the stepper up to date with a result, whoever made the call."""
        self.state, self._seen_at = finished.result.state, time.monotonic()
        if self.state.task:
            self.steps = self.state.task.steps
        call, result = finished.call, finished.result
        if call.name == "declare_success" and result.ok:
            self.checked_by = self._success_rests_on()
        if self._voids_check(call):
            self.motions += result.ok and call.name not in TASK_TOOL_NAMES
            self.checked = False
        self.programs.track(finished)
        if self.task_stepper:
            self.task_stepper.add_result(finished)

    def track_cut_short(self, call: ToolCall) -> None:
        """Allow for a call that got no result, and may have moved the robot all the same."""
        if not self.only_reads(call):
            self.checked = False
            self.programs.close()

    async def _call(
        self, call: ToolCall, planned: bool, progress: ProgressFnT | None, unmet: Result | None
    ) -> FinishedCall:
        recorder = CallRecorder(self.events, call, self.steps, planned, self.robot.person_wait)
        known = [name for name in (*self._tools, *self.adviser.own_tools) if name not in self.withheld]
        try:
            # stop gets through whatever its arguments are.
            sent = ToolCall("stop", program=call.program) if call.name == "stop" else call
            refusal = unmet.model_copy(update={"state": self.state}) if unmet else None
            result = refusal or rules.unsendable(sent, known, self.state) or await self._answer(sent, progress)
        except BaseException:
            recorder.cut_short()
            self.track_cut_short(call)
            raise
        recorder.finished(result)
        self.calls += 1
        self.track(finished := FinishedCall(call, result))
        return finished

    async def _answer(self, call: ToolCall, progress: ProgressFnT | None) -> Result:
        if canonical(call.name) not in self._tools:
            return await self.adviser.serve(call, await self.robot.state())
        result = await self._send(call, progress)
        if self.approval_s and _waiting(result):
            self.events.note(f"{call.name} waits up to {self.approval_s:g} s for `quackd approve` or the console")
            deadline = anyio.current_time() + self.approval_s
            while _waiting(result) and anyio.current_time() < deadline:
                with self.robot.person_wait.running():
                    await anyio.sleep(_APPROVAL_POLL_S)
                result = await self._send(call, progress)
        return result

    async def _send(self, call: ToolCall, progress: ProgressFnT | None) -> Result:
        self.in_flight = True
        meta = _meta(call) | ({wire.TIME_LEFT: round(self.time_left_s(), 1)} if self.time_left_s else {})
        # A decider in shadow mode may answer during a motion, and a slow write of its row would delay the heartbeats.
        with self.events.held():
            reply = await self.robot.send(call.name, call.arguments, progress, meta)
            self.in_flight = False
        self.pictures = [part for part in reply.content if isinstance(part, types.ImageContent)] or self.pictures
        return result_of(reply)


def _meta(call: ToolCall) -> dict[str, object]:
    if (at := call.program) is None:
        return {}
    return {wire.PROGRAM: {"code": at.code, "line": at.line}, wire.STOPS: at.stops}


def _waiting(result: Result) -> bool:
    return not result.ok and bool((result.data or {}).get("waiting"))


def _joined(*reasons: str | None) -> str | None:
    return "; ".join(filter(None, reasons)) or None
