"""Motions: generators that the controller advances once a tick. Each yields progress or raises `MotionAborted`."""

from collections.abc import Iterator, Sequence

from quackd_mcp.bodies.arm.control.drive import STALL_S, Drive, MotionAborted
from quackd_mcp.bodies.arm.control.trajectory import Trajectory
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS, Pose, clamp

Steps = Iterator[float]
JointTarget = Sequence[float | None]
"""Values in the order of `JOINTS`. A joint that is None, or left off the end, stays as it is."""

# The longest wait for joints to settle, and the least time that a joint is given to answer a new goal.
SETTLE_S = 1.5
RESPONSE_S = 0.15


def filled(start: Pose, targets: Sequence[JointTarget]) -> list[Pose]:
    """`start`, then each target as a whole pose."""
    poses = [start]
    for target in targets:
        given = dict(enumerate(target))
        poses.append(tuple(old if (new := given.get(joint)) is None else new for joint, old in enumerate(poses[-1])))
    return poses


def named(targets: Sequence[JointTarget]) -> set[int]:
    return {joint for target in targets for joint, value in enumerate(target) if value is not None}


def follow(drive: Drive, targets: Sequence[JointTarget], duration_s: float, within: float) -> Steps:
    yield from _creep_in(drive)
    drive.begin(named(targets))
    poses = filled(tuple(drive.setpoint), targets)
    trajectory = Trajectory(poses, duration_s, drive.speed)
    if with_jaw := GRIPPER in drive.moving:
        drive.grip.target = min(pose[GRIPPER] for pose in poses[1:])
    time_s = 0.0
    while time_s < trajectory.duration_s and drive.moving:
        time_s += drive.dt_s * drive.pace
        drive.steer(trajectory.at(time_s))
        yield min(1, time_s / trajectory.duration_s)
    yield from _arrive(drive, within)
    drive.moving = set()
    yield from _feel_grip(drive)
    if with_jaw:
        drive.grip.learn_empty()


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
        furthest = max(abs(to - setpoint) for setpoint, to in zip(drive.setpoint, end, strict=True))
        part = min(1, drive.speed * drive.pace * drive.dt_s / furthest) if furthest else 1
        drive.steer(tuple(setpoint + (to - setpoint) * part for setpoint, to in zip(drive.setpoint, end, strict=True)))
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


def _settle(drive: Drive) -> Steps:
    until_s, started_s = drive.now_s + SETTLE_S, drive.now_s
    while drive.now_s < until_s:
        there = all(abs(drive.lag(joint)) <= drive.tuning.backlash for joint in drive.moving)
        if drive.still(drive.moving) and (there or drive.now_s - started_s >= RESPONSE_S):
            return
        yield 1


def _feel_grip(drive: Drive) -> Steps:
    """A grip that has loosened is tightened before the result is given, which shows whether the thing is there."""
    until_s = drive.now_s + SETTLE_S
    while not drive.grip.settled and drive.now_s < until_s:
        yield 1


def _arrive(drive: Drive, within: float) -> Steps:
    yield from _settle(drive)
    # A thin thing stops a full shut nearer to its goal than any other joint is asked to arrive.
    kept_open = drive.setpoint[GRIPPER] <= drive.tuning.noise and not drive.grip.shut
    if GRIPPER in drive.moving and (kept_open or -drive.lag(GRIPPER) > drive.tuning.arrival_tolerance):
        drive.squeeze()
    before = {joint: (drive.trim[joint], drive.lag(joint)) for joint in drive.moving - {GRIPPER}}
    if short := {joint: was for joint, was in before.items() if abs(was[1]) > drive.tuning.backlash}:
        for joint, (trim, lag) in short.items():
            drive.trim[joint] = clamp(trim + lag, -drive.tuning.max_trim, drive.tuning.max_trim)
        yield from _settle(drive)
        for joint, (trim, lag) in short.items():
            # It was an obstacle, not sag, so pushing harder would only make heat.
            if abs(drive.lag(joint)) > abs(lag) - drive.tuning.noise:
                drive.trim[joint] = trim
    if blocked := [joint for joint in sorted(drive.moving) if abs(drive.lag(joint)) > within]:
        raise drive.stall(blocked)
