"""Deciding which of the doubtful faces belong to things, and which are shadows. It needs OpenCV."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import cv2
import numpy as np

from quackd_mcp.bodies.arm.perception.faint_sides import with_sides
from quackd_mcp.bodies.arm.perception.regions import LEAST_PIXELS, Regions
from quackd_mcp.bodies.arm.perception.shape_fit import (
    Patch,
)
from quackd_mcp.bodies.arm.perception.splitting import Splitter
from quackd_mcp.bodies.arm.perception.tabletop import (
    FAINT,
    MOST_DOUBT_M,
    SMALLEST_M,
    Detection,
    Tabletop,
    cropped,
)
from quackd_mcp.bodies.arm.perception.view import (
    Array,
    Mask,
    grown,
    shrunk,
    solid,
    whole_parts,
)
from quackd_mcp.bodies.arm.planning.targets import Target

# The most work that one patch is given: its pieces, and the neighbours of one that may be its faces.
_MOST_PIECES, _MOST_FACES, _MOST_UNIONS = 40, 5, 4
# What a face must gain in a fit's score to be counted with a thing: one that is like a shadow, and any other.
_SHADOW_HANDICAP, _FACE_HANDICAP = 2.5, -1.0


class Grouper:
    def __init__(self, table: Tabletop) -> None:
        self._table = table

    def things_in(self, blob: Patch, regions: Regions, supports: Sequence[Target]) -> Iterator[Detection]:
        """Each certain part takes the neighbouring faces that complete its shape. The rest are shadows."""
        parts = whole_parts(solid(regions.certain), LEAST_PIXELS)[:_MOST_PIECES]
        inside = np.any([np.zeros_like(blob.mask), *parts], axis=0)
        numbers, areas = np.unique(regions.faces[(regions.faces > 0) & ~inside], return_counts=True)
        faces = [(regions.faces == number) & ~inside for number in numbers[np.argsort(-areas)][:_MOST_PIECES]]
        left = dict(enumerate([*parts, *faces]))
        alone = not parts and not (grown(blob.mask, 2) & self._table.behind_arm[blob.window]).any()
        found: list[Detection] = []
        for seed in list(left):
            if seed not in left or (seed >= len(parts) + _MOST_FACES):
                continue
            pieces = _neighbours(seed, left)
            if seed >= len(parts) and self._like_a_shadow(replace(blob, mask=left[seed])) and len(pieces) < 3:
                continue
            best, used = self._best_union(blob, pieces, len(parts))
            whole = best and (
                self._pale_whole(blob, pieces, best) or self.completed(best, replace(blob, mask=left[seed]))
            )
            if whole and (seed < len(parts) or (self._substantial(whole.patch) and not _cast_by(found, whole.patch))):
                things, used = (
                    [whole],
                    [n for n in left if n in used or encloses(whole.patch, replace(blob, mask=left[n]))],
                )
            elif seed < len(parts):
                things = Splitter(self._table).separated(best, supports) if best else []
            elif best and not best.doubt and not best.fit.flat and self._substantial(best.patch):
                if _cast_by(found, replace(blob, mask=np.any([left[index] for index in used], axis=0))):
                    continue
                things = [best]
            else:
                continue
            found += things
            for index in used:
                del left[index]
        # What is left, apart from shadows, is something that is too faint to measure.
        rest = [mask for mask in left.values() if alone or not self._shadow(replace(blob, mask=mask))]
        for mask in whole_parts(np.any([np.zeros_like(inside), *rest], axis=0), 4 * LEAST_PIXELS):
            if not _cast_by(found, replace(blob, mask=mask)) and (faint := self._faint(replace(blob, mask=mask))):
                found.append(faint)
        yield from self._rejoined(blob, found)

    def _best_union(self, blob: Patch, pieces: dict[int, Mask], certain: int) -> tuple[Detection | None, list[int]]:
        """The first piece, with whichever of the others make it most like one solid."""
        seed, *others = pieces
        contrast = self._table.background.contrast[blob.window]
        tints = {index: contrast[mask][:, 1:].mean(axis=0) for index, mask in pieces.items()}
        areas = {index: int(mask.sum()) for index, mask in pieces.items()}
        hulls = {index: replace(blob, mask=mask).hull for index, mask in pieces.items()}
        strong = np.linalg.norm(tints[seed]) > 0.1

        def handicap(index: int) -> float:
            like_table = np.linalg.norm(tints[index]) < np.linalg.norm(tints[index] - tints[seed])
            shadow = (strong and like_table) or self._as_dark_as_shadows(replace(blob, mask=pieces[index]))
            return _SHADOW_HANDICAP if shadow and index >= certain else _FACE_HANDICAP

        def fullness(union: Sequence[int]) -> float:
            hull = cv2.convexHull(np.concatenate([hulls[index] for index in union]))
            return sum(areas[index] for index in union) / (cv2.contourArea(hull) + cv2.arcLength(hull, True) / 2 + 1)

        handicaps = {index: handicap(index) for index in others}
        largest = others[:_MOST_FACES]
        unions = [(seed, *some) for count in range(len(largest)) for some in combinations(largest, count + 1)]
        unions += [tuple(pieces)] if len(others) > len(largest) else []
        convex = sorted((union for union in unions if fullness(union) > 0.86), key=lambda union: -fullness(union))
        scored = []
        for union in [(seed,), *convex[:_MOST_UNIONS]]:
            mask = np.any([pieces[index] for index in union], axis=0)
            if detection := self._table.judged(cropped(blob, solid(shrunk(grown(mask, 1), 1)))):
                score = detection.fit.score + 60 * (1 - detection.patch.convexity) + 3 * bool(detection.doubt)
                scored.append((score + sum(handicaps[index] for index in union[1:]), detection, union))
        if not scored:
            return None, [seed]
        least, best, union = min(scored, key=lambda each: each[0])
        rivals = (other for score, other, _ in scored if score < least + 1 and not other.doubt)
        if any(math.dist(other.box.centre, best.box.centre) > MOST_DOUBT_M for other in rivals):
            best = replace(best, doubt=best.doubt or FAINT)
        return best, list(union)

    def completed(self, detection: Detection, top: Patch) -> Detection | None:
        """The thing with the sides that it shows too faintly to have been found, if it is pale like the table."""
        brightness, *tint = self._table.contrast(top)
        if brightness < 0.04 or math.hypot(*tint) > 0.07 or not self._table.wider_than(top, SMALLEST_M):
            return None
        mask = with_sides(self._table.view, self._table.background, top)
        if mask is None or mask.sum() < 1.1 * detection.patch.area:
            return None
        frame = Patch((slice(0, None), slice(0, None)), mask, self._table.behind_arm | self._table.beyond)
        whole = self._table.judged(cropped(frame, mask))
        return whole if whole and (detection.doubt or not whole.doubt) else None

    def _pale_whole(self, blob: Patch, pieces: dict[int, Mask], best: Detection) -> Detection | None:
        """A pale curved side passes through the table's own shade, so its lit and its dim parts are apart."""
        brightness, *tint = self._table.contrast(best.patch)
        sides = [mask for mask in pieces.values() if not self._as_dark_as_shadows(replace(blob, mask=mask))]
        if math.hypot(*tint) > 0.07 or brightness < -0.35 or not sides:
            return None
        hull = _hull_of(blob, replace(blob, mask=np.any(sides, axis=0)).hull + blob.corner)
        whole = self._table.judged(hull) if best.doubt or hull.area > 1.1 * best.patch.area else None
        return whole if whole and not whole.doubt and whole.fit.miss < 1.8 and not whole.fit.flat else None

    def _rejoined(self, blob: Patch, found: list[Detection]) -> list[Detection]:
        """Patterned parts that touch are one thing, which fell apart where its pattern is like the table."""
        patterned = [it for it in found if self._table.patterned(it.patch)]
        for one, other in combinations(patterned, 2):
            if one.patch.shared(replace(other.patch, mask=grown(other.patch.mask, 5))):
                both = _hull_of(blob, np.concatenate([it.patch.hull + it.patch.corner for it in (one, other)]))
                if whole := self._table.judged(both):
                    return self._rejoined(blob, [whole, *(it for it in found if it not in (one, other))])
        return found

    def _faint(self, blob: Patch) -> Detection | None:
        """A sharp patch that is by itself is a thing, unless it could be the shadow of the arm above it."""
        detection = None if self._like_a_shadow(blob) else self._table.judged(cropped(blob, solid(blob.mask)))
        pixel_m = self._table.pixel_m(blob)
        if detection is None or (self._table.at_edge(blob) and blob.area * pixel_m**2 < 0.03**2):
            return None
        if detection.fit.flat and not detection.doubt:
            return detection
        return replace(detection, doubt=FAINT) if self._substantial(blob) else None

    def _substantial(self, patch: Patch) -> bool:
        """Whether faces that are each doubtful are too large, too plain and too uneven to be shadows or grain."""
        pixel_m = self._table.pixel_m(patch)
        plain = np.abs(self._table.background.contrast[patch.window][patch.mask]).max(axis=1).mean() > 0.08
        large = patch.area * pixel_m**2 > 0.015**2 and shrunk(patch.mask, round(0.004 / pixel_m)).any()
        return bool(plain and large and not self._like_a_shadow(patch))

    def _shadow(self, face: Patch) -> bool:
        return self._like_a_shadow(face) or self._as_dark_as_shadows(face)

    def _like_a_shadow(self, patch: Patch) -> bool:
        """Whether it is darker than the table by the same amount all over, and has the table's tint."""
        inner = shrunk(patch.mask, 2)
        contrast = self._table.background.contrast[patch.window][inner if inner.sum() > LEAST_PIXELS else patch.mask]
        (low, high), (warmth, green) = np.quantile(contrast[:, 0], (0.2, 0.8)), np.abs(contrast[:, 1:].mean(axis=0))
        even = high - low < 0.05 + 3 * self._table.background.spread[0]
        return bool(high < 0 and even and warmth < 0.03 - 0.08 * high and green < 0.015 - 0.02 * high)

    def _as_dark_as_shadows(self, face: Patch) -> bool:
        """One lamp's shadows are all about equally dark, and most doubtful faces elsewhere in a frame are shadows."""
        rows, columns, brightness = self._dark_faces
        down, across = face.window
        elsewhere = (rows < down.start) | (rows >= down.stop) | (columns < across.start) | (columns >= across.stop)
        others = brightness[elsewhere] if elsewhere.sum() > LEAST_PIXELS else brightness
        own = np.median(self._table.background.contrast[face.window][face.mask, 0])
        return bool(len(others) and np.mean(np.abs(others - own) < 0.03 - 0.08 * own) > 0.4)

    @cached_property
    def _dark_faces(self) -> tuple[Array, Array, Array]:
        brightness = self._table.background.contrast[..., 0]
        rows, columns = np.nonzero(shrunk(self._table.regions.faces > 0, 1) & (brightness < -0.08))
        return rows, columns, brightness[rows, columns]


def _neighbours(seed: int, pieces: dict[int, Mask]) -> dict[int, Mask]:
    """The seed, then the pieces that can be reached from it in a few steps, the nearest first."""
    found, reached = {seed: pieces[seed]}, pieces[seed]
    for _ in range(3):
        around = grown(reached, 2)
        touching = {index: mask for index, mask in pieces.items() if index not in found and (mask & around).any()}
        if not touching:
            break
        found |= touching
        reached = np.any(list(touching.values()), axis=0)
    return found


def _cast_by(things: Sequence[Detection], faces: Patch) -> bool:
    """Whether the faces touch a thing that is large enough to have them as its shadow."""
    large = (thing.patch for thing in things if thing.patch.area > faces.area / 3)
    return any(faces.shared(replace(patch, mask=grown(patch.mask, 3))) for patch in large)


def encloses(outer: Patch, inner: Patch) -> bool:
    return outer.area > inner.area and outer.shared(inner) > inner.area / 2


def _hull_of(blob: Patch, pixels: Array) -> Patch:
    """The convex patch around some pixels of the frame."""
    corners = cv2.convexHull((pixels - blob.corner).astype(np.int32))
    return cropped(blob, cv2.fillConvexPoly(np.zeros(blob.mask.shape, np.uint8), corners, (1,)).view(bool))
