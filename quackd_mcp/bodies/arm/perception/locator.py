"""Finding things with a calibrated camera, for `locate` and for the verbs that handle things."""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from time import monotonic
from typing import TYPE_CHECKING

from anyio import CapacityLimiter, sleep, to_thread

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.perception.clear_view import LAG_S, arm_boxes, step_aside
from quackd_mcp.bodies.arm.perception.labels import called
from quackd_mcp.bodies.arm.perception.look import Look, Rectangle
from quackd_mcp.bodies.arm.perception.naming import NamingLocator, Thing
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import Missing, Target, Unclear, words_of
from quackd_mcp.bodies.camera import Camera, Shot, painted
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.geometry import in_metres
from quackd_mcp.common.text import clip

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.perception.sighting import Sighting

_NEEDS_OPENCV = 'finding things with a camera needs OpenCV: run pip install ".[camera]" in your clone'
_FALLEN = "it was let go, and has not been seen since"
_LANDED_M = 0.01
# A place is bare if this much of it shows the table.
_BARE_SHARE = 0.8
# For a second look the arm turns at least this far, which also takes its shadow elsewhere.
_ANOTHER_VIEW_DEG = 30
_PREVIEW_S, _TICKS_S = 2.0, 0.04


class CameraUnavailable(list[Target]):
    """What was last seen, since the camera cannot be used. Work at a position goes on, as it does with no camera."""

    def __init__(self, why: Refused, things: Sequence[Target] = ()) -> None:
        super().__init__(replace(thing, unclear=not thing.flat) for thing in things)
        self.why = why


@dataclass(frozen=True)
class _Preview:
    sighting: "Sighting"
    at_s: float


class CameraLocator(NamingLocator):
    guide = "The camera finds things: say a colour, an ArUco marker, or a name or number from locate."
    if_gone = "if that thing has gone, call locate to look again, or restart the server if the camera cannot be used"

    def __init__(self, arm: Arm, scene: PlanningScene, camera: Camera) -> None:
        super().__init__(arm.files)
        self._arm, self._scene, self._camera = arm, scene, camera
        self._last: Sighting | None = None
        self._preview: _Preview | None = None
        # A look that was abandoned goes on in its thread, so the next one has to wait for it.
        self._looking = threading.Lock()

    async def load(self) -> None:
        """Importing a library holds the interpreter, so it is done at the start and not in the middle of a motion."""
        with suppress(ImportError):
            await to_thread.run_sync(import_module, f"{__package__}.sighting", abandon_on_cancel=True)

    def last_seen(self) -> Sequence[Target]:
        last = self._last
        return [self.named(track.thing) for track in last.tracks.present] if last else ()

    def forget(self) -> None:
        """Drop where things were, which an old calibration may have wrong. Their names come back with them."""
        self._last = self._last and replace(self._last, tracks=self._last.tracks.forgetting_places())

    async def survey(self) -> Sequence[Target]:
        spots = await self.stored_spots()
        try:
            return [*(await self.look()).things, *spots]
        except Refused as why:
            return CameraUnavailable(why, [*(it for it in self.last_seen() if not it.flat), *spots])

    async def look(self) -> Look:
        if await self._moving():
            raise Refused("the arm is moving, so the camera cannot tell it from the things; ask again when it stops")
        return (await self._look()).look(self.named)

    async def outline(self, rectangle: Rectangle) -> tuple[Look, Thing]:
        """A look in which whatever is inside the rectangle is one thing."""
        sighting = await self._look(rectangle)
        look = sighting.look(self.named)
        return look, next(thing for thing in look.things if thing.number == sighting.outlined)

    async def preview(self) -> Look:
        """What a look would find, for the operator to see. It changes nothing that is known."""
        if (self._preview is None or monotonic() - self._preview.at_s > _PREVIEW_S) and not await self._moving():
            self._preview = _Preview(await self._sight(), monotonic())
        if self._preview is None:
            raise Refused("nothing has been looked at yet")
        return self._preview.sighting.look(self.named)

    def choose(self, name: str, seen: Sequence[Target]) -> Target:
        if isinstance(seen, CameraUnavailable) and not self.spot_called(name):
            raise seen.why
        return super().choose(name, seen)

    def choose_thing(self, name: str, seen: Sequence[Target]) -> Target:
        things, said = [thing for thing in seen if isinstance(thing, Thing)], f"'{clip(name, 60)}'"
        fitting = called(name, things)
        if not fitting and self._out_of_sight(name):
            raise Unclear(f"{said} is not seen now. If the arm hides it, move the arm", name)
        if len(fitting) > 1:
            raise Refused(f"{said} could be any of {', '.join(thing.name for thing in fitting)}; name one")
        try:
            return super().choose_thing(fitting[0].name if fitting else name, seen)
        except Unclear:
            raise
        except Refused as why:
            raise Refused(f"{why}. Call locate to see things numbered, and to name one") from None

    async def look_again(self, name: str) -> Sequence[Target]:
        seen = await self.survey()
        for least_deg in (0, _ANOTHER_VIEW_DEG):
            if isinstance(seen, CameraUnavailable) or self._last is None:
                break
            wanted = called(name, [thing for thing in seen if isinstance(thing, Thing)]) or self._out_of_sight(name)
            if not wanted or (wanted[0] in seen and not wanted[0].unclear):
                break
            if (least_deg or self._last.hides(wanted[0].box)) and await step_aside(
                self._arm, self._scene, self._last.view, wanted[0], least_deg
            ):
                seen = await self.survey()
        return seen

    async def recheck(self, expected: Target) -> Target | None:
        """A hand that has just let go usually hides the thing, so it is moved aside where there is a clear way."""
        if not isinstance(expected, Thing) or self._last is None:
            return None
        try:
            if (await self._arm.read()).holding:
                return await self._left_behind(expected)
            return await self._landed(expected)
        except Refused:
            return None

    async def _landed(self, expected: Thing) -> Thing | None:
        assert self._last
        self._last = replace(self._last, tracks=self._last.tracks.put_down(expected, monotonic()))
        sighting = await self._sight()
        found = sighting.in_view(expected.number)
        if not found or found.unclear or sighting.hides(found.box) or _apart_m(found, expected) > _LANDED_M:
            await step_aside(self._arm, self._scene, sighting.view, expected)
        found = (await self._look()).in_view(expected.number)
        if found and found.unclear and self._last.shows(found.number, expected.box):
            placed = self._last.tracks.put_down(expected, monotonic())
            if await step_aside(self._arm, self._scene, sighting.view, expected, _ANOTHER_VIEW_DEG):
                self._last = replace(self._last, tracks=placed)
                found = (await self._look()).in_view(expected.number)
            # A rough bound that is about there shows neither that it landed well nor that it did not.
            return self.named(found) if found and not found.unclear else None
        if not self._last.tracks.of(expected.number) and self._last.bare_share(expected.box) > _BARE_SHARE:
            raise Missing(f"the camera sees only the table at {in_metres(expected.box.centre)}")
        return found and self.named(found)

    async def _left_behind(self, lifted: Thing) -> Thing | None:
        """The thing that should be in the hand, if it is seen on the table. The hand itself is masked out."""
        before = self._last
        assert before

        async def look() -> Thing | None:
            found = (await self._sight(trust_grip=False)).in_view(lifted.number)
            # Where the arm hid the table before, it may be a twin.
            moved = found and (was := before.tracks.of(lifted.number)) and _apart_m(found, was.thing) > _LANDED_M
            return None if not found or found.unclear or (moved and before.hides(found.box)) else self.named(found)

        if not await look():
            return None
        # A stream's picture may still show the moment before the lift.
        if failure := (await self._arm.dwell(LAG_S)).failure:
            raise QuackdError(f"while looking whether {lifted.name} was picked up, {failure}")
        return await look()

    async def _moving(self) -> bool:
        if (before := await self._arm.read()).still:
            return False
        await sleep(_TICKS_S)
        return (await self._arm.read(afresh=True)).setpoint != before.setpoint

    def _out_of_sight(self, name: str) -> list[Thing]:
        """What `name` may mean that the arm could be hiding."""
        if (last := self._last) is None:
            return []
        lost = [self.named(track.thing) for track in last.tracks.lost]
        beside = [replace(track.thing, name=name) for track in last.tracks.beside_arm]
        by_colour = [thing for thing in beside if set(words_of(name)) & set(thing.words)]
        return [thing for thing in called(name, lost) if last.hides(thing.box)] or by_colour

    def _with_fallen(self) -> "Sighting | None":
        """The last look, with what has been let go since. The hand may hide it, and it must stay an obstacle."""
        if (last := self._last) is None:
            return None
        tracks = last.tracks
        for thing in (track.thing for track in last.tracks.present):
            if bound := self._scene.held_thing.fallen(self.named(thing)):
                fallen = replace(thing, box=bound.box, shape="box", parts=(), unclear=True, doubt=_FALLEN)
                tracks = tracks.put_down(fallen, monotonic())
        return replace(last, tracks=tracks)

    async def _look(self, rectangle: Rectangle | None = None) -> "Sighting":
        self._last = await self._sight(rectangle)
        self._preview = _Preview(self._last, monotonic())
        return self._last

    async def _sight(self, rectangle: Rectangle | None = None, trust_grip: bool = True) -> "Sighting":
        """Everything in a new frame. It changes nothing that is known."""
        saved = self._arm.saved.camera()
        image, now = await self._camera.fresh(), await self._arm.read()
        held, (table_m, _) = self._scene.held(now), self._scene.table()
        arm = arm_boxes(self._scene, self._scene.angles(now.position), held)
        holding = (it for it in self.last_seen() if trust_grip and held and it.name == held.name)
        number = next((thing.number for thing in holding if isinstance(thing, Thing)), None)

        def work() -> "Sighting":
            try:
                from quackd_mcp.bodies.arm.perception.sighting import Exposure, sighted
            except ImportError:
                raise Refused(_NEEDS_OPENCV) from None
            with self._looking:
                exposure = Exposure(image, self._camera.name, saved, table_m, arm, number)
                return sighted(exposure, self._with_fallen(), self.named, rectangle)

        # A limiter of its own, or a queue of looks could use up the threads that a stop waits on.
        return await to_thread.run_sync(work, abandon_on_cancel=True, limiter=CapacityLimiter(1))


class NumberedCamera(Camera):
    """The locator's camera, with what it sees drawn on each frame. With nothing to draw it gives the plain frame."""

    def __init__(self, locator: CameraLocator, camera: Camera) -> None:
        self.name, self._locator, self._camera = camera.name, locator, camera

    async def load(self) -> None:
        await self._camera.load()

    async def shot(self) -> Shot:
        try:
            look = await self._locator.preview()
        except QuackdError:
            return await self._camera.shot()
        shot = await self._camera.shot()
        newest = replace(look, image=shot.image)
        return replace(shot, image=await painted(lambda: newest.numbered(self._locator.readable_spots()[0])))


def _apart_m(one: Target, other: Target) -> float:
    return math.dist(one.box.centre, other.box.centre)
