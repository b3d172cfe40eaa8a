"""Random desks of everyday things, at the sizes that shops sell them in."""

import math
import random
from dataclasses import dataclass

import cv2
import numpy as np

from quackd_mcp.bodies.arm.backends.sim.scene import SimObject
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.common.geometry import Box, upright
from tests.support.desk_camera import PATTERNS, SIZE

# The shape, the least and most millimetres of each side, and grams.
KINDS = {
    "eraser": ("box", (35, 17, 10), (55, 24, 14), 18),
    "die": ("box", (18, 18, 18), (30, 30, 30), 12),
    "matchbox": ("box", (50, 33, 14), (55, 38, 17), 10),
    "battery": ("cylinder", (50, 14, 14), (65, 18, 18), 25),
    "spool": ("cylinder", (24, 24, 25), (34, 34, 45), 15),
    "glue stick": ("cylinder", (19, 19, 55), (25, 25, 75), 20),
    "pen": ("cylinder", (120, 11, 11), (145, 17, 17), 14),
    "cup": ("cup", (75, 75, 50), (90, 90, 90), 250),
}
_WHITE, _BLACK = (0.95, 0.95, 0.93), (0.06, 0.06, 0.07)
_REACH_M, _BEARING_DEG, _GAP_M = (0.14, 0.28), 55, 0.03


@dataclass(frozen=True)
class Trial:
    things: list
    """The one to be moved is first, and the cup second."""
    looks: dict
    spot: tuple | None
    """Where on the table it is to go, or None for into the cup."""


def _look(rng):
    return rng.choice([_WHITE, _BLACK, rng.choice(PATTERNS), tuple(rng.uniform(0.1, 0.9) for _ in range(3))])


def _place(rng):
    reach, bearing = rng.uniform(*_REACH_M), math.radians(rng.uniform(-_BEARING_DEG, _BEARING_DEG))
    return SO101.pan_axis_x + reach * math.cos(bearing), reach * math.sin(bearing)


def _thing(rng, kind):
    shape, least, most, grams = KINDS[kind]
    share = rng.random()
    half = tuple((low + share * (high - low)) / 2000 for low, high in zip(least, most, strict=True))
    frame = upright((*_place(rng), half[2]), rng.uniform(-math.pi, math.pi))
    return SimObject(kind, shape, "white", Box(frame, half), grams / 1000)


def _apart(desk, boxes):
    """Each is whole in the picture, and has room for a finger beside it."""
    outlines = [cv2.convexHull(desk.pixels(box.corners()).astype(np.float32)) for box in boxes]
    folded = SO101.boxes(np.radians(SO101.folded))
    return all(
        ((outline > 0) & (outline < SIZE)).all()
        and all(box.gap_to(link) > 0 for link in folded)
        and all(box.gap_to(other) > _GAP_M for other in boxes[:index])
        and not any(cv2.intersectConvexConvex(outline, other)[0] > 0 for other in outlines[:index])
        for index, (box, outline) in enumerate(zip(boxes, outlines, strict=True))
    )


def trial(desk, seed):
    """A thing to move, a cup and two bystanders. Most things that would fit go into the cup."""
    rng = random.Random(seed)
    moved, *bystanders = rng.sample([kind for kind in KINDS if kind != "cup"], 3)
    looks = {kind: _look(rng) for kind in (moved, "cup", *bystanders)}
    into_cup = moved not in ("pen", "battery", "matchbox") and rng.random() < 0.8
    while True:
        things, spot = [_thing(rng, kind) for kind in looks], _place(rng)
        side = max(map(abs, np.subtract(things[0].box.corners(), things[0].box.centre)[:, :2].ravel()))
        room = [] if into_cup else [Box(upright((*spot, 0.005)), (side, side, 0.005))]
        if _apart(desk, [*(thing.box for thing in things), *room]):
            return Trial(things, looks, None if into_cup else spot)
