import numpy as np
import pytest
from PIL import Image, ImageDraw

from quackd_mcp.bodies.arm.perception.camera_shift import checked_camera
from quackd_mcp.bodies.seam import Refused
from tests.support.commands import needs_samples
from tests.support.wide_lens import WideCamera, mottled, photos

CAMERA = WideCamera.at((0.6, 0.1, 0.4))
VIEW = mottled(CAMERA.size)


@pytest.fixture(scope="module")
def saved():
    return CAMERA.calibrated([VIEW])


def caveat(saved, image):
    return checked_camera(saved, "0", image, [])[1]


@pytest.mark.parametrize("kind", [{"turn": 0}, {"slide": 0}, {}], ids=["slid", "turned", "both"])
def test_a_bump_is_refused_with_the_cure_and_a_tremble_is_not(saved, kind):
    rng = np.random.default_rng(0)
    assert caveat(saved, CAMERA.bumped(VIEW, 0.001, rng, **kind)) is None
    for error_m in (0.005, 0.03):
        with pytest.raises(Refused, match=r"has moved.* mm out.*calibrate-camera"):
            caveat(saved, CAMERA.bumped(VIEW, error_m, rng, **kind))


def test_dim_light_a_book_and_a_slid_mat_are_no_bump(saved):
    changed = VIEW.point(lambda level: level * 0.4)
    changed.paste(changed.crop((40, 180, 300, 340)), (45, 183))
    ImageDraw.Draw(changed).rectangle((350, 120, 620, 350), "white")
    assert caveat(saved, changed) is None


@pytest.mark.parametrize("other", [mottled(CAMERA.size, 1), Image.new("RGB", CAMERA.size)], ids=["elsewhere", "dark"])
def test_a_view_that_matches_nowhere_is_refused(saved, other):
    with pytest.raises(Refused, match="no longer matches"):
        caveat(saved, other)


def test_a_plain_view_says_that_it_cannot_tell():
    bare = Image.new("RGB", CAMERA.size, "grey")
    assert "too little" in caveat(CAMERA.calibrated([CAMERA.with_cube(bare, 0.3, 0, (200, 0, 0))]), bare)


def test_a_damaged_reference_is_named(saved):
    damaged = saved.model_copy(update={"reference": saved.reference.model_copy(update={"jpeg": "AAAA"})})
    with pytest.raises(Refused, match="damaged"):
        caveat(damaged, VIEW)


@needs_samples
def test_on_an_owners_desk_other_light_things_and_hands_pass_and_a_bump_does_not():
    camera, frames, rng = WideCamera.of_the_photos(), photos(), np.random.default_rng(0)
    saved = camera.calibrated(frames[3:6])
    assert [caveat(saved, frame) for frame in frames] == [None] * 24
    for frame in frames[::6]:
        with pytest.raises(Refused, match="has moved"):
            caveat(saved, camera.bumped(frame, 0.006, rng))
