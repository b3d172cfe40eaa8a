"""The end of a motion: waiting for the joints, correcting what is left, and judging whether they are there."""

from collections.abc import Iterator

from quackd_mcp.bodies.arm.control.drive import Drive, MotionAborted
from quackd_mcp.bodies.arm.control.sag import BEARING
from quackd_mcp.bodies.arm.control.table_watch import HELD_UP_M, TableWatch
from quackd_mcp.bodies.arm.models.joints import GRIPPER

Steps = Iterator[float]

# The longest wait for joints to settle, and the least time that a joint is given to answer a new goal.
SETTLE_S = 1.5
RESPONSE_S = 0.15
_MOST_CORRECTIONS = 3
_HELD_UP = (
    "the hand would not come all the way down, so it has met the table or something on it, and has stopped pushing. "
    "If it is the table, the operator should run `quackd arm align`"
)


def arrive(drive: Drive, within: float, due_s: float | None, table: TableWatch | None, hurried: bool) -> Steps:
    """A `hurried` motion ends once its joints read near enough, still or not. So does one with `due_s`, when due."""
    hurried = hurried or due_s is not None
    while due_s is not None and drive.clock_s + drive.dt_s / 2 < due_s:
        yield 1
    yield from _settle(drive, hurried=hurried)
    # A thin thing stops a full shut nearer to its goal than any other joint is asked to arrive.
    kept_open = drive.setpoint[GRIPPER] <= drive.tuning.noise and not drive.grip.shut
    if GRIPPER in drive.moving and (kept_open or -drive.lag(GRIPPER) > drive.tuning.arrival_tolerance):
        drive.squeeze()
    if drive.moving - {GRIPPER}:
        yield from _correct(drive, drive.tuning.backlash if hurried else drive.tuning.friction, table)
    if blocked := [joint for joint in sorted(drive.moving) if abs(drive.lag(joint)) > within]:
        raise drive.stall(blocked)


def _settle(drive: Drive, *, hurried: bool = False, least_s: float = 0) -> Steps:
    started_s, joints = drive.now_s, drive.watched
    while (waited_s := drive.now_s - started_s) < SETTLE_S:
        there = all(abs(drive.lag(joint)) <= drive.tuning.backlash for joint in joints)
        if (there and hurried) or (
            drive.supported and drive.still(joints) and waited_s >= (least_s if there else RESPONSE_S)
        ):
            return
        yield 1


def _correct(drive: Drive, tolerance: float, table: TableWatch | None) -> Steps:
    """Add each joint's error to its goal. Where that moves nothing it was an obstacle, and is taken back."""

    def too_high_m() -> float:
        return table.too_high_m(tuple(drive.setpoint), drive.telemetry.position) if table else 0

    trim, estimate = list(drive.trim), drive.sag.estimate
    before = {joint: abs(drive.lag(joint)) for joint in drive.watched - {GRIPPER}}
    # Once it is in doubt the hand must come well down, since a push can also bend it a little way into the table.
    allowed_m = HELD_UP_M / 2 if too_high_m() > HELD_UP_M else HELD_UP_M
    for attempt in range(_MOST_CORRECTIONS):
        # Friction alone can keep the hand up, and pushing through it is what tells that from the table.
        short = [joint for joint in before if abs(drive.lag(joint)) > tolerance and not attempt]
        if not (joints := {*short, *(() if -HELD_UP_M <= too_high_m() <= allowed_m else BEARING)}):
            break
        if attempt == 1:
            enough = list(drive.trim), drive.sag.estimate
        pushing_down = attempt > 0 and too_high_m() > allowed_m
        drive.correct(joints)
        for progress in _settle(drive, least_s=RESPONSE_S):
            # Corrections after the first only overcome friction. Once the hand slips they would carry it too low.
            if pushing_down and too_high_m() <= allowed_m:
                pushing_down, drive.trim[:] = False, enough[0]
                drive.unlearn(enough[1])
            yield progress
    stuck = [joint for joint, was in before.items() if tolerance < abs(drive.lag(joint)) > was - drive.tuning.noise]
    pressing = too_high_m() > allowed_m
    for joint in before if pressing else stuck:
        drive.trim[joint] = trim[joint]
    if (pressing or set(stuck) & set(BEARING)) and drive.sag.estimate != estimate:
        drive.unlearn(estimate)
    if pressing:
        raise MotionAborted(_HELD_UP, BEARING)
