"""From one frame, and what was known before it, to what is known after. It needs OpenCV, and it blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import monotonic

import numpy as np
from PIL.Image import Image

from quackd_mcp.bodies.arm.control.saved_camera import CameraCalibration
from quackd_mcp.bodies.arm.perception.camera_shift import checked_camera
from quackd_mcp.bodies.arm.perception.look import Look, Rectangle, overlap
from quackd_mcp.bodies.arm.perception.naming import Thing
from quackd_mcp.bodies.arm.perception.outlining import marked, outlined
from quackd_mcp.bodies.arm.perception.tabletop import Tabletop
from quackd_mcp.bodies.arm.perception.tracking import Track, Tracks, Update
from quackd_mcp.bodies.arm.perception.view import Array, View, grown
from quackd_mcp.common.geometry import Box
from quackd_mcp.rendering.camera_model import Pixel

_ARM, _UNLISTED = -1, -2
_OWNERS = {_ARM: "the arm", _UNLISTED: "something that is neither the table nor a thing within reach"}


@dataclass(frozen=True)
class Exposure:
    image: Image
    camera_name: str
    calibration: CameraCalibration
    table_m: float
    arm: Sequence[Box]
    held: int | None = None
    """The number of the thing in the hand."""


@dataclass(frozen=True)
class Sighting:
    exposure: Exposure
    view: View
    tracks: Tracks
    owners: Array
    """For each pixel of the view: a thing's number, 0 for the table, or a key of `_OWNERS`."""
    caveat: str | None
    outlined: int | None = None
    """The number of the thing in the rectangle that was asked about."""

    def look(self, named: Callable[[Thing], Thing]) -> Look:
        things = [named(track.thing) for track in self.tracks.present if track.thing.number != self.exposure.held]
        return Look(things, self.exposure.image, self.view.camera, "the camera's calibration", self.caveat, self._owner)

    def in_view(self, number: int) -> Thing | None:
        track = self.tracks.of(number)
        return track.thing if track and not track.thing.remembered else None

    def hides(self, box: Box) -> bool:
        return self.shows(_ARM, box)

    def shows(self, number: int, box: Box) -> bool:
        """Whether any of that thing is within the outline of a box."""
        return bool((self.owners[self.view.covered([box])] == number).any())

    def bare_share(self, box: Box) -> float:
        """How much of the outline of a box shows the table. 0 if it is outside the picture."""
        shown = self.owners[self.view.covered([box])]
        return float((shown == 0).sum() / max(shown.size, 1))

    def _owner(self, pixel: Pixel) -> int | str | None:
        column, row = np.clip(self.view.scale * pixel, 0, np.subtract(self.view.shape[::-1], 1)).astype(int)
        number = int(self.owners[row, column])
        return _OWNERS.get(number, number or None)


def sighted(
    exposure: Exposure, last: Sighting | None, named: Callable[[Thing], Thing], rectangle: Rectangle | None = None
) -> Sighting:
    camera, caveat = checked_camera(exposure.calibration, exposure.camera_name, exposure.image, exposure.arm)
    view = View.of(exposure.image, camera, exposure.table_m)
    table, before = Tabletop(view, exposure.arm), last.tracks if last else Tracks()
    if last and (last.exposure.calibration, last.exposure.table_m) != (exposure.calibration, exposure.table_m):
        before = before.forgetting_places()
    update, given = Update(table, named, monotonic()), marked(table, exposure.image, exposure.calibration.cube_m)
    tracks, inside = update.of(before, exposure.held, given), None
    if rectangle:
        clear = [it for it in tracks.present if not it.thing.unclear and it.thing.number != exposure.held]
        inside = max(clear, key=lambda track: _filling(view, track, rectangle), default=None)
        if inside is None or not _filling(view, inside, rectangle):
            detection = outlined(table, rectangle)
            tracks = update.of(before, exposure.held, [*given, detection])
            inside = next(track for track in tracks.present if track.patch is detection.patch)
    found = Sighting(exposure, view, tracks, _owners(table, tracks, exposure.held), caveat)
    return replace(found, outlined=inside.thing.number) if inside else found


def _filling(view: View, track: Track, rectangle: Rectangle) -> float:
    """How well a rectangle fits around a thing. 0 if it cuts the thing, or is much too large for it."""
    if track.patch is None:
        return 0
    pixels = (track.patch.hull + track.patch.corner + 0.5) / view.scale
    (left, top), (right, bottom) = pixels.min(axis=0), pixels.max(axis=0)
    within = max(left, rectangle[0]), max(top, rectangle[1]), min(right, rectangle[2]), min(bottom, rectangle[3])
    share = overlap((left, top, right, bottom), rectangle)
    return share if share > 0.3 and overlap((left, top, right, bottom), within) > 0.6 else 0


def _owners(table: Tabletop, tracks: Tracks, held: int | None) -> Array:
    owners = np.where(table.behind_arm, _ARM, np.where(table.beyond | table.regions.certain, _UNLISTED, 0))
    owners = owners.astype(np.int32)
    shown = [(it.thing.number, it.patch) for it in tracks.present if it.patch and it.thing.number != held]
    # A pixel just off a thing was meant for it. A small thing on a large one is painted last.
    for fringe in (3, 0):
        for number, patch in sorted(shown, key=lambda each: -each[1].area):
            mask = grown(patch.mask, fringe) if fringe else patch.mask
            owners[patch.window][mask & ~table.behind_arm[patch.window]] = number
    return owners
