import io
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFilter

from quackd_mcp.bodies.arm.backends.sim.scene import SceneEntry
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.models.drawing import sketch
from quackd_mcp.bodies.arm.perception.tabletop import TableView
from quackd_mcp.common.geometry import Box, Z, between, turned
from quackd_mcp.rendering.camera_model import CameraModel
from quackd_mcp.rendering.drawing import box, draw

CAMERA = CameraModel.looking_at((0.5, 0.3, 0.35), (0.2, 0, 0))
LENS = CameraModel(CAMERA.matrix, CAMERA.eye, CAMERA.size)
FOLDED = [math.radians(angle) for angle in (60, -90, 90, 0, 0, 0)]
RED, BLUE = SceneEntry(name="red"), SceneEntry(name="blue", colour="blue")


def as_a_webcam_sees(image):
    dim = np.asarray(image.filter(ImageFilter.GaussianBlur(0.8))) * 0.8
    noisy = np.clip(dim + np.random.default_rng(0).normal(0, 5, dim.shape), 0, 255)
    Image.fromarray(noisy.astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=75)
    return Image.open(file).convert("RGB")


def seen(image, arm=()):
    return {
        detection.label: detection for detection in TableView(LENS, 0, 0.03, arm).detections(as_a_webcam_sees(image))
    }


@pytest.mark.parametrize(
    "things",
    [
        [
            RED.at(0.25, -0.1, 20),
            BLUE.at(0.25, 0.05, 70),
            SceneEntry(name="p", shape="pad", colour="green", size=0.06).at(0.17, 0.1, 0),
        ],
        [SceneEntry(name="brick", colour="purple", size=[0.05, 0.02, 0.025]).at(0.25, 0, -20)],
        [SceneEntry(name="can", shape="cylinder", colour="orange", size=[0.03, 0.03, 0.06]).at(0.25, 0, 0)],
        [BLUE.at(0.25, 0, 0), replace(RED.at(0, 0, 0), box=Box(turned((0.25, 0, 0.045), Z, 0.2), (0.015,) * 3))],
    ],
    ids=["cubes and a mark", "a brick", "a cylinder", "a stack"],
)
def test_things_are_placed_and_sized_from_a_noisy_frame(things):
    found = seen(sketch(SO101, FOLDED, [thing.solid() for thing in things], CAMERA))
    assert set(found) == {thing.colour for thing in things}
    for thing in things:
        detection = found[thing.colour]
        assert detection.clear
        assert (detection.flat, detection.round) == (thing.shape == "pad", thing.shape == "cylinder")
        assert math.dist(detection.box.centre, thing.box.centre) < 0.004
        assert sorted(detection.box.half) == pytest.approx(sorted(thing.box.half), abs=0.002)


def test_a_cube_that_fell_behind_its_support_is_not_taken_to_stand_on_it():
    aim, view = Box(turned((0.25, 0, 0.045), Z, 0.2), (0.015,) * 3), TableView(LENS, 0, 0.03, ())
    x, y, _ = LENS.at_height(LENS.pixels(aim.centre), 0.015)
    for top, stands in ((replace(RED.at(0, 0, 0), box=aim), True), (RED.at(x, y, 11), False)):
        image = as_a_webcam_sees(
            sketch(SO101, FOLDED, [thing.solid() for thing in [BLUE.at(0.25, 0, 11), top]], CAMERA)
        )
        assert bool(view.standing_at(image, "red", aim)) == stands


def test_a_coloured_arm_is_no_thing_and_a_cube_mostly_behind_it_is_not_trusted():
    cube, link = RED.at(0.25, 0, 10).box, between((0.29, 0, 0), (0.3, 0.045, 0.2))
    image = draw([box(*cube, (0.9, 0.1, 0.1)), box(*link, (1, 0.5, 0))], CAMERA)
    found = seen(image, [Box(link.frame, tuple(half + 0.002 for half in link.half))])
    assert list(found) == ["red"]
    assert not found["red"].clear


@pytest.mark.parametrize(("number", "height"), [(7, 0.03), (30, 0)])
def test_a_marker_is_on_a_cube_or_on_the_table_by_its_id(number, height):
    tag = cv2.aruco.generateImageMarker(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), number, 120)
    top = turned((0.26, 0.04, height), Z, 0.5)
    corners = LENS.pixels([top.point((x * 0.012, y * 0.012, 0)) for x, y in ((-1, 1), (1, 1), (1, -1), (-1, -1))])
    warp = cv2.getPerspectiveTransform(
        np.float32([(0, 0), (120, 0), (120, 120), (0, 120)]), np.float32(corners * 4 - 0.5)
    )
    image = Image.fromarray(cv2.warpPerspective(tag, warp, (2560, 1920), borderValue=255)).reduce(4).convert("RGB")
    (found,) = TableView(LENS, 0, 0.03, ()).detections(image)
    assert found.label == f"marker {number}"
    assert math.dist(found.box.centre, (0.26, 0.04, height / 2)) < 0.002
    assert math.atan2(found.box.frame.x[1], found.box.frame.x[0]) == pytest.approx(0.5, abs=0.1)
