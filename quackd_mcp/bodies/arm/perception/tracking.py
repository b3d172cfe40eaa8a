"""Following things from look to look. It needs OpenCV.

A thing whose pixels have not changed is still where it was, however much of it is now hidden or has something on it.
Whatever else is found is matched with what went missing, by colour, size and distance.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from quackd_mcp.bodies.arm.perception.detection import Detector, Known
from quackd_mcp.bodies.arm.perception.naming import Thing
from quackd_mcp.bodies.arm.perception.shape_fit import Form, Patch
from quackd_mcp.bodies.arm.perception.tabletop import DOUBTFUL, FAINT, HIDDEN, Detection, Tabletop
from quackd_mcp.bodies.arm.perception.view import Array, Mask, grown, shrunk, solid
from quackd_mcp.bodies.arm.planning.targets import SHAPE_WORDS, Target, is_inside

SOURCE = "the camera"
LET_GO = "where the arm let go of it"
REMEMBERED_S = 60
"""How long a thing that the arm hides stays a target. It stays an obstacle until it is seen to have gone."""
_MOST_LOST = 100
_UNMOVED_M, _NEARBY_M, _SAME_SIZE_M = 0.006, 0.03, 0.004
_LEAST_ERROR_M, _MOST_ERROR_M = 0.002, 0.005
# How far a shadow, or its leaving, changes a thing's brightness and tint, as logarithms.
_SHADING, _TINTING = 0.9, 0.09
_SHAPES: dict[Form, Literal["box", "cylinder", "lying cylinder", "sphere"]] = {
    Form.BOX: "box",
    Form.CYLINDER: "cylinder",
    Form.TAPERED: "cylinder",
    Form.LYING_CYLINDER: "lying cylinder",
    Form.SPHERE: "sphere",
}


@dataclass(frozen=True, eq=False)
class Track:
    thing: Thing
    patch: Patch | None
    """Where it was in the frame. None if the arm has put it down since."""
    pixels: Array
    """The frame's contrast with the table, in that patch's window."""
    colour: Array
    size: Array | None
    """Its sorted sides, if it has ever been clear."""
    seen_s: float


@dataclass(frozen=True)
class Tracks:
    present: Sequence[Track] = ()
    lost: Sequence[Track] = ()
    """Seen once, and kept so that a thing which comes back has its name."""
    count: int = 0
    beside_arm: Sequence[Track] = field(default=())
    """What may be a thing, or a part of the arm. These have no numbers."""

    def of(self, number: int) -> Track | None:
        return next((track for track in self.present if track.thing.number == number), None)

    def put_down(self, expected: Thing, now_s: float) -> "Tracks":
        old = next((it for it in (*self.present, *self.lost) if it.thing.number == expected.number), None)
        if old is None:
            return self
        thing = replace(old.thing, box=expected.box, shape=expected.shape, parts=expected.parts)
        thing = replace(thing, unclear=expected.unclear, doubt=expected.doubt)
        new = replace(old, thing=replace(thing, source=LET_GO, remembered=True), patch=None, seen_s=now_s)
        present, lost = ([it for it in tracks if it is not old] for tracks in (self.present, self.lost))
        return replace(self, present=[*present, new], lost=lost)

    def forgetting_places(self) -> "Tracks":
        return Tracks((), [*self.lost, *self.present][-_MOST_LOST:], self.count)


@dataclass(frozen=True)
class _Comparison:
    """A track's pixels then and now."""

    hidden: float
    same: float
    gone: float
    """These three are shares of its patch. Gone is what is table now."""
    explained: Mask
    """In its window: itself and its fringe, less what something else now covers."""

    @property
    def unchanged(self) -> bool:
        return self.gone < 0.05 and self.same >= 0.3 * (1 - self.hidden)


def _compared(track: Track, patch: Patch, table: Tabletop) -> _Comparison:
    now, then = table.background.contrast[patch.window], track.pixels
    change, certain = now - then, table.regions.certain[patch.window]
    # The tint of a dark pixel is mostly noise.
    allowed = _TINTING + 0.2 * np.hypot(then[..., 1], then[..., 2]) + 0.06 * np.maximum(-then[..., 0], 0)
    same = (np.abs(change[..., 0]) < _SHADING) & (np.hypot(change[..., 1], change[..., 2]) < allowed)
    was, is_ = np.linalg.norm(then, axis=-1), np.linalg.norm(now, axis=-1)
    faded = (was > 0.06) & (is_ < 0.35 * was)
    gone = ~certain & (faded | ~same) & (table.background.table[patch.window] | (is_ < was / 2))
    inner, behind = shrunk(patch.mask, 1), table.behind_arm[patch.window]
    inner = inner if inner.any() else patch.mask
    covered = grown(shrunk(certain & ~same, 1), 1)
    own = grown(patch.mask, 2) | (patch.hidden & table.view.covered([track.thing.box])[patch.window])
    hidden, same_share, gone_share = (
        float(mask[inner].mean()) for mask in (behind, same & ~gone & ~behind, gone & ~behind)
    )
    return _Comparison(hidden, same_share, gone_share, own & ~covered)


def _in_frame(table: Tabletop, patch: Patch, mask: Mask | None = None) -> Mask:
    whole = np.zeros(table.view.shape, bool)
    whole[patch.window] = patch.mask if mask is None else mask
    return whole


def _share(patch: Patch, mask: Mask) -> float:
    return float(mask[patch.window][patch.mask].mean())


def _track(detection: Detection, table: Tabletop, now_s: float) -> Track:
    fit, patch, clear = detection.fit, detection.patch, not detection.doubt
    shape: Literal["box", "cylinder", "lying cylinder", "sphere", "pad"] = "box"
    if clear:
        shape = "pad" if fit.flat else _SHAPES[fit.form]
    name = "" if detection.marker is None else f"marker {detection.marker}"
    # What the table's edge cuts may be the room, whose colours must not compete with a thing's.
    colours = () if name or (not clear and table.at_edge(patch)) else table.colour_words(patch)
    thing = Thing(
        name,
        detection.box,
        f"{SOURCE}, by ArUco marker" if name else SOURCE,
        shape,
        (*colours, *(SHAPE_WORDS[shape.split()[-1]] if clear else ())),
        unclear=not clear,
        error_m=min(max(fit.doubt_m, _LEAST_ERROR_M), _MOST_ERROR_M),
        parts=detection.parts,
        colour=colours[0] if colours else "",
        doubt=detection.doubt or "",
    )
    pixels = table.background.contrast[patch.window].copy()
    return Track(thing, patch, pixels, table.contrast(patch), 2 * np.sort(fit.box.half), now_s)


def _unlikeness(old: Track, new: Track) -> float:
    """Infinite if they cannot be one thing."""
    apart_m = math.dist(old.thing.box.centre, new.thing.box.centre)
    if old.thing.name.startswith("marker") or new.thing.name:
        return apart_m if old.thing.name == new.thing.name else math.inf
    brightness, *tint = new.colour - old.colour
    allowed = 0.1 + 0.3 * math.hypot(*old.colour[1:]) + 0.04 * max(-old.colour[0], 0)
    colour = math.hypot(brightness / _SHADING, math.hypot(*tint) / allowed)
    size = 0.5
    if old.size is not None and new.size is not None and not new.thing.unclear:
        size = float(np.max(np.abs(new.size - old.size) / (2 * _SAME_SIZE_M + 0.2 * old.size)))
        # In the same place, it is more likely to have been measured badly than to be another thing.
        size = min(size, 1) if apart_m < _NEARBY_M / 2 else size
    elif apart_m > _NEARBY_M + max(old.thing.box.half) and not (old.patch is None and colour < 0.6):
        return math.inf
    return colour + size + 4 * apart_m if colour <= 1 and size <= 1 else math.inf


def _continued(old: Track, new: Track) -> Track:
    """`new`, with the number of `old` and with what only that knows."""
    thing = replace(new.thing, name=old.thing.name, number=old.thing.number)
    if not thing.unclear:
        return replace(new, thing=thing)
    if old.size is None:
        return replace(new, thing=thing, size=None)
    return replace(new, thing=replace(thing, words=old.thing.words), size=old.size, colour=old.colour)


class Update:
    """One look's work. `named` gives a thing what has been said about it."""

    def __init__(self, table: Tabletop, named: Callable[[Thing], Thing], now_s: float) -> None:
        self._table, self._named, self._now_s = table, named, now_s

    def of(self, before: Tracks, held: int | None, given: Sequence[Detection] = ()) -> Tracks:
        """`given` are things that were found by other means, which overrule what is found here."""
        table, nothing = self._table, np.zeros(self._table.view.shape, bool)
        taken = np.any([nothing, *(_in_frame(table, it.patch, grown(it.patch.mask, 3)) for it in given)], axis=0)
        detector = Detector(table)
        found = detector.detections(known=Known(taken, taken) if given else None)
        in_hand = [track for track in before.present if track.thing.number == held]
        others = [track for track in before.present if track.thing.number != held]
        kept, (explained, hiding, supports) = self._unchanged(others, found, taken)
        if kept:
            again = [it for it in found if _share(it.patch, explained) > 0.02]
            within = np.any([explained, *(_in_frame(table, it.patch) for it in again)], axis=0)
            redone = detector.detections(within, Known(explained | taken, hiding | taken, supports))
            covered = np.any([within, *(_in_frame(table, it.patch) for it in redone)], axis=0)
            found = [*(it for it in found if _share(it.patch, covered) < 0.5), *redone]
        found = [it for it in found if not self._is_fringe(it, explained | taken)]

        numbers = {track.thing.number for track in (*kept, *in_hand)}
        missing = [track for track in (*others, *before.lost) if track.thing.number not in numbers]
        present, count = self._matched([*given, *found], missing, before.count)
        present = self._with_what_was_put_down([*kept, *present], others)
        numbers = {track.thing.number for track in present}
        lost = [it for it in (*before.lost, *others) if it.thing.number not in numbers and it.size is not None]
        beside = [_track(it, table, self._now_s) for it in detector.beside_arm]
        return Tracks(sorted([*present, *in_hand], key=lambda it: it.thing.number), lost[-_MOST_LOST:], count, beside)

    def _unchanged(self, tracks: Sequence[Track], found: Sequence[Detection], taken: Mask) -> tuple[list[Track], Known]:
        """The tracks that are still there and were not found again as well as before, and their pixels."""
        kept, explained, hiding = [], np.zeros_like(taken), np.zeros_like(taken)
        for track in tracks:
            if (patch := track.patch) is None or _share(patch, taken) > 0.5:
                continue
            now = _compared(track, patch, self._table)
            if not now.unchanged or (track.thing.unclear and now.hidden < 0.3) or self._found_again(track, now, found):
                continue
            explained[patch.window] |= now.explained
            # What covers a part of it is on it or in front of it, unless it is inside.
            if self._named(track.thing).hollow or (not track.thing.flat and now.explained[patch.mask].mean() > 0.97):
                hiding[patch.window] |= now.explained
            if now.same >= 0.2:
                source = track.thing.source.removesuffix(", before the arm hid it")
                kept.append(replace(track, thing=replace(track.thing, source=source, remembered=False)))
                kept[-1] = replace(kept[-1], seen_s=self._now_s)
            else:
                source = (
                    track.thing.source if track.thing.remembered else f"{track.thing.source}, before the arm hid it"
                )
                thing = replace(track.thing, source=source, remembered=True)
                if self._now_s - track.seen_s > REMEMBERED_S:
                    thing = replace(thing, unclear=True, doubt=thing.doubt or "the arm has hidden it for a while")
                kept.append(replace(track, thing=thing))
        return kept, Known(explained, hiding, [self._named(track.thing) for track in kept])

    def _found_again(self, track: Track, now: _Comparison, found: Sequence[Detection]) -> bool:
        assert track.patch
        if now.hidden > 0.02 or now.same < 0.95 or track.thing.name.startswith("marker"):
            return False
        own, was_cut = _in_frame(self._table, track.patch), (grown(track.patch.mask, 1) & track.patch.hidden).any()
        for it in found:
            shared = _share(it.patch, own) * it.patch.area
            unmoved = math.dist(it.box.centre, track.thing.box.centre) < _UNMOVED_M and shared > 0.85 * it.patch.area
            # A thing that was partly hidden is better measured now.
            if not it.doubt and shared > 0.85 * track.patch.area and (unmoved or (was_cut and not it.fit.hidden)):
                return True
        return False

    def _is_fringe(self, detection: Detection, explained: Mask) -> bool:
        """Whether it is only the rim of a known thing, or a shadow on it or beside it."""
        patch = detection.patch
        if not explained[patch.window].any() or not _share(patch, around := grown(explained, 3)):
            return False
        _, *tint = self._table.contrast(patch)
        doubtful = _share(patch, self._table.regions.certain) < 0.3
        if doubtful or (math.hypot(*tint) < 0.07 and _share(patch, solid(around)) > 0.5):
            return bool(detection.doubt or detection.fit.flat)
        return bool(detection.doubt) and _share(patch, around) > 0.8

    def _matched(self, found: Sequence[Detection], missing: Sequence[Track], count: int) -> tuple[list[Track], int]:
        """New things are numbered from the arm's left, the clear ones first."""
        found = sorted(found, key=lambda it: (bool(it.doubt), -it.box.centre[1]))
        new = [_track(it, self._table, self._now_s) for it in found]
        costs = sorted((_unlikeness(old, it), i, j) for i, old in enumerate(missing) for j, it in enumerate(new))
        pairs: dict[int, int] = {}
        for cost, i, j in costs:
            if cost < math.inf and j not in pairs and i not in pairs.values():
                pairs[j] = i
        tracks = []
        for j, track in enumerate(new):
            if j not in pairs:
                count += 1
                thing = replace(track.thing, name=track.thing.name or f"thing {count}", number=count)
                tracks.append(replace(track, thing=thing, size=None if thing.unclear else track.size))
                continue
            old = missing[pairs[j]]
            if found[j].doubt in (DOUBTFUL, FAINT) and _same_size(old, track):
                # Of the solids that it could be, the likeliest is the one that it was.
                track = _track(replace(found[j], doubt=None), self._table, self._now_s)
            tracks.append(_continued(old, track))
        return tracks, count

    def _with_what_was_put_down(self, present: list[Track], before: Sequence[Track]) -> list[Track]:
        """A thing that the arm put where it cannot be seen well is taken to be there until that place is seen bare."""
        table = self._table
        for old in (track for track in before if track.patch is None):
            outline = table.view.covered([old.thing.box])
            things: list[Target] = [self._named(it.thing) for it in present]
            container = next((it for it in things if is_inside(old.thing, it)), None)
            place = grown(outline | table.view.covered([container.box] if container else []), 3)
            own = next((it for it in present if it.thing.number == old.thing.number), None)
            if own and own.patch:
                elsewhere = _share(own.patch, place) < 0.5
                if elsewhere or not (own.thing.unclear or (container and not _same_size(old, own))):
                    continue
                if not container and own.thing.doubt != HIDDEN:
                    continue
            elif not container and not self._may_hide(old, outline):
                continue

            def glimpse(it: Track, place: Mask = place) -> bool:
                return it.size is None and it.patch is not None and _share(it.patch, place) > 0.7

            present = [*(it for it in present if it is not own and not glimpse(it)), old]
        return present

    def _may_hide(self, old: Track, outline: Mask) -> bool:
        """A thing fills only a part of a rough bound, so less of that has to be hidden."""
        table, pixels = self._table, outline.sum()
        if old.thing.unclear and table.behind_arm[outline].sum() >= 0.2 * pixels:
            return True
        return bool((table.behind_arm | table.regions.certain)[outline].sum() >= 0.6 * pixels)


def _same_size(old: Track, new: Track) -> bool:
    return old.size is not None and new.size is not None and bool(np.abs(new.size - old.size).max() < _SAME_SIZE_M)
