"""A run from end to end: start the task, run the loop, and leave whole records however it ends."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import anyio

from pilot.client.robot import Robot
from pilot.common.calls import FinishedCall, ToolCall
from pilot.models.interface import ChatSetup, Model
from pilot.models.on_demand import NO_MODEL
from pilot.programs import tools
from pilot.records.events import Events
from pilot.records.folder import RunFolder
from pilot.records.summary import Totals, timestamp
from pilot.runtime import prompt
from pilot.runtime.adviser import Adviser
from pilot.runtime.dialogue import Dialogue
from pilot.runtime.loop import PilotLoop
from pilot.runtime.rules import RunOutcome
from pilot.runtime.turns import TurnRunner
from pilot.stepper.stepper import Stepper
from quackd_mcp import __version__
from quackd_mcp.common.errors import QuackdError, UsageError, leaves
from quackd_mcp.common.redact import redact_command
from quackd_mcp.common.text import printable
from quackd_mcp.contract import wire
from quackd_mcp.contract.results import Result
from quackd_mcp.contract.terms import Briefing, Budgets
from quackd_mcp.contract.transcript import FORMAT, PromptRow, RunStartRow
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES, VerbClass

_FREE_POLL_S = 0.2
_STOP_LIMIT_S = 3.0
_STILL_CLASSES = (None, VerbClass.READ, VerbClass.BRAKE)


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """What the command line asks of every run."""

    task: Mapping[str, Any]
    """The arguments of `start_task`."""
    runs_dir: Path
    run_name: str | None = None
    plans: bool = True
    memory: bool = True
    narrate: bool = True
    wait_s: float = 0
    """How long to wait for another controller to finish."""
    approval_s: float = 0
    start: ToolCall | None = None
    """The `run_program` or `run_routine` that the command line asks for."""
    seed: int | None = None


@dataclass(frozen=True)
class RunContext:
    robot: Robot
    model: Model
    stepper: Stepper | None = None
    adviser: Adviser = field(default_factory=Adviser)
    connect_s: float = 0


async def run_once(context: RunContext, config: RunConfig, notices: Sequence[str] = ()) -> RunOutcome:
    started = await _start_task(context.robot, config)
    briefing = Briefing.model_validate((started.data or {}) | ({} if config.memory else {"notes": []}))
    folder = RunFolder(config.runs_dir, briefing.name, config.run_name)
    start = _start_row(context, config, briefing, folder)
    with folder.recording(config.narrate) as events:
        events.subscribers.append(totals := Totals(start))
        events.emit(start)
        for notice in (*notices, *briefing.notices):
            events.note(notice)
        runner = _runner(context, config, briefing, started, events)
        ending = RunOutcome("aborted", "interrupted")
        try:
            ending = await _take_turns(context, config, briefing, runner, folder)
            # A simulator's halt ends with its server, and that server ends with this process.
            if runner.state.halted and (context.robot.info.hardware or context.robot.transport.remote):
                ending = ending._replace(reason=f"{ending.reason}; the operator clears that with `quackd resume`")
            if runner.task_stepper:
                # Outside the shield below, so that Ctrl-C cuts this wait short.
                await runner.task_stepper.wait_for_pending(ending.outcome)
        except (QuackdError, OSError) as error:
            ending = RunOutcome("error", str(error))
        except Exception as error:
            ending = RunOutcome("error", f"the pilot crashed: {leaves(error)[0]!r}")
            raise
        finally:
            with anyio.CancelScope(shield=True):
                await _end_run(runner, ending, totals)
    return ending


async def _start_task(robot: Robot, config: RunConfig) -> Result:
    started = await robot.call("start_task", config.task)
    if started.gate == "lease" and config.wait_s:
        who = printable(started.state.controller or "another client")
        print(f"{who} controls the robot; waiting up to {config.wait_s:g} s for a turn", file=sys.stderr)
        deadline = anyio.current_time() + config.wait_s
        while started.gate == "lease" and anyio.current_time() < deadline:
            await anyio.sleep(_FREE_POLL_S)
            if (await robot.state()).controller is None:
                started = await robot.call("start_task", config.task)
    if not started.ok:
        raise (UsageError if started.gate in ("params", "allowlist") else QuackdError)(started.summary)
    robot.dropped = False
    return started


def _start_row(context: RunContext, config: RunConfig, briefing: Briefing, folder: RunFolder) -> RunStartRow:
    robot, model = context.robot, context.model
    return RunStartRow(
        format=FORMAT,
        version=__version__,
        command=["quackd", *redact_command(sys.argv[1:])],
        started_at=timestamp(),
        connect_s=round(context.connect_s, 3),
        duck=briefing.name,
        digest=briefing.digest,
        goal=briefing.goal,
        still_verbs=[tool.name for tool in robot.tools if (tool.meta or {}).get(wire.CLASS) in _STILL_CLASSES],
        run_name=config.run_name,
        contract=briefing.contract.model_dump(mode="json", exclude_none=True),
        **robot.info.model_dump(include={"robot", "hardware", "dry_run", "camera"}),
        transport="http" if robot.transport.remote else "stdio",
        provider=model.provider,
        model=model.name,
        price=model.price.row() if model.price else None,
        plans=config.plans,
        memory=config.memory,
        seed=config.seed,
        **(context.stepper.start_fields() if context.stepper else {}),
        folder=str(folder.path),
    )


def _runner(context: RunContext, config: RunConfig, briefing: Briefing, started: Result, events: Events) -> TurnRunner:
    robot, scripted = context.robot, context.model.provider == "fake"
    task_stepper = None
    if context.stepper:
        task_stepper = context.stepper.begin(
            briefing, robot.info, robot.tools, started.state, events=events, scripted=scripted
        )
    withheld = ("start_task",) if config.memory else ("start_task", "remember")
    runner = TurnRunner(robot, started.state, events, withheld, task_stepper, context.adviser, config.approval_s)
    runner.verify, runner.programs.task_digest = briefing.contract.verify, briefing.digest
    return runner


async def _take_turns(
    context: RunContext, config: RunConfig, briefing: Briefing, runner: TurnRunner, folder: RunFolder
) -> RunOutcome:
    offered = {*briefing.contract.allow, "stop", *TASK_TOOL_NAMES}.difference(runner.withheld)
    system = prompt.system(context.robot.info, briefing, config.plans)
    setup = ChatSetup(system, prompt.opening(briefing), prompt.tool_specs(context.robot.tools, offered), config.plans)
    setup = await context.adviser.prepare(setup, briefing, runner.events)
    if config.plans:
        setup = await _with_programs(setup, offered, runner, config)
    names = [tool.name for tool in setup.tools]
    runner.events.emit(PromptRow(system_prompt=setup.system, opening=setup.opening, tools=names))
    max_calls = 0 if context.model.provider == NO_MODEL else (briefing.contract.budgets or Budgets()).max_llm_calls
    if runner.task_stepper:
        runner.task_stepper.audits = max_calls > 0
    dialogue = Dialogue(context.model, setup, runner, max_calls, folder.save_frame)
    return await PilotLoop(runner, dialogue, config.plans).run(config.start)


async def _with_programs(setup: ChatSetup, offered: set[str], runner: TurnRunner, config: RunConfig) -> ChatSetup:
    """Routing may have taken verbs from the model's list. A routine may still call them, as the contract allows."""
    programs, shown = runner.programs, {tool.name for tool in setup.tools}
    programs.offer(offered | shown, setup.tools)
    described = {name: each for name, each in programs.functions.items() if name in shown or name not in offered}
    specs = [tools.run_program_spec(described, runner.state), tools.RESUME_SPEC, *[tools.SAVE_SPEC] * config.memory]
    if saved := await programs.routines():
        specs += [tools.run_routine_spec([tools.routine_line(routine) for routine in saved])] * config.memory
        if runner.task_stepper:
            runner.task_stepper.offer_routines(saved)
    programs.names = {*(spec.name for spec in specs), tools.RUN_ROUTINE}
    return replace(setup, tools=[*setup.tools, *(spec for spec in specs if spec.name not in shown)])


async def _end_run(runner: TurnRunner, ending: RunOutcome, totals: Totals) -> None:
    """Between calls the robot is still and holding, so only a call that was cut short needs a stop."""
    events, task_stepper = runner.events, runner.task_stepper
    runner.programs.close()
    if runner.in_flight:
        said = "no answer, so check the robot"
        with anyio.move_on_after(_STOP_LIMIT_S), suppress(QuackdError):
            stopped = await runner.robot.call("stop", {})
            runner.track(FinishedCall(ToolCall("stop"), stopped))
            said = stopped.summary
        events.note(f"stop: {said}")
    if task_stepper:
        await task_stepper.finish(ending.outcome)
    row = totals.end_row(
        **ending._asdict(),
        checked_by=runner.checked_by if ending.outcome == "success" else None,
        steps=runner.steps,
        wall_s=events.now(),
        elapsed_s=events.now(),
        final_state=runner.state.model_dump(mode="json", exclude_none=True),
        **({"decision": task_stepper.summary()} if task_stepper else {}),
    )
    events.emit(row)
