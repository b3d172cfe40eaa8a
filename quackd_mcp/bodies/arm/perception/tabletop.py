"""Everything that one frame shows on the table, as solids in the base frame. It needs OpenCV."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from quackd_mcp.bodies.arm.perception import background, colours, splitting
from quackd_mcp.bodies.arm.perception.faint_sides import with_sides
from quackd_mcp.bodies.arm.perception.labels import COLOURS
from quackd_mcp.bodies.arm.perception.regions import LEAST_PIXELS, Regions, find_regions
from quackd_mcp.bodies.arm.perception.shape_fit import (
    FLAT_M,
    LEAST_MARK_M,
    THIN_M,
    Fit,
    Form,
    Patch,
    fit_solid,
    roughness,
)
from quackd_mcp.bodies.arm.perception.view import (
    Array,
    Mask,
    View,
    Window,
    components,
    grown,
    shrunk,
    solid,
    whole_parts,
)
from quackd_mcp.bodies.arm.planning.targets import Target
from quackd_mcp.common.geometry import Box, upright

_REACH_M, _WIDEST_M, _SMALLEST_M, _SLIVER_M = 0.5, 0.35, 0.008, 0.009
# The most work that one frame is given: patches, and the neighbours of one that may be its faces.
_MOST_PATCHES, _MOST_FACES, _MOST_UNIONS = 40, 5, 4
_MOST_MISS, _MOST_DOUBT_M, _MOST_CONCAVITY, _PATTERNED = 2.6, 0.01, 0.06, 0.12
# What a face must gain in a fit's score to be counted with a thing: one of the table's colour, and any other.
_SHADOW_HANDICAP, _FACE_HANDICAP = 2.5, -1.0
_LEAST_MUG_M, _LEAST_UNCLEAR_HEIGHT_M = 0.045, 0.015
MARGIN = 12
"""Pixels of a patch's window that are around it."""

HIDDEN, SHAPELESS = "part of it is hidden", "it is not one simple shape, or it touches another thing"
DOUBTFUL, FAINT = "its height cannot be told from here", "it is hard to tell from a shadow"


@dataclass(frozen=True, eq=False)
class Detection:
    patch: Patch
    fit: Fit
    doubt: str | None
    """Why its position cannot be trusted."""
    parts: tuple[Box, ...] = ()
    marker: int | None = None

    @property
    def box(self) -> Box:
        """Where that is doubtful, it is made large enough to keep the arm off."""
        box = self.fit.box
        if not self.doubt:
            return box
        (x, y, _), (a, b, c) = box.centre, box.half
        half_height = max(c + min(self.fit.doubt_m, 0.02) / 2, _LEAST_UNCLEAR_HEIGHT_M / 2)
        return Box(upright((x, y, box.bottom + half_height), box.frame.yaw), (a, b, half_height))


class Known(NamedTuple):
    pixels: Mask
    hiding: Mask
    """Those of the pixels that another thing could be behind."""
    things: Sequence[Target] = ()
    """Other things may stand on these."""


class Tabletop:
    """One frame's table. `arm` is the arm and what it holds, which may be any colour and are never listed."""

    def __init__(self, view: View, arm: Sequence[Box]) -> None:
        self.view, self.arm, self.behind_arm = view, arm, view.covered(arm)
        self.background = background.estimate(view, self.behind_arm)
        self.regions = find_regions(view, self.background, self.behind_arm)
        self.beyond = ~self.background.table
        self.beyond[[0, -1]] = self.beyond[:, [0, -1]] = True
        self.beside_arm: list[Detection] = []
        """What was left out because it may be a part of the arm that its model lacks."""

    def colour_words(self, patch: Patch) -> tuple[str, ...]:
        inner = shrunk(patch.mask, 1)
        return colours.colour_words(
            self.view.smooth[patch.window][inner if inner.any() else patch.mask], self._table_colour(patch)
        )

    def contrast(self, patch: Patch) -> Array:
        """Its mean colour against the table's, which changes little with the light."""
        return np.asarray(self.background.contrast[patch.window][patch.mask].mean(axis=0))

    def detections(self, within: Mask | None = None, known: Known | None = None) -> list[Detection]:
        """Those that touch `within`, leaving out what is known already."""
        certain, faces, hidden = self.regions.certain, self.regions.faces, self.behind_arm | self.beyond
        if known:
            certain, faces, hidden = certain & ~known.pixels, faces * ~known.pixels, hidden | known.hiding
        supports = known.things if known else ()
        found: list[Detection] = []
        for window, own in components(certain | (faces > 0), LEAST_PIXELS, MARGIN)[:_MOST_PATCHES]:
            if within is None or within[window][own].any():
                regions = Regions(certain[window] & own, faces[window] * own)
                found += self._things_in(Patch(window, own, hidden[window]), regions, supports)
        # The shadow or a side of a thing that was completed can be a patch of its own.
        found = [it for it in found if not (it.doubt and any(_encloses(other.patch, it.patch) for other in found))]
        return [detection for detection in found if self._on_the_table(detection)]

    def judged(self, patch: Patch, base_m: float | None = None) -> Detection | None:
        """The patch as one thing."""
        fit = fit_solid(self.view, patch, self.view.table_m if base_m is None else base_m)
        if fit is None:
            return None
        cut = fit.hidden > 0
        doubt = None
        # Parts of a pattern can match the table, which frays its outline.
        fraying = 1 + (patterned := roughness(self.view, patch) > _PATTERNED)
        most_doubt_m = max(_MOST_DOUBT_M, min(0.3 * fit.box.half[1], 1.5 * _MOST_DOUBT_M))
        if (
            fit.miss > _MOST_MISS + 0.5 * patterned
            or 1 - patch.convexity > _MOST_CONCAVITY * fraying
            or 2 * fit.box.half[0] > _WIDEST_M
        ):
            doubt = SHAPELESS
        elif fit.doubt_m > most_doubt_m or (
            2 * fit.box.half[2] < THIN_M and (patterned or 2 * fit.box.half[1] < LEAST_MARK_M)
        ):
            doubt = HIDDEN if cut else DOUBTFUL
        elif 2 * max(fit.box.half[1:]) < _SLIVER_M:
            doubt = "it is so thin that it may be a part of something"
        elif cut and fit.hidden > (0.1 if self.at_edge(patch) else 0.6 if fit.flat else 0.3 if _is_long(fit) else 0.42):
            doubt = HIDDEN
        return Detection(patch, fit, doubt)

    def completed(self, detection: Detection, top: Patch) -> Detection | None:
        """The thing with the sides that it shows too faintly to have been found, if it is pale like the table."""
        brightness, *tint = self.contrast(top)
        if brightness < 0.04 or math.hypot(*tint) > 0.07 or not self._large(top):
            return None
        mask = with_sides(self.view, self.background, top)
        if mask is None or mask.sum() < 1.1 * detection.patch.area:
            return None
        frame = Patch((slice(0, None), slice(0, None)), mask, self.behind_arm | self.beyond)
        whole = self.judged(_cropped(frame, mask))
        return whole if whole and (detection.doubt or not whole.doubt) else None

    def _large(self, patch: Patch) -> bool:
        return patch.area * self.view.pixel_m(patch.hull.mean(axis=0) + patch.corner) ** 2 > _SMALLEST_M**2

    def _things_in(self, blob: Patch, regions: Regions, supports: Sequence[Target]) -> Iterator[Detection]:
        """Each certain part takes the neighbouring faces that complete its shape. The rest are shadows."""
        parts = whole_parts(solid(regions.certain), LEAST_PIXELS)[:_MOST_PATCHES]
        inside = np.any([np.zeros_like(blob.mask), *parts], axis=0)
        numbers, areas = np.unique(regions.faces[(regions.faces > 0) & ~inside], return_counts=True)
        faces = [(regions.faces == number) & ~inside for number in numbers[np.argsort(-areas)][:_MOST_PATCHES]]
        left = dict(enumerate([*parts, *faces]))
        alone = not parts and not (grown(blob.mask, 2) & self.behind_arm[blob.window]).any()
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
                    [n for n in left if n in used or _encloses(whole.patch, replace(blob, mask=left[n]))],
                )
            elif seed < len(parts):
                things = self._separated(best, supports) if best else []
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

    def _rejoined(self, blob: Patch, found: list[Detection]) -> list[Detection]:
        """Patterned parts that touch are one thing, which fell apart where its pattern is like the table."""
        patterned = [it for it in found if roughness(self.view, it.patch) > _PATTERNED]
        for one, other in combinations(patterned, 2):
            if one.patch.shared(replace(other.patch, mask=grown(other.patch.mask, 5))):
                both = _hull_of(blob, np.concatenate([it.patch.hull + it.patch.corner for it in (one, other)]))
                if whole := self.judged(both):
                    return self._rejoined(blob, [whole, *(it for it in found if it not in (one, other))])
        return found

    def _pale_whole(self, blob: Patch, pieces: dict[int, Mask], best: Detection) -> Detection | None:
        """A pale curved side passes through the table's own shade, so its lit and its dim parts are apart."""
        brightness, *tint = self.contrast(best.patch)
        sides = [mask for mask in pieces.values() if not self._as_dark_as_shadows(replace(blob, mask=mask))]
        if math.hypot(*tint) > 0.07 or brightness < -0.35 or not sides:
            return None
        hull = _hull_of(blob, replace(blob, mask=np.any(sides, axis=0)).hull + blob.corner)
        whole = self.judged(hull) if best.doubt or hull.area > 1.1 * best.patch.area else None
        return whole if whole and not whole.doubt and whole.fit.miss < 1.8 and not whole.fit.flat else None

    def _best_union(self, blob: Patch, pieces: dict[int, Mask], certain: int) -> tuple[Detection | None, list[int]]:
        """The first piece, with whichever of the others make it most like one solid."""
        seed, *others = pieces
        contrast = self.background.contrast[blob.window]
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
            if detection := self.judged(_cropped(blob, solid(shrunk(grown(mask, 1), 1)))):
                score = detection.fit.score + 60 * (1 - detection.patch.convexity) + 3 * bool(detection.doubt)
                scored.append((score + sum(handicaps[index] for index in union[1:]), detection, union))
        if not scored:
            return None, [seed]
        least, best, union = min(scored, key=lambda each: each[0])
        rivals = (other for score, other, _ in scored if score < least + 1 and not other.doubt)
        if any(math.dist(other.box.centre, best.box.centre) > _MOST_DOUBT_M for other in rivals):
            best = replace(best, doubt=best.doubt or FAINT)
        return best, list(union)

    def _faint(self, blob: Patch) -> Detection | None:
        """A sharp patch that is by itself is a thing, unless it could be the shadow of the arm above it."""
        detection = None if self._like_a_shadow(blob) else self.judged(_cropped(blob, solid(blob.mask)))
        pixel_m = self.view.pixel_m(blob.hull.mean(axis=0) + blob.corner)
        if detection is None or (self.at_edge(blob) and blob.area * pixel_m**2 < 0.03**2):
            return None
        if detection.fit.flat and not detection.doubt:
            return detection
        return replace(detection, doubt=FAINT) if self._substantial(blob) else None

    def _substantial(self, patch: Patch) -> bool:
        """Whether faces that are each doubtful are too large, too plain and too uneven to be shadows or grain."""
        pixel_m = self.view.pixel_m(patch.hull.mean(axis=0) + patch.corner)
        plain = np.abs(self.background.contrast[patch.window][patch.mask]).max(axis=1).mean() > 0.08
        large = patch.area * pixel_m**2 > 0.015**2 and shrunk(patch.mask, round(0.004 / pixel_m)).any()
        return bool(plain and large and not self._like_a_shadow(patch))

    def _shadow(self, face: Patch) -> bool:
        return self._like_a_shadow(face) or self._as_dark_as_shadows(face)

    def _like_a_shadow(self, patch: Patch) -> bool:
        """Whether it is darker than the table by the same amount all over, and has the table's tint."""
        inner = shrunk(patch.mask, 2)
        contrast = self.background.contrast[patch.window][inner if inner.sum() > LEAST_PIXELS else patch.mask]
        (low, high), (warmth, green) = np.quantile(contrast[:, 0], (0.2, 0.8)), np.abs(contrast[:, 1:].mean(axis=0))
        even = high - low < 0.05 + 3 * self.background.spread[0]
        return bool(high < 0 and even and warmth < 0.03 - 0.08 * high and green < 0.015 - 0.02 * high)

    def _as_dark_as_shadows(self, face: Patch) -> bool:
        """One lamp's shadows are all about equally dark, and most doubtful faces elsewhere in a frame are shadows."""
        rows, columns, brightness = self._dark_faces
        down, across = face.window
        elsewhere = (rows < down.start) | (rows >= down.stop) | (columns < across.start) | (columns >= across.stop)
        others = brightness[elsewhere] if elsewhere.sum() > LEAST_PIXELS else brightness
        own = np.median(self.background.contrast[face.window][face.mask, 0])
        return bool(len(others) and np.mean(np.abs(others - own) < 0.03 - 0.08 * own) > 0.4)

    @cached_property
    def _dark_faces(self) -> tuple[Array, Array, Array]:
        brightness = self.background.contrast[..., 0]
        rows, columns = np.nonzero(shrunk(self.regions.faces > 0, 1) & (brightness < -0.08))
        return rows, columns, brightness[rows, columns]

    def _separated(self, whole: Detection, supports: Sequence[Target]) -> list[Detection]:
        """A patch may be one thing, a mug with its handle, or several things that overlap in the picture."""
        patch = whole.patch
        if raised := self._raised(whole, supports):
            return [raised]
        halves = splitting.at_notches(patch) if whole.doubt else []
        if halves and (mug := self._with_handle(*halves)):
            return [mug]
        parts = splitting.by_colour(patch, self.view.smooth[patch.window], self._table_colour(patch), not whole.doubt)
        by_colour = self._each(parts, supports)
        if not whole.doubt:
            # One good shape in several colours is one patterned thing, unless its parts stand on each other.
            solids = [it for it in by_colour if not it.doubt and min(it.box.half) > 0.007]
            on_top = any(it.box.bottom > self.view.table_m + FLAT_M for it in solids)
            in_front = any(not it.fit.hidden and it.fit.edges > 0.4 for it in solids) and any(
                part.convexity < 0.9 for part in parts
            )
            return by_colour if on_top or in_front else [whole]

        def clear_area(things: Sequence[Detection]) -> int:
            return sum(it.patch.area for it in things if not it.doubt and it.box.half[1] > 0.006)

        # Any ragged outline has notches, so a cut there counts only if it gives two good things.
        by_shape = self._each(halves, supports)
        best = max(by_colour, by_shape if not any(it.doubt for it in by_shape) else [], key=clear_area)
        return best if clear_area(best) > 0.2 * patch.area else [whole]

    def _each(self, patches: Sequence[Patch], supports: Sequence[Target]) -> list[Detection]:
        """Parts of one patch, the lowest in the picture first. One whose own outline fits is in front of the rest."""
        found: list[Detection] = []
        for patch in patches:
            others = np.any([other.mask for other in patches if other is not patch], axis=0)
            own = self.judged(patch)
            if own is None or own.doubt or own.fit.miss > _MOST_MISS / 2:
                behind = self.judged(replace(patch, hidden=patch.hidden | others))
                own = behind if behind and (own is None or own.doubt or not behind.doubt) else own
            found += [own] if own else []
        found.sort(key=lambda it: math.dist(it.box.centre, self.view.camera.eye))
        for index, detection in enumerate(found):
            nearer = [Target("", it.fit.box, "", unclear=bool(it.doubt)) for it in found[:index] if not it.fit.flat]
            found[index] = self._raised(detection, [*supports, *nearer]) or detection
        return found

    def _raised(self, detection: Detection, supports: Sequence[Target]) -> Detection | None:
        """A thing that hides the top of another, and would be over it at that height, rests on it or in it."""
        patch = detection.patch
        for under in sorted(supports, key=lambda support: -support.surface_m):
            if under.flat:
                continue
            corners = np.array(under.box.corners())[1::2]
            corners[:, 2] = under.surface_m
            top = self.view.filled((corners * 0.7 + corners.mean(axis=0) * 0.3)[None])[patch.window]
            if (top & patch.mask).sum() < LEAST_PIXELS:
                continue
            seen_whole = replace(patch, hidden=patch.hidden & self.behind_arm[patch.window])
            tries = [it for it in (self.judged(each, under.surface_m) for each in (seen_whole, patch)) if it]
            raised = min(tries, key=lambda it: bool(it.doubt), default=None)
            if raised and under.covers(raised.box.centre):
                # Seen from one side, a thing on a support and a larger one that is behind it are much alike.
                sure = not under.unclear and not raised.fit.flat
                return raised if sure else replace(raised, doubt=raised.doubt or DOUBTFUL)
        return None

    def _with_handle(self, body: Patch, handle: Patch) -> Detection | None:
        mug = self.judged(replace(body, hidden=body.hidden | handle.mask)) if handle.area < 0.3 * body.area else None
        if mug is None or mug.doubt or mug.fit.form not in (Form.CYLINDER, Form.TAPERED):
            return None
        (x, y, z), (radius, _, half_height) = mug.box.centre, mug.box.half
        if 2 * radius < _LEAST_MUG_M or mug.fit.flat:
            return None
        # The handle is taken to be at half the mug's height, and its furthest point gives its direction.
        offsets = replace(self.view, table_m=z).on_table(handle.hull + handle.corner)[:, :2] - (x, y)
        dx, dy = offsets.mean(axis=0).tolist()
        out = float(np.clip(np.max(offsets @ (dx, dy)) / math.hypot(dx, dy) - radius, 0.015, 0.04)) / 2
        frame = upright((x, y, z), math.atan2(dy, dx)).then(upright((radius + out, 0, 0)))
        whole = replace(body, mask=body.mask | handle.mask)
        return replace(mug, patch=whole, parts=(Box(frame, (out, 0.012, half_height)),))

    def _on_the_table(self, detection: Detection) -> bool:
        """Whether it is a thing within reach, and not a speck, the room's edge or a part of the arm."""
        patch, box = detection.patch, detection.fit.box
        pixel_m = self.view.pixel_m(patch.hull.mean(axis=0) + patch.corner)
        if math.hypot(*box.centre[:2]) - box.half[1] > _REACH_M or not self._large(patch):
            return False
        if not detection.doubt:
            return True
        if at_edge := self.at_edge(patch):
            depths = cv2.distanceTransform((~self.beyond[patch.window]).astype(np.uint8), cv2.DIST_L2, 3)
            if depths[patch.mask].max() < max(10, 0.01 / pixel_m):
                return False
        at_arm = bool((grown(patch.mask, 3) & self.behind_arm[patch.window]).any())
        if (at_arm or at_edge) and (
            any(detection.box.gap_to(part) < 0 for part in self.arm) or (at_arm and self._like_the_arm(patch))
        ):
            self.beside_arm.append(detection)
            return False
        return True

    def at_edge(self, patch: Patch) -> bool:
        return bool((grown(patch.mask, 3) & self.beyond[patch.window]).any())

    def _like_the_arm(self, patch: Patch) -> bool:
        own = colours.classes(self.view.smooth[patch.window][patch.mask], self._table_colour(patch))
        return bool(np.mean(self._arm_colours[own] > 0.05) > 0.5)

    @cached_property
    def _arm_colours(self) -> Array:
        """The share of the arm that has each colour, leaving out the table that shows through its outline."""
        inner = shrunk(self.behind_arm, 8) & (np.abs(self.background.contrast).sum(axis=-1) > 0.15)
        if not inner.any():
            return np.zeros(len(COLOURS))
        classes = colours.classes(self.view.smooth[inner][::5], np.median(self.background.rgb[inner][::50], axis=0))
        return np.bincount(classes, minlength=len(COLOURS)) / len(classes)

    def _table_colour(self, patch: Patch) -> Array:
        column, row = (patch.hull.mean(axis=0) + patch.corner).astype(int)
        return np.asarray(np.maximum(self.background.rgb[row, column], 1))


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


def _is_long(fit: Fit) -> bool:
    """A long thing whose end is hidden looks like a shorter one."""
    return fit.box.half[0] > 1.3 * fit.box.half[1]


def _cast_by(things: Sequence[Detection], faces: Patch) -> bool:
    """Whether the faces touch a thing that is large enough to have them as its shadow."""
    large = (thing.patch for thing in things if thing.patch.area > faces.area / 3)
    return any(faces.shared(replace(patch, mask=grown(patch.mask, 3))) for patch in large)


def _encloses(outer: Patch, inner: Patch) -> bool:
    return outer.area > inner.area and outer.shared(inner) > inner.area / 2


def _hull_of(blob: Patch, pixels: Array) -> Patch:
    """The convex patch around some pixels of the frame."""
    corners = cv2.convexHull((pixels - blob.corner).astype(np.int32))
    return _cropped(blob, cv2.fillConvexPoly(np.zeros(blob.mask.shape, np.uint8), corners, (1,)).view(bool))


def _cropped(patch: Patch, mask: Mask) -> Patch:
    """A part of a patch, in a window of its own."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rows = slice(max(0, top - MARGIN), min(mask.shape[0], top + height + MARGIN))
    columns = slice(max(0, left - MARGIN), min(mask.shape[1], left + width + MARGIN))
    x, y = patch.corner.tolist()
    window: Window = slice(y + rows.start, y + rows.stop), slice(x + columns.start, x + columns.stop)
    return Patch(window, mask[rows, columns], patch.hidden[rows, columns])
