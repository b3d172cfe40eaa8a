"""`locate`: from a name or a pixel to a position on the table."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, Self

from anyio import to_thread
from pydantic import Field, model_validator

from quackd_mcp.bodies.arm.backends.sim.camera import SimCamera
from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.perception.locator import CameraUnavailable, TrackedObject
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import ObjectLocator, Target
from quackd_mcp.bodies.arm.verbs.arguments import Words
from quackd_mcp.bodies.camera import Camera
from quackd_mcp.bodies.seam import Call, Outcome, Refused, Verb
from quackd_mcp.bodies.webcam.mosaic import shown_size
from quackd_mcp.common.geometry import by_axis, in_metres
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import VerbClass

if TYPE_CHECKING:
    from quackd_mcp.rendering.camera_model import CameraModel

_TABLE_M = 1.0


class Locate(Args):
    target: Words | None = None
    pixel: Annotated[list[float], Field(min_length=2, max_length=2)] | None = Field(
        None, description="[across, down] from the picture's top left."
    )

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if self.target and self.pixel:
            raise ValueError("give a target or a pixel, not both")
        return self


def locate_verb(arm: Arm, scene: PlanningScene, locator: ObjectLocator, camera: Camera) -> Verb[Locate]:
    async def locate(args: Locate, call: Call) -> Outcome:
        await arm.read()
        seen = await locator.survey()
        if args.target:
            return _found(locator.choose(args.target, seen))
        if args.pixel:
            return _at_pixel(args.pixel, *await _camera_model(arm, camera), seen, scene.table()[0])
        if isinstance(seen, CameraUnavailable):
            raise seen.why
        listed = (f"{it.name} at {in_metres(it.box.centre)}" if _clear(it) else f"{it.name}, unclear" for it in seen)
        sources = " and ".join(dict.fromkeys(thing.source for thing in seen))
        summary = f"{'; '.join(listed)}; from {sources}" if seen else "nothing is seen on the table"
        return Outcome(True, summary, {"things": [_fields(thing) for thing in seen if _clear(thing)]})

    description = "Where a thing's centre is, in metres, by its name or a pixel. With neither, list all."
    return Verb("locate", description, Locate, locate, VerbClass.READ, timeout_s=15)


async def _camera_model(arm: Arm, camera: Camera) -> tuple["CameraModel", str]:
    """The camera's model, and in words where it came from."""
    await to_thread.run_sync(import_module, "quackd_mcp.rendering.camera_model")
    if isinstance(camera, SimCamera):
        return camera.view, "the simulator's camera"
    return arm.saved.camera().for_frames_of(camera.name, (await camera.fresh()).size), "the camera's calibration"


def _clear(thing: Target) -> bool:
    return not isinstance(thing, TrackedObject) or thing.clear


def _fields(thing: Target) -> dict[str, Any]:
    box = thing.box
    yaw = (math.degrees(box.frame.yaw) + 90) % 180 - 90
    where = {"position": by_axis(box.centre), "size": [round(2 * half, 3) for half in box.half], "yaw": round(yaw)}
    return {"target": thing.name, **where, "source": thing.source}


def _found(thing: Target) -> Outcome:
    fields = _fields(thing)
    size = " by ".join(f"{side:g}" for side in fields["size"][: 2 if thing.flat else 3])
    return Outcome(True, f"{thing.name} is at {in_metres(thing.box.centre)}, size {size}, from {thing.source}", fields)


def _at_pixel(
    pixel: Sequence[float], camera: "CameraModel", source: str, seen: Sequence[Target], table_m: float
) -> Outcome:
    width, height = shown_size(camera.size)
    if not (0 <= pixel[0] <= width and 0 <= pixel[1] <= height):
        raise Refused(f"that pixel is outside the first camera's picture, which is {width} by {height}")
    own = [value * camera.size[0] / width for value in pixel]
    ray = camera.ray(own)
    # Taking a thing's pixel for the table behind it would be out by about the thing's height.
    things = [thing for thing in seen if _clear(thing) and not thing.flat and thing.box.crossed_by(camera.eye, ray)]
    if things:
        return _found(min(things, key=lambda thing: math.dist(thing.box.centre, camera.eye)))
    point = camera.at_height(own, table_m)
    if point is None or max(map(abs, point)) > _TABLE_M:
        raise Refused(f"that pixel shows no part of the table within {_TABLE_M:g} m of the arm")
    summary = f"the table at that pixel is at {in_metres(point)}, from {source}"
    return Outcome(True, summary, {"position": by_axis(point), "source": source})
