"""`quackd arm check`: everything that can be learned of an arm by reading."""

from contextlib import closing, suppress
from typing import Any

from quackd_mcp.bodies.arm.backends.real import calibration as files
from quackd_mcp.bodies.arm.backends.real import diagnosis
from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.bus import Bus
from quackd_mcp.bodies.arm.backends.real.calibration import Calibration
from quackd_mcp.bodies.arm.backends.real.chain import LEROBOT_IDS
from quackd_mcp.bodies.arm.control.health import HOT_C
from quackd_mcp.bodies.arm.models.joints import JOINTS
from quackd_mcp.bodies.seam import Outcome
from quackd_mcp.common.errors import UsageError


def survey_port(address: str, given: str | None) -> Outcome:
    """A calibration that cannot be loaded is one more problem, and the servos are read all the same."""
    with closing(Bus(address)) as bus:
        try:
            return survey(bus, files.load(files.locate(given)))
        except UsageError as error:
            return survey(bus, None, str(error))


def survey(bus: Bus, calibration: Calibration | None, *known: str) -> Outcome:
    """Its data has `servos` (a row each), `problems` that would stop a motion, and `notes`."""
    ids = calibration.ids if calibration else LEROBOT_IDS
    replies = bus.read(0, reg.ALARMS.end, ids, linger=True)
    problems = [*known, diagnosis.missing_servos(replies, ids, first_contact=True)]
    problems += diagnosis.bad_ranges(calibration) if calibration else ()
    rows, notes = [], []
    for joint, (name, servo) in enumerate(zip(JOINTS, ids, strict=True)):
        if memory := replies.memories.get(servo):
            alarms = reg.alarm_names(reg.ALARMS.of(memory) | replies.alarms[servo])
            rows.append({"joint": name, "id": servo, **_row(joint, memory, calibration), "alarms": alarms})
            problems += [*diagnosis.bad_settings(name, memory), diagnosis.bad_volts(name, memory, memory)]
            problems += [diagnosis.out_of_turn(name, memory, memory), alarms and f"{name} has its {alarms} alarm set"]
            if reg.HEAT.of(memory) >= HOT_C:
                problems.append(f"{name} is hot; let it cool")
    if len(versions := sorted({row["firmware"] for row in rows})) > 1:
        each = (f"{v} on {', '.join(row['joint'] for row in rows if row['firmware'] == v)}" for v in versions)
        notes.append(f"the firmware is mixed ({'; '.join(each)}), which LeRobot refuses; Feetech's FD tool updates it")
    differences = calibration.differences(replies.memories) if calibration else []
    problems.append(diagnosis.mismatch(differences))
    if len(rows) == len(ids) and (differences or not calibration):
        notes += [f"these servos match the calibration '{name}'" for name in matching_calibrations(replies.memories)]
    found = [problem for problem in problems if problem]
    summary = "the arm is not fit to move" if found else "all six servos answer and match the calibration"
    return Outcome(not found, summary, {"servos": rows, "problems": found, "notes": notes})


def _row(joint: int, memory: bytes, calibration: Calibration | None) -> dict[str, Any]:
    ticks = reg.POSITION.of(memory)
    return {
        "firmware": f"{reg.FIRMWARE_MAJOR.of(memory)}.{reg.FIRMWARE_MINOR.of(memory)}",
        "volts": reg.VOLTS.of(memory) / 10,
        "heat": f"{reg.HEAT.of(memory)} C",
        "torque": "on" if reg.TORQUE.of(memory) else "off",
        "position": f"{calibration.value(joint, ticks):z.1f}" if calibration else f"{ticks} ticks",
    }


def matching_calibrations(memories: dict[int, bytes]) -> list[str]:
    names = []
    for name, path in files.saved().items():
        with suppress(UsageError):
            other = files.load(path)
            if set(other.ids) == set(memories) and not other.differences(memories):
                names.append(name)
    return names
