"""`quackd setup --rehearse`: a virtual arm, a virtual camera and a virtual hand, in a data folder of their own."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from quackd_mcp.bodies.arm.backends.sim.scene import SceneEntry
from quackd_mcp.bodies.arm.backends.virtual.bus import example_calibration
from quackd_mcp.bodies.arm.backends.virtual.physical import PhysicalBus
from quackd_mcp.bodies.arm.backends.virtual.webcam import virtual_webcam
from quackd_mcp.bodies.arm.commands.cli.workbench import Spot, Workbench
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.models.joints import GRIPPER, HAND
from quackd_mcp.bodies.arm.planning.alignment import TOUCHES
from quackd_mcp.bodies.arm.planning.kinematics import InverseKinematics
from quackd_mcp.cli import robots
from quackd_mcp.cli.terminal import agrees, say
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.folders import folder

_CUBE = SceneEntry(name="cube").at(0.23, 0, 0)
_START = (*SO101.folded[:GRIPPER], 10.0)
# No real arm's zeros are exact, so alignment has something to find.
_ZERO_ERRORS_DEG = (1.5, -2.0, 2.5, -1.5, 3.0)
_INTRODUCTION = """This is a rehearsal on a virtual arm, whose camera is number 0 and whose cube is red.
Whatever you are asked to do by hand is done for you. Your own robots and chat hosts' settings are left alone.
"""


class Rehearsal(Workbench):
    def __init__(self, bus: PhysicalBus, camera_url: str, home: Path) -> None:
        self._bus, self._camera_url, self.host_settings = bus, camera_url, home / "host-settings"

    def ports(self) -> dict[str, str]:
        return {str(self._bus.path): "a virtual arm"}

    def other_port(self) -> str:
        say("A rehearsal has no other port.")
        return ""

    def camera_url(self, answer: str) -> str:
        if answer != "0":
            raise UsageError("a rehearsal has one camera, which is number 0")
        return self._camera_url

    def fold_arm(self) -> None:
        self._bus.move_by_hand(SO101.folded)

    def pose_for_alignment(self, number: int) -> None:
        if number == 0:
            self._bus.move_by_hand((0, 0, 0, 0, -math.degrees(SO101.links[HAND].skew)))
            return
        x, y, pitch = TOUCHES[number - 1]
        travel = tuple((math.radians(low), math.radians(high)) for low, high in SO101.travel)
        fingertip = InverseKinematics(SO101, travel, 0, 0, SO101.fingertip)
        angles = next(fingertip.solutions((x, y, SO101.fingertip_radius_m), [math.radians(pitch)]))
        self._bus.move_by_hand(tuple(map(math.degrees, angles)))

    def put_cube(self, spot: Spot) -> None:
        self._bus.put(_CUBE.name, (*spot, _CUBE.box.half[2]), math.degrees(SO101.bearing_of((*spot, 0))))


@contextmanager
def rehearsal() -> Iterator[Rehearsal]:
    """From here on, this process and its children use the rehearsal's data folder and calibrations."""
    home = folder("rehearsal") / "home"
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(home.with_name(".lock"), timeout=0))
        except Timeout:
            raise UsageError("a rehearsal is already running") from None
        say(_INTRODUCTION)
        if home.exists() and not agrees("Go on with your last rehearsal? If not, it starts again."):
            shutil.rmtree(home)
        os.environ.update(QUACKD_HOME=str(home), HF_LEROBOT_CALIBRATION=str(home / "calibration"))
        file = home / "calibration" / "robots" / "so_follower" / "virtual.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(example_calibration().model_dump_json(indent=4), encoding="utf-8")
        bus = PhysicalBus(
            home / "port", example_calibration(), SO101, [_CUBE], _START, zero_errors_deg=_ZERO_ERRORS_DEG
        )
        stack.enter_context(bus)
        camera_url = stack.enter_context(virtual_webcam(bus, SO101))
        # The camera has another port each time.
        with robots.STORE.update() as saved:
            for robot in saved.by_name.values():
                robot.options = replace(robot.options, camera_url=(camera_url,) if robot.options.camera_url else ())
        yield Rehearsal(bus, camera_url, home)
