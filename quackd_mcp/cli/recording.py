"""The robot's half of `quackd record`: a simulated body in virtual time, served in this process and filmed."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
from mcp.server import Server

from quackd_mcp.bodies.camera import Filmable
from quackd_mcp.bodies.registry import make_body
from quackd_mcp.cli.robots import resolve
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.executor import operator
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.server_state import ServerState
from quackd_mcp.rendering.gif import Caption, Still
from quackd_mcp.server.app import mcp_server

FRAME_MS = 60
_MOST_FRAMES = 600


class Recorder:
    def __init__(self, robot: str, options: RobotOptions, speed: float) -> None:
        body = make_body(resolve(robot, options))
        if body.hardware or not isinstance(body, Filmable):
            raise UsageError(f"{body.setup.spec} is not a simulator that can be recorded; try lerobot:mujoco")
        self.spec, self.stills = body.setup.spec, list[Still]()
        self._filmed = body
        # Nothing real can move, and nobody is there to confirm.
        self._state = ServerState(body, yes=True)
        self.server: Server[Any] = mcp_server(Executor(self._state))
        self._every_s, self._due_s = speed * FRAME_MS / 1000, 0.0
        self._caption: Caption | None = None
        body.film(self._tick)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as group:
            group.start_soon(self._state.body.run)
            try:
                yield
            finally:
                self._caption = None
                with anyio.CancelScope(shield=True):
                    await operator.shut_down(self._state, asked=False)
                group.cancel_scope.cancel()

    def show(self, caption: Caption, hold_ms: int) -> None:
        """Between motions: pause on a caption, which then stays until the next."""
        self.stills.append(Still(self._filmed.sketch(), caption, hold_ms))
        self._caption, self._due_s = caption, self._state.body.now() + self._every_s

    def _tick(self) -> None:
        if self._caption and self._state.body.now() >= self._due_s:
            self._due_s += self._every_s
            self.stills.append(Still(self._filmed.sketch(), self._caption, FRAME_MS))

    def edited(self) -> list[Still]:
        """A long run is played faster, rather than made into a huge file. Every pause is kept."""
        every = -(-len(self.stills) // _MOST_FRAMES)
        return [still for at, still in enumerate(self.stills) if still.ms != FRAME_MS or not at % every]
