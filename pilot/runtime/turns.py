"""Running calls and plans on a robot, for the loop and the relay alike."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import anyio
from mcp import types
from mcp.shared.dispatcher import ProgressFnT

from pilot.client.robot import Robot, result_of
from pilot.common.calls import FinishedCall, ToolCall
from pilot.records.events import Events
from pilot.records.rows import CallRows
from pilot.runtime import rules
from pilot.runtime.adviser import Adviser
from pilot.stepper.task_stepper import TaskStepper
from quackd_mcp.contract import wire
from quackd_mcp.contract.results import Result, State
from quackd_mcp.contract.verbs import canonical

DROPPED = "the connection to the robot dropped and came back, and the state was read again"
_APPROVAL_POLL_S = 0.5
_STALE_S = 1.0
"""After a wait this long, as for a slow decider, the state is read again before a call is sent."""


@dataclass
class Plan:
    """The calls of one reply, and what came of them."""

    calls: Sequence[ToolCall]
    finished: list[FinishedCall] = field(default_factory=list)
    broken: str | None = None
    """Why the rest are dropped, or why the last result needs its author's eyes."""
    surprise: str | None = None

    @property
    def left(self) -> Sequence[ToolCall]:
        return self.calls[len(self.finished) :]

    @property
    def going(self) -> bool:
        return bool(self.left) and not self.broken


@dataclass
class TurnRunner:
    robot: Robot
    state: State
    """The newest."""
    events: Events
    withheld: Collection[str] = ()
    """The robot's tools that no plan may call."""
    stepping: TaskStepper | None = None
    adviser: Adviser = field(default_factory=Adviser)
    approval_s: float = 0
    """How long a call may wait for a person's answer in the console."""
    steps: int = 0
    in_flight: bool = False
    """Whether a call has been sent and not answered."""
    pictures: list[types.ImageContent] = field(default_factory=list)
    """From the last result that had any."""

    def __post_init__(self) -> None:
        self._tools = {tool.name: tool.meta or {} for tool in self.robot.tools}
        self._seen_at = time.monotonic()

    @property
    def known(self) -> list[str]:
        return [name for name in (*self._tools, *self.adviser.own_tools) if name not in self.withheld]

    async def advance(self, plan: Plan, progress: ProgressFnT | None = None) -> FinishedCall | None:
        """Run the plan's next call, unless the plan breaks first."""
        call = plan.left[0]
        if rules.blind(call, plan.finished):
            plan.broken = "declare_success must wait until you have seen the results before it"
            return None
        await self.freshen(plan)
        if plan.broken:
            return None
        before = self.state
        plan.finished.append(finished := await self._run(call, bool(plan.finished), progress))
        if self.robot.dropped:
            await self.look()
        self._judge(plan, before, self._tools.get(canonical(call.name), {}).get(wire.GRIPS, False))
        plan.broken = _joined(rules.setback(finished), plan.surprise)
        return finished

    async def freshen(self, plan: Plan) -> None:
        if self.robot.dropped or time.monotonic() > self._seen_at + _STALE_S:
            await self.recheck(plan)

    async def recheck(self, plan: Plan) -> None:
        """Break a plan if the robot is no longer as its author last saw it. Giving up is right whatever has changed."""
        if plan.left and plan.left[0].name not in ("stop", "declare_failure"):
            before = self.state
            await self.look()
            self._judge(plan, before, grips=False)

    async def look(self) -> None:
        self.state, self._seen_at = await self.robot.state(), time.monotonic()

    def _judge(self, plan: Plan, before: State, grips: bool) -> None:
        dropped, self.robot.dropped = self.robot.dropped, False
        plan.broken = plan.surprise = _joined(DROPPED if dropped else None, rules.surprise(before, self.state, grips))

    def took(self, finished: FinishedCall) -> None:
        """Take in a result, whoever made the call."""
        self.state, self._seen_at = finished.result.state, time.monotonic()
        if self.state.task:
            self.steps = self.state.task.steps
        if self.stepping:
            self.stepping.add_result(finished)

    async def _run(self, call: ToolCall, planned: bool, progress: ProgressFnT | None) -> FinishedCall:
        rows = CallRows(self.events, call, self.steps, planned)
        try:
            # stop gets through whatever its arguments are.
            sent = ToolCall("stop") if call.name == "stop" else call
            result = rules.unsendable(sent, self.known, self.state) or await self._answer(sent, progress)
        except BaseException:
            rows.cut_short()
            raise
        rows.finished(finished := FinishedCall(call, result))
        self.took(finished)
        return finished

    async def _answer(self, call: ToolCall, progress: ProgressFnT | None) -> Result:
        if canonical(call.name) not in self._tools:
            return await self.adviser.serve(call, await self.robot.state())
        result = await self._send(call, progress)
        if self.approval_s and _waiting(result):
            self.events.note(f"{call.name} waits up to {self.approval_s:g} s for `quackd approve` or the console")
            deadline = anyio.current_time() + self.approval_s
            while _waiting(result) and anyio.current_time() < deadline:
                await anyio.sleep(_APPROVAL_POLL_S)
                result = await self._send(call, progress)
        return result

    async def _send(self, call: ToolCall, progress: ProgressFnT | None) -> Result:
        self.in_flight = True
        # A shadow answer may come during a motion, and a write that blocks would hold up the heartbeats.
        with self.events.held():
            reply = await self.robot.send(call.name, call.arguments, progress)
            self.in_flight = False
        self.pictures = [part for part in reply.content if isinstance(part, types.ImageContent)] or self.pictures
        return result_of(reply)


def _waiting(result: Result) -> bool:
    return not result.ok and bool((result.data or {}).get("waiting"))


def _joined(*reasons: str | None) -> str | None:
    return "; ".join(filter(None, reasons)) or None
