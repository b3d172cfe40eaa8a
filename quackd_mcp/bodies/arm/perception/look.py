"""One look at the table, and the picture of it with each thing numbered. It needs no OpenCV."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from quackd_mcp.bodies.arm.perception.naming import Thing
from quackd_mcp.bodies.arm.planning.targets import Target
from quackd_mcp.bodies.webcam.mosaic import shown_size
from quackd_mcp.common.geometry import shifted
from quackd_mcp.common.text import clip

if TYPE_CHECKING:
    from PIL.Image import Image

    from quackd_mcp.rendering.camera_model import CameraModel, Pixel

Rectangle = tuple[float, float, float, float]
"""Left, top, right and bottom, in the camera's own pixels."""

_CLEAR, _UNCLEAR, _REMEMBERED, _SPOT = (0, 255, 255), (255, 200, 0), (190, 190, 190), (120, 255, 120)
_FONT_PX = 13


@dataclass(frozen=True)
class Look:
    things: Sequence[Thing]
    image: "Image"
    camera: "CameraModel"
    source: str
    """Where the camera's model came from."""
    caveat: str | None = None
    owner: Callable[["Pixel"], int | str | None] | None = None
    """What a camera saw at a pixel: a thing's number, words for anything else that is not table, or None."""

    @property
    def scale(self) -> float:
        """From the camera's own pixels to those of a picture."""
        return shown_size(self.camera.size)[0] / self.camera.size[0]

    def pixel_of(self, thing: Target) -> list[int] | None:
        """A pixel of the picture that shows it, if it is in the frame: its middle, unless something is in front."""
        box = thing.box
        points = [
            shifted(box.centre, shifted(at, box.centre, -1), share) for share in (0, 0.4, 0.7) for at in box.corners()
        ]
        width, height = shown_size(self.camera.size)
        pixels = (self.camera.pixels(points[7:]) * self.scale).round().astype(int).tolist()
        inside = [[u, v] for u, v in pixels if 0 <= u <= width and 0 <= v <= height]
        showing = ([u, v] for u, v in inside if self.thing_at((u / self.scale, v / self.scale)) is thing)
        return next(showing, inside[0] if inside else None)

    def thing_at(self, pixel: "Pixel") -> Thing | None:
        if self.owner:
            number = self.owner(pixel)
            return next((thing for thing in self.things if thing.number == number), None)
        eye, ray = self.camera.eye, self.camera.ray(pixel)
        crossed = (thing for thing in self.things if thing.box.padded((0, 0, 1e-4)).crossed_by(eye, ray))
        return min(crossed, key=lambda thing: (thing.flat, math.dist(thing.box.centre, eye)), default=None)

    def bounds(self, thing: Target) -> Rectangle:
        across, down = self.camera.pixels(thing.box.corners()).T.tolist()
        return min(across), min(down), max(across), max(down)

    def numbered(self, spots: Sequence[Target] = ()) -> "Image":
        """It blocks."""
        from PIL import ImageDraw

        picture = self.image.resize(shown_size(self.image.size), reducing_gap=2)
        draw, labels = ImageDraw.Draw(picture), []
        for thing in (*spots, *self.things):
            ink, text = _SPOT, clip(thing.name, 24)
            if isinstance(thing, Thing):
                ink = _UNCLEAR if thing.unclear else _REMEMBERED if thing.remembered else _CLEAR
                text = f"{thing.number}{'?' * thing.unclear} {text}".removesuffix(f" thing {thing.number}")
            left, top, right, bottom = (value * self.scale for value in self.bounds(thing))
            if right > 0 and bottom > 0 and left < picture.width and top < picture.height:
                draw.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline=ink)
                labels.append((max(left, 0), max(top - _FONT_PX - 4, 0), text, ink))
        taken: list[Rectangle] = []
        for left, top, text, ink in labels:
            width = draw.textlength(text, font_size=_FONT_PX) + 4
            left = min(left, picture.width - width)
            # A label that would cover another goes above it.
            while top > 0 and any(overlap((left, top, left + width, top + _FONT_PX + 2), it) for it in taken):
                top -= _FONT_PX + 3
            taken.append((left, top, left + width, top + _FONT_PX + 2))
            draw.rectangle(taken[-1], fill=(0, 0, 0))
            draw.text((left + 2, top), text, ink, font_size=_FONT_PX)
        return picture


def overlap(one: Rectangle, other: Rectangle) -> float:
    """The area that two rectangles share, as a share of what they cover together."""
    width, height = (max(0, min(one[i + 2], other[i + 2]) - max(one[i], other[i])) for i in (0, 1))
    areas = sum((right - left) * (bottom - top) for left, top, right, bottom in (one, other))
    return width * height / max(areas - width * height, 1e-9)
