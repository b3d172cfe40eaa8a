"""Motions: generators that the controller advances once a tick. Each yields progress or raises `MotionAborted`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from math import inf

from quackd_mcp.bodies.arm.control.arrival import SETTLE_S, Steps, arrive
from quackd_mcp.bodies.arm.control.blending import part_way
from quackd_mcp.bodies.arm.control.drive import STALL_S, Drive, MotionAborted
from quackd_mcp.bodies.arm.control.table_watch import CLEAR_M, TableWatch
from quackd_mcp.bodies.arm.control.trajectory import Trajectory, furthest
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS, Pose
from quackd_mcp.common.numbers import clamp

JointTarget = Sequence[float | None]
"""Values in the order of `JOINTS`. A joint that is None, or left off the end, stays as it is."""

# The goals of a motion that keeps time end this early, so that the servos, which trail them, arrive when it is due.
TRAILING_S = 0.15
# How much faster than planned a late motion may be played, and how quickly its rate may rise, each second.
_MOST_RATE, _RATE_GAIN = 1.25, 4.0
_AHEAD_S = 0.02
_LOW_M = 0.01
GRIPPED = "the gripper shut on something on the way"


@dataclass(frozen=True)
class Stage:
    """Targets that are passed at one pace. The arm does not stop between one stage and the next."""

    targets: Sequence[JointTarget]
    duration_s: float | None = None
    """Stretched if it is too short for the top speed, so 0 means the top speed."""
    share: float = 0.5
    """Of the top speed, when there is no duration."""
    cruise: float = inf
    """A further limit on a joint's speed, in degrees a second, which leaves its acceleration as it is."""
    hurried: bool = False
    """Set on the last stage if another motion is likely next, and the arm need not be quite still or exact first."""


def filled(start: Pose, targets: Sequence[JointTarget]) -> list[Pose]:
    """`start`, then each target as a whole pose."""
    poses = [start]
    for target in targets:
        given = dict(enumerate(target))
        poses.append(tuple(old if (new := given.get(joint)) is None else new for joint, old in enumerate(poses[-1])))
    return poses


def named(targets: Sequence[JointTarget]) -> set[int]:
    return {joint for target in targets for joint, value in enumerate(target) if value is not None}


def only(joints: set[int], poses: Sequence[Pose]) -> list[JointTarget]:
    return [[value if joint in joints else None for joint, value in enumerate(pose)] for pose in poses]


def follow(
    drive: Drive,
    trajectory: Trajectory,
    joints: set[int],
    within: float,
    due_s: float | None,
    table: TableWatch | None,
    hurried: bool,
) -> Steps:
    """`due_s` is when, on the controller's clock, a motion that keeps time must have been read back."""
    yield from _creep_in(drive)
    drive.begin(joints)
    if with_jaw := GRIPPER in drive.moving:
        drive.grip.target = min(pose[GRIPPER] for pose in trajectory.poses[1:] or trajectory.poses)
    estimate, steps = (
        drive.sag.estimate,
        chain(_play(drive, trajectory, due_s, table), arrive(drive, within, due_s, table, hurried)),
    )
    try:
        yield from _clear_of(table, drive, steps) if table else steps
    except MotionAborted as aborted:
        if aborted.blocked and drive.sag.estimate != estimate:
            drive.unlearn(estimate)
        raise
    drive.moving = set()
    yield from _feel_grip(drive)
    if with_jaw:
        drive.grip.learn_empty()


def _clear_of(table: TableWatch, drive: Drive, steps: Steps) -> Steps:
    """`steps`, ended if the arm comes down onto the table. It may begin there."""
    been_clear = False
    for progress in steps:
        clearance_m = table.clearance_m(drive.telemetry.position)
        touching_m = table.touching_m(drive.telemetry.position) if clearance_m < _LOW_M else 0
        if been_clear and clearance_m < touching_m:
            raise MotionAborted("the arm sank to the table, and has stopped; keep it higher, or nearer to its base")
        # While the setpoint is as low as that, the path itself runs along the table.
        been_clear = been_clear or min(clearance_m, table.clearance_m(drive.start)) > touching_m + 2 * CLEAR_M
        yield progress


def _play(drive: Drive, trajectory: Trajectory, due_s: float | None, table: TableWatch | None) -> Steps:
    """Send the goals: more slowly while a servo trails, and a little faster afterwards if there is time to make up."""
    if furthest(tuple(drive.setpoint), trajectory.poses[0]) > drive.tuning.max_lag:
        raise MotionAborted("the arm was moved after this motion was planned; call again")
    # A limp arm can shift a little between the planning and the start.
    shift = [setpoint - planned for setpoint, planned in zip(drive.setpoint, trajectory.poses[0], strict=True)]
    time_s, rate, last_step = 0.0, 1.0, 0.0

    def pose_at(time_s: float) -> Pose:
        left = max(0.0, 1 - time_s / trajectory.duration_s) if trajectory.duration_s else 0
        return tuple(value + by * left for value, by in zip(trajectory.at(time_s), shift, strict=True))

    # A jaw that has stopped on something is left out from then on, until the path opens it again.
    jaw = [each[GRIPPER] for each in trajectory.poses]
    opens = GRIPPER in drive.moving and any(after > before for before, after in pairwise(jaw))
    pose, may_grip = pose_at(0), GRIPPER in drive.moving and not drive.grip.held
    while time_s < trajectory.duration_s and (drive.moving or opens):
        if opens and pose_at(time_s + _AHEAD_S)[GRIPPER] > max(pose[GRIPPER], drive.setpoint[GRIPPER]):
            drive.moving.add(GRIPPER)
        wanted = 1.0
        if due_s is not None:
            left_s = max(due_s - TRAILING_S - drive.clock_s + drive.dt_s, drive.dt_s, 1e-3)
            wanted = clamp((trajectory.duration_s - time_s) / left_s, 1, min(trajectory.headroom, _MOST_RATE))
        step = furthest(pose, pose_at(time_s + _AHEAD_S))
        # Speeding up while the trajectory slows down would make its stop abrupt.
        if step >= last_step - 1e-9 or rate < 0.5:
            rate += _RATE_GAIN * drive.dt_s
        rate, last_step = min(rate, wanted), step
        if table:
            rate /= max(
                1, table.excess(pose, pose_at(time_s + rate * drive.dt_s), drive.telemetry.position, drive.dt_s)
            )
        for _ in range(2):
            if (excess := drive.excess(pose_at(time_s + rate * drive.dt_s))) > 1:
                rate /= excess
        time_s += rate * drive.dt_s
        drive.steer(pose := pose_at(time_s))
        drive.learn_sag()
        yield min(1, time_s / trajectory.duration_s)
        # The path was checked for an empty hand.
        if may_grip and drive.grip.held:
            may_grip, here = False, trajectory.at(time_s)[:GRIPPER]
            if any(furthest(here, to[:GRIPPER]) > drive.tuning.noise for to in trajectory.after(time_s)):
                # The goals stay on the path, so that the rest of it can follow on.
                drive.moving = set()
                raise MotionAborted(GRIPPED)
    if not time_s:
        drive.steer(pose)


def chase(drive: Drive, target: JointTarget, seconds: float) -> Steps:
    """Head for `target` at top speed for a while. The stall watch carries over from one target to the next."""
    yield from _creep_in(drive)
    if not drive.moving:
        drive.begin(named([target]))
    drive.moving = named([target])
    end, until_s = filled(tuple(drive.setpoint), [target])[1], drive.now_s + seconds
    if GRIPPER in drive.moving:
        drive.grip.target = end[GRIPPER]
    while drive.now_s < until_s:
        # All joints keep to the straight line, which is what was checked for collisions.
        drive.steer(part_way(tuple(drive.setpoint), end, 1 / max(1, drive.excess(end))))
        drive.learn_sag()
        yield 0


def dwell(drive: Drive, seconds: float) -> Steps:
    until_s = drive.now_s + seconds
    while drive.now_s < until_s:
        yield 1


def come_to_rest(drive: Drive) -> Steps:
    until_s = drive.now_s + SETTLE_S
    while not drive.still():
        if drive.now_s >= until_s:
            restless = ", ".join(name for joint, name in enumerate(JOINTS) if not drive.still([joint]))
            raise MotionAborted(f"{restless} will not keep still")
        yield 1


def _creep_in(drive: Drive) -> Steps:
    if not drive.outside:
        return
    drive.creeping = True
    yield from dwell(drive, STALL_S)
    while any(
        abs(drive.lag(joint)) > drive.tuning.noise and drive.unmoved_s(joint) < STALL_S for joint in drive.outside
    ):
        yield 0
    if blocked := [joint for joint in sorted(drive.outside) if drive.beyond(joint) > drive.tuning.max_trim]:
        raise drive.stall(blocked)
    drive.outside, drive.creeping = set(), False


def _feel_grip(drive: Drive) -> Steps:
    """A grip that has loosened is tightened before the result is given, which shows whether the thing is there."""
    until_s = drive.now_s + SETTLE_S
    while not drive.grip.settled and drive.now_s < until_s:
        yield 1
