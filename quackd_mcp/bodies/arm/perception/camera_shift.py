"""Whether the camera still stands where it was calibrated. It needs OpenCV.

A camera that moves shifts all of its landmarks in a way that one rigid motion explains. Things, people and shadows that
move shift a few, or hide them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL.Image import Image

from quackd_mcp.bodies.arm.control.saved_camera import (
    CALIBRATE,
    CameraCalibration,
    ExactCalibration,
    Reference,
    decoded,
    encoded,
)
from quackd_mcp.bodies.arm.perception.landmarks import PATCH, Landmarks, Relief, choose, relief, scale_of
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.geometry import Box
from quackd_mcp.rendering.camera_model import CameraModel, Points

MOST_SHIFT_M = 0.003
NO_REFERENCE = f"this calibration is too old to tell whether the camera has moved; {CALIBRATE}"
TOO_PLAIN = "too little that calibration saw is in view to tell whether the camera has moved"

# Where the error that a shift causes is judged.
_WORK_AREA = np.array([(0.14, -0.12), (0.14, 0.12), (0.28, -0.12), (0.28, 0.12)])
# In pixels: how far landmarks are looked for, at first and if that fails, and how well one has to agree with a motion.
_REACHES, _AGREES = (8, 48), 0.8
# These count landmarks in the direction where they show least. With `_MANY`, a view that matches nowhere has moved.
_FEWEST, _MANY, _LEAST_SHARE, _CONVINCING_SHARE = 4, 20, 0.2, 0.55
# One landmark that has stayed outweighs this many that have moved, since a box that is nudged takes several along.
_MAJORITY = 3
# What shows in front of the arm, and this near it, is taken to be on the table. The rest may be in the room beyond,
# where a slide of the camera shifts it by only one of these shares as much.
_TABLE_M, _FARTHEST_M, _PARALLAXES = 0.6, 1.5, np.array([1, 0.7, 0.5, 0.35, 0.2])
# A bump's usual size: three turns in radians, and three slides in metres.
_USUAL_BUMP = np.array([0.03, 0.03, 0.03, 0.01, 0.01, 0.01])


def checked_camera(
    saved: CameraCalibration, name: str, image: Image, arm: Sequence[Box]
) -> tuple[CameraModel, str | None]:
    """The camera that took `image`, and what could not be checked about it. Refuses if it has moved. It blocks."""
    camera = saved.for_frames_of(name, image.size)
    if saved.reference is None:
        return camera, None if isinstance(saved, ExactCalibration) else NO_REFERENCE
    shift_m = _shift_m(camera, saved.reference.table_m, _landmarks_of(saved.reference, image.size), relief(image), arm)
    if shift_m is None:
        return camera, TOO_PLAIN
    if shift_m > MOST_SHIFT_M:
        how = (
            f"the camera has moved since it was calibrated, and would place things about {shift_m * 1000:.0f} mm out"
            if math.isfinite(shift_m)
            else "the camera's view no longer matches its calibration: it has moved, or is covered, or the room is dark"
        )
        raise Refused(f"{how}. Put it back as it was, or {CALIBRATE}")
    return camera, None


def reference_from(
    background: Image, frames: Sequence[Image], camera: CameraModel, table_m: float, arms: Sequence[Sequence[Box]]
) -> Reference:
    """The picture of the empty table, with those of its landmarks that were clear of the arm in most of `frames`."""
    jpeg = encoded(background)
    picture = _stored_relief(jpeg, camera.size)
    landmarks = Landmarks(picture, choose(picture))
    landmarks = Landmarks(picture, landmarks.places[landmarks.distinct(_REACHES[-1])])
    seen = [
        np.isfinite(landmarks.shifts(relief(frame), _REACHES[0])[:, 0]) & _clear_of(landmarks.places, camera, arm)
        for frame, arm in zip(frames, arms, strict=True)
    ]
    return Reference(jpeg=jpeg, landmarks=landmarks.places[np.mean(seen, axis=0) > 0.6].tolist(), table_m=table_m)


def can_be_checked(reference: Reference, camera: CameraModel) -> bool:
    landmarks = _landmarks_of(reference, camera.size)
    return len(landmarks.places) >= _MANY and _LandmarkModel(camera, reference.table_m, landmarks).support() >= _MANY


def moved_between(first: Image, later: Image, camera: CameraModel, table_m: float, arm: Sequence[Box]) -> bool:
    picture = relief(first)
    shift_m = _shift_m(camera, table_m, Landmarks(picture, choose(picture)), relief(later), arm)
    return shift_m is not None and shift_m > MOST_SHIFT_M


def _landmarks_of(reference: Reference, size: tuple[int, int]) -> Landmarks:
    picture, places = _stored_relief(reference.jpeg, size), np.array(reference.landmarks, np.intp).reshape(-1, 2)
    inside = (places >= PATCH) & (places < np.subtract(picture.shape[::-1], PATCH))
    return Landmarks(picture, places[inside.all(axis=1)])


@lru_cache(maxsize=1)
def _stored_relief(jpeg: str, size: tuple[int, int]) -> Relief:
    try:
        if (image := decoded(jpeg)).size == size:
            return relief(image)
    except (OSError, ValueError):
        pass
    raise Refused(f"the picture in the camera's calibration is damaged; {CALIBRATE}")


def _clear_of(places: NDArray[np.intp], camera: CameraModel, boxes: Sequence[Box]) -> NDArray[np.bool_]:
    scale, side = scale_of(camera.size), 2 * PATCH + 1
    covered = np.zeros(camera.size[::-1], np.uint8)
    for box in boxes:
        corners = np.clip(camera.pixels(box.corners()) * scale, -9999, 9999)
        cv2.fillConvexPoly(covered, cv2.convexHull(corners.astype(np.int32)), (1,))
    return np.asarray(cv2.dilate(covered, np.ones((side, side), np.uint8))[places[:, 1], places[:, 0]] == 0)


def _shift_m(
    camera: CameraModel, table_m: float, landmarks: Landmarks, frame: Relief, arm: Sequence[Box]
) -> float | None:
    """How far out positions now are: infinite if the view is another, and None if there is too little to go by."""
    landmarks = Landmarks(landmarks.picture, landmarks.places[_clear_of(landmarks.places, camera, arm)])
    if len(landmarks.places) < _FEWEST:
        return None
    model = _LandmarkModel(camera, table_m, landmarks)
    known = model.support()
    enough = max(_FEWEST, min(_MANY, _LEAST_SHARE * known))
    answers = []
    for reach in _REACHES:
        shifts = np.einsum("nij,nj->ni", model.directions, landmarks.shifts(frame, reach))
        found = np.flatnonzero(np.isfinite(shifts[:, 0]))
        seen = _Sightings(shifts[found], model.flows[found])
        bump = seen.best_bump()
        still, moved = seen.agreeing(np.zeros(6)), seen.agreeing(bump)
        # Edges along a slide agree with both, so only the landmarks that tell the two apart have a vote.
        votes = (moved & ~still) - _MAJORITY * (still & ~moved)
        carried = votes.sum() > _FEWEST and votes[model.on_table[found]].sum() >= 0
        support = model.support(found[moved if carried else still])
        if support >= enough:
            answers.append((carried, support, _error_m(camera, table_m, bump) if carried else 0))
        # A few always match near where they were, by chance or by being far away, so a weak answer is checked.
        if answers and support >= _CONVINCING_SHARE * known:
            break
    if answers:
        return max(answers)[2]
    return math.inf if known >= _MANY else None


class _LandmarkModel:
    """What each landmark would do in a bump."""

    def __init__(self, camera: CameraModel, table_m: float, landmarks: Landmarks) -> None:
        scale, self.directions = scale_of(camera.size), landmarks.directions()
        rays = camera.rays((landmarks.places + 0.5) / scale)
        points = camera.eye + rays / np.maximum(rays[:, 2:] / (table_m - camera.eye[2]), 1 / _FARTHEST_M)
        self.on_table = (points[:, 0] > 0) & (np.hypot(points[:, 0], points[:, 1]) < _TABLE_M)
        self.flows = np.stack([self.directions @ _flows(camera, points) * scale] * len(_PARALLAXES), axis=1)
        self.flows[..., 3:] *= np.where(self.on_table[:, None], 1, _PARALLAXES)[..., None, None]

    def support(self, chosen: NDArray[np.intp] | slice = slice(None)) -> float:
        """How many would show a slide along the table, in the direction in which the fewest would.

        Wood grain fans out in a picture, so counted there it would seem to show a slide along the grain.
        """
        slides = self.flows[chosen, 0, :, 3:5]
        across = slides.transpose(0, 2, 1) @ slides
        corners = np.trace(self.directions[chosen], axis1=1, axis2=2) > 1.5
        edges = across[~corners] / np.maximum(np.trace(across[~corners], axis1=1, axis2=2), 1e-9)[:, None, None]
        return float(corners.sum() + np.linalg.eigvalsh(edges.sum(axis=0))[0])


def _flows(camera: CameraModel, points: Points) -> Points:
    """How each point's pixel moves with each of the six parts of a bump, in units of the usual one."""
    offsets, small = points - camera.eye, 1e-3
    bumps = np.diag(_USUAL_BUMP * small)
    moved = [camera.pixels(points + np.cross(bump[:3], offsets) + bump[3:]) for bump in bumps]
    return np.stack([(pixels - camera.pixels(points)) / small for pixels in moved], axis=-1)


def _error_m(camera: CameraModel, table_m: float, bump: Points) -> float:
    points = np.insert(_WORK_AREA, 2, table_m, axis=1)
    placed = (camera.at_height(pixel, table_m) for pixel in camera.pixels(points) + _flows(camera, points) @ bump)
    return max(math.dist(point, at) if at else math.inf for point, at in zip(points, placed, strict=True))


@dataclass(frozen=True)
class _Sightings:
    shifts: Points
    flows: Points
    """By landmark, then by each distance at which it may be."""

    def agreeing(self, bump: Points) -> NDArray[np.bool_]:
        return np.asarray(self._misses(bump).min(axis=1) < _AGREES)

    def best_bump(self) -> Points:
        """RANSAC, seeded so that one frame always gives one answer."""
        rng = np.random.default_rng(0)
        samples = (rng.permutation(len(self.shifts))[:4] for _ in range(100))
        bumps = (self._fitted(sample, rng.integers(len(_PARALLAXES))) for sample in samples)
        best = min(bumps, key=lambda bump: np.square(self._misses(bump).min(axis=1).clip(0, 2 * _AGREES)).sum())
        for _ in range(5):
            chosen = np.flatnonzero(self.agreeing(best))
            best = self._fitted(chosen, self._misses(best)[chosen].argmin(axis=1))
        return best

    def _misses(self, bump: Points) -> Points:
        """The flows are only right for a small bump, so a landmark that has moved far gets more room."""
        expected = self.flows @ bump
        misses = np.linalg.norm(self.shifts[:, None] - expected, axis=2)
        return np.asarray(misses / (1 + 0.1 * np.linalg.norm(expected, axis=2)))

    def _fitted(self, chosen: NDArray[np.intp], distances: ArrayLike) -> Points:
        flows = self.flows[chosen, np.asarray(distances)].reshape(-1, 6)
        return np.asarray(np.linalg.solve(flows.T @ flows + np.eye(6), flows.T @ self.shifts[chosen].ravel()), float)
