"""The relay's own tools: several turns in one call, from a host's plan or from the stepper."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Annotated, Any

import anyio
from mcp import types
from pydantic import Field

from pilot.client.robot import text_of
from pilot.common.calls import FinishedCall, ToolCall
from pilot.relay.host_calls import HostCall
from pilot.runtime import prompt, rules
from pilot.runtime.turns import Plan, TurnRunner
from pilot.stepper.stepper import Stepper
from quackd_mcp.common.schema import Args
from quackd_mcp.contract import wire
from quackd_mcp.contract.results import Gate, Result
from quackd_mcp.contract.terms import Briefing, Contract

MAX_CALLS = 100
# Hosts give up on a call at about a minute, and the last move must fit inside that too.
START_WITHIN_S = 30.0


class PlannedCall(Args):
    name: str
    arguments: dict[str, Any] = {}


class RunPlan(Args):
    calls: Annotated[list[PlannedCall], Field(min_length=1, max_length=MAX_CALLS)]


class HandOver(Args):
    goal: Annotated[str, Field(pattern=r"\S", max_length=4000)] | None = None


def _object(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


_MOVES = types.ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)
_CALL = _object({"name": {"type": "string"}, "arguments": {"type": "object"}}, "name")
RUN_PLAN = types.Tool(
    name="run_plan",
    description="Run several of the robot's tools in order, assess_task too. Each passes every gate. The first "
    "refusal, failure or surprise drops the rest. Send declare_success afterwards, by itself.",
    input_schema=_object({"calls": {"type": "array", "items": _CALL, "minItems": 1, "maxItems": MAX_CALLS}}, "calls"),
    annotations=_MOVES,
)
HAND_OVER = types.Tool(
    name="hand_over",
    description="Let the stepper take the turns that are a plain choice, such as reading or gripping, until it hands "
    "back. It reports each one. It chooses no number, and moves nothing before your assess_task.",
    input_schema=_object({"goal": {"type": "string", "description": "What to do. Not needed after start_task."}}),
    annotations=_MOVES,
)


class RelayTools:
    def __init__(self, runner: TurnRunner, stepper: Stepper | None) -> None:
        self.runner, self.stepper = runner, stepper
        self._stops = 0
        self._briefing: Briefing | None = None

    async def passed_through(self, finished: FinishedCall) -> None:
        """Follow a host's own call, so that the stepper knows the task and what has been done."""
        name, result = finished.call.name, finished.result
        if name == "start_task" and result.ok:
            self.runner.state = result.state
            await self._begin(Briefing.model_validate(result.data))
            return
        self.runner.took(finished)
        await self._end_if_declared(finished)

    def stop_was_called(self) -> None:
        """The server ends the move that is running. This ends a plan that is between two moves."""
        self._stops += 1

    async def run_plan(self, args: RunPlan, host_call: HostCall) -> Result:
        plan, stops = Plan([ToolCall(each.name, each.arguments) for each in args.calls]), self._stops
        await self._refresh()
        while plan.going:
            if finished := await self._advance(plan, host_call, stops, len(plan.calls)):
                over = await self._end_if_declared(finished)
                plan.broken = plan.broken or ("the task is over" if over and plan.left else None)
        gate = next((each.result.gate for each in reversed(plan.finished) if each.result.gate), None)
        closing = f"The plan ended early: {plan.broken}." if plan.broken else "The whole plan ran."
        return self._report(plan.finished, plan.left, closing, gate or ("stopped" if plan.broken else None))

    async def hand_over(self, args: HandOver, host_call: HostCall) -> Result:
        stops, runner = self._stops, self.runner
        await self._refresh()
        if args.goal and runner.state.task is None and args.goal != (self._briefing and self._briefing.goal):
            await self._begin(await self._bare_goal(args.goal))
        if not (stepping := runner.stepping):
            ready = self.stepper and self.stepper.ready
            why = "Give a goal, or call start_task first." if ready else "The decider is not available; act yourself."
            return self._report([], [], why, "params" if ready else "failed")
        taken: list[FinishedCall] = []
        while not (why_back := self._cut_short(host_call, stops) or rules.spent(runner.state) or runner.state.aborted):
            if (call := await stepping.next_call(runner.state, runner.steps)) is None:
                why_back = stepping.why
                break
            await self._advance(plan := Plan([call]), host_call, stops, None, len(taken))
            taken += plan.finished
            if why_back := plan.broken:
                break
        stepping.report_for_model()
        gate = taken[-1].result.gate if taken else None
        return self._report(taken, [], f"The stepper took {len(taken)} turns and handed back: {why_back}.", gate)

    async def _refresh(self) -> None:
        await self.runner.look()
        self.runner.pictures, self.runner.robot.dropped = [], False

    def _cut_short(self, host_call: HostCall, stops: int) -> str | None:
        if self._stops != stops:
            return "stop was called"
        if self.runner.state.halted:
            return f"halted by {self.runner.state.halted}"
        if anyio.current_time() - host_call.attended_at > START_WITHIN_S:
            return f"{START_WITHIN_S:g} s have passed, so send the rest in a new call"
        return None

    async def _advance(
        self, plan: Plan, host_call: HostCall, stops: int, calls: int | None, before: int = 0
    ) -> FinishedCall | None:
        done = before + len(plan.finished)

        async def report(progress: float, total: float | None, message: str | None) -> None:
            await host_call.progress(done + progress / (total or 1), calls, message)

        await self.runner.freshen(plan)
        # Nothing is waited for between this and the call, so a stop either ends the plan here or follows the call.
        plan.broken = plan.broken or self._cut_short(host_call, stops)
        return None if plan.broken else await self.runner.advance(plan, report)

    def _report(self, ran: Sequence[FinishedCall], left: Sequence[ToolCall], closing: str, gate: Gate | None) -> Result:
        lines = [f"{each.call}: {prompt.answer(each)}" for each in ran] + [f"{call}: NOT RUN" for call in left]
        data = {
            "ran": [_entry(each.call) | each.result.model_dump(exclude={"state"}, exclude_none=True) for each in ran],
            "not_run": [_entry(call) for call in left],
        }
        summary = "\n".join([*lines, closing])
        return Result(ok=gate is None, gate=gate, summary=summary, state=self.runner.state, data=data)

    async def _bare_goal(self, goal: str) -> Briefing:
        """A briefing for the stepper alone. Starting a task on the server would void the host's verdict."""
        contract = Contract.model_validate_json(text_of(await self.runner.robot.read(wire.CONTRACT_URI)))
        digest = sha256(goal.encode(errors="replace")).hexdigest()[:16]
        return Briefing(
            name="goal", goal=goal, success=[goal], brief=goal, digest=digest, contract=contract, notes=[], notices=[]
        )

    async def _begin(self, briefing: Briefing) -> None:
        runner, robot = self.runner, self.runner.robot
        await self._finish("aborted")
        if self.stepper and self.stepper.ready:
            self._briefing, runner.steps = briefing, 0
            runner.stepping = self.stepper.begin(
                briefing, robot.info, robot.tools, runner.state, events=runner.events, scripted=False
            )

    async def _end_if_declared(self, finished: FinishedCall) -> bool:
        over = finished.result.ok and finished.call.name in ("declare_success", "declare_failure")
        if over:
            await self._finish(finished.call.name.removeprefix("declare_"))
        return over

    async def _finish(self, outcome: str) -> None:
        stepping, self.runner.stepping, self._briefing = self.runner.stepping, None, None
        if stepping:
            await stepping.finish(outcome)


def _entry(call: ToolCall) -> dict[str, Any]:
    return {"name": call.name, "arguments": dict(call.arguments)}
