"""What each joint is told, given what it has been seen to do. No I/O and no clock: readings and time are handed in.

A joint's setpoint is where it is meant to be. A loaded servo settles short of its goal, so the goal is the setpoint,
plus a lift for the sag that is expected, plus a trim for what was still left on arrival. A motion starts from the
setpoint, not from the reading: otherwise each would lower the arm a little.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from math import copysign, exp

from quackd_mcp.bodies.arm.control.grip import GraspDetector
from quackd_mcp.bodies.arm.control.sag import BEARING, SagEstimate, SagModel
from quackd_mcp.bodies.arm.control.servos import Telemetry
from quackd_mcp.bodies.arm.models.joints import ALL_JOINTS, ELBOW, GRIPPER, JOINTS, LIFT, Pose, Ranges
from quackd_mcp.bodies.arm.models.tuning import Tuning
from quackd_mcp.common.numbers import clamp

# How long a pushed joint must stay put to count as stalled, and a closing jaw to count as touching something.
STALL_S, CONTACT_S = 0.3, 0.15
# A joint is still if it stays within the noise for STILL_S, or within half an encoder tick (degrees) for DEAD_STILL_S.
STILL_S, DEAD_STILL_S, HALF_TICK = 0.06, 0.022, 0.04
# A joint that is away from its setpoint can pause this long at the top of a swing, so it is watched for longer.
SWING_S = 0.2
# The most degrees a second by which the lift changes, as when a limp arm takes up its weight.
_LIFT_SPEED = 25.0
# The share of an unexplained lag that is learned each second. It is well under the arm's swing, 12 rad/s.
_LEARNING_RATE = 4.0
_SLOWEST_LAG_S, _TURNING_S = 0.11, 0.1
# A joint may sag by this many times what is expected.
_SAG_SPREAD = 1.5
# A trim is mostly for friction at one pose, so it fades as the joint turns this far away.
_TRIM_FADES_DEG = 10.0


class MotionAborted(Exception):
    """Ends a motion. The arm holds, and the `blocked` joints stop pushing."""

    def __init__(self, message: str, blocked: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.blocked = set(blocked)


@dataclass
class _Mark:
    """Where a joint was when it last moved or was last told to, and how far it trailed then."""

    position: float
    lag: float
    at_s: float


class Drive:
    def __init__(
        self, tuning: Tuning, limits: Ranges, speed: float, telemetry: Telemetry, grip: GraspDetector, sag: SagModel
    ) -> None:
        self.tuning, self.sag = tuning, sag
        self.limits, self.speed, self.telemetry, self.grip = limits, speed, telemetry, grip
        self.now_s = self.dt_s = 0.0
        self.clock_s = 0.0
        """The controller's time. Unlike `now_s`, it does not skip what a late tick lost."""
        self.setpoint = list(telemetry.position)
        self.trim = [0.0] * len(JOINTS)
        self.lift = [0.0] * len(JOINTS)
        self.supported = True
        """Whether the lift has reached what the setpoint needs."""
        self.moving: set[int] = set()
        self.outside: set[int] = set()
        """Joints found past their limits. A servo clamps any goal, so only its speed cap keeps it from snapping in."""
        self.creeping = False
        self._lying: set[int] = set()
        self._slack = [0.0] * len(JOINTS)
        self._marks = [_Mark(position, 0, -SWING_S) for position in telemetry.position]
        self._changed = [(position, 0.0) for position in telemetry.position]
        """Each joint's reading when it last changed at all, and the time."""
        self._kept_up_s = [0.0] * len(JOINTS)
        self._unpushed_s = [0.0] * len(JOINTS)
        expected = sag.lift(telemetry.position)
        for joint in ALL_JOINTS:
            self._take_over(joint, expected.get(joint, 0))
        self._slowest = list(self.setpoint)
        """Where each joint would be if it were the slowest servo that is still in good order."""
        grip.observe(telemetry.position[GRIPPER], self.setpoint[GRIPPER], self.now_s)

    def observe(self, telemetry: Telemetry, dt_s: float, clock_s: float) -> None:
        self.telemetry, self.dt_s, self.clock_s = telemetry, dt_s, clock_s
        self.now_s += dt_s
        for joint, position in enumerate(telemetry.position):
            if abs(position - self._marks[joint].position) >= self.tuning.noise:
                self._lying.discard(joint)
                self._mark(joint)
            if not telemetry.torque[joint]:
                self._rest_at(joint, position)
            if abs(position - self._changed[joint][0]) >= HALF_TICK:
                self._changed[joint] = position, self.now_s
            if self._push(joint) < self.tuning.noise:
                self._unpushed_s[joint] = self.now_s
            if abs(self.lag(joint)) < self.tuning.max_lag - 0.5:
                self._kept_up_s[joint] = self.now_s
            self._slowest[joint] += (self.setpoint[joint] - self._slowest[joint]) * min(1, dt_s / _SLOWEST_LAG_S)
        self.grip.observe(telemetry.position[GRIPPER], self.setpoint[GRIPPER], self.now_s)
        if not self.grip.held:
            self.sag.let_go()

    @property
    def goal(self) -> Pose:
        return tuple(
            self.telemetry.position[joint]
            if joint in self.outside and not self.creeping
            else clamp(self.setpoint[joint] + self.lift[joint] + self.trim[joint], *self.limits[joint])
            for joint in ALL_JOINTS
        )

    @property
    def start(self) -> Pose:
        """Where the next motion starts: at its setpoint, unless a joint has been forced far from it."""
        pairs = zip(self.setpoint, self.telemetry.position, strict=True)
        return tuple(
            setpoint if abs(setpoint - position) < self.tuning.max_lag - 1 else position for setpoint, position in pairs
        )

    @property
    def caps(self) -> Pose:
        return tuple(
            min(self.tuning.creep_speed, self.speed) if joint in self.outside else self.speed for joint in ALL_JOINTS
        )

    @property
    def watched(self) -> set[int]:
        """The moving joints, and those that bear the arm's weight unless they are left lying on something."""
        lying = self._lying == {LIFT, ELBOW} and self.moving.isdisjoint(BEARING)
        return self.moving | set(BEARING) if self.moving - {GRIPPER} and not lying else self.moving

    def excess(self, pose: Pose) -> float:
        """How many times too far `pose` is for one tick's step. Up to 1, it may be sent."""
        steps = ((joint, pose[joint] - self.setpoint[joint]) for joint in self.moving)
        return max((abs(step) / self._room(joint, step) for joint, step in steps), default=0)

    def lag(self, joint: int) -> float:
        return self.setpoint[joint] - self.telemetry.position[joint]

    def beyond(self, joint: int) -> float:
        """How far it lies past its limits."""
        position = self.telemetry.position[joint]
        return abs(position - clamp(position, *self.limits[joint]))

    def unmoved_s(self, joint: int) -> float:
        return self.now_s - self._marks[joint].at_s

    def still(self, joints: Iterable[int] = ALL_JOINTS) -> bool:
        return all(map(self._still, joints))

    def begin(self, joints: Iterable[int]) -> None:
        self.moving = set(joints)
        for joint in self.moving:
            if abs(self.lag(joint)) >= self.tuning.max_lag - 1:
                self._stop_pushing(joint)
            if self.unmoved_s(joint) >= DEAD_STILL_S or joint == GRIPPER:
                self._slack[joint] = clamp(self.lag(joint), -self.tuning.max_sag, self.tuning.max_sag)
            self._mark(joint)

    def steer(self, pose: Pose) -> None:
        """Send the moving joints to `pose`, unless one has stalled. A closing gripper stops at contact instead."""
        if GRIPPER in self.moving:
            if pose[GRIPPER] > self.setpoint[GRIPPER] + 1e-9:
                self.grip.let_go()
            elif (self.grip.held and pose[GRIPPER] < self.setpoint[GRIPPER]) or (
                self.lag(GRIPPER) < 0 and self._stalled(GRIPPER, CONTACT_S)
            ):
                self.squeeze()
        if blocked := [joint for joint in sorted(self.moving) if self._stalled(joint, STALL_S)]:
            raise self.stall(blocked)
        for joint in self.moving:
            self.trim[joint] *= exp(-abs(pose[joint] - self.setpoint[joint]) / _TRIM_FADES_DEG)
            self.setpoint[joint] = pose[joint]

    def support(self) -> None:
        """Bring the lift towards what the setpoint needs. A motion of the gripper alone changes no other goal."""
        if self.watched.isdisjoint(BEARING):
            self.supported = True
            return
        most = min(_LIFT_SPEED, self.speed) * self.dt_s
        changes = {joint: lift - self.lift[joint] for joint, lift in self.sag.lift(tuple(self.setpoint)).items()}
        self.supported = max(map(abs, changes.values())) <= most
        for joint, change in changes.items():
            self.lift[joint] += (step := clamp(change, -most, most))
            # Lag at rest that was sag goes as the lift takes it up.
            self._slack[joint] -= clamp(self._slack[joint], -abs(step), abs(step))

    def learn_sag(self) -> None:
        """In mid-motion, put down to sag whatever lag the servos' slowness and friction cannot explain."""
        if not self.supported or self.watched.isdisjoint(BEARING):
            return
        errors = {}
        # A joint that does not turn may be blocked.
        for joint in (joint for joint in self._liftable(BEARING) if self.unmoved_s(joint) < _TURNING_S):
            position, (low, high) = self.telemetry.position[joint], sorted((self._slowest[joint], self.setpoint[joint]))
            errors[joint] = clamp(position, low - self.tuning.friction, high + self.tuning.friction) - position
        if any(errors.values()):
            share = _LEARNING_RATE * self.dt_s
            self.sag.learn(tuple(self.setpoint), {j: error * share for j, error in errors.items()}, self.grip.held)

    def correct(self, joints: Collection[int]) -> None:
        """Add these joints' lag to their goals: through the sag model as far as it explains it, and else as trim."""
        pose = tuple(self.setpoint)
        before = self.sag.lift(pose)
        if set(joints) & set(BEARING):
            self.sag.learn(pose, {joint: self.lag(joint) for joint in self._liftable(BEARING)}, self.grip.held)
        learned = {joint: lift - before[joint] for joint, lift in self.sag.lift(pose).items()}
        for joint in joints:
            trim = self.trim[joint] + self.lag(joint) - learned.get(joint, 0)
            self.trim[joint] = clamp(trim, -self.tuning.max_trim, self.tuning.max_trim)
            self._slack[joint] = 0

    def unlearn(self, estimate: SagEstimate) -> None:
        """Go back to an earlier estimate, because what was taken for sag since then was an obstacle."""
        pose = tuple(self.setpoint)
        mistaken, self.sag.estimate = self.sag.lift(pose), estimate
        for joint, lift in self.sag.lift(pose).items():
            self.lift[joint] += lift - mistaken[joint]

    def squeeze(self) -> None:
        self.setpoint[GRIPPER] = self.grip.squeeze(self.setpoint[GRIPPER])
        self.moving.discard(GRIPPER)

    def tighten(self) -> None:
        """Restore the squeeze on a held thing that has given."""
        if self.unmoved_s(GRIPPER) >= STILL_S and (goal := self.grip.tightened()) is not None:
            self.setpoint[GRIPPER] = goal
            self._mark(GRIPPER)

    def stall(self, blocked: list[int]) -> MotionAborted:
        where = " and ".join(f"{JOINTS[joint]} stalled at {self.telemetry.position[joint]:.1f}" for joint in blocked)
        return MotionAborted(f"{where}: blocked, or the load is too heavy", blocked)

    def brake(self, blocked: Iterable[int] = ()) -> None:
        """Hold each moving joint where it is or, if its reading may be wild, at its last goal."""
        for joint in self.moving:
            if not self.telemetry.unfit and (joint != GRIPPER or not self.grip.held):
                self.setpoint[joint] = clamp(self.telemetry.position[joint] + self._slack[joint], *self.limits[joint])
            # Only readings from now on can show that it has stopped.
            self._mark(joint)
        for joint in blocked:
            self._stop_pushing(joint)
        self.moving, self.creeping = set(), False

    def _liftable(self, joints: Iterable[int]) -> list[int]:
        """Those whose goals are not cut off by their limits."""
        goal = self.goal
        return [joint for joint in joints if self.limits[joint][0] < goal[joint] < self.limits[joint][1]]

    def _room(self, joint: int, step: float) -> float:
        """How far a setpoint may advance now. Its lead is what the joint would still turn if no more goals came."""
        tuning, lag = self.tuning, copysign(1, step) * self.lag(joint)
        # Lag that the joint had at rest, beyond friction, is not motion to come.
        standing = copysign(1, step) * copysign(max(0, abs(self._slack[joint]) - tuning.friction), self._slack[joint])
        # A joint that has not kept up may be stuck or loaded, so it is pushed a little harder, slowly.
        pushing = tuning.pushing_speed * self.dt_s if self.unmoved_s(joint) >= STILL_S else 0
        room = max(tuning.max_lead - lag + standing, pushing)
        return max(min(room, tuning.max_lag - lag, self.speed * self.dt_s), 1e-9)

    def _still(self, joint: int) -> bool:
        unmoved_s, astray = self.unmoved_s(joint), abs(self.lag(joint) - self._slack[joint])
        if astray <= self.tuning.noise and min(unmoved_s, self.now_s - self._changed[joint][1]) >= DEAD_STILL_S:
            return True
        return unmoved_s >= (STILL_S if astray <= self.tuning.backlash or joint == GRIPPER else SWING_S)

    def _push(self, joint: int) -> float:
        """How much further the joint trails than when it last moved."""
        return abs(self.lag(joint)) - abs(self._marks[joint].lag)

    def _stalled(self, joint: int, after_s: float) -> bool:
        """Whether it has been pushed without moving, or has trailed by the most that is allowed, for `after_s`."""
        # A joint that turns back first gives up its trim, and until then nothing pushes it.
        push = min(self._push(joint), abs(self.lag(joint) + self.trim[joint]))
        pushed = push >= (self.tuning.lift_off_push if joint in self._lying else self.tuning.stall_push)
        unmoved = pushed and self.now_s - self._unpushed_s[joint] >= after_s
        return unmoved or self.now_s - self._kept_up_s[joint] >= after_s

    def _mark(self, joint: int) -> None:
        self._marks[joint] = _Mark(self.telemetry.position[joint], self.lag(joint), self.now_s)

    def _stop_pushing(self, joint: int) -> None:
        self.setpoint[joint], self.trim[joint] = clamp(self.telemetry.position[joint], *self.limits[joint]), 0
        self._kept_up_s[joint] = self.now_s

    def _rest_at(self, joint: int, position: float) -> None:
        self._stop_pushing(joint)
        self.lift[joint] = 0
        self.outside.discard(joint)
        if self.beyond(joint) > self.tuning.noise:
            self.outside.add(joint)
        if joint == GRIPPER:
            self.grip.let_go()
        if joint in (LIFT, ELBOW):
            self._lying.add(joint)

    def _take_over(self, joint: int, lift: float) -> None:
        """Keep a goal that an earlier program left the joint holding, so that it neither sags nor lets go."""
        position, goal = self.telemetry.position[joint], clamp(self.telemetry.goal[joint], *self.limits[joint])
        self._rest_at(joint, position)
        # No program sent a goal past the limits: that is the register's power-up value.
        if not self.telemetry.torque[joint] or abs(goal - self.telemetry.goal[joint]) > self.tuning.noise:
            return
        if joint == GRIPPER and (gripping := self.grip.take_over(position, goal)) is not None:
            self.setpoint[joint] = gripping
        elif min(0, lift) - self.tuning.max_trim <= goal - position <= max(0, lift) + self.tuning.max_trim:
            # As much of the difference as sag can explain is lift.
            self.lift[joint] = clamp(goal - position, *sorted((0, lift * _SAG_SPREAD)))
            self.setpoint[joint] = goal - self.lift[joint]
