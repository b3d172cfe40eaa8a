"""`locate`: from a name or a pixel to a position on the table."""

import math
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, model_validator

from quackd_mcp.bodies.arm.models.geometry import Box, Vector, in_metres, rounded
from quackd_mcp.bodies.arm.perception.finder import Seen, Unseen
from quackd_mcp.bodies.arm.perception.mosaic import shown_size
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import Target
from quackd_mcp.bodies.seam import Call, Outcome, Refused, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import VerbClass

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.perception.camera_model import CameraModel

Optics = Callable[[], Awaitable[tuple["CameraModel", str]]]
"""The first camera's lens, and in words where it came from."""

_TABLE_M = 1.0


class Locate(Args):
    target: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    pixel: Annotated[list[float], Field(min_length=2, max_length=2)] | None = Field(
        None, description="[across, down] from the picture's top left."
    )

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if self.target and self.pixel:
            raise ValueError("give a target or a pixel, not both")
        return self


def locate_verb(space: PlanningScene, optics: Optics) -> Verb[Locate]:
    async def locate(args: Locate, call: Call) -> Outcome:
        now = await space.arm.look()
        seen = await space.finder.survey()
        if args.target:
            return _found(space.finder.choose(args.target, seen))
        if args.pixel:
            return _at_pixel(args.pixel, *await optics(), seen, space.surroundings(now).table_m)
        if isinstance(seen, Unseen):
            raise seen.why
        listed = (f"{it.name} at {in_metres(it.box.centre)}" if _clear(it) else f"{it.name}, unclear" for it in seen)
        sources = " and ".join(dict.fromkeys(thing.source for thing in seen))
        summary = f"{'; '.join(listed)}; from {sources}" if seen else "nothing is seen on the table"
        return Outcome(True, summary, {"things": [_fields(thing) for thing in seen if _clear(thing)]})

    description = "Where a thing's centre is, in metres, by its name or a pixel. With neither, list all."
    return Verb("locate", description, Locate, locate, VerbClass.READ, timeout_s=15)


def _clear(thing: Target) -> bool:
    return not isinstance(thing, Seen) or thing.clear


def _fields(thing: Target) -> dict[str, Any]:
    box = thing.box
    yaw = (math.degrees(math.atan2(box.frame.x[1], box.frame.x[0])) + 90) % 180 - 90
    where = {"position": rounded(box.centre), "size": [round(2 * half, 3) for half in box.half], "yaw": round(yaw)}
    return {"target": thing.name, **where, "source": thing.source}


def _found(thing: Target) -> Outcome:
    fields = _fields(thing)
    size = " by ".join(f"{side:g}" for side in fields["size"][: 2 if thing.flat else 3])
    return Outcome(True, f"{thing.name} is at {in_metres(thing.box.centre)}, size {size}, from {thing.source}", fields)


def _at_pixel(
    pixel: Sequence[float], lens: "CameraModel", source: str, seen: Sequence[Target], table_m: float
) -> Outcome:
    width, height = shown_size(lens.size)
    if not (0 <= pixel[0] <= width and 0 <= pixel[1] <= height):
        raise Refused(f"that pixel is outside the first camera's picture, which is {width} by {height}")
    own = [value * lens.size[0] / width for value in pixel]
    # Taking a thing's pixel for the table behind it would be out by about the thing's height.
    things = [thing for thing in seen if _clear(thing) and not thing.flat and _hits(lens.eye, lens.ray(own), thing.box)]
    if things:
        return _found(min(things, key=lambda thing: math.dist(thing.box.centre, lens.eye)))
    point = lens.at_height(own, table_m)
    if point is None or max(map(abs, point)) > _TABLE_M:
        raise Refused(f"that pixel shows no part of the table within {_TABLE_M:g} m of the arm")
    summary = f"the table at that pixel is at {in_metres(point)}, from {source}"
    return Outcome(True, summary, {"position": rounded(point), "source": source})


def _hits(eye: Vector, ray: Vector, box: Box) -> bool:
    inside = box.frame.inverse()
    slabs = [
        sorted((side - start) / (step or 1e-12) for side in (-half, half))
        for start, step, half in zip(inside.point(eye), inside.direction(ray), box.half, strict=True)
    ]
    return max(enters for enters, _ in slabs) <= min(leaves for _, leaves in slabs)
