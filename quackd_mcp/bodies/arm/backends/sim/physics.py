"""MuJoCo, stepped on demand. Importing this is slow, so it happens on the controller's thread."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from quackd_mcp.bodies.arm.backends.sim.creep import CreepCorrection
from quackd_mcp.bodies.arm.backends.sim.mjcf import STEP_S, world_xml
from quackd_mcp.bodies.arm.backends.sim.scene import SimObject
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import JOINTS, Angles
from quackd_mcp.bodies.arm.models.motor import ServoMotor
from quackd_mcp.common.geometry import Box, Frame, Vector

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
    """Its servos start limp."""

    def __init__(self, arm: ArmModel, things: Sequence[SimObject], angles: Angles, motor: ServoMotor) -> None:
        self.model = model = mujoco.MjModel.from_xml_string(world_xml(arm, things))
        self.data = mujoco.MjData(model)
        model.jnt_range[_JOINTS] += _OVERTRAVEL
        model.dof_damping[_JOINTS], model.dof_frictionloss[_JOINTS] = motor.viscous_friction, motor.dry_friction_nm
        model.dof_armature[_JOINTS] = motor.armature_kg_m2
        model.actuator_gainprm[:] = model.actuator_biasprm[:] = 0
        mujoco.mj_setConst(model, self.data)
        self._creep = CreepCorrection(arm, model, self.data)
        self._stops = model.jnt_range[_JOINTS].tolist()
        self._motors: list[ServoMotor | None] = [None] * len(JOINTS)
        self._goal, self._stride = np.array(angles), np.full(len(JOINTS), np.inf)
        self._in_hand: Angles | None = None
        self._clock_s: float | None = None
        self.data.qpos[_JOINTS] = self.data.ctrl[:] = angles
        self.world = SimState(tuple(self.data.qpos.tolist()), things)
        self._wake()

    def drive(self, goal: Angles, speed: Angles | None = None) -> None:
        """Each servo's own target goes to `goal` at `speed`, in radians a second, or with none at once."""
        if speed is None:
            self.data.ctrl[:] = goal
        else:
            self._stride = np.multiply(speed, STEP_S)
        if not np.array_equal(self._goal, goal):
            self._goal = np.array(goal)
            self._wake()

    def power(self, joint: int, motor: ServoMotor | None) -> None:
        """None leaves the joint limp."""
        if motor == self._motors[joint]:
            return
        stiffness, damping = (motor.stiffness, motor.damping) if motor else (0, 0)
        self.model.actuator_gainprm[joint, 0], self.model.actuator_biasprm[joint, 1:3] = (
            stiffness,
            (-stiffness, -damping),
        )
        if motor:
            self.model.actuator_forcerange[joint] = np.multiply((-1, 1), motor.full_torque_nm * motor.max_duty)
            self._in_hand = None
        if self._motors[joint] is None:
            self.data.ctrl[joint] = self.data.qpos[joint]
        self._motors[joint] = motor
        self._wake()

    def move_stop(self, joint: int, highest: float) -> None:
        self._stops[joint][1] = highest + _OVERTRAVEL[1]

    def confine(self, joint: int, low: float, high: float) -> None:
        """Put obstacles in a joint's way, within its mechanical stops."""
        self.model.jnt_range[joint] = max(low, self._stops[joint][0]), min(high, self._stops[joint][1])

    def hold(self, angles: Angles) -> None:
        """Keep the limp arm at `angles`, as a person would, until a servo is powered."""
        self._in_hand = angles
        self._publish()
        self._wake()

    def put(self, name: str, centre: Vector, yaw: float) -> None:
        index = [thing.name for thing in self.world.start if thing.shape != "pad"].index(name)
        joint = self.data.joint(len(JOINTS) + index)
        joint.qpos, joint.qvel = (*centre, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)), 0
        self._publish()
        self._wake()

    def advance(self, now_s: float) -> None:
        since_s = now_s if self._clock_s is None else max(self._clock_s, now_s - _MOST_CATCH_UP_S)
        steps = max(0, round((now_s - since_s) / STEP_S))
        self._clock_s = since_s + steps * STEP_S
        if not steps or self.data.time - self._woken_s > _SETTLED_S:
            return
        target, stepped_s = self.data.ctrl, steps * STEP_S
        while steps and (self._in_hand or np.abs(self._goal - target).max() > 1e-9):
            target += np.minimum(np.maximum(self._goal - target, -self._stride), self._stride)
            mujoco.mj_step(self.model, self.data)
            self._keep_in_hand()
            steps -= 1
        if steps:
            mujoco.mj_step(self.model, self.data, steps)
        self._creep.apply(stepped_s)
        self._publish()
        if np.abs(self.data.qpos - self._woken_qpos).max() > _SETTLED:
            self._wake()

    def _keep_in_hand(self) -> None:
        if self._in_hand:
            self.data.qpos[_JOINTS], self.data.qvel[_JOINTS] = self._in_hand, 0

    def _publish(self) -> None:
        self._keep_in_hand()
        self.world = SimState(tuple(self.data.qpos.tolist()), self.world.start)

    def _wake(self) -> None:
        self._woken_s, self._woken_qpos = self.data.time, self.data.qpos.copy()
