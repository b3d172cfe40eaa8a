"""How one arm's degrees relate to the model's, and what the operator has saved about that arm."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import GRIPPER, Pose, Ranges
from quackd_mcp.common.store import Store


class Profile(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    rest: Annotated[Pose, Field(min_length=GRIPPER, max_length=GRIPPER)] | None = None
    """Where the five arm joints can go limp without falling."""
    sign: Annotated[tuple[Literal[1, -1], ...], Field(min_length=GRIPPER, max_length=GRIPPER)] = (1, 1, 1, 1, 1)
    offset_deg: Annotated[Pose, Field(min_length=GRIPPER, max_length=GRIPPER)] = (0.0,) * GRIPPER
    """A model angle is sign * the arm's angle + offset."""
    table_m: float | None = None
    """The table's height in the base frame. None until the arm has been aligned."""
    arm_model: str = "so101"
    """The model that it was aligned with."""


def profile_store(key: str) -> Store[Profile]:
    return Store(f"arm-{key}", Profile)


@dataclass(frozen=True)
class JointMapping:
    model: ArmModel
    limits: Ranges
    """The goals that the servos accept."""
    jaw_span_deg: float
    sign: tuple[int, ...]
    offset_deg: Pose

    def to_model(self, pose: Pose) -> Pose:
        """Model degrees, the jaw's last, for the first five or all six joints."""
        return tuple(
            scale * value + shift for value, (scale, shift) in zip(pose, self._scales_and_offsets, strict=False)
        )

    def from_model(self, angles: Pose) -> Pose:
        return tuple(
            (angle - shift) / scale for angle, (scale, shift) in zip(angles, self._scales_and_offsets, strict=False)
        )

    @cached_property
    def travel(self) -> Ranges:
        """What a client may ask for: the servos' limits cut to the model's, rounded inwards to a tenth."""
        ends = [self.from_model(side[:GRIPPER]) for side in zip(*self.model.travel, strict=True)]
        model = [*(sorted(pair) for pair in zip(*ends, strict=True)), self.model.travel[GRIPPER]]
        return tuple(
            (ceil(round(max(low, own[0]) * 10, 6)) / 10, floor(round(min(high, own[1]) * 10, 6)) / 10)
            for (low, high), own in zip(model, self.limits, strict=True)
        )

    @cached_property
    def _scales_and_offsets(self) -> tuple[tuple[float, float], ...]:
        return (*zip(self.sign, self.offset_deg, strict=True), (self.jaw_span_deg / 100, self.model.jaw_shut_deg))
