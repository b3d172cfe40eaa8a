"""What stands on the simulator's table: the built-in scene or a `--scene` file, with its random parts drawn."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.planning.targets import words_of
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.geometry import Box, Vector, upright
from quackd_mcp.common.schema import Closed, Invalid

if TYPE_CHECKING:
    from quackd_mcp.rendering.drawing import Solid

Colour = Literal["red", "green", "blue", "yellow", "orange", "purple", "white", "black"]
Shape = Literal["box", "cylinder", "pad"]

COLOURS: dict[Colour, Vector] = {
    "red": (0.85, 0.12, 0.12),
    "green": (0.15, 0.65, 0.2),
    "blue": (0.12, 0.3, 0.85),
    "yellow": (0.95, 0.85, 0.1),
    "orange": (0.95, 0.5, 0.08),
    "purple": (0.55, 0.2, 0.75),
    "white": (0.97, 0.97, 0.97),
    "black": (0.05, 0.05, 0.05),
}
PAD_THICKNESS_M = 0.0004
# How far to either side objects are scattered.
_SCATTER_DEG = 60
_FINGER_ROOM_M = 0.025


def _one_for_all(size: Any) -> Any:
    return size if isinstance(size, list | tuple) else [size] * 3


def _lower_case(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


class SceneEntry(Closed):
    """One entry of a scene file. Lengths are metres."""

    name: str
    shape: Annotated[Shape, BeforeValidator(_lower_case)] = "box"
    colour: Annotated[Colour, BeforeValidator(_lower_case)] = "red"
    size: Annotated[list[float], BeforeValidator(_one_for_all)] = [0.03] * 3
    position: tuple[float, float] | None = None
    yaw: Annotated[float, Field(ge=-360, le=360)] | None = None
    mass: Annotated[float, Field(ge=0.001, le=2)] = 0.02

    @model_validator(mode="after")
    def _sensible(self) -> Self:
        if not (words_of(self.name) and self.name.isprintable() and len(self.name) <= 60):
            raise Invalid("use up to 60 printable characters", "name")
        if len(self.size) != 3 and (self.shape, len(self.size)) != ("pad", 2):
            raise Invalid("give one length, or [x, y, z]; a pad may have [x, y]", "size")
        if not all(0.005 <= side <= 0.3 for side in self.size[: 2 if self.shape == "pad" else 3]):
            raise Invalid("each side must be from 0.005 to 0.3; lengths are in metres", "size")
        if self.shape == "cylinder" and self.size[0] != self.size[1]:
            raise Invalid("a cylinder stands upright, so its x and y are both its diameter", "size")
        if self.position and max(map(abs, self.position)) > 1:
            raise Invalid("is off the table, which runs from -1 to 1; lengths are in metres", "position")
        return self

    def at(self, x: float, y: float, yaw_deg: float) -> "SimObject":
        height = PAD_THICKNESS_M if self.shape == "pad" else self.size[2]
        frame = upright((x, y, height / 2), math.radians(yaw_deg))
        box = Box(frame, (self.size[0] / 2, self.size[1] / 2, height / 2))
        return SimObject(self.name, self.shape, self.colour, box, self.mass)


@dataclass(frozen=True)
class SimObject:
    """An object and where it is. A pad is a flat mark on the table, which nothing bumps into."""

    name: str
    shape: Shape
    colour: Colour
    box: Box
    mass_kg: float

    def solid(self) -> "Solid":
        from quackd_mcp.rendering.drawing import box, cylinder

        (frame, half), colour = self.box, COLOURS[self.colour]
        return cylinder(frame, half[0], half[2], colour) if self.shape == "cylinder" else box(frame, half, colour)


def _folded_arm(model: ArmModel) -> list[Box]:
    return model.boxes([*map(math.radians, model.folded)])


class SceneFile(Closed):
    version: Annotated[int, Field(ge=1, le=1)] = 1
    objects: Annotated[list[SceneEntry], Field(max_length=50)]

    arm: ClassVar[Sequence[Box]]
    """The folded arm, which `load_scene` supplies."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        names: set[tuple[str, ...]] = set()
        taken = [("the arm", box) for box in self.arm]
        for index, item in enumerate(self.objects):
            if words_of(item.name) in names:
                raise Invalid(f"'{item.name}' is used twice", "objects", index, "name")
            names.add(words_of(item.name))
            if item.position and item.shape != "pad":
                box = item.at(*item.position, item.yaw or 0).box
                if other := next((name for name, there in taken if box.gap_to(there) < -1e-6), None):
                    raise Invalid(f"overlaps {other}", "objects", index, "position")
                taken.append((f"'{item.name}'", box))
        return self


def load_scene(model: ArmModel, path: Path | None, seed: int | None) -> list[SimObject]:
    """The things on the table at the start. A seed also scatters the built-in scene's cubes."""
    if path is not None:
        from quackd_mcp.common.yamlfile import read_yaml

        class SceneAroundArm(SceneFile):
            arm = _folded_arm(model)

        return lay_out(model, read_yaml(path, SceneAroundArm).objects, seed or 0, str(path))
    fixed = seed is None
    built_in = [
        SceneEntry(name="cube", position=(0.23, 0.0) if fixed else None),
        SceneEntry(name="blue_cube", colour="blue", position=(0.21, -0.08) if fixed else None),
        SceneEntry(name="green_pad", shape="pad", colour="green", size=[0.06, 0.06], position=(0.2, 0.08)),
        SceneEntry(name="yellow_pad", shape="pad", colour="yellow", size=[0.06, 0.06], position=(0.15, -0.16)),
    ]
    return lay_out(model, built_in, seed or 0, "the built-in scene")


def lay_out(model: ArmModel, items: Sequence[SceneEntry], seed: int, source: str) -> list[SimObject]:
    rng, arm = random.Random(seed), _folded_arm(model)
    placed = {item.name: item.at(*item.position, item.yaw or 0) for item in items if item.position}
    for item in (item for item in items if not item.position):
        for _ in range(500):
            radius, bearing = (
                rng.uniform(*model.top_down_reach_m),
                math.radians(rng.uniform(-_SCATTER_DEG, _SCATTER_DEG)),
            )
            x, y = model.pan_axis_x + radius * math.cos(bearing), radius * math.sin(bearing)
            thing = item.at(x, y, rng.uniform(-90, 90) if item.yaw is None else item.yaw)
            roomy = all(thing.box.gap_to(other.box) > _FINGER_ROOM_M for other in placed.values())
            if roomy and all(thing.box.gap_to(link) > 0 for link in arm):
                placed[item.name] = thing
                break
        else:
            raise UsageError(f"{source}: no room is left within reach for '{item.name}'; give it a position")
    return [placed[item.name] for item in items]
