import numpy as np
import pytest

from quackd_mcp.bodies.arm.perception.calibration import measure
from quackd_mcp.common.errors import QuackdError
from tests.support.commands import needs_samples
from tests.support.wide_lens import RULER_SPOTS, WideCamera

CAMERA = WideCamera.at((0.6, 0.1, 0.4))


@pytest.mark.parametrize("k1", [-0.45, -0.2, 0, 0.1])
def test_any_lens_places_things_within_millimetres_over_the_whole_reach(k1):
    camera = WideCamera.at((0.6, 0.1, 0.4), k1)
    errors = [camera.errors_m(measure("0", camera.size, camera.sightings(seed=seed), 0.03)) for seed in range(4)]
    assert np.median(errors) < 0.002 and np.percentile(errors, 95) < 0.005


@needs_samples
def test_an_owners_measured_lens_is_fitted_from_the_arms_own_spots_too():
    camera = WideCamera.of_the_photos()
    saved = measure("0", camera.size, camera.sightings(RULER_SPOTS[:8], placing_m=0), 0.03)
    assert np.median(camera.errors_m(saved)) < 0.002
    assert saved.lens.radial[0] == pytest.approx(-0.41, abs=0.15)


@pytest.mark.parametrize("wrong", [0, 3, 6])
def test_a_misplaced_spot_is_named_and_left_out(wrong):
    spots, said = CAMERA.sightings(), []
    point, pixel = spots[wrong]
    spots[wrong] = point, np.add(pixel, (25, 0))
    assert np.percentile(CAMERA.errors_m(measure("0", CAMERA.size, spots, 0.03, said.append)), 95) < 0.005
    assert said[0].startswith(f"x={point[0] * 100:.0f} cm, y={point[1] * 100:.0f} cm was left out")


def shuffled(spots):
    return [(point, spots[(3 * index + 1) % 7][1]) for index, (point, _) in enumerate(spots[:7])]


@pytest.mark.parametrize(
    ("spots", "said"),
    [
        ([(point, (640 - u, v)) for point, (u, v) in CAMERA.sightings()], "mirrored"),
        (CAMERA.sightings(placing_m=0.008), "do not agree.*measure to the marker's middle"),
        (shuffled(CAMERA.sightings()), "Something else of the marker's colour"),
        (WideCamera.at((0.25, 0, 0.7)).sightings(), "looks down at 8"),
        (CAMERA.sightings(RULER_SPOTS[[0, 1, 2, 3, 4, 11]], seed=1), "spots on both sides"),
    ],
    ids=["mirrored", "careless", "another thing", "overhead", "one side"],
)
def test_a_refusal_names_the_likely_cause(spots, said):
    with pytest.raises(QuackdError, match=said):
        measure("0", CAMERA.size, spots, 0.03)
