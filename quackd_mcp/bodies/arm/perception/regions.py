"""The parts of a frame that are not bare table. It needs OpenCV.

A shadow only darkens the table, and tints it a little. What differs in any other way is certainly a thing. What could
be either, such as a grey face on a white table, is kept as a separate face, and its shape decides later.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from quackd_mcp.bodies.arm.perception.background import Background
from quackd_mcp.bodies.arm.perception.view import Array, Mask, View, components, grown, shrunk

LEAST_PIXELS = 24
# A shadow leaves at least this share of the table's level. In light, that is about a fourteenth.
_DEEPEST_SHADOW = 0.3
# The tint of a full shadow, as when daylight fills a lamp's. Lights differ from warm to cool, and little in green.
_SHADOW_WARMTH, _SHADOW_GREEN = 0.14, 0.04
# The least tint and brightening that are certainly a thing's. Light that a thing reflects onto the table gives less.
_SURE_WARMTH, _SURE_GREEN, _SURE_BRIGHTENING = 0.07, 0.05, 0.15
_LEAST_DIFFERENCE = 0.035
# An edge rises by at least this share of its contrast in one pixel. A penumbra or a glare rises more slowly.
_SHARP = 0.13
_PATTERN_SLOPE, _NEARLY, _TEXTURE_EDGES = 0.03, 0.72, 0.12
_TABLE, _CERTAIN, _MOST_FACES = 1, 2, 120


@dataclass(frozen=True)
class Regions:
    certain: Mask
    faces: Array
    """Numbered patches with sharp edges, each of which is a shadow or one face of a thing. 0 elsewhere."""
    edges: Mask


def find_regions(view: View, background: Background, ignored: Mask) -> Regions:
    channels: Sequence[Array] = cv2.split(background.contrast)
    brightness, warmth, green = channels
    noise, *tint_noise = background.spread.tolist()
    darkening = cv2.max(-brightness, 0)
    # Noise is about the same in levels everywhere, so it is a larger share of a dark pixel.
    gain = cv2.exp(darkening)
    tint = cv2.magnitude(warmth, green)
    least_tint = 4 * float(np.hypot(*tint_noise)) * cv2.sqrt(gain)
    shade = 1 - 1 / (gain * gain)
    evidence = cv2.max(
        cv2.magnitude(
            warmth / cv2.max(least_tint, _SURE_WARMTH + _SHADOW_WARMTH * shade),
            green / cv2.max(least_tint, _SURE_GREEN + _SHADOW_GREEN * shade),
        ),
        cv2.max(darkening / -np.log(_DEEPEST_SHADOW).item(), brightness / max(_SURE_BRIGHTENING, 5 * noise)),
    )
    differs = (np.abs(brightness) > max(_LEAST_DIFFERENCE, 3 * noise)) | (tint > cv2.max(least_tint, _LEAST_DIFFERENCE))
    # Blur spreads a strong colour outwards, but its true edge is where it has fallen to half.
    square = np.ones((5, 5), np.uint8)
    # A surface that is just at the limit must not fall into specks.
    around = cv2.blur(evidence, (5, 5))
    nearly = _joined_to(shrunk(around > _NEARLY, 2), evidence > 1)
    evidence[grown(nearly, 1) & (evidence <= 1)] = 1.01
    certain = (evidence > 1) & (evidence > 0.55 * cv2.dilate(evidence, square))
    # A strongly coloured thing casts its colour onto the table beside it.
    nearby = cv2.dilate(evidence, np.ones((25, 25), np.uint8))
    evidence[(evidence < 2) & (evidence < 0.4 * nearby)] = 0
    certain &= evidence > 1
    seen = background.table & ~ignored
    slope, edges = _edges(background, seen & ~differs, gain)
    certain = _without_specks(certain & seen)
    # Where two colours of a pattern meet, their blend can be the table's.
    busy = slope > _PATTERN_SLOPE * gain
    certain |= shrunk(grown(certain, 3), 3) & (busy | (evidence > 1)) & seen
    certain = _larger_than(certain, LEAST_PIXELS / 2)
    doubtful = differs & seen & ~grown(certain, 2)
    # A face with a fine texture is full of edges, none of which ends it.
    textured = shrunk(cv2.blur(edges.astype(np.float32), (11, 11)) > _TEXTURE_EDGES, 7)
    cores = _larger_than(shrunk(doubtful & (textured | ~edges), 1), LEAST_PIXELS / 2)
    cores |= shrunk(doubtful & ~grown(cores, 2), 2)

    markers = np.where(grown(differs | certain, 1) & seen, np.int32(0), np.int32(_TABLE))
    markers[~differs & shrunk(~edges, 1)] = _TABLE
    markers[~grown((evidence > 1) | certain | grown(cores | shrunk(doubtful, 3), 1), 1)] = _TABLE
    markers[certain] = _CERTAIN
    faces = components(cores, LEAST_PIXELS / 2)[:_MOST_FACES]
    for number, (window, own) in enumerate(faces, _CERTAIN + 1):
        markers[window][own] = number
    cv2.watershed(view.rgb, markers)
    # The watershed's lines are one pixel wide, and belong to neither side. A faint one goes to the table beside it.
    size = cv2.magnitude(brightness, tint)
    markers[(markers < 0) & (size < 0.5 * cv2.dilate(size, square)) & grown(markers == _TABLE, 1)] = _TABLE
    for shifted in (np.roll(markers, 1, 1), np.roll(markers, 1, 0), np.full_like(markers, _TABLE)):
        np.copyto(markers, shifted, where=markers < 0)

    bare = (markers == _TABLE) & seen & ~shrunk(differs & (darkening > 0.3), 3)
    sharpness = cv2.dilate(slope, square) / (cv2.dilate(size, np.ones((9, 9), np.uint8)) + 1e-3)
    certain, kept = markers == _CERTAIN, np.zeros_like(markers)
    for window, own in components(certain, 1, margin=3):
        if own.sum() < LEAST_PIXELS or not _sharp(own, bare[window], sharpness[window]):
            certain[window] &= ~own
    numbers = markers.astype(np.uint8)
    for number in range(_CERTAIN + 1, _CERTAIN + 1 + len(faces)):
        left, top, width, height = cv2.boundingRect((numbers == number).view(np.uint8))
        window = slice(max(top - 2, 0), top + height + 2), slice(max(left - 2, 0), left + width + 2)
        own = numbers[window] == number
        if own.sum() >= LEAST_PIXELS and _sharp(own, bare[window], sharpness[window]):
            kept[window][own] = number
    return Regions(certain, kept, edges)


def _joined_to(mask: Mask, seeds: Mask) -> Mask:
    """The connected parts of `mask` of which a fair share is seeds."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    held = np.bincount(labels[seeds & mask], minlength=count)
    return np.take(held > 0.05 * stats[:, cv2.CC_STAT_AREA], np.asarray(labels, np.intp))


def _larger_than(mask: Mask, least: float) -> Mask:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    return np.take(stats[:, cv2.CC_STAT_AREA] >= least, np.asarray(labels, np.intp)) & mask


def _without_specks(mask: Mask) -> Mask:
    pair = np.ones((2, 2), np.uint8)
    return cv2.dilate(cv2.erode(mask.astype(np.uint8), pair), pair, anchor=(0, 0)).view(bool)


def _edges(background: Background, bare: Mask, gain: Array) -> tuple[Array, Mask]:
    """The slope of the contrast for each pixel, less what grain gives, and its ridges."""
    across, down = (cv2.Sobel(background.contrast, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    slope = cv2.sqrt(cv2.transform(across * across + down * down, np.ones((1, 3), np.float32)))
    grain = float(np.median(slope[::7, ::7][bare[::7, ::7]])) if bare[::7, ::7].any() else 0
    unit = 4000
    least = max(2.5 * grain, _LEAST_DIFFERENCE * _SHARP) * unit
    scale = cv2.merge([unit / gain] * 3)
    ridges = cv2.Canny(
        (across * scale).astype(np.int16), (down * scale).astype(np.int16), least, 1.6 * least, None, True
    )
    return slope - grain, ridges > 0


def _sharp(own: Mask, bare: Mask, sharpness: Array) -> bool:
    """Whether most of its border with the table is an edge. A face that has none is inside something."""
    border = own & grown(bare, 1)
    return bool(border.sum() < 6 or np.quantile(sharpness[border], 0.35) > _SHARP)
