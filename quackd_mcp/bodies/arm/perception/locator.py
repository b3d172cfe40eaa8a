"""Finding things with a calibrated camera, for `locate`, `pick` and `place`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from time import monotonic
from typing import TYPE_CHECKING, Literal

from anyio import to_thread

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.perception.clear_view import LAG_S, step_aside
from quackd_mcp.bodies.arm.perception.labels import EXAMPLES, label_in
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import SHAPE_WORDS, ObjectLocator, Target
from quackd_mcp.bodies.camera import Camera
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.errors import QuackdError

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.perception.tabletop import Detection, TableView

REMEMBERED_S = 60
# The arm and what it holds are masked out with this much to spare, since neither is exactly where the model has it.
_ARM_SLACK_M, _HELD_SLACK_M, _SAME_M = 0.002, 0.006, 0.03
_UNMOVED_M, _SAME_SIZE_M = 0.012, 0.005


@dataclass(frozen=True)
class TrackedObject(Target):
    label: str = ""
    clear: bool = True
    at_s: float = 0


class CameraUnavailable(list[Target]):
    """No things, because the camera cannot be used. Work at a position goes on, as it does with no camera."""

    def __init__(self, why: Refused) -> None:
        super().__init__()
        self.why = why


class CameraLocator(ObjectLocator):
    guide = f"The camera finds things: {EXAMPLES}."

    def __init__(self, arm: Arm, scene: PlanningScene, camera: Camera) -> None:
        self._arm, self._scene, self._camera = arm, scene, camera
        self._remembered: list[TrackedObject] = []
        self._surveyed: tuple[TableView, list[TrackedObject]] | None = None

    async def survey(self) -> Sequence[Target]:
        try:
            view, seen = await self._look()
        except Refused as why:
            return CameraUnavailable(why)
        held = self._scene.held(await self._arm.read())
        hidden = await to_thread.run_sync(self._still_hidden, view, seen, held, abandon_on_cancel=True)
        seen = [*(thing for thing in seen if not any(_same(thing, old) for old in hidden)), *hidden]
        named = _told_apart(seen, held)
        self._surveyed = view, named
        self._remembered = [thing for thing in named if thing.clear]
        return named

    def choose(self, name: str, seen: Sequence[Target]) -> Target:
        if isinstance(seen, CameraUnavailable):
            raise seen.why
        label = label_in(name)
        # The colour says more than the noun, which may be any: "the red pill box".
        alike = [thing for thing in seen if isinstance(thing, TrackedObject) and thing.label == label]
        try:
            found = alike[0] if len(alike) == 1 else super().choose(name, seen)
        except Refused as why:
            raise Refused(f"{why}. {'If the arm hides it, move the arm' if label else EXAMPLES.capitalize()}") from None
        if isinstance(found, TrackedObject) and not found.clear:
            raise Refused(
                f"the camera cannot place {found.name}: part of it is hidden, or it is not shaped like a box. "
                "Move the arm out of the way, or give x and y"
            )
        return found

    async def recheck(self, expected: Target) -> Target | None:
        """A hand that has just let go usually hides the thing, so it is moved aside where there is a clear way."""
        if not isinstance(expected, TrackedObject):
            return None
        if (await self._arm.read()).holding:
            return await self._left_behind(expected)
        others = [old for old in self._remembered if old.name != expected.name]

        def nearest(seen: Sequence[TrackedObject]) -> TrackedObject | None:
            alike = (it for it in seen if it.clear and it.label == expected.label)
            new = (it for it in alike if not any(_same(it, old) for old in others))
            return min(new, key=lambda thing: math.dist(thing.box.centre, expected.box.centre), default=None)

        try:
            view, seen = await self._look(expected)
            if not ((found := nearest(seen)) and _same(found, expected)) and view.hides(view.arm, expected.box):
                await step_aside(self._arm, self._scene, view, expected, [*seen, *others])
                found = nearest((await self._look(expected))[1])
        except Refused:
            return None
        self._remembered = [*others, *filter(None, [found])]
        return found

    async def _left_behind(self, lifted: TrackedObject) -> TrackedObject | None:
        """The thing that should be in the hand, if it is seen on the table. The hand itself is masked out."""
        if not self._surveyed:
            return None
        before, surveyed = self._surveyed
        was = next((old for old in surveyed if old.name == lifted.name), lifted)
        others = [old for old in surveyed if old is not was]

        def find(seen: Sequence[TrackedObject]) -> TrackedObject | None:
            alike = [it for it in seen if it.label == was.label and not it.flat]
            if any(math.dist(it.box.centre, was.box.centre) < _UNMOVED_M for it in alike):
                return was
            # Elsewhere it may be a twin: one that was seen before, or one that was hidden then.
            cover = [*before.arm, *(old.box for old in others if not old.flat)]
            new = (it for it in alike if it.clear and not any(_same(it, old) for old in others))
            sized = (it for it in new if math.dist(sorted(it.box.half), sorted(was.box.half)) < _SAME_SIZE_M)
            return next((it for it in sized if not before.hides(cover, it.box)), None)

        async def look() -> TrackedObject | None:
            return await to_thread.run_sync(find, (await self._look())[1], abandon_on_cancel=True)

        try:
            if not await look():
                return None
            # A stream's picture may still show the moment before the lift.
            if failure := (await self._arm.dwell(LAG_S)).failure:
                raise QuackdError(f"while looking whether {lifted.name} was picked up, {failure}")
            return await look()
        except Refused:
            return None

    async def _look(self, expected: TrackedObject | None = None) -> tuple["TableView", list[TrackedObject]]:
        saved = self._arm.saved.camera()
        image, now = await self._camera.fresh(), await self._arm.read()
        angles, held = self._scene.angles(now.position), self._scene.held(now)
        arm = [box.padded((_ARM_SLACK_M,) * 3) for box in self._arm.model.boxes(angles)]
        if held:
            arm.append(held.box.seen_from(self._arm.model.hand_frame(angles)).padded((_HELD_SLACK_M,) * 3))
        table_m, _ = self._scene.table()

        def look() -> tuple["TableView", list[TrackedObject]]:
            from quackd_mcp.bodies.arm.perception.tabletop import TableView

            view = TableView(saved.for_frames_of(self._camera.name, image.size), table_m, saved.cube_m, arm)
            # A stack's height is hard to see, but that of one which the arm has just built is known.
            atop = view.standing_at(image, expected.label, expected.box) if expected else []
            return view, [_seen(detection) for detection in (*view.detections(image), *atop)]

        return await to_thread.run_sync(look, abandon_on_cancel=True)

    def _still_hidden(
        self, view: "TableView", seen: Sequence[TrackedObject], held: Target | None
    ) -> list[TrackedObject]:
        """What was in clear view a moment ago, is behind the arm now, and has not turned up anywhere else."""
        moved = {it.label for it in seen if it.clear and not any(_same(it, old) for old in self._remembered)}
        return [
            replace(old, source=f"{_source(old.label)}, before the arm hid it")
            for old in self._remembered
            if monotonic() - old.at_s < REMEMBERED_S
            and old.label not in moved
            and not (held and old.name == held.name)
            and not any(it.clear and _same(it, old) for it in seen)
            and view.hides(view.arm, old.box)
        ]


def _same(one: TrackedObject, other: TrackedObject) -> bool:
    return one.label == other.label and math.dist(one.box.centre, other.box.centre) < _SAME_M


def _source(label: str) -> str:
    return f"the camera, by {'ArUco marker' if label.startswith('marker') else 'colour'}"


def _seen(detection: "Detection") -> TrackedObject:
    label, flat = detection.label, detection.flat
    shape: Literal["pad", "cylinder", "box"] = "pad" if flat else "cylinder" if detection.round else "box"
    return TrackedObject(
        "",
        detection.box,
        _source(label),
        shape,
        SHAPE_WORDS[shape],
        label=label,
        clear=detection.clear,
        at_s=monotonic(),
    )


def _told_apart(seen: Sequence[TrackedObject], held: Target | None) -> list[TrackedObject]:
    """Things that look alike are numbered from the arm's left to its right."""

    def kind(thing: TrackedObject) -> str:
        return thing.label if thing.label.startswith("marker") else f"{thing.label} {'mark' if thing.flat else 'block'}"

    named, taken = [], {held.name if held else ""}
    for thing in sorted(seen, key=lambda thing: -thing.box.centre[1]):
        name = kind(thing)
        if name in taken or sum(kind(other) == name for other in seen) > 1:
            name = next(numbered for n in count(1) if (numbered := f"{kind(thing)} {n}") not in taken)
        taken.add(name)
        named.append(replace(thing, name=name))
    return named
