"""Captioned stills as a GIF. The same stills give the same bytes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Literal

from PIL import Image, ImageDraw, ImageFont

from quackd_mcp.common.text import clip, printable

Who = Literal["model", "plan", "program", "stepper", "check", "done", "failed"]

_CHIPS: dict[Who, str] = {
    "model": "#8250df",
    "plan": "#0969da",
    "program": "#1b7c83",
    "check": "#9a6700",
    "stepper": "#bc4c00",
    "done": "#1a7f37",
    "failed": "#cf222e",
}
_BAR, _TEXT, _FAINT = "#1c2128", "#ffffff", "#9ea7b3"
_BAR_PX, _EDGE_PX, _CHIP_PX = 68, 14, 82
_PALETTE_FROM, _COLOURS = 6, 96


@dataclass(frozen=True)
class Caption:
    who: Who
    text: str
    note: str


@dataclass(frozen=True)
class Still:
    sketch: Callable[[], Image.Image]
    caption: Caption
    ms: int


def gif(stills: Sequence[Still], title: str) -> bytes:
    # One palette and no dithering, so that what stands still costs nothing after the first frame.
    palette = _palette([_frame(still, title) for still in stills[:: -(-len(stills) // _PALETTE_FROM)]])
    frames = (_frame(still, title).quantize(palette=palette, dither=Image.Dither.NONE) for still in stills)
    durations = [still.ms for still in stills]
    next(frames).save(file := BytesIO(), "GIF", save_all=True, append_images=frames, duration=durations, loop=0)
    return file.getvalue()


def _palette(frames: Sequence[Image.Image]) -> Image.Image:
    width, height = frames[0].size
    sheet = Image.new("RGB", (width, height * (len(frames) + 1)))
    for row, frame in enumerate(frames):
        sheet.paste(frame, (0, row * height))
    for row, colour in enumerate(_CHIPS.values()):
        sheet.paste(colour, (0, len(frames) * height + row * height // len(_CHIPS), width, sheet.height))
    sample = sheet.resize((sheet.width // 3, sheet.height // 3), Image.Resampling.NEAREST)
    return sample.quantize(_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1)


def _frame(still: Still, title: str) -> Image.Image:
    scene, caption = still.sketch(), still.caption
    frame = Image.new("RGB", (scene.width, scene.height + _BAR_PX), _BAR)
    frame.paste(scene)
    pen, top, left = ImageDraw.Draw(frame), scene.height, 2 * _EDGE_PX + _CHIP_PX
    _write(pen, (_EDGE_PX, 20), title, 14, "#57606a", frame.width)
    pen.rounded_rectangle((_EDGE_PX, top + 19, _EDGE_PX + _CHIP_PX, top + 49), 15, _CHIPS[caption.who])
    pen.text((_EDGE_PX + _CHIP_PX / 2, top + 34), caption.who, _TEXT, ImageFont.load_default(17), "mm")
    _write(pen, (left, top + 23), caption.text, 19, _TEXT, frame.width)
    _write(pen, (left, top + 48), caption.note, 14, _FAINT, frame.width)
    return frame


def _write(pen: ImageDraw.ImageDraw, at: tuple[int, int], text: str, size: int, ink: str, width: int) -> None:
    font, line = ImageFont.load_default(size), printable(" ".join(clip(text, 200).split()))
    while at[0] + font.getlength(line) > width - _EDGE_PX:
        line = clip(line, len(line) - 1)
    pen.text(at, line, ink, font, "lm")
