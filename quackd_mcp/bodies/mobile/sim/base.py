"""The world on a clock: the wall's for `sim2d`, and for `mock` one that only a motion advances."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import anyio
from anyio.lowlevel import checkpoint

from quackd_mcp.bodies.camera import Sketch, drawn
from quackd_mcp.bodies.mobile.base import TICK_S, Base, BaseCommand, BaseState
from quackd_mcp.bodies.mobile.kind import MobileRobotSpec
from quackd_mcp.bodies.mobile.sim.world import PlanarWorld, placed_things
from quackd_mcp.bodies.seam import Picture

if TYPE_CHECKING:
    from PIL.Image import Image

_STEP_S = 0.025
_DEADMAN_S = 0.5


class Simulated(Base):
    def __init__(self, kind: MobileRobotSpec, seed: int | None, real_time: bool) -> None:
        self._world, self._real_time = PlanarWorld(kind, placed_things(seed), dict(kind.joints)), real_time
        self._virtual_s = 0.0
        self._on_tick: Callable[[], None] = lambda: None
        self._stepped_to = self._ordered_at = self.now()

    @property
    def world(self) -> PlanarWorld:
        """Brought up to date whenever it is looked at, so an idle simulator costs nothing."""
        world, now = self._world, self.now()
        while world.busy and self._stepped_to < now - 1e-9:
            seconds = min(_STEP_S, now - self._stepped_to)
            world.step(seconds)
            self._stepped_to += seconds
            if world.order != BaseCommand() and self._stepped_to > self._ordered_at + _DEADMAN_S:
                world.halt()
        self._stepped_to = now
        return world

    def now(self) -> float:
        return time.monotonic() if self._real_time else self._virtual_s

    async def tick(self, seconds: float = TICK_S) -> None:
        await (anyio.sleep(seconds) if self._real_time else checkpoint())
        self._virtual_s += seconds
        self._on_tick()

    def film(self, on_tick: Callable[[], None]) -> None:
        self._real_time, self._on_tick, self._stepped_to = False, on_tick, self._virtual_s

    def sense(self) -> BaseState:
        return self.world.sense()

    def send(self, order: BaseCommand) -> None:
        world = self.world
        world.order, world.touching, self._ordered_at = order, None, self.now()

    def halt(self) -> None:
        self.world.halt()

    async def act(self, action: str, detail: Any = None) -> None:
        self.world.act(action, detail)

    def sketch(self, view: Literal["overview", "camera"]) -> Sketch:
        """The world as it is now, to be drawn later on any thread."""
        world = self.world
        frozen = replace(world, things=dict(world.things), joints=dict(world.joints))

        def draw() -> "Image":
            from quackd_mcp.bodies.mobile.sim import views

            return views.overview(frozen) if view == "overview" else views.camera(frozen)

        return draw

    async def picture(self) -> Picture:
        return Picture(await drawn(self.sketch("camera")), 0.0)
