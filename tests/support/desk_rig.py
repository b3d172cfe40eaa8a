"""`lerobot:real` on a simulated desk, in virtual time: physics behind the servo bus, and the rendered webcam.

Only the clock, the webcam's frames and the terminal's input are replaced. All else is the product as a user runs it.
"""

import io
from contextlib import ExitStack, asynccontextmanager, contextmanager, redirect_stdout
from types import SimpleNamespace
from unittest.mock import patch

import anyio
import numpy as np
import serial

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.servos import RealServos
from quackd_mcp.bodies.arm.backends.sim.scene import SceneEntry
from quackd_mcp.bodies.arm.backends.virtual.bus import example_calibration
from quackd_mcp.bodies.arm.backends.virtual.physical import PhysicalBus
from quackd_mcp.bodies.arm.commands.cli import app, camera, teaching
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.planning.alignment import TOUCHES
from quackd_mcp.bodies.camera import Shot, painted
from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.webcam.capture import Webcam
from quackd_mcp.cli import robots
from quackd_mcp.common.options import RobotOptions
from tests.support.arm import flags
from tests.support.desk_camera import DeskRenderer
from tests.support.sim import Bench, touching

ROBOT = "desk"
_PATIENCE_S = 5
_MOST_ZERO_ERROR_DEG, _POSING_ERROR_DEG = 3, 0.5


class DeskRig(ExitStack):
    """Use as a context manager, with a home of its own."""

    def __init__(self, desk, folder, seed):
        super().__init__()
        self.desk, self._folder, self._rng = desk, folder, np.random.default_rng(seed)
        self._zero_errors = self._rng.uniform(-_MOST_ZERO_ERROR_DEG, _MOST_ZERO_ERROR_DEG, 5)
        self.frames = []

    def __enter__(self):
        self._renderer = anyio.run(painted, lambda: DeskRenderer(self.desk))
        self.callback(anyio.run, painted, self._renderer.close)
        read = RealServos.read

        def paced(servos, now_s):
            # An answer shows that the bus has taken the last write, at the time when it was sent.
            servos._bus.read(reg.TORQUE.address, reg.TORQUE.end, [1])
            self._now_s = now_s
            return read(servos, now_s)

        self.enter_context(patch.multiple(RealServos, virtual_time=True, read=paced))
        # The port's time limits are in real time, which a busy machine would use up.
        port = serial.Serial
        self.enter_context(patch("serial.Serial", lambda *at, **how: port(*at, **how | {"write_timeout": _PATIENCE_S})))
        self.enter_context(patch("quackd_mcp.bodies.arm.backends.real.port.REPLY_S", _PATIENCE_S))
        self.enter_context(patch.object(Webcam, "shot", lambda _: painted(self._shot)))
        return self

    @property
    def world(self):
        return self.bus.physics.world

    def set_up(self):
        """Each step of the documented set-up. Returns what the commands said."""
        cube = SceneEntry(name="cube").at(*self._rng.normal((0.23, 0, 0), (0.003, 0.003, 5)))
        with redirect_stdout(io.StringIO()) as said:
            with self._table([], {}, 0):
                _, address, _, calibration = flags(self.bus)
                options = RobotOptions(address=address, calibration=calibration, camera=0)
                robots.add(ROBOT, "lerobot:real", options=options)
                app.set_rest(robot=ROBOT)
                with patch("sys.stdin", SimpleNamespace(readline=self._posing().__next__)):
                    teaching.align(robot=ROBOT)
            with self._table([cube], {"cube": (0.8, 0.12, 0.1)}, 0):
                camera.calibrate_camera(robot=ROBOT, yes=True)
        return said.getvalue()

    @asynccontextmanager
    async def serving(self, things, looks, light):
        """A fresh server with its verdict given, and the arm folded and limp."""
        with self._table(things, looks, light):
            arm = Bench(make_body(robots.resolve(ROBOT, RobotOptions())))
            try:
                await arm.must("assess_task", verdict="feasible", reason="a benchmark")
                yield arm
            finally:
                await arm.body.close()

    def _posing(self):
        """A person, who gets the straight pose right to a degree or so, and rests the fingertip on the table."""
        straight = self._rng.normal((0, 0, 0, 0, 2.8), _POSING_ERROR_DEG)
        for pose in (straight, *(touching(*touch, self._rng.normal(0, 0.0003)) for touch in TOUCHES)):
            self.bus.move_by_hand(pose)
            yield "\n"

    @contextmanager
    def _table(self, things, looks, light):
        self._looks, self.frames, self._now_s = looks, [], 0.0
        self._renderer.relight(light)
        plant = {"zero_errors_deg": self._zero_errors, "clock": lambda: self._now_s}
        with PhysicalBus(self._folder / "port", example_calibration(), SO101, things, **plant) as self.bus:
            yield

    def _shot(self):
        self.frames.append((self._renderer.frame(self.world.angles, self.world.things, self._looks), self.world))
        return Shot(self.frames[-1][0], 0)
