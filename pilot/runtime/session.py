"""One `quackd pilot` command: load the robot, the model and the decider side by side, then make each run."""

import signal
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

import anyio

from pilot.client.robot import connect
from pilot.client.transports import Transport
from pilot.common.calls import ToolCall
from pilot.common.loading import gc_paused
from pilot.models.interface import Model
from pilot.models.on_demand import NoModel, OnDemandModel
from pilot.records.folder import make_runs_dir
from pilot.runtime import elicitation
from pilot.runtime.adviser import Adviser
from pilot.runtime.rules import RunOutcome
from pilot.runtime.run import RunConfig, RunContext, run_once
from pilot.stepper.stepper import Stepper
from quackd_mcp.common.signals import on_signal
from quackd_mcp.contract.datasheet import RobotInfo
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES

_EXIT_CODES = {"success": 0, "infeasible": 3}


@dataclass(kw_only=True)
class Session:
    transport: Transport
    model: Model
    config: RunConfig
    stepper: Stepper | None = None
    adviser: Adviser = field(default_factory=Adviser)
    repeat: int = 1
    notices: list[str] = field(default_factory=list)
    check: Callable[[RobotInfo, Sequence[str]], None]
    """Given the robot and its verbs, raises if they do not suit."""
    before_each: Callable[[RobotInfo], None] | None = None
    """Called on a thread before each run, so it may wait for a person."""
    start: Callable[[str], ToolCall | None] = lambda robot: None
    """Given the robot's spec, the call that each run starts with."""
    reseeded: Callable[[int], Transport] | None = None
    """If given, every run after the first gets a new server from this, with the next seed."""

    async def run(self) -> int:
        """The exit code, which is that of the first run that did not succeed."""
        signals, outcomes = list[int](), list[RunOutcome]()

        async def interrupt(number: int) -> None:
            # A cancelled run still stops the robot and closes its records.
            signals.append(number)
            runs.cancel_scope.cancel()

        async with AsyncExitStack() as stack:
            loading, go_on = await self._start_loading(stack), True
            while go_on and not signals and len(outcomes) < self.repeat:
                async with AsyncExitStack() as server:
                    with gc_paused():
                        context = await self._connect(server, len(outcomes), None if outcomes else loading)
                    async with anyio.create_task_group() as runs:
                        await runs.start(on_signal, interrupt)
                        go_on = await self._repeat(context, outcomes)
                        runs.cancel_scope.cancel()
        if self.repeat > 1:
            print(f"{sum(each.outcome == 'success' for each in outcomes)} of {self.repeat} runs succeeded")
        if signals:
            return 130 if signals[0] == signal.SIGINT else 1
        return next(filter(None, (_EXIT_CODES.get(each.outcome, 1) for each in outcomes)), 0)

    async def _start_loading(self, stack: AsyncExitStack) -> Callable[[], Awaitable[list[str]]]:
        """Start on the model, the adviser and the decider. What is returned waits for them, and gives their notices."""
        await stack.enter_async_context(self.model.running())
        await stack.enter_async_context(self.adviser.running())
        background = await stack.enter_async_context(anyio.create_task_group())
        if self.stepper:
            await stack.enter_async_context(self.stepper)
        loading = background.create_task(self.stepper.load()) if self.stepper else None

        async def loaded() -> list[str]:
            if not isinstance(self.model, NoModel | OnDemandModel):
                await self.model.ready()
            return await loading if loading else []

        return loaded

    async def _connect(
        self, stack: AsyncExitStack, runs_made: int, loaded: Callable[[], Awaitable[list[str]]] | None
    ) -> RunContext:
        began, transport = time.monotonic(), self.transport
        if self.reseeded and runs_made:
            self.config = replace(self.config, seed=(seed := (self.config.seed or 0) + 1))
            transport = self.reseeded(seed)
        # --wait-for-approval says that the person is at the console, so the terminal is not asked.
        ask = elicitation.elicit if elicitation.at_the_terminal() and not self.config.approval_s else None
        robot = await stack.enter_async_context(connect(transport, ask))
        self.check(robot.info, [tool.name for tool in robot.tools if tool.name not in TASK_TOOL_NAMES])
        self.config = replace(self.config, start=self.start(robot.info.robot))
        make_runs_dir(self.config.runs_dir)
        await robot.state()  # The body loads at its first reading.
        if loaded:
            self.notices += await loaded()
            self.notices += await self.adviser.ready(robot.info, robot.tools)
        stepper = self.stepper if self.stepper and self.stepper.ready else None
        return RunContext(robot, self.model, stepper, self.adviser, time.monotonic() - began)

    async def _repeat(self, context: RunContext, outcomes: list[RunOutcome]) -> bool:
        """Make the runs that this server is for, and say whether more may follow."""
        for _ in range(1 if self.reseeded else self.repeat):
            if self.before_each:
                await anyio.to_thread.run_sync(self.before_each, context.robot.info, abandon_on_cancel=True)
            outcomes.append(await run_once(context, self.config, () if outcomes else self.notices))
            # Another run would meet the same problem, or hide it. A new scene is a new try, unless somebody said stop.
            outcome = outcomes[-1].outcome
            if outcome == "error" or (outcome in ("aborted", "infeasible") and not await self._may_reset(context)):
                return False
        return True

    async def _may_reset(self, context: RunContext) -> bool:
        return self.reseeded is not None and not (await context.robot.state()).halted
