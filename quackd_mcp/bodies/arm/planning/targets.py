"""The things that the arm knows of: their shapes, what each rests on, and how one is found by name."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal
from unicodedata import normalize

from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.errors import QuackdError, near_miss
from quackd_mcp.common.geometry import Box, Frame, Vector, upright
from quackd_mcp.common.text import clip

SHAPE_WORDS = {
    "box": ("box", "cube", "block"),
    "cylinder": ("cylinder", "can"),
    "sphere": ("sphere", "ball"),
    "pad": ("pad", "mat", "mark"),
    "cup": ("cup", "mug"),
    "tray": ("tray", "bin"),
}
WALL_M = 0.003
"""How thick the walls and the floor of a hollow thing are taken to be."""
_ROUND_WALLS = 12
_LEVEL = math.cos(math.radians(5))
# Two surfaces this close count as touching.
_TOUCHING_M = 0.004
_ANY_THING = {"object", "thing", "item"}
_FILLER = {"the", "a", "an"}


@dataclass(frozen=True)
class Target:
    name: str
    box: Box
    """In the base frame. Its own z is the axis that points most nearly up."""
    source: str
    """Where the position came from, in words that follow "from", such as "the simulator's scene"."""
    shape: Literal["box", "cylinder", "lying cylinder", "sphere", "pad"] = "box"
    """A cylinder's axis is its own z, and a lying cylinder's its own x."""
    words: tuple[str, ...] = ()
    """What else it may be called, such as its colour."""
    hollow: bool = False
    """Open at the top, as a cup or a tray is."""
    unclear: bool = False
    """Something is there, but `box` is a rough bound. It is an obstacle, and never a target."""
    error_m: float = 0.0
    """How far off `box` may be. The arm leaves this much more room."""
    parts: tuple[Box, ...] = ()
    """What sticks out of `box`, such as a handle, in the base frame."""

    @property
    def flat(self) -> bool:
        """A mark on the table: something to put things on, but not to pick up or steer round."""
        return self.shape == "pad"

    @property
    def round(self) -> bool:
        """Whether it is a circle when seen from above."""
        return self.shape in ("cylinder", "sphere")

    @property
    def surface_m(self) -> float:
        """The height at which another thing would rest on it, or in it."""
        return self.box.bottom + WALL_M if self.hollow else self.box.top

    def covers(self, point: Vector, inset_m: float = 0.0) -> bool:
        """Whether a point lies within its outline, seen from above, and at least `inset_m` from the edge."""
        level = upright(self.box.centre, self.box.frame.yaw)
        x, y, _ = level.inverse().point(point)
        if self.round:
            return math.hypot(x, y) <= self.box.half[0] - inset_m
        return abs(x) <= self.box.reach(level.x) - inset_m and abs(y) <= self.box.reach(level.y) - inset_m


class Unclear(Refused):
    """The thing that was named has been seen, but not well enough to work with."""

    def __init__(self, message: str, name: str) -> None:
        super().__init__(message)
        self.name = name


class Missing(QuackdError):
    """The place where a thing was left has been seen, and the thing is not there."""


def shell(box: Box, round: bool) -> list[Box]:
    """The floor of a hollow thing, then the walls that stand on it. A round floor is given as its bounds."""
    (x, y, z), wall = box.half, WALL_M / 2
    if round:
        out, side = x * math.cos(math.pi / _ROUND_WALLS), x * math.sin(math.pi / _ROUND_WALLS)
        walls = [(turn * math.tau / _ROUND_WALLS, out, side) for turn in range(_ROUND_WALLS)]
    else:
        walls = [(turn * math.pi / 2, *((y, x) if turn % 2 else (x, y))) for turn in range(4)]
    pieces = [Box(Frame((0, 0, wall - z)), (x, y, wall))]
    for yaw, out, side in walls:
        pieces.append(Box(upright((0, 0, wall), yaw).then(Frame((out - wall, 0, 0))), (wall, side, z - wall)))
    return [piece.seen_from(box.frame) for piece in pieces]


def in_the_hand(thing: Target, hand: Frame) -> Target:
    """The thing in the frame of the hand. A round one's box is turned square to the jaws, where it fits closest."""
    box = thing.box
    if thing.round and box.frame.z[2] > _LEVEL:
        box = Box(upright(box.centre, math.atan2(hand.z[1], hand.z[0])), box.half)
    own = hand.inverse()
    return replace(thing, box=box.seen_from(own), parts=tuple(part.seen_from(own) for part in thing.parts))


def is_inside(thing: Target, container: Target) -> bool:
    """Whether its lower end is within the walls, nearer to the floor than to the rim or deep below the rim."""
    if not container.hollow:
        return False
    box, rim_m = thing.box, container.box.top
    lowest = sorted(box.corners(), key=lambda corner: corner[2])[:4]
    x, y, z = (sum(values) / 4 for values in zip(*lowest, strict=True))
    deep_m = min((rim_m - container.surface_m) / 2, 3 * _TOUCHING_M)
    sunk = container.box.bottom - _TOUCHING_M - thing.error_m <= box.bottom <= rim_m - deep_m
    return sunk and container.covers((x, y, z)) and box.half[1] < max(container.box.half[:2])


def support_of(thing: Target, things: Sequence[Target]) -> Target | None:
    """What it rests on or in. None for the bare table, or if it is in the air."""

    def height_m(other: Target) -> float | None:
        if is_inside(thing, other):
            return other.surface_m
        near_m = _TOUCHING_M + thing.error_m + other.error_m
        touching = abs(thing.box.bottom - other.box.top) <= near_m
        above = other.flat or thing.box.bottom > other.box.centre[2]
        return other.box.top if touching and above and other.covers(thing.box.centre) else None

    others = () if thing.flat else (other for other in things if other.name != thing.name and not other.unclear)
    under = [(height, other) for other in others if (height := height_m(other)) is not None]
    return max(under, key=lambda each: each[0])[1] if under else None


def riding_on(thing: Target, things: Sequence[Target]) -> list[Target]:
    """What would go with it if it were moved, the lowest first."""
    riding: list[Target] = []
    for other in sorted(things, key=lambda other: other.box.bottom):
        support = support_of(other, things)
        if support and support.name in (thing.name, *(each.name for each in riding)):
            riding.append(other)
    return riding


def words_of(name: str) -> tuple[str, ...]:
    """Names with the same words are the same name, however they are spaced, cased or encoded."""
    return tuple(re.findall(r"[^\s_-]+", normalize("NFKC", name).casefold()))


def _ways_to_call(target: Target) -> set[str]:
    return {*words_of(target.name), *target.words, *(() if target.flat else _ANY_THING)}


class ObjectLocator:
    """Finds things by name. This base class finds none, as on an arm with no camera."""

    guide = "Nothing can be found by name on this robot, so give x and y."
    """One sentence for the tools' descriptions."""

    if_gone = ""
    """How to be rid of an obstacle that is only remembered."""

    def known(self) -> Sequence[Target]:
        """What is known exactly and without looking, as only a simulator can."""
        return ()

    def last_seen(self) -> Sequence[Target]:
        """The obstacles to every motion. It does not look again, and any thread may call it."""
        return self.known()

    async def look_again(self, name: str) -> Sequence[Target]:
        """A survey for which an empty hand may move out of the view, because `name` was unclear."""
        return await self.survey()

    async def survey(self) -> Sequence[Target]:
        """Everything that can be seen now. A pick or a place steers round all of it."""
        return self.known()

    async def recheck(self, expected: Target) -> Target | None:
        """Where a thing really is that should now be in the hand, or just set down, as `expected`. None if unseen.

        It may move an empty hand out of its view, and raises `Missing` if that shows the place to be bare.
        """
        return next((target for target in self.known() if target.name == expected.name), None)

    def choose(self, name: str, seen: Sequence[Target]) -> Target:
        """The one thing that `name` means: its own name, or words that fit nothing else, such as "red block"."""
        asked = words_of(name)
        plain = tuple(word for word in asked if word not in _FILLER)
        fitting = (
            [target for target in seen if words_of(target.name) == asked]
            or [target for target in seen if words_of(target.name) == plain]
            or [target for target in seen if set(plain) <= _ways_to_call(target)]
        )
        said = f"'{clip(name, 60)}'"
        if len(fitting) == 1:
            if fitting[0].unclear:
                raise Unclear(f"{said} is not seen clearly enough; move the arm out of the view, or give x and y", name)
            return fitting[0]
        if fitting:
            raise Refused(f"{said} could be any of {', '.join(target.name for target in fitting)}; name one")
        others = near_miss(name, [target.name for target in seen]) if seen else "to pick or place, give x and y instead"
        raise Refused(f"this robot sees nothing called {said}; {others}")
