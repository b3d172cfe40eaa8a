"""`locate`: what is on the table and where, by a name, a pixel or a box in the picture. It never moves the arm."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Annotated, Any, Self

from anyio import to_thread
from pydantic import AfterValidator, Field, model_validator

from quackd_mcp.bodies.arm.backends.sim.camera import SimCamera
from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.perception.locator import CameraLocator
from quackd_mcp.bodies.arm.perception.look import Look, Rectangle, overlap
from quackd_mcp.bodies.arm.perception.naming import SPOT_SOURCE, TABLE, NamingLocator, Thing
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import Target, support_of
from quackd_mcp.bodies.arm.verbs.arguments import Words
from quackd_mcp.bodies.camera import Camera, drawn
from quackd_mcp.bodies.seam import Call, Outcome, Picture, Refused, Verb
from quackd_mcp.bodies.webcam.mosaic import shown_size
from quackd_mcp.common.geometry import Vector, by_axis, in_metres
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import VerbClass

_TABLE_M, _RESTING_M = 1.0, 0.005
# A pixel of a mark that is larger than this means a place on it.
_LARGEST_MARK_M = 0.15


def _one_line(name: str) -> str:
    if not (name := " ".join(name.split())).isprintable():
        raise ValueError("a name cannot hold control characters")
    return name


class Locate(Args):
    target: Words | None = None
    pixel: Annotated[list[float], Field(min_length=2, max_length=2)] | None = Field(
        None, description="[across, down] from the picture's top left."
    )
    box: Annotated[list[float], Field(min_length=4, max_length=4)] | None = Field(
        None, description="[left, top, right, bottom] around a thing that was missed."
    )
    name: Annotated[str, Field(min_length=1, max_length=40), AfterValidator(_one_line)] | None = Field(
        None, description="Call that thing or spot this from now on."
    )
    hollow: bool | None = Field(None, description="It is open at the top.")
    forget: bool = Field(False, description="Take its name away.")

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        ways = sum(way is not None for way in (self.target, self.pixel, self.box))
        if ways > 1:
            raise ValueError("give only one of target, pixel and box")
        if self.forget and self.name:
            raise ValueError("give a name or forget one, not both")
        if self.naming and not ways:
            raise ValueError("name, hollow and forget need a target, a pixel or a box to say which thing is meant")
        if self.box and not (self.box[0] < self.box[2] and self.box[1] < self.box[3]):
            raise ValueError("a box is [left, top, right, bottom], with left < right and top < bottom")
        return self

    @property
    def naming(self) -> bool:
        return bool(self.name or self.forget or self.hollow is not None)


class Locating:
    def __init__(self, arm: Arm, scene: PlanningScene, locator: NamingLocator, camera: Camera) -> None:
        self._arm, self._scene, self._locator, self._camera = arm, scene, locator, camera

    def verb(self) -> Verb[Locate]:
        description = (
            "Where a thing's centre is, in metres, by its name, a pixel or a box. "
            "With none, list all, numbered in a picture."
        )
        shape = "{target, position: {x, y, z}, size: [x, y, z], yaw, pixel, on}, or for all {things: [those]}"
        return Verb(
            "locate",
            description,
            Locate,
            self._locate,
            VerbClass.READ,
            timeout_s=15,
            saves=lambda args: args.naming,
            data_shape=shape,
        )

    async def _locate(self, args: Locate, call: Call) -> Outcome:
        now = await self._arm.read()
        held = self._scene.held(now)
        by_camera = isinstance(self._locator, CameraLocator)
        if args.target and held and by_camera and self._means(args.target, held):
            hand = self._arm.model.hand_frame(self._scene.angles(now.position))
            carried = replace(held, box=held.box.seen_from(hand), source="the gripper, which holds it")
            return await to_thread.run_sync(self._answer, args, carried, None, held)
        try:
            look = await self._look()
        except Refused:
            if not args.target:
                raise
            # A named spot, and the simulator's scene, need no camera.
            things = await self._locator.survey()
            found = await to_thread.run_sync(self._locator.choose, args.target, things)
            return await to_thread.run_sync(self._answer, args, found, None, held)
        if args.box:
            look, thing = await self._in_box(look, args.box)
            outcome = await to_thread.run_sync(self._answer, args, thing, look, held)
        elif args.target or args.pixel:
            outcome = await to_thread.run_sync(self._pointed_at, args, look, held)
        else:
            spots, trouble = await to_thread.run_sync(self._locator.readable_spots)
            listed = await to_thread.run_sync(self._listed, look, spots, trouble)
            outcome = replace(listed, picture=Picture(await drawn(partial(look.numbered, spots)), 0))
        return replace(outcome, summary=f"{outcome.summary}; {look.caveat}") if look.caveat else outcome

    async def _look(self) -> Look:
        if isinstance(self._locator, CameraLocator):
            return await self._locator.look()
        await to_thread.run_sync(import_module, "quackd_mcp.rendering.camera_model")
        camera, image = self._camera, await self._camera.fresh()
        things = [thing for thing in await self._locator.survey() if isinstance(thing, Thing)]
        if isinstance(camera, SimCamera):
            return Look(things, image, camera.view, "the simulator's camera")
        calibrated = self._arm.saved.camera().for_frames_of(camera.name, image.size)
        return Look(things, image, calibrated, "the camera's calibration")

    def _means(self, name: str, held: Target) -> bool:
        try:
            return self._locator.choose_thing(name, self._locator.last_seen()).name == held.name
        except Refused:
            return False

    async def _in_box(self, look: Look, box: Sequence[float]) -> tuple[Look, Thing]:
        (left, top), (right, bottom) = _own_pixel(look, box[:2]), _own_pixel(look, box[2:])
        rectangle: Rectangle = left, top, right, bottom
        if isinstance(self._locator, CameraLocator):
            return await self._locator.outline(rectangle)
        best = max(look.things, key=lambda thing: overlap(look.bounds(thing), rectangle), default=None)
        if best is None or overlap(look.bounds(best), rectangle) < 0.1:
            raise Refused("no thing fills that box")
        return look, best

    def _pointed_at(self, args: Locate, look: Look, held: Target | None) -> Outcome:
        if args.target:
            # An unclear thing can be named, and is told of with its reason.
            known = [*(replace(thing, unclear=False) for thing in look.things), *self._locator.readable_spots()[0]]
            found = self._locator.choose(args.target, known)
            return self._answer(args, next((it for it in look.things if it.name == found.name), found), look, held)
        pixel = _own_pixel(look, args.pixel or ())
        thing = look.thing_at(pixel)
        if thing and (not thing.flat or (args.naming and 2 * thing.box.half[0] < _LARGEST_MARK_M)):
            return self._answer(args, thing, look, held)
        point = look.camera.at_height(pixel, self._scene.table()[0])
        if point is None or max(map(abs, point)) > _TABLE_M:
            raise Refused(f"that pixel shows no part of the table within {_TABLE_M:g} m of the arm")
        # Taking such a pixel for the table behind it would be out by about the height of what it shows.
        if look.owner and isinstance(shown := look.owner(pixel), str):
            raise Refused(f"that pixel shows {shown}. If it is a thing, give a box around it")
        if args.name or args.hollow:
            return self._named_spot(args, point, "", look)
        summary = f"the table at that pixel is at {in_metres(point)}, from {look.source}"
        return Outcome(
            True, summary, {"position": by_axis(point), "on": thing.name if thing else TABLE, "source": look.source}
        )

    def _named_spot(self, args: Locate, point: Vector, old: str, look: Look | None) -> Outcome:
        if args.hollow:
            raise Refused("that is a spot of the table, which cannot be hollow. If it is a thing, give a box around it")
        spot = self._locator.name_spot(point, args.name or "", old)
        if not args.name:
            return Outcome(True, f"the spot {old} is forgotten", {"position": by_axis(point)})
        summary = f"the spot of the table at {in_metres(point)} is now called {spot.name}, and is kept"
        return Outcome(True, summary, self._fields(spot, look, ()))

    def _answer(self, args: Locate, thing: Target, look: Look | None, held: Target | None) -> Outcome:
        if (args.name or args.forget) and thing.source == SPOT_SOURCE:
            return self._named_spot(args, thing.box.centre, thing.name, look)
        if args.naming:
            if not isinstance(thing, Thing) or (held and held.name == thing.name):
                raise Refused(
                    f"{thing.name} is a spot or is in the gripper, and only a thing on the table can be told of"
                )
            self._locator.name_thing(thing, "" if args.forget else args.name, args.hollow)
            things = [it for it in self._locator.last_seen() if isinstance(it, Thing)]
            thing = next((it for it in things if it.number == thing.number), thing)
            look = look and replace(look, things=things)
        fields = self._fields(thing, look, self._locator.readable_spots()[0])
        if thing.unclear:
            summary = f"{thing.name} is unclear: {fields['why']}. The arm steers round it; pick looks again first"
            return Outcome(False, summary, {key: fields[key] for key in ("target", "pixel", "unclear", "why")})
        size = " by ".join(f"{side:g}" for side in fields["size"][: 2 if thing.flat else 3])
        return Outcome(True, f"{thing.name} is at {_where(fields)}, size {size}, from {thing.source}", fields)

    def _listed(self, look: Look, spots: Sequence[Target], trouble: str) -> Outcome:
        listed = [self._fields(thing, look, spots) for thing in look.things]
        data: dict[str, Any] = {"things": [fields for fields in listed if not fields.get("unclear")]}
        said = [f"{_called(fields)} at {_where(fields)}" for fields in data["things"]]
        if unclear := [fields for fields in listed if fields.get("unclear")]:
            data["unclear"] = unclear
            said += [f"{_called(fields)}, unclear" for fields in unclear]
        sources = " and ".join(dict.fromkeys(thing.source for thing in look.things))
        said.append(f"from {sources}" if said else "nothing is seen on the table")
        if spots:
            data["spots"] = [{"target": spot.name, "position": by_axis(spot.box.centre)} for spot in spots]
            said.append(f"named spots: {', '.join(spot.name for spot in spots)}")
        return Outcome(True, "; ".join(filter(None, [*said, trouble])), data)

    def _fields(self, thing: Target, look: Look | None, spots: Sequence[Target]) -> dict[str, Any]:
        box, things = thing.box, look.things if look else self._locator.last_seen()
        support = support_of(thing, things) or support_of(thing, spots)
        resting = box.bottom < self._scene.table()[0] + _RESTING_M + thing.error_m
        fields: dict[str, Any] = {
            "target": thing.name,
            "position": by_axis(box.centre),
            "size": [round(2 * half, 3) for half in box.half],
            "yaw": round((math.degrees(box.frame.yaw) + 90) % 180 - 90),
            "pixel": look and look.pixel_of(thing),
            "on": None if thing.unclear else support.name if support else TABLE if resting else None,
            "source": thing.source,
        }
        if isinstance(thing, Thing):
            fields |= {"number": thing.number} | ({"colour": thing.colour} if thing.colour else {})
            fields |= {"unclear": True, "why": thing.doubt} if thing.unclear else {}
            fields |= {"seen": False} if thing.remembered else {}
        return fields | ({"hollow": True} if thing.hollow else {})


def _own_pixel(look: Look, pixel: Sequence[float]) -> tuple[float, float]:
    width, height = shown_size(look.camera.size)
    if not (0 <= pixel[0] <= width and 0 <= pixel[1] <= height):
        raise Refused(f"that pixel is outside the first camera's picture, which is {width} by {height}")
    return pixel[0] / look.scale, pixel[1] / look.scale


def _called(fields: dict[str, Any]) -> str:
    name, colour = fields["target"], fields.get("colour")
    return f"{name} ({colour})" if colour and name.startswith("thing ") else str(name)


def _where(fields: dict[str, Any]) -> str:
    position = in_metres(tuple(fields["position"].values()))
    return position if fields["on"] in (None, TABLE) else f"{position}, on {fields['on']}"
