"""What a servo's registers, or its silence, say is wrong, each with its cure."""

from collections.abc import Iterator, Sequence

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.bus import Replies
from quackd_mcp.bodies.arm.backends.real.calibration import DEG_PER_TICK, RECALIBRATE, Calibration
from quackd_mcp.bodies.arm.models.joints import JOINTS

SET_UP = "LeRobot's motor set-up, `lerobot-setup-motors --robot.type=so101_follower --robot.port=PORT`"
# Apart from wrist_roll, the joint that turns furthest is shoulder_pan, at about 240 degrees.
_MOST_SWEEP_DEG = 300


def missing_servos(replies: Replies, ids: Sequence[int], first_contact: bool) -> str | None:
    missing = {servo: f"{name} (ID {servo})" for name, servo in zip(JOINTS, ids, strict=True)}
    missing = {servo: name for servo, name in missing.items() if servo not in replies.memories}
    if not missing:
        return None
    if garbled := [name for servo, name in missing.items() if servo in replies.garbled]:
        return (
            f"the answers from {', '.join(garbled)} are garbled or doubled. If two servos share an ID, give each "
            f"its own with {SET_UP}; otherwise check the cables"
        )
    if len(missing) == len(ids):
        return "no servo answers; check the arm's power supply, since USB powers only the adapter"
    advice = f". A new servo gets its ID from {SET_UP}" if first_contact else ""
    return f"no answer from {', '.join(missing.values())}; check the cable that leads to it{advice}"


def mismatch(differences: list[str]) -> str | None:
    if not differences:
        return None
    return (
        f"the calibration file is not the one in these servos: {'; '.join(differences)}. "
        f"Give this arm's own file, or run `{RECALIBRATE}`"
    )


def bad_ranges(calibration: Calibration) -> Iterator[str]:
    """LeRobot saves a sweep across the encoder's zero as nearly a whole turn, whose middle is not the joint's zero."""
    for name, motor in zip(JOINTS, calibration.motors, strict=True):
        if name != "wrist_roll" and (motor.range_max - motor.range_min) * DEG_PER_TICK > _MOST_SWEEP_DEG:
            yield (
                f"{name} is calibrated from {motor.range_min} to {motor.range_max}, further than it can turn: the "
                "sweep crossed its encoder's zero, so its readings are wrong. Put every joint at the middle of its "
                f"travel, cycle the arm's power, and run `{RECALIBRATE}`"
            )


def bad_settings(name: str, stored: bytes) -> Iterator[str]:
    if (model := reg.MODEL.of(stored)) != reg.STS3215:
        yield f"{name} is servo model {model}, and only the STS3215 ({reg.STS3215}) is supported"
    if mode := reg.MODE.of(stored):
        yield f"{name} is in mode {mode}, not position mode, so it would spin; connecting once with LeRobot resets it"


def bad_volts(name: str, stored: bytes, live: bytes) -> str | None:
    volts, low, high = reg.VOLTS.of(live) / 10, reg.MIN_VOLTS.of(stored) / 10, reg.MAX_VOLTS.of(stored) / 10
    if low <= volts <= high:
        return None
    cure = "switch off and use the supply that these servos are rated for" if volts > high else "check the supply"
    return f"{name} is on {volts:.1f} V, outside its limits of {low:.1f} to {high:.1f} V; {cure}"


def out_of_turn(name: str, stored: bytes, live: bytes) -> str | None:
    ticks = reg.POSITION.of(live)
    if 0 <= ticks < reg.TURN:
        return None
    said = f"{name} reads {ticks}, outside one turn (0 to {reg.TURN - 1}), and could be driven a whole turn"
    if reg.PHASE.of(stored) & reg.MULTI_TURN:
        return (
            f"{said}: multi-turn feedback is set in its register 18. "
            "Connect once with LeRobot 0.7 or later, which clears it, then cycle the arm's power"
        )
    return f"{said}. Support the arm, cycle its power, and turn the joint towards mid-range"
