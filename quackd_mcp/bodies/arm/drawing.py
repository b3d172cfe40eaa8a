"""The arm and its scene as solids for the drawing routine. Slow to import."""

from collections.abc import Sequence

from PIL.Image import Image

from quackd_mcp.bodies.arm.backends.sim.scene import COLOURS, Thing
from quackd_mcp.bodies.arm.models.geometry import Angles, Frame, X, Y, Z, link_boxes, link_frames
from quackd_mcp.rendering.drawing import Pinhole, Solid, box, cylinder, draw

ONLOOKER = Pinhole(eye=(0.47, -0.7, 0.42), towards=(0.14, -0.01, 0.125), fov_deg=32)

# Greys, so that no colour word in a task can mean the arm.
_PALE, _DARK = (0.66, 0.73, 0.82), (0.26, 0.3, 0.37)
_PALE_LINKS = ("upper arm", "forearm", "gripper")
# For each joint that bends, by its link: where its axle's middle is along y, and half its length.
_AXLES = {1: (0.0202, 0.0355), 2: (0.0202, 0.034), 3: (0.022, 0.033)}
_AXLE_M = 0.0175


def _arm(angles: Angles) -> list[Solid]:
    solids = [
        box(part.frame, part.half, _PALE if link in _PALE_LINKS else _DARK)
        for link, parts in link_boxes(angles).items()
        for part in parts
    ]
    frames = link_frames(angles)
    for link, (middle, half) in _AXLES.items():
        solids.append(cylinder(frames[link].then(Frame((0, middle, 0), Z, X, Y)), _AXLE_M, half, _DARK))
    return solids


def _thing(thing: Thing) -> Solid:
    frame, half = thing.box
    colour = COLOURS[thing.colour]
    return cylinder(frame, half[0], half[2], colour) if thing.shape == "cylinder" else box(frame, half, colour)


def sketch(angles: Angles, things: Sequence[Thing], view: Pinhole = ONLOOKER) -> Image:
    return draw([*_arm(angles), *map(_thing, things)], view)
