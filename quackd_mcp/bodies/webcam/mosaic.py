"""The one picture that a robot's cameras make together."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from quackd_mcp.bodies.camera import MOST_SIZE, Camera, drawn
from quackd_mcp.bodies.seam import Picture, Refused

if TYPE_CHECKING:
    from PIL.Image import Image

_WIDTH = MOST_SIZE[0]


def shown_size(size: tuple[int, int], most: tuple[int, int] = (_WIDTH, _WIDTH)) -> tuple[int, int]:
    """How large a frame is in a picture."""
    scale = min(1, most[0] / size[0], most[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


async def picture(cameras: Sequence[Camera]) -> Picture:
    """The first camera's frame, and under it the others' in a row. One of those that fails is blank, and says why."""
    first, others = await cameras[0].shot(), list[tuple[str, "Image | None"]]()
    for camera in cameras[1:]:
        try:
            others.append((camera.name, await camera.fresh()))
        except Refused as why:
            others.append((str(why), None))
    return Picture(await drawn(lambda: _together(first.image, others)), first.age_s)


def _together(first: "Image", others: Sequence[tuple[str, "Image | None"]]) -> "Image":
    from PIL import Image, ImageDraw

    main = first.resize(shown_size(first.size), reducing_gap=2)
    if not others:
        return main
    cell = _WIDTH // len(others), min(_WIDTH * 3 // 4 // len(others), MOST_SIZE[1] - main.height)
    sheet = Image.new("RGB", (_WIDTH, main.height + cell[1]))
    sheet.paste(main)
    for index, (label, image) in enumerate(others):
        left = index * cell[0]
        if image:
            sheet.paste(image.resize(shown_size(image.size, cell), reducing_gap=2), (left, main.height))
        ImageDraw.Draw(sheet).text((left + 6, main.height + 4), label, font_size=14, stroke_width=2, stroke_fill=0)
    return sheet
