import json
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageChops

from quackd_mcp.bodies.arm.control.saved_camera import camera_store, decoded
from quackd_mcp.bodies.arm.perception.camera_shift import checked_camera
from quackd_mcp.bodies.seam import Refused

STORE = camera_store("bench")


def opened(version, home):
    shutil.copytree(Path(__file__).with_name(version) / "store", home / "store")
    return STORE.read().measured


def test_format_1_places_things_as_it_did_says_what_it_cannot_check_and_survives_a_rewrite(home):
    saved = opened("v1", home)
    camera, caveat = checked_camera(saved, "front", Image.new("RGB", saved.size), [])
    assert camera.at_height((128 / 0.56, 20 / 0.56), 0) == pytest.approx((0.2, 0, 0))
    assert "too old to tell whether the camera has moved" in caveat
    with STORE.update():
        pass
    assert json.loads(STORE.path.read_text())["version"] == 2 and STORE.read().measured == saved


def test_format_2_keeps_its_lens_and_its_landmarks_still_tell_a_bump(home):
    saved = opened("v2", home)
    assert saved.model_dump(mode="json") == json.loads(STORE.path.read_text())["data"]["measured"]
    view = decoded(saved.reference.jpeg)
    camera, caveat = checked_camera(saved, "0", view, [])
    assert caveat is None and camera.lens.radial[0] < -0.2
    with pytest.raises(Refused, match="has moved"):
        checked_camera(saved, "0", ImageChops.offset(view, 4, 0), [])
