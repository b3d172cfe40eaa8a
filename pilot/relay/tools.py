"""The relay's own tools: several turns in one call, from a host's program or plan, or from the stepper."""

from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from typing import Any, Protocol

import anyio
from mcp import types

from pilot.client.robot import text_of
from pilot.common.calls import FinishedCall, ToolCall
from pilot.programs import tools as program_tools
from pilot.relay.host_calls import HostCall
from pilot.relay.tool_specs import HAND_OVER, MAX_DESCRIPTION_CHARS, RUN_PLAN, HandOver, RunPlan, as_tool
from pilot.runtime import prompt
from pilot.runtime.program import ProgramCalls
from pilot.runtime.sources import CallSource, Plan, StepperCalls
from pilot.runtime.turns import TurnRunner
from pilot.stepper.stepper import Stepper
from quackd_mcp.contract import wire
from quackd_mcp.contract.results import Gate, Result
from quackd_mcp.contract.terms import Briefing, Contract
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES

# Hosts give up on a call at about a minute, and the last move must fit inside that too.
START_WITHIN_S, END_WITHIN_S = 30.0, 55.0
_PROGRAM_GOAL = "Answer the questions of the program that is running."
_TASK_IS_OVER = "the task is over"


class Limit(Protocol):
    def __call__(self, timed: bool = True) -> str | None:
        """Gives the reason why no more calls may start, once there is one."""


class RelayTools:
    def __init__(self, runner: TurnRunner, stepper: Stepper | None) -> None:
        self.runner, self.stepper = runner, stepper
        self._stops = 0
        self._briefing: Briefing | None = None
        programs = self._programs = runner.programs
        programs.names = program_tools.PROGRAM_TOOL_NAMES
        programs.offer([tool.name for tool in runner.robot.tools if tool.name not in runner.withheld])
        run_program = program_tools.run_program_spec(programs.functions, None, MAX_DESCRIPTION_CHARS)
        specs = [run_program, program_tools.RESUME_SPEC, program_tools.run_routine_spec([]), program_tools.SAVE_SPEC]
        self.offered = {tool.name: tool for tool in (RUN_PLAN, *map(as_tool, specs), *[HAND_OVER] * bool(stepper))}

    async def routine_lines(self) -> list[str]:
        """A line for each saved routine that can run here."""
        return [program_tools.routine_line(routine) for routine in await self._programs.routines()]

    async def run_routine_tool(self) -> types.Tool:
        """The tool, with the routines that are saved now in its description."""
        return as_tool(program_tools.run_routine_spec(await self.routine_lines()))

    async def call(self, call: ToolCall, host_call: HostCall) -> Result:
        """Answer a call to one of `offered`."""
        if call.name == RUN_PLAN.name:
            return await self.run_plan(RunPlan.model_validate(call.arguments), host_call)
        if call.name == HAND_OVER.name:
            return await self.hand_over(HandOver.model_validate(call.arguments), host_call)
        if call.name == program_tools.SAVE_ROUTINE:
            # The runner's state is left alone, since a program may be running beside this call.
            return (await self._programs.save(call)).model_copy(update={"state": await self.runner.robot.state()})
        limit = await self._start(host_call)
        if self.runner.task_stepper is None:
            await self._begin(await self._bare_goal(_PROGRAM_GOAL))
        await self._run(plan := Plan([call]), limit, host_call, None)
        return plan.finished[0].result if plan.finished else self._report([], [call], f"{plan.broken}.", "stopped")

    async def unverified(self) -> Result | None:
        """The refusal of a host's own `declare_success`, unless the task's `verify` holds."""
        stops = self._stops
        await self._read_contract()
        if not self.runner.verify:
            return None
        await self.runner.read_state()
        refusal = await self.runner.unverified()
        if self._stops != stops:
            return self._report([], [], "Success was not declared, since stop was called meanwhile.", "stopped")
        return refusal

    async def track_forwarded(self, finished: FinishedCall) -> None:
        """Follow a host's own call, so that the stepper knows the task and what has been done."""
        name, result = finished.call.name, finished.result
        if name == "start_task" and result.ok:
            briefing = Briefing.model_validate(result.data)
            self.runner.track(finished)
            await self._begin(briefing)
            self._programs.task_digest = briefing.digest
            self._use(briefing.contract)
            return
        self.runner.track(finished)
        await self._end_if_declared(finished)

    def stop_was_called(self) -> None:
        """The server ends the move that is running. This ends a plan that is between two moves."""
        self._stops += 1

    async def run_plan(self, args: RunPlan, host_call: HostCall) -> Result:
        plan = Plan((ToolCall(each.name, each.arguments) for each in args.calls), self.runner.success_is_checked)
        limit = await self._start(host_call)
        await self._run(plan, limit, host_call, len(args.calls))
        closing = f"The plan ended early: {plan.broken}." if plan.broken else "The whole plan ran."
        return self._report(plan.finished, plan.left, closing, "stopped" if plan.broken else None)

    async def hand_over(self, args: HandOver, host_call: HostCall) -> Result:
        runner, limit = self.runner, await self._start(host_call)
        if args.goal and runner.state.task is None and args.goal != (self._briefing and self._briefing.goal):
            await self._begin(await self._bare_goal(args.goal))
        if not (task_stepper := runner.task_stepper) or (self._briefing and self._briefing.goal == _PROGRAM_GOAL):
            ready = self.stepper and self.stepper.ready
            why = "Give a goal, or call start_task first." if ready else "The decider is not available; act yourself."
            return self._report([], [], why, "params" if ready else "failed")
        task_stepper.offer_routines(await self._programs.routines())
        # A routine can end the task, and another would bring a new verdict of its own.
        calls = StepperCalls(task_stepper, lambda: limit() if runner.task_stepper is task_stepper else _TASK_IS_OVER)
        await self._run(calls, limit, host_call, None)
        task_stepper.report_for_model()
        closing = f"The stepper took {len(calls.finished)} turns and handed back: {calls.broken or task_stepper.why}."
        return self._report(calls.finished, [], closing, None)

    async def _start(self, host_call: HostCall) -> Limit:
        limit = partial(self._limit, host_call, self._stops)
        self._programs.out_of_time = partial(_out_of_time, host_call)
        self.runner.time_left_s = lambda: host_call.active_at + END_WITHIN_S - anyio.current_time()
        await self._read_contract()
        await self.runner.read_state()
        self.runner.pictures, self.runner.robot.dropped = [], False
        return limit

    async def _read_contract(self) -> Contract:
        self._use(contract := Contract.model_validate_json(text_of(await self.runner.robot.read(wire.CONTRACT_URI))))
        return contract

    def _use(self, contract: Contract) -> None:
        self.runner.verify = contract.verify
        self._programs.offer({*contract.allow, *TASK_TOOL_NAMES}.difference(self.runner.withheld))

    def _limit(self, host_call: HostCall, stops: int, timed: bool = True) -> str | None:
        if self._stops != stops:
            return "stop was called"
        if self.runner.state.halted:
            return f"halted by {self.runner.state.halted}"
        if timed and _out_of_time(host_call):
            return f"{START_WITHIN_S:g} s have passed, so send the rest in a new call"
        return None

    async def _run(self, source: CallSource, limit: Limit, host_call: HostCall, calls: int | None) -> None:
        first = self.runner.calls

        async def report(progress: float, total: float | None, message: str | None) -> None:
            done = self.runner.calls - first
            await host_call.progress(done + progress / (total or 1), calls if calls and done < calls else None, message)

        def veto(current: CallSource, call: ToolCall) -> str | None:
            # When time is up a program pauses by itself, and loses nothing.
            return limit(timed=not isinstance(current, ProgramCalls))

        await self.runner.run(source, veto, self._review, report)

    async def _review(self, source: CallSource, finished: FinishedCall) -> str | None:
        return _TASK_IS_OVER if await self._end_if_declared(finished) and source.left else None

    def _report(self, ran: Sequence[FinishedCall], left: Sequence[ToolCall], closing: str, gate: Gate | None) -> Result:
        """The gate is that of the last call that went wrong, if any did."""
        gate = next((each.result.gate for each in reversed(ran) if each.result.gate), gate)
        lines = [f"{each.call}: {prompt.answer(each)}" for each in ran] + [f"{call}: NOT RUN" for call in left]
        data = {
            "ran": [_entry(each.call) | each.result.model_dump(exclude={"state"}, exclude_none=True) for each in ran],
            "not_run": [_entry(call) for call in left],
        }
        summary = "\n".join([*lines, closing])
        return Result(ok=gate is None, gate=gate, summary=summary, state=self.runner.state, data=data)

    async def _bare_goal(self, goal: str) -> Briefing:
        """A briefing for the stepper alone. Starting a task on the server would void the host's verdict."""
        contract = await self._read_contract()
        digest = sha256(goal.encode(errors="replace")).hexdigest()[:16]
        return Briefing(
            name="goal", goal=goal, success=[goal], brief=goal, digest=digest, contract=contract, notes=[], notices=[]
        )

    async def _begin(self, briefing: Briefing) -> None:
        runner, robot = self.runner, self.runner.robot
        await self._finish("aborted")
        if self.stepper and self.stepper.ready:
            self._briefing, runner.steps = briefing, 0
            runner.task_stepper = self.stepper.begin(
                briefing, robot.info, robot.tools, runner.state, events=runner.events, scripted=False
            )

    async def _end_if_declared(self, finished: FinishedCall) -> bool:
        over = finished.result.ok and finished.call.name in ("declare_success", "declare_failure")
        if over:
            self._programs.task_digest = None
            await self._finish(finished.call.name.removeprefix("declare_"))
        return over

    async def _finish(self, outcome: str) -> None:
        task_stepper, self.runner.task_stepper, self._briefing = self.runner.task_stepper, None, None
        if task_stepper:
            await task_stepper.finish(outcome)


def _out_of_time(host_call: HostCall) -> bool:
    return anyio.current_time() - host_call.active_at > START_WITHIN_S


def _entry(call: ToolCall) -> dict[str, Any]:
    return {"name": call.name, "arguments": dict(call.arguments)}
