"""LeRobot's calibration files: finding one, reading it, and its arithmetic between ticks and degrees."""

import json
import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, ValidationError, model_validator

from quackd_mcp.bodies.arm.backends.real.registers import HOMING_OFFSET, MAX_POSITION, MIN_POSITION, TURN
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS, Ranges
from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.files import read_text
from quackd_mcp.common.schema import Closed, Invalid, explain, refuse_conflicting_keys

# LeRobot divides by 4095, not 4096.
DEG_PER_TICK = 360 / (TURN - 1)
RECALIBRATE = "lerobot-calibrate --robot.type=so101_follower --robot.port=PORT --robot.id=NAME"

_FOLDERS = ("so_follower", "so101_follower", "so100_follower")
_MOST_BYTES = 64 * 1024
_LEAST_SWEEP = 100

Tick = Annotated[int, Field(ge=0, lt=TURN)]


class Motor(Closed):
    id: Annotated[int, Field(ge=0, le=252)]
    drive_mode: Annotated[int, Field(ge=0, le=1)]
    homing_offset: Annotated[int, Field(ge=-2047, le=2047)]
    range_min: Tick
    range_max: Tick

    @model_validator(mode="after")
    def _swept(self) -> Self:
        if self.range_max - self.range_min < _LEAST_SWEEP:
            raise ValueError(f"the range {self.range_min} to {self.range_max} shows that it was never swept")
        return self


class Calibration(Closed):
    shoulder_pan: Motor
    shoulder_lift: Motor
    elbow_flex: Motor
    wrist_flex: Motor
    wrist_roll: Motor
    gripper: Motor

    @model_validator(mode="after")
    def _one_id_each(self) -> Self:
        for joint, servo in enumerate(self.ids):
            if (first := self.ids.index(servo)) != joint:
                raise Invalid(f"{servo} is also {JOINTS[first]}'s", JOINTS[joint], "id")
        return self

    @property
    def motors(self) -> list[Motor]:
        return [getattr(self, name) for name in JOINTS]

    @property
    def ids(self) -> list[int]:
        return [motor.id for motor in self.motors]

    @property
    def digest(self) -> str:
        return sha256(self.model_dump_json().encode()).hexdigest()[:12]

    @property
    def limits(self) -> Ranges:
        halves = [(motor.range_max - motor.range_min) * DEG_PER_TICK / 2 for motor in self.motors[:GRIPPER]]
        return (*((-half, half) for half in halves), (0.0, 100.0))

    def scale(self, joint: int) -> tuple[float, float]:
        """The tick at which a joint reads 0, and its ticks a unit. The servo has already applied the homing offset."""
        motor = getattr(self, JOINTS[joint])
        low, high = motor.range_min, motor.range_max
        if joint != GRIPPER:
            # LeRobot's degrees ignore drive_mode.
            return (low + high) / 2, 1 / DEG_PER_TICK
        return (high, (low - high) / 100) if motor.drive_mode else (low, (high - low) / 100)

    def value(self, joint: int, ticks: int) -> float:
        zero, per_unit = self.scale(joint)
        return (ticks - zero) / per_unit

    def ticks(self, joint: int, value: float) -> int:
        zero, per_unit = self.scale(joint)
        return round(zero + value * per_unit)

    def differences(self, memories: dict[int, bytes]) -> list[str]:
        """Where the servos' own copy of the calibration is not this one."""
        stored = {"homing_offset": HOMING_OFFSET, "range_min": MIN_POSITION, "range_max": MAX_POSITION}
        return [
            f"{name} {key} is {getattr(motor, key)} in the file and {register.of(memories[motor.id])} in the servo"
            for name, motor in zip(JOINTS, self.motors, strict=True)
            for key, register in stored.items()
            if motor.id in memories and getattr(motor, key) != register.of(memories[motor.id])
        ]


def _root() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    hub = os.environ.get("HF_HOME") or f"{cache}/huggingface"
    lerobot = os.environ.get("HF_LEROBOT_HOME") or f"{hub}/lerobot"
    return Path(os.environ.get("HF_LEROBOT_CALIBRATION") or f"{lerobot}/calibration").expanduser() / "robots"


def saved() -> dict[str, Path]:
    """The followers that LeRobot has calibrated here, by id. Its newest folder wins."""
    return {path.stem: path for folder in reversed(_FOLDERS) for path in sorted((_root() / folder).glob("*.json"))}


def locate(given: str | None) -> Path:
    """A path, an id, or with neither the only saved file. The servos' registers show later whether it is theirs."""
    # Raised for a name that is too long, and for the home of an account that does not exist.
    with suppress(OSError, RuntimeError):
        if given and (path := Path(given).expanduser()).is_file():
            return path
    if given and len(Path(given).parts) > 1:
        raise UsageError(f"{given}: no such calibration file")
    known = saved()
    if not known:
        sought = f"no file or calibration named '{given}'" if given else "no calibration"
        raise UsageError(f"{sought} under {_root()}. Give --calibration a file's path, or run `{RECALIBRATE}`")
    if not given:
        if len(known) > 1:
            raise UsageError(f"give --calibration: one of {', '.join(known)}, or a file's path")
        (given,) = known
    if (name := given.removesuffix(".json")) not in known:
        raise UsageError(f"no calibration named '{given}' under {_root()}; {near_miss(name, known)}")
    return known[name]


def load(path: Path) -> Calibration:
    try:
        data = json.loads(read_text(path, _MOST_BYTES), object_pairs_hook=refuse_conflicting_keys)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid JSON: {error}") from None
    if isinstance(data, dict) and isinstance(data.get("homing_offset"), list):
        raise UsageError(f"{path}: this is LeRobot's old list format, whose zeros differ. Run `{RECALIBRATE}`")
    try:
        return Calibration.model_validate(data)
    except ValidationError as error:
        raise UsageError(f"{path}: {explain(error)}. Mend the file, or run `{RECALIBRATE}`") from None
