"""The one drawing routine: solids on a floor, seen through a pinhole. It needs no GL.

Lengths are metres, z is up and the floor is z = 0. Importing this is slow, so import it where a picture is wanted,
and draw on a worker thread.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFilter

from quackd_mcp.common.geometry import Frame, Vector
from quackd_mcp.rendering.camera_model import CameraModel, Points

Outline = list[tuple[int, int]]
"""Oversampled pixels."""
Rgb = tuple[int, ...]

SKY, FLOOR = (0.97, 0.97, 0.98), (0.95, 0.94, 0.92)
_SUN = np.array([0.06, -0.46, 0.886])
_SHADOW = 44
_NEAR_M, _FLAT_M, _FLOOR_M = 0.01, 0.001, 100
_OVERSAMPLE, _BAND = 2, 120
_SIDES = 18
_BOX_CORNERS = np.array(list(product((-1, 1), repeat=3)))
_BOX_FACES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]


@dataclass(frozen=True)
class Solid:
    faces: Sequence[Points]
    """Each anticlockwise, seen from outside."""
    colour: Vector
    """Red, green and blue, from 0 to 1."""


def box(frame: Frame, half: Vector, colour: Vector) -> Solid:
    return Solid(list(_placed(frame, _BOX_CORNERS * half)[_BOX_FACES]), colour)


def cylinder(frame: Frame, radius: float, half_length: float, colour: Vector) -> Solid:
    """Its axis is the frame's z."""
    return _lathed(frame, [(radius, -half_length), (radius, half_length)], colour)


def cup(frame: Frame, radius: float, half_height: float, wall: float, colour: Vector) -> Solid:
    """A cylinder that is open at the top."""
    inner = radius - wall
    outline = [(radius, -half_height), (radius, half_height), (inner, half_height), (inner, wall - half_height)]
    return _lathed(frame, outline, colour)


def ball(centre: Vector, radius: float, colour: Vector) -> Solid:
    latitudes = np.linspace(-1.4, 1.4, 8)
    return _lathed(Frame(centre), [(radius * math.cos(a), radius * math.sin(a)) for a in latitudes], colour)


def _lathed(frame: Frame, outline: Sequence[tuple[float, float]], colour: Vector) -> Solid:
    turn = np.linspace(0, math.tau, _SIDES, endpoint=False)
    rings = [_placed(frame, np.c_[r * np.cos(turn), r * np.sin(turn), np.full(_SIDES, z)]) for r, z in outline]
    walls = (np.stack([np.roll(a, 1, 0), a, b, np.roll(b, 1, 0)], axis=1) for a, b in pairwise(rings))
    return Solid([rings[0][::-1], rings[-1], *(face for wall in walls for face in wall)], colour)


def _placed(frame: Frame, points: Points) -> Points:
    return np.asarray(frame[0] + points @ np.array(frame[1:]))


class _Face(NamedTuple):
    outline: Outline
    plane: Points
    """Its 1 / depth is this times (u, v, 1)."""
    ink: Rgb


def draw(solids: Sequence[Solid], camera: CameraModel, grid_m: float = 0.1) -> Image.Image:
    """The solids, sunlit, on a floor that is ruled every `grid_m` for ten squares each way from the origin."""
    marks, polygons, colours = _floor(camera, grid_m), list[Points](), list[Vector]()
    for solid in solids:
        if any(face[:, 2].max() > _FLAT_M for face in solid.faces):
            polygons += solid.faces
            colours += [solid.colour] * len(solid.faces)
        else:
            marks += [(_outline(camera, face), _rgb(solid.colour)) for face in solid.faces]
    normals, unproject = _normals(polygons), np.linalg.inv(camera.matrix)
    faces = [
        _Face(_outline(camera, face), normal @ unproject / away, _rgb(colour, 0.7 + 0.36 * float(normal @ _SUN)))
        for face, normal, colour in zip(polygons, normals, colours, strict=True)
        if (away := normal @ (face[0] - camera.eye)) < -1e-6
    ]
    shadows = _shadows(camera, list(compress(polygons, normals @ _SUN > 0)))
    image = Image.new("RGB", camera.size)
    # In bands, because a whole oversampled frame and its depths would add a sixth to a server's memory.
    for top in range(0, image.height, _BAND):
        band = _ground(marks, shadows.crop((0, top, image.width, top + _BAND)), top * _OVERSAMPLE)
        image.paste(_painted(band, faces, top * _OVERSAMPLE).reduce(_OVERSAMPLE), (0, top))
    return image


def _normals(faces: Sequence[Points]) -> Points:
    first, second, third = np.array([face[:3] for face in faces]).reshape(-1, 3, 3).swapaxes(0, 1)
    normals = np.cross(second - first, third - second)
    return np.asarray(normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-18))


def _rgb(colour: Vector, light: float = 1.0) -> Rgb:
    return tuple(min(255, round(255 * light * part)) for part in colour)


def _outline(camera: CameraModel, face: ArrayLike, zoom: int = _OVERSAMPLE) -> Outline:
    """The part of a polygon that is in front of the camera."""
    seen = camera.project(face).tolist()
    kept = []
    for a, b in zip(seen, seen[1:] + seen[:1], strict=True):
        if a[2] >= _NEAR_M:
            kept.append(a)
        if (a[2] >= _NEAR_M) != (b[2] >= _NEAR_M):
            share = (_NEAR_M - a[2]) / (b[2] - a[2])
            kept.append([one + share * (other - one) for one, other in zip(a, b, strict=True)])
    return [(math.floor(u / depth * zoom), math.floor(v / depth * zoom)) for u, v, depth in kept]


def _floor(camera: CameraModel, grid_m: float) -> list[tuple[Outline, Rgb]]:
    """The floor, then its lines, each of two points."""
    corners = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * _FLOOR_M
    lines = (ends for n in range(-10, 11) for ends in ([(n, -10, 0), (n, 10, 0)], [(-10, n, 0), (10, n, 0)]))
    ruled = [(_outline(camera, np.multiply(ends, grid_m)), _rgb(FLOOR, 0.93)) for ends in lines]
    return [(_outline(camera, corners), _rgb(FLOOR)), *((sorted(set(ends))[:2], ink) for ends, ink in ruled)]


def _shadows(camera: CameraModel, lit: Sequence[Points]) -> Image.Image:
    mask = Image.new("L", camera.size)
    pen = ImageDraw.Draw(mask)
    for face in lit:
        if outline := _outline(camera, face - face[:, 2:] * _SUN / _SUN[2], zoom=1):
            pen.polygon(outline, _SHADOW)
    return mask.filter(ImageFilter.BoxBlur(1))


def _ground(marks: Sequence[tuple[Outline, Rgb]], shadows: Image.Image, top: int) -> Image.Image:
    band = Image.new("RGB", (shadows.width * _OVERSAMPLE, shadows.height * _OVERSAMPLE), _rgb(SKY))
    pen = ImageDraw.Draw(band)
    for outline, ink in marks:
        points = [(u, v - top) for u, v in outline]
        if len(points) > 2:
            pen.polygon(points, ink)
        elif points:
            pen.line(points, ink, _OVERSAMPLE)
    if shadows.getbbox():
        band.paste((0, 0, 0), mask=shadows.resize(band.size, Image.Resampling.NEAREST))
    return band


def _painted(band: Image.Image, faces: Sequence[_Face], band_top: int) -> Image.Image:
    """`band` with each face filled in wherever nothing is nearer."""
    # A pixel's four bytes as one number, so that painting a face is one masked copy.
    pixels = np.frombuffer(bytearray(band.tobytes("raw", "RGBX")), "<u4").reshape(band.height, band.width)
    nearness = np.zeros(pixels.shape, np.float32)
    for outline, plane, ink in (face for face in faces if face.outline):
        us, vs = zip(*outline, strict=True)
        left, right = max(0, min(us)), min(band.width, max(us) + 1)
        top, bottom = max(band_top, min(vs)), min(band_top + band.height, max(vs) + 1)
        if left >= right or top >= bottom:
            continue
        mask = Image.new("L", (right - left, bottom - top))
        ImageDraw.Draw(mask).polygon([(u - left, v - top) for u, v in outline], 1)
        across = (np.arange(left, right) + 0.5) * plane[0] / _OVERSAMPLE + plane[2]
        down = (np.arange(top, bottom) + 0.5) * plane[1] / _OVERSAMPLE
        near = across.astype(np.float32) + down.astype(np.float32)[:, None]
        window = np.s_[top - band_top : bottom - band_top, left:right]
        shown = np.frombuffer(mask.tobytes(), bool).reshape(near.shape) & (near > nearness[window])
        np.copyto(nearness[window], near, where=shown)
        np.copyto(pixels[window], int.from_bytes(ink, "little"), where=shown)
    return Image.frombytes("RGB", band.size, pixels.tobytes(), "raw", "RGBX")
