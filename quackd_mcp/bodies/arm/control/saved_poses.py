"""What the operator has saved: named poses and motions, and boxes to keep out of."""

import re
from collections.abc import Collection
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.errors import near_miss
from quackd_mcp.common.geometry import Vector
from quackd_mcp.common.schema import Closed
from quackd_mcp.common.store import Store
from quackd_mcp.common.text import clip

MOST_NAMES, MOST_STEPS, MOST_VIA = 100, 200, 200
LONGEST_STEP_S = 600


def _a_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name):
        raise ValueError("use up to 40 lower-case letters, digits, - and _")
    return name


def a_pose_name(name: str) -> str:
    if name in ("home", "rest"):
        raise ValueError("home is built in, and rest is saved by `quackd arm set-rest`; choose another name")
    return _a_name(name)


def known_name(name: str, names: Collection[str], kind: str) -> str:
    if name not in names:
        others = near_miss(name, names) if names else "there is none"
        raise Refused(f"no {kind} is called '{clip(name, 60)}'; {others}")
    return name


Name = Annotated[str, AfterValidator(_a_name)]
ArmPose = tuple[float, float, float, float, float]
Waypoint = Annotated[list[float | None], Field(min_length=6, max_length=6)]
"""A joint that is None stays as it is."""


class SavedPose(Closed):
    joints: ArmPose
    proven: bool
    """Whether it was read from a real arm, which therefore fits there whatever the model says."""


class Step(Closed):
    joints: ArmPose | None = None
    gripper: Annotated[float, Field(ge=0, le=100)] | None = None
    duration_s: Annotated[float, Field(ge=0, le=LONGEST_STEP_S)] | None = None
    via: Annotated[list[Waypoint], Field(max_length=MOST_VIA)] | None = None
    tool_via: Annotated[list[Vector], Field(max_length=MOST_VIA)] | None = None
    """Points that the tool passes, in straight lines. The joints for them are found when the motion is played."""
    touch: list[str] | None = None


class PoseLibrary(BaseModel):
    model_config = ConfigDict(defer_build=True)

    poses: dict[Name, SavedPose] = {}
    motions: dict[Name, list[Step]] = {}


class KeepOut(Closed):
    name: Name
    low: Vector
    high: Vector
    robot: str
    arm: str
    """A box binds under either its robot's name or its arm's calibration, so that changing one does not lose it."""

    @model_validator(mode="after")
    def _a_box_near_the_arm(self) -> Self:
        if max(map(abs, self.low + self.high)) > 5:
            raise ValueError("a corner is more than 5 from the base; lengths are in metres")
        if flat := [axis for axis, low, high in zip("xyz", self.low, self.high, strict=True) if high - low < 1e-4]:
            raise ValueError(f"the two corners have the same {flat[0]}, so the box is flat")
        return self


class KeepOuts(BaseModel):
    model_config = ConfigDict(defer_build=True)

    boxes: list[KeepOut] = []


KEEP_OUTS = Store("keep-out", KeepOuts)


def library_store(arm_key: str) -> Store[PoseLibrary]:
    # Format 2 only adds keys to a step, which an older release must not take for damage.
    return Store(f"poses-{arm_key}", PoseLibrary, [lambda data: data])
