"""What is in the gripper, and where a thing may be that was carried off and let go."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.models.joints import GRIPPER, Angles
from quackd_mcp.bodies.arm.planning.contact import between_jaws
from quackd_mcp.bodies.arm.planning.targets import Target, in_the_hand, riding_on
from quackd_mcp.common.geometry import Box, Frame, Z, between, enclosing, shifted, upright

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene

UNKNOWN = "something"
# An unknown thing that is gripped below this height is taken to have stood on the table.
_STANDS_BELOW_M = 0.04


class HeldThing:
    def __init__(self, scene: "PlanningScene") -> None:
        self._scene = scene
        self.expected: Target | None = None
        """What a pick is about to shut on, in the frame of the hand."""
        self._held: Target | None = None
        self._carried_from: Target | None = None
        self._let_go: dict[Target, Target] = {}

    def read(self, now: Snapshot) -> Target | None:
        """In the frame of the hand, as it was when the grip was first read."""
        scene = self._scene
        if not now.holding:
            if (held := self._held) and (was := self._carried_from):
                self._let_go[was] = _dropped(held, scene.model.hand_frame(scene.angles(now.position)), scene.table()[0])
            self._held = self._carried_from = None
        elif self._held is None:
            self._held = self._sensed(scene.angles(now.position))
        return self._held

    def forget(self) -> None:
        """What is gripped may not be the thing that was meant, so it loses that name and shape."""
        self._held = None

    def fallen(self, thing: Target) -> Target | None:
        """A bound on where it is, if it has been carried off and let go since it was seen."""
        return self._let_go.get(thing)

    def _sensed(self, angles: Angles) -> Target:
        model, locator = self._scene.model, self._scene.locator
        hand, half = model.hand_frame(angles), model.jaw_gap(angles[GRIPPER]) / 2
        centre = hand.point(shifted(model.tool, Z, half))
        exact = locator.known()
        if (meant := self.expected) and not exact:
            self._carried_from = next((thing for thing in locator.last_seen() if thing.name == meant.name), None)
            return replace(meant, parts=self._going_with(self._carried_from, hand)) if self._carried_from else meant
        seen = {self.fallen(thing) or thing: thing for thing in exact or locator.last_seen() if not thing.flat}
        if gripped := [thing for thing in seen if between_jaws(model, angles, thing)]:
            thing = min(gripped, key=lambda thing: (thing.hollow, math.dist(thing.box.centre, centre)))
            self._carried_from = None if exact else seen[thing]
            if not thing.unclear:
                return replace(in_the_hand(thing, hand), parts=self._going_with(thing, hand))
        name = thing.name if gripped else UNKNOWN
        # Nothing is known but the jaw's gap: take it for a cube, which stood on the table if it was gripped that low.
        above = centre[2] - self._scene.table()[0]
        frame = upright(centre, math.atan2(hand.y[1], hand.y[0]))
        box = Box(frame, (half, half, above if half < above < _STANDS_BELOW_M else half))
        return Target(name, box.seen_from(hand.inverse()), "the jaw's gap")

    def _going_with(self, thing: Target, hand: Frame) -> tuple[Box, ...]:
        """Its parts, and whatever is on it or in it, in the frame of the hand."""
        riding = [
            box for other in riding_on(thing, self._scene.locator.last_seen()) for box in (other.box, *other.parts)
        ]
        return tuple(box.seen_from(hand.inverse()) for box in (*thing.parts, *riding))


def _dropped(held: Target, hand: Frame, table_m: float) -> Target:
    """A bound on where a thing is that has been let go: anywhere from the hand down to the table."""
    (centre, *_), (x, y, z) = enclosing(box.seen_from(hand) for box in (held.box, *held.parts))
    box = between((centre[0] - x, centre[1] - y, table_m), (centre[0] + x, centre[1] + y, centre[2] + z))
    return Target(held.name, box, "where it was let go", unclear=True)
