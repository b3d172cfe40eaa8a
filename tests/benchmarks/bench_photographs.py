"""`locate` on 24 photographs of an SO-101 owner's desk, in eight lightings, with that camera's measured lens and pose.

Each frame goes to a fresh server, with no picture of the empty table. The arm's joints were not recorded, so it is
taken to be folded. The purple cylinder is asked for by name and by one pixel of it. Its true place is model-labelled: a
cylinder fitted to a segmentation model's outline, through the same calibration. The code was developed with these
frames in view, so they are also shown as five worse cameras would have taken them.
"""

import anyio
import numpy as np

from tests.benchmarks.rows import Row
from tests.support.desk_photos import FOLDER, Spoiling, answers, apart, labels

WORSE = {
    "at 640 by 360": Spoiling(scale=2 / 3),
    "blurred by 2 pixels": Spoiling(blur_px=2),
    "at 60 percent brightness, with noise of 6 levels": Spoiling(noise=6, gains=(0.6, 0.6, 0.6)),
    "in warm light": Spoiling(gains=(1.15, 1, 0.8)),
    "mirrored, at 1280 by 720, in cool light": Spoiling(scale=4 / 3, gains=(0.88, 1, 1.12), mirrored=True),
}


def within(errors, limit_m):
    return sum(error is not None and error <= limit_m for error in errors)


def wrong(errors):
    return within(errors, np.inf) - within(errors, 0.02)


def measure(peer):
    if not FOLDER.is_dir():
        return
    by_name, by_pixel, listed = zip(*(anyio.run(answers, name, Spoiling()) for name in labels()), strict=True)
    yield Row("Cylinder within 1 cm, by name", within(by_name, 0.01), "of 24", at_least=22)
    yield Row("Cylinder within 1 cm, by pixel", within(by_pixel, 0.01), "of 24", at_least=22)
    yield Row("Given as good while over 2 cm out", wrong(by_name + by_pixel), "of 48", at_most=0)
    yield Row("Worst error of a good answer", max(filter(None, by_name + by_pixel)) * 1000, "mm")
    yield Row("Frames whose four things are listed apart", sum(bool(apart(it)) for it in listed[-6:]), "of 6")
    spoiled = []
    for how, spoiling in WORSE.items():
        errors = [error for name in labels() for error in anyio.run(answers, name, spoiling, False)[:2]]
        spoiled += errors
        yield Row(f"Within 1 cm, {how}", within(errors, 0.01), "of 48")
    yield Row("Of those, given as good while over 2 cm out", wrong(spoiled), f"of {len(spoiled)}", at_most=0)
