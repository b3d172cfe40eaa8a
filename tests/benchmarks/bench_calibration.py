"""Calibration and the moved-camera check, with an SO-101 owner's measured lens (k1 = -0.41), pose and photographs.

For accuracy, the marker is put on each of the 13 `--ruler` spots with an error of 1.5 mm on each axis, and is seen with
one of half a pixel, through OpenCV's model of that lens. Each of 100 calibrations is judged by where it then places
points all over the reach that is in view: 10 to 36 cm from the pan axis, 70 degrees to each side, 0 and 5 cm high.

The 24 photographs are of one fixed camera in eight lightings, between which the arm, the things and a person moved.
Each lighting in turn is the reference for the other seven. A bump is a random turn, slide or both, sized by the error
that it causes at the worst corner of the work area. It is simulated by warping a photograph, with the room behind the
arm taken to be 2 m away. The check's thresholds were set on these same photographs.
"""

from contextlib import suppress

import numpy as np

from quackd_mcp.bodies.arm.perception.calibration import measure as fit
from quackd_mcp.bodies.arm.perception.camera_shift import checked_camera
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.errors import QuackdError
from tests.benchmarks.rows import Row
from tests.support.wide_lens import PHOTOS, WideCamera, photos

SEEDS = range(50_000, 50_100)
BUMPS = ({"turn": 0}, {"slide": 0}, {})


def refused(saved, image):
    try:
        checked_camera(saved, "0", image, [])
    except Refused:
        return True
    return False


def measure(peer):
    if not PHOTOS.is_dir():
        return
    camera, errors = WideCamera.of_the_photos(), []
    for seed in SEEDS:
        with suppress(QuackdError):
            errors.append(camera.errors_m(fit("0", camera.size, camera.sightings(seed=seed), 0.03)) * 1000)
    yield Row("Calibrations of a wide lens that are accepted", len(errors), f"of {len(SEEDS)}", at_least=95)
    yield Row("Position error over the whole reach, median", np.median(errors), "mm")
    yield Row("Position error over the whole reach, 95th percentile", np.percentile(errors, 95), "mm", at_most=5)

    frames, rng = photos(), np.random.default_rng(SEEDS[0])
    references = [camera.calibrated(frames[first : first + 3]) for first in range(0, len(frames), 3)]
    pairs = [(saved, it) for n, saved in enumerate(references) for index, it in enumerate(frames) if index // 3 != n]
    yield Row("False alarms of a moved camera", sum(refused(*pair) for pair in pairs), f"of {len(pairs)}", at_most=0)
    for mm, least in ((2, None), (5, None), (10, len(pairs)), (30, len(pairs))):
        bumped = ((saved, camera.bumped(it, mm / 1000, rng, **BUMPS[n % 3])) for n, (saved, it) in enumerate(pairs))
        yield Row(
            f"Bumps of {mm} mm refused", sum(refused(*pair) for pair in bumped), f"of {len(pairs)}", at_least=least
        )
