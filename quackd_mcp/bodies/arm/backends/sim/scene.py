"""What stands on the simulator's table: the built-in scene or a `--scene` file, with its random parts drawn."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from quackd_mcp.bodies.arm.backends.sim.start import Start, in_the_jaws, start_angles
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import Pose
from quackd_mcp.bodies.arm.planning.targets import WALL_M, shell, words_of
from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.geometry import Box, Frame, Vector, X, Y, Z, upright
from quackd_mcp.common.schema import Invalid
from quackd_mcp.common.text import is_one_line
from quackd_mcp.contract.fields import Section

if TYPE_CHECKING:
    from quackd_mcp.rendering.drawing import Solid

Colour = Literal["red", "green", "blue", "yellow", "orange", "purple", "white", "black"]
Shape = Literal["box", "cylinder", "sphere", "cup", "tray", "pad"]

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
_USUAL: dict[str, dict[str, Any]] = {
    "cup": {"size": 0.08, "mass": 0.2},
    "tray": {"size": [0.12, 0.16, 0.015], "mass": 0.2},
}


def _one_for_all(size: Any) -> Any:
    return size if isinstance(size, list | tuple) else [size] * 3


class SceneEntry(Section):
    """One entry of a scene file. Lengths are metres."""

    name: str
    shape: Shape = "box"
    colour: Colour = "red"
    size: Annotated[list[float], BeforeValidator(_one_for_all)] = [0.03] * 3
    position: tuple[float, float] | None = None
    yaw: Annotated[float, Field(ge=-360, le=360)] | None = None
    mass: Annotated[float, Field(ge=0.001, le=2)] = 0.02

    @model_validator(mode="before")
    @classmethod
    def _usual_for_its_shape(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        usual = _USUAL.get(str(data.get("shape")).strip().lower(), {})
        return data | {key: value for key, value in usual.items() if data.get(key) is None}

    @model_validator(mode="after")
    def _sensible(self) -> Self:
        if not (words_of(self.name) and is_one_line(self.name) and len(self.name) <= 60):
            raise Invalid("use up to 60 printable characters", "name")
        if len(self.size) != 3 and (self.shape, len(self.size)) != ("pad", 2):
            raise Invalid("give one length, or [x, y, z]; a pad may have [x, y]", "size")
        if not all(0.005 <= side <= 0.3 for side in self.size[: 2 if self.shape == "pad" else 3]):
            raise Invalid("each side must be from 0.005 to 0.3; lengths are in metres", "size")
        if self.shape == "cylinder" and self.size[1] not in (self.size[0], self.size[2]):
            raise Invalid("give a cylinder's diameter as x and y to stand it up, or as y and z to lay it down", "size")
        if self.shape == "cup" and self.size[0] != self.size[1]:
            raise Invalid("a cup stands upright, so its x and y are both its diameter", "size")
        if self.shape == "sphere" and len(set(self.size)) > 1:
            raise Invalid("give a sphere one length, its diameter", "size")
        if self.shape in _USUAL and min(self.size[:2]) < 0.02:
            raise Invalid(f"a {self.shape} must be at least 0.02 wide", "size")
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

    @property
    def hollow(self) -> bool:
        return self.shape in ("cup", "tray")

    @property
    def cylinder(self) -> tuple[Frame, float, float]:
        """For a cylinder or a cup: a frame whose z is its axis, its radius, and half its length."""
        frame, (x, y, z) = self.box
        return (frame, y, z) if x == y else (frame.then(Frame((0, 0, 0), Y, Z, X)), y, x)

    def solid(self) -> "Solid":
        from quackd_mcp.rendering.drawing import Solid, ball, box, cup, cylinder

        colour = COLOURS[self.colour]
        match self.shape:
            case "cylinder":
                return cylinder(*self.cylinder, colour)
            case "cup":
                return cup(*self.cylinder, WALL_M, colour)
            case "sphere":
                return ball(self.box.centre, self.box.half[0], colour)
            case "tray":
                return Solid([face for piece in shell(self.box, False) for face in box(*piece, colour).faces], colour)
        return box(*self.box, colour)


class SimScene(NamedTuple):
    things: list[SimObject]
    start: Pose
    gripping: bool = False
    """Whether the jaw starts against one of the things, and has to squeeze it."""


class SceneFile(Section):
    version: Annotated[int, Field(ge=1, le=1)] = 1
    objects: Annotated[list[SceneEntry], Field(max_length=50)]
    start: Start = Start()

    model: ClassVar[ArmModel]
    """`read_scene` supplies it."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        names: set[tuple[str, ...]] = set()
        pose, held = self.beginning()
        taken = [("the arm", box) for box in self.model.boxes(start_angles(self.model, pose))]
        taken += [(f"'{thing.name}'", thing.box) for thing in held]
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

    def beginning(self) -> tuple[Pose, list[SimObject]]:
        """The arm's first pose, and the thing in its jaws if there is one."""
        pose, name = self.start.joints(self.model), self.start.holding
        if name is None:
            return pose, []
        item = next((item for item in self.objects if words_of(item.name) == words_of(name)), None)
        if item is None:
            names = [item.name for item in self.objects]
            raise Invalid(f"no object is called '{name}'; {near_miss(name, names)}", "start", "holding")
        if item.position or item.shape == "pad":
            why = "has a position on the table" if item.position else "is a flat mark"
            raise Invalid(f"'{item.name}' {why}, so it cannot be in the jaws", "start", "holding")
        thing = item.at(0, 0, 0)
        pose, box = in_the_jaws(self.model, pose, thing.box.half)
        return pose, [replace(thing, box=box)]


def read_scene(model: ArmModel, path: Path | None, seed: int | None) -> SimScene:
    """How the simulator starts. A seed also scatters the built-in scene's cubes."""
    if path is None:
        return SimScene(_built_in(model, seed), model.folded)
    from quackd_mcp.common.yamlfile import read_yaml

    file: SceneFile = read_yaml(path, type("SceneFile", (SceneFile,), {"model": model, "__module__": __name__}))
    pose, held = file.beginning()
    return SimScene(lay_out(model, file.objects, seed or 0, str(path), pose, held), pose, bool(held))


def _built_in(model: ArmModel, seed: int | None) -> list[SimObject]:
    fixed = seed is None
    built_in = [
        SceneEntry(name="cube", position=(0.23, 0.0) if fixed else None),
        SceneEntry(name="blue_cube", colour="blue", position=(0.21, -0.08) if fixed else None),
        SceneEntry(name="green_pad", shape="pad", colour="green", size=[0.06, 0.06], position=(0.2, 0.08)),
        SceneEntry(name="yellow_pad", shape="pad", colour="yellow", size=[0.06, 0.06], position=(0.15, -0.16)),
    ]
    return lay_out(model, built_in, seed or 0, "the built-in scene")


def lay_out(
    model: ArmModel,
    items: Sequence[SceneEntry],
    seed: int,
    source: str,
    start: Pose | None = None,
    held: Sequence[SimObject] = (),
) -> list[SimObject]:
    rng, arm = random.Random(seed), model.boxes(start_angles(model, start or model.folded))
    placed = {item.name: item.at(*item.position, item.yaw or 0) for item in items if item.position}
    placed |= {thing.name: thing for thing in held}
    for item in [item for item in items if item.name not in placed]:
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
