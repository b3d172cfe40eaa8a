"""MuJoCo, stepped on demand. Importing this is slow, so it happens on the controller's thread."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from quackd_mcp.bodies.arm.backends.sim.mjcf import STEP_S, world_xml
from quackd_mcp.bodies.arm.backends.sim.scene import SimObject
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import JOINTS, Angles
from quackd_mcp.common.geometry import Box, Frame

_JOINTS = slice(0, len(JOINTS))
# The mechanical stops lie this many radians past the travel, so that a joint can settle at its limit.
_OVERTRAVEL = np.radians([-2, 2])
# After a longer gap, such as a suspended laptop, the rest of the time is skipped.
_MOST_CATCH_UP_S = 1.0
# A world in which no coordinate has changed by this much for this long has settled, and is not stepped.
_SETTLED, _SETTLED_S = 2e-5, 0.3


@dataclass(frozen=True)
class SimState:
    """The simulator at one instant. It never changes, so any thread may keep it."""

    qpos: tuple[float, ...]
    start: Sequence[SimObject]

    @property
    def angles(self) -> Angles:
        return self.qpos[_JOINTS]

    @property
    def things(self) -> list[SimObject]:
        free = iter(np.reshape(self.qpos[_JOINTS.stop :], (-1, 7)))
        return [thing if thing.shape == "pad" else _moved(thing, next(free)) for thing in self.start]


def _moved(thing: SimObject, place: np.ndarray) -> SimObject:
    matrix = np.empty(9)
    mujoco.mju_quat2Mat(matrix, place[3:])
    frame = Frame(*((x, y, z) for x, y, z in [place[:3].tolist(), *matrix.reshape(3, 3).T.tolist()]))
    return replace(thing, box=Box(frame, thing.box.half))


class Physics:
    def __init__(self, arm: ArmModel, things: Sequence[SimObject], angles: Angles) -> None:
        self.model = mujoco.MjModel.from_xml_string(world_xml(arm, things))
        self.model.jnt_range[_JOINTS] += _OVERTRAVEL
        self.data = mujoco.MjData(self.model)
        self.data.qpos[_JOINTS] = self.data.ctrl[:] = angles
        self.world = SimState(tuple(self.data.qpos.tolist()), things)
        self._clock_s: float | None = None
        self._wake()

    def drive(self, goal: Angles) -> None:
        if not np.array_equal(self.data.ctrl, goal):
            self.data.ctrl[:] = goal
            self._wake()

    def power(self, on: bool) -> None:
        self.model.opt.disableflags = 0 if on else int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
        self._wake()

    def advance(self, now_s: float) -> None:
        since_s = now_s if self._clock_s is None else max(self._clock_s, now_s - _MOST_CATCH_UP_S)
        steps = max(0, round((now_s - since_s) / STEP_S))
        self._clock_s = since_s + steps * STEP_S
        if not steps or self.data.time - self._woken_s > _SETTLED_S:
            return
        mujoco.mj_step(self.model, self.data, steps)
        self.world = SimState(tuple(self.data.qpos.tolist()), self.world.start)
        if np.abs(self.data.qpos - self._woken_qpos).max() > _SETTLED:
            self._wake()

    def _wake(self) -> None:
        self._woken_s, self._woken_qpos = self.data.time, self.data.qpos.copy()
