"""One `quackd pilot` command: load the robot, the model and the decider side by side, then make each run."""

import signal
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

import anyio

from pilot.client.robot import connect
from pilot.client.transports import Transport
from pilot.common.loading import gc_paused
from pilot.models.interface import Model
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

    async def run(self) -> int:
        """The exit code, which is that of the first run that did not succeed."""
        signals, outcomes = list[int](), list[RunOutcome]()

        async def interrupt(number: int) -> None:
            # A cancelled run still stops the robot and closes its records.
            signals.append(number)
            runs.cancel_scope.cancel()

        async with AsyncExitStack() as stack:
            with gc_paused():
                context = await self._load(stack)
            async with anyio.create_task_group() as runs:
                await runs.start(on_signal, interrupt)
                await self._repeat(context, outcomes)
                runs.cancel_scope.cancel()
        if self.repeat > 1:
            print(f"{sum(each.outcome == 'success' for each in outcomes)} of {self.repeat} runs succeeded")
        if signals:
            return 130 if signals[0] == signal.SIGINT else 1
        return next(filter(None, (_EXIT_CODES.get(each.outcome, 1) for each in outcomes)), 0)

    async def _load(self, stack: AsyncExitStack) -> RunContext:
        began = time.monotonic()
        await stack.enter_async_context(self.model.running())
        await stack.enter_async_context(self.adviser.running())
        background = await stack.enter_async_context(anyio.create_task_group())
        if self.stepper:
            await stack.enter_async_context(self.stepper)
        loading = background.create_task(self.stepper.load()) if self.stepper else None
        # --wait-for-approval says that the person is at the console, so the terminal is not asked.
        ask = elicitation.elicit if elicitation.at_the_terminal() and not self.config.approval_s else None
        robot = await stack.enter_async_context(connect(self.transport, ask))
        self.check(robot.info, [tool.name for tool in robot.tools if tool.name not in TASK_TOOL_NAMES])
        make_runs_dir(self.config.runs_dir)
        await robot.state()  # The body loads at its first reading.
        await self.model.ready()
        self.notices += await loading if loading else []
        self.notices += await self.adviser.ready(robot.info, robot.tools)
        stepper = self.stepper if self.stepper and self.stepper.ready else None
        return RunContext(robot, self.model, stepper, self.adviser, time.monotonic() - began)

    async def _repeat(self, context: RunContext, outcomes: list[RunOutcome]) -> None:
        for _ in range(self.repeat):
            if self.before_each:
                await anyio.to_thread.run_sync(self.before_each, context.robot.info, abandon_on_cancel=True)
            outcomes.append(await run_once(context, self.config, () if outcomes else self.notices))
            # Another run would meet the same problem, or hide it.
            if outcomes[-1].outcome in ("aborted", "error", "infeasible"):
                return
