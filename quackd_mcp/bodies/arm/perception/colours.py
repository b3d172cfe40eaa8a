"""The colour words for a patch of a frame. It needs OpenCV."""

import cv2
import numpy as np

from quackd_mcp.bodies.arm.perception.labels import COLOURS, HUES
from quackd_mcp.bodies.arm.perception.view import Array

_BLACK, _GREY, _WHITE = range(len(HUES), len(COLOURS))
# Shares of the brightest channel. A table paler than the first is taken to be white or grey, and shows the light.
_PALE_TABLE, _LEAST_SATURATION = 0.22, 0.27
# Below this many levels between channels, hue is noise.
_LEAST_CHROMA = 14
# People, lamps and cameras disagree on where one hue ends by about this many degrees.
_HUE_DOUBT = 14
_BY_DEGREE = np.array(
    [next(n for n, (low, high) in enumerate(HUES.values()) if (deg - low) % 360 < high - low) for deg in range(360)]
)


def balanced(rgb: Array, table: Array) -> Array:
    """Hue in degrees, saturation, and value as a share of the table's."""
    pale = np.ptp(table) < _PALE_TABLE * table.max()
    scaled = (rgb / (table if pale else table.max())).astype(np.float32)
    return np.asarray(cv2.cvtColor(scaled.reshape(-1, 1, 3), cv2.COLOR_RGB2HSV).reshape(rgb.shape))


def classes(rgb: Array, table: Array, turn_deg: int = 0) -> Array:
    """The index in `COLOURS` of each colour, given that of the table beside them."""
    hue, saturation, value = np.moveaxis(balanced(rgb, table), -1, 0)
    level = value * table.max()
    coloured = (saturation > _LEAST_SATURATION) & (saturation * level > _LEAST_CHROMA)
    plain = np.where(level < np.clip(0.36 * table.max(), 45, 75), _BLACK, np.where(value < 0.78, _GREY, _WHITE))
    return np.where(coloured, _BY_DEGREE[(hue.astype(int) + turn_deg) % 360], plain)


def shades(rgb: Array, table: Array) -> Array:
    """Twice as many classes, since a vivid colour is told from a dull one."""
    found = classes(rgb, table)
    return np.asarray(2 * found + ((found < _BLACK) & (balanced(rgb, table)[..., 1] > 2 * _LEAST_SATURATION)))


def colour_words(rgb: Array, table: Array) -> tuple[str, ...]:
    """What rows of pixels may be called, the best word first."""
    some = rgb[:: len(rgb) // 300 + 1]
    plain, *turned = (
        np.bincount(classes(some, table, turn), minlength=len(COLOURS)) / len(some)
        for turn in (0, -_HUE_DOUBT, _HUE_DOUBT)
    )
    # The sides of a white thing are grey.
    if plain[_WHITE] > 0.2:
        plain[_WHITE] += plain[_GREY]
    shares = np.max([plain, *turned], axis=0)
    return tuple(COLOURS[index] for index in np.argsort(-plain - shares) if shares[index] > 0.3)
