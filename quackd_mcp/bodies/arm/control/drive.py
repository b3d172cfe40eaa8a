"""What each joint is told, given what it has been seen to do. No I/O and no clock: readings and time are handed in.

`aim` is where a joint is meant to be. A loaded servo settles short of its goal, so the goal is `aim` plus a trim, and
a motion starts from `aim`, not from the reading: otherwise every motion would lower the arm a little.
The gripper's percent is near enough a degree to share these figures.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from quackd_mcp.bodies.arm.control.grip import GraspDetector
from quackd_mcp.bodies.arm.control.servos import GRIPPER, JOINTS, Pose, Ranges, Telemetry, clamp

TOP_SPEED = 90.0
CREEP_SPEED = 10.0

# Goals slow down once a joint trails by the first figure and wait at the second, so little motion is ever outstanding.
EASY_LAG, MOST_LAG = 2.0, 8.0
# Of a joint's lag as a motion begins, this much may be sag, which a stop keeps so that the arm does not sink.
MOST_SLACK = 2.5
# Above a servo's play and friction, and below the push that would set its overload alarm.
STALL_PUSH = 3.0
# A limp shoulder or elbow lies on something, and does not move until it has taken up the weight.
LIFT_OFF_PUSH, WEIGHT_BEARING = 6.0, (1, 2)
STALL_S, CONTACT_S = 0.3, 0.15
# Three encoder ticks.
NOISE = 0.3
# A servo's own play and friction.
PLAY = 1.5
# Still is no movement by NOISE in STILL_S. No change by one tick in DEAD_STILL_S is a lower speed, and is seen sooner.
STILL_S, DEAD_STILL_S, HALF_TICK = 0.06, 0.022, 0.04
# Away from where it was sent, a joint can pause this long at the top of a swing.
SWING_S = 0.2
# At LeRobot's gain a stretched arm sags about 4.3 degrees at the shoulder.
MOST_TRIM = 5.0


class Trouble(Exception):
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
    def __init__(self, limits: Ranges, speed: float, seen: Telemetry, grip: GraspDetector) -> None:
        self.limits, self.speed, self.seen, self.grip = limits, speed, seen, grip
        self.now_s = self.dt_s = 0.0
        self.aim = list(seen.position)
        self.trim = [0.0] * 6
        self.moving: set[int] = set()
        self.outside: set[int] = set()
        """Joints found past their limits. A servo clamps any goal, so only its speed cap keeps it from snapping in."""
        self.creeping = False
        self._lying: set[int] = set()
        self._slack = [0.0] * 6
        self._marks = [_Mark(position, 0, -SWING_S) for position in seen.position]
        self._changed = [(position, 0.0) for position in seen.position]
        """Each joint's reading when it last changed at all, and the time."""
        self._kept_up_s = [0.0] * 6
        self._unpushed_s = [0.0] * 6
        for joint in range(6):
            self._take_over(joint)
        grip.observe(seen.position[GRIPPER], self.aim[GRIPPER], self.now_s)

    def observe(self, seen: Telemetry, dt_s: float) -> None:
        self.seen, self.dt_s = seen, dt_s
        self.now_s += dt_s
        for joint, position in enumerate(seen.position):
            if abs(position - self._marks[joint].position) >= NOISE:
                self._lying.discard(joint)
                self._mark(joint)
            if not seen.torque[joint]:
                self._rest_at(joint, position)
            if abs(position - self._changed[joint][0]) >= HALF_TICK:
                self._changed[joint] = position, self.now_s
            if self._push(joint) < NOISE:
                self._unpushed_s[joint] = self.now_s
            if abs(self.lag(joint)) < MOST_LAG - 0.5:
                self._kept_up_s[joint] = self.now_s
        self.grip.observe(seen.position[GRIPPER], self.aim[GRIPPER], self.now_s)

    @property
    def goal(self) -> Pose:
        return tuple(
            self.seen.position[joint]
            if joint in self.outside and not self.creeping
            else clamp(self.aim[joint] + self.trim[joint], *self.limits[joint])
            for joint in range(6)
        )

    @property
    def start(self) -> Pose:
        """Where the next motion starts: at its aim, unless a joint has been forced far from it."""
        pairs = zip(self.aim, self.seen.position, strict=True)
        return tuple(aim if abs(aim - position) < MOST_LAG - 1 else position for aim, position in pairs)

    @property
    def caps(self) -> Pose:
        return tuple(min(CREEP_SPEED, self.speed) if joint in self.outside else self.speed for joint in range(6))

    @property
    def pace(self) -> float:
        """The share of full speed at which goals may advance."""
        worst = max((abs(self.lag(joint)) for joint in self.moving), default=0)
        return clamp((MOST_LAG - worst) / (MOST_LAG - EASY_LAG), 0, 1)

    def lag(self, joint: int) -> float:
        return self.aim[joint] - self.seen.position[joint]

    def beyond(self, joint: int) -> float:
        """How far it lies past its limits."""
        position = self.seen.position[joint]
        return abs(position - clamp(position, *self.limits[joint]))

    def unmoved_s(self, joint: int) -> float:
        return self.now_s - self._marks[joint].at_s

    def still(self, joints: Iterable[int] = range(6)) -> bool:
        return all(map(self._still, joints))

    def begin(self, joints: Iterable[int]) -> None:
        self.moving = set(joints)
        for joint in self.moving:
            if abs(self.lag(joint)) >= MOST_LAG - 1:
                self._let_up(joint)
            self._slack[joint] = clamp(self.lag(joint), -MOST_SLACK, MOST_SLACK)
            self._mark(joint)

    def steer(self, pose: Pose) -> None:
        """Aim the moving joints at `pose`, unless one has stalled. A closing gripper stops at contact instead."""
        if GRIPPER in self.moving:
            if pose[GRIPPER] > self.aim[GRIPPER]:
                self.grip.let_go()
            elif self.grip.held or (self.lag(GRIPPER) < 0 and self._stalled(GRIPPER, CONTACT_S)):
                self.squeeze()
        if blocked := [joint for joint in sorted(self.moving) if self._stalled(joint, STALL_S)]:
            raise self.stall(blocked)
        for joint in self.moving:
            self.aim[joint] = pose[joint]

    def squeeze(self) -> None:
        self.aim[GRIPPER] = self.grip.squeeze(self.aim[GRIPPER])
        self.moving.discard(GRIPPER)

    def tighten(self) -> None:
        """Restore the squeeze on a held thing that has given."""
        if self.unmoved_s(GRIPPER) >= STILL_S and (goal := self.grip.tightened()) is not None:
            self.aim[GRIPPER] = goal
            self._mark(GRIPPER)

    def stall(self, blocked: list[int]) -> Trouble:
        where = " and ".join(f"{JOINTS[joint]} stalled at {self.seen.position[joint]:.1f}" for joint in blocked)
        return Trouble(f"{where}: blocked, or the load is too heavy", blocked)

    def brake(self, blocked: Iterable[int] = ()) -> None:
        """Hold each moving joint where it is or, if its reading may be wild, at its last goal."""
        for joint in self.moving:
            if not self.seen.unfit and (joint != GRIPPER or not self.grip.held):
                self.aim[joint] = clamp(self.seen.position[joint] + self._slack[joint], *self.limits[joint])
            # Only readings from now on can show that it has stopped.
            self._mark(joint)
        for joint in blocked:
            self._let_up(joint)
        self.moving, self.creeping = set(), False

    def _still(self, joint: int) -> bool:
        unmoved_s, astray = self.unmoved_s(joint), abs(self.lag(joint) - self._slack[joint])
        if astray <= NOISE and min(unmoved_s, self.now_s - self._changed[joint][1]) >= DEAD_STILL_S:
            return True
        return unmoved_s >= (STILL_S if astray <= PLAY or joint == GRIPPER else SWING_S)

    def _push(self, joint: int) -> float:
        """How much further the joint trails than when it last moved."""
        return abs(self.lag(joint)) - abs(self._marks[joint].lag)

    def _stalled(self, joint: int, after_s: float) -> bool:
        """Pushed and unmoved for a while, or at the end of its lead for as long."""
        # A joint that turns back first gives up its trim, and until then nothing pushes it.
        push = min(self._push(joint), abs(self.lag(joint) + self.trim[joint]))
        pushed = push >= (LIFT_OFF_PUSH if joint in self._lying else STALL_PUSH)
        unmoved = pushed and self.now_s - self._unpushed_s[joint] >= after_s
        return unmoved or self.now_s - self._kept_up_s[joint] >= after_s

    def _mark(self, joint: int) -> None:
        self._marks[joint] = _Mark(self.seen.position[joint], self.lag(joint), self.now_s)

    def _let_up(self, joint: int) -> None:
        self.aim[joint], self.trim[joint] = clamp(self.seen.position[joint], *self.limits[joint]), 0
        self._kept_up_s[joint] = self.now_s

    def _rest_at(self, joint: int, position: float) -> None:
        self._let_up(joint)
        self.outside.discard(joint)
        if self.beyond(joint) > NOISE:
            self.outside.add(joint)
        if joint == GRIPPER:
            self.grip.let_go()
        if joint in WEIGHT_BEARING:
            self._lying.add(joint)

    def _take_over(self, joint: int) -> None:
        """Keep a goal that an earlier program left the joint holding, so that it neither sags nor lets go."""
        position, goal = self.seen.position[joint], clamp(self.seen.goal[joint], *self.limits[joint])
        self._rest_at(joint, position)
        # No program sent a goal past the limits: that is the register's power-up value.
        if not self.seen.torque[joint] or abs(goal - self.seen.goal[joint]) > NOISE:
            return
        if joint == GRIPPER and (gripping := self.grip.take_over(position, goal)) is not None:
            self.aim[joint] = gripping
        elif abs(goal - position) <= MOST_TRIM:
            self.aim[joint] = goal
