"""Corners and edges of a reference picture, and where a later frame shows them, in any light. It needs OpenCV."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from quackd_mcp.rendering.camera_model import Points

Relief = NDArray[np.float32]

# Every length here is in pixels of a frame that has been scaled down to this on its longer side.
_LONGEST = 960
PATCH = 14
"""Half the side of the square that is compared."""
_CELL = 40
# In log brightness a pixel. Sensor noise and the soft edge of a shadow stay below it.
_LEAST_SLOPE = 0.006
_LEAST_LIKENESS, _SAME_PEAK = 0.75, 8


def scale_of(size: tuple[int, int]) -> float:
    return min(1, _LONGEST / max(size))


def relief(image: Image) -> Relief:
    """Local contrast, which a lamp's strength, colour and fall-off hardly change."""
    scale = scale_of(image.size)
    grey = cv2.resize(
        np.asarray(image.convert("L"), np.float32), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
    )
    # The constant keeps noise in the dark from counting as contrast.
    log = np.log(cv2.GaussianBlur(grey, (0, 0), 1.2) + np.float32(20))
    return np.asarray(log - cv2.GaussianBlur(log, (0, 0), 5), np.float32)


def choose(picture: Relief) -> NDArray[np.intp]:
    """The best place in each cell of a grid, so that no one busy thing has most of them. Corners come before edges."""
    across, down = np.gradient(picture)[::-1]
    xx, xy, yy = (cv2.GaussianBlur(product, (0, 0), PATCH / 3) for product in (across**2, across * down, down**2))
    energy = xx + yy
    score = np.where(energy > _LEAST_SLOPE**2, np.sqrt(np.maximum(xx * yy - xy**2, 0)) + energy / 20, 0)
    edge, found = PATCH + 4, []
    inner = score[edge:-edge, edge:-edge]
    for top in range(0, inner.shape[0], _CELL):
        for left in range(0, inner.shape[1], _CELL):
            _, best, _, (u, v) = cv2.minMaxLoc(inner[top : top + _CELL - 10, left : left + _CELL - 10])
            if best:
                found.append((edge + left + u, edge + top + v))
    return np.array(found, np.intp).reshape(-1, 2)


@dataclass(frozen=True)
class Landmarks:
    picture: Relief
    places: NDArray[np.intp]

    def directions(self) -> Points:
        """For each, a matrix that keeps the part of a shift that it can show: along an edge, none."""
        slopes = np.array([np.reshape(np.gradient(self._patch(u, v))[::-1], (2, -1)) for u, v in self.places])
        slopes = slopes.reshape(-1, 2, (2 * PATCH + 1) ** 2)
        strengths, axes = np.linalg.eigh(slopes @ slopes.transpose(0, 2, 1))
        shown = strengths > 0.15 * strengths[:, 1:]
        return np.asarray(axes * shown[:, None] @ axes.transpose(0, 2, 1), float)

    def shifts(self, frame: Relief, reach: int) -> Points:
        """How far each has moved in `frame`. It is NaN for one that is not found within `reach`."""
        padded = cv2.copyMakeBorder(frame, *(reach,) * 4, cv2.BORDER_CONSTANT)
        # Of equal matches along an edge, the nearest wins.
        distance_cost = 0.03 / reach * np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1])
        found = np.full(self.places.shape, np.nan)
        for index, (u, v) in enumerate(self.places):
            likeness = self._likeness(padded, u, v, reach)
            x, y = cv2.minMaxLoc(likeness - distance_cost)[3]
            if likeness[y, x] >= _LEAST_LIKENESS and min(x, y) > 0 and max(x, y) < 2 * reach:
                within = _peak(*likeness[y, x - 1 : x + 2]), _peak(*likeness[y - 1 : y + 2, x])
                found[index] = np.add((x - reach, y - reach), within)
        return found

    def distinct(self, reach: int) -> NDArray[np.bool_]:
        """Whether each is unlike all else within `reach`. One stripe of many, or a swirl in wood, is not."""
        padded = cv2.copyMakeBorder(self.picture, *(reach,) * 4, cv2.BORDER_CONSTANT)
        offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1][::-1].transpose(1, 2, 0)
        rivals = (
            np.hypot(*(offsets[self._likeness(padded, u, v, reach) >= _LEAST_LIKENESS] @ shown).T)
            for (u, v), shown in zip(self.places, self.directions(), strict=True)
        )
        return np.array([(far < _SAME_PEAK).all() for far in rivals], bool)

    def _likeness(self, padded: cv2.typing.MatLike, u: int, v: int, reach: int) -> Relief:
        window = padded[v - PATCH : v + PATCH + 2 * reach + 1, u - PATCH : u + PATCH + 2 * reach + 1]
        return np.asarray(cv2.matchTemplate(window, self._patch(u, v), cv2.TM_CCOEFF_NORMED), np.float32)

    def _patch(self, u: int, v: int) -> Relief:
        return self.picture[v - PATCH : v + PATCH + 1, u - PATCH : u + PATCH + 1]


def _peak(before: float, at: float, after: float) -> float:
    """The top of the parabola through three values, as an offset from the middle one."""
    return min(0.5, max(-0.5, (after - before) / (2 * max(2 * at - before - after, 1e-6))))
