import io
import math
from contextlib import suppress

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFilter

from quackd_mcp.bodies.arm.perception.cup_fit import cup_in
from quackd_mcp.bodies.arm.perception.detection import Detector
from quackd_mcp.bodies.arm.perception.outlining import marked, outlined
from quackd_mcp.bodies.arm.perception.shape_fit import Form
from quackd_mcp.bodies.arm.perception.tabletop import Tabletop
from quackd_mcp.bodies.arm.perception.view import View
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.geometry import Box, Y, Z, between, turned, upright
from quackd_mcp.rendering.camera_model import CameraModel
from quackd_mcp.rendering.drawing import ball, box, cylinder, draw

CAMERA = CameraModel.looking_at((0.5, 0.3, 0.35), (0.2, 0, 0))
RED, BLUE, GREEN, BLACK, GREY = (0.9, 0.1, 0.1), (0.1, 0.2, 0.9), (0.1, 0.7, 0.2), (0.08,) * 3, (0.55,) * 3


def standing(x, y, sides, yaw_deg=0, on=0):
    return Box(upright((x, y, on + sides[2] / 2), math.radians(yaw_deg)), tuple(side / 2 for side in sides))


def as_a_webcam_sees(image):
    dim = np.asarray(image.filter(ImageFilter.GaussianBlur(0.8))) * 0.8
    noisy = np.clip(dim + np.random.default_rng(0).normal(0, 5, dim.shape), 0, 255)
    Image.fromarray(noisy.astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=75)
    return Image.open(file).convert("RGB")


def table_with(*solids, arm=()):
    return Tabletop(View.of(as_a_webcam_sees(draw(solids, CAMERA)), CAMERA, 0), arm)


def detections(table):
    return Detector(table).detections()


def assert_found(listed, boxes):
    assert len(listed) == len(boxes)
    nearest = [min(listed, key=lambda it: math.dist(it.box.centre, true.centre)) for true in boxes]
    for found, true in zip(nearest, boxes, strict=True):
        assert found.doubt is None
        assert math.dist(found.box.centre, true.centre) < 0.005
        assert sorted(found.box.half) == pytest.approx(sorted(true.half), abs=0.003)
    return nearest


def test_things_of_any_colour_get_their_place_size_shape_and_yaw_and_their_shadows_are_not_listed():
    brick, grey = standing(0.25, -0.1, (0.05, 0.02, 0.025), -20), standing(0.3, 0, (0.04, 0.03, 0.03), 70)
    can, mark = standing(0.15, 0, (0.03, 0.03, 0.06)), standing(0.15, 0.12, (0.06, 0.06, 0))
    pen, marble = standing(0.28, 0.13, (0.11, 0.014, 0.014), 115), standing(0.12, -0.1, (0.04,) * 3)
    table = table_with(
        box(*brick, BLACK),
        box(*grey, GREY),
        cylinder(can.frame, 0.015, 0.03, RED),
        box(*mark, GREEN),
        cylinder(pen.frame.then(turned((0, 0, 0), Y, math.pi / 2)), 0.007, 0.055, BLUE),
        ball(marble.centre, 0.02, RED),
    )
    found = assert_found(detections(table), [brick, grey, can, mark, pen, marble])
    assert [table.colour_words(it.patch)[0] for it in found] == ["black", "grey", "red", "green", "blue", "red"]
    assert (found[2].fit.form, found[5].fit.form, found[3].fit.flat) == (Form.CYLINDER, Form.SPHERE, True)
    assert [math.degrees(found[n].box.frame.yaw) % 180 for n in (0, 4)] == pytest.approx([160, 115], abs=4)


def test_a_stack_is_two_things_and_a_box_of_two_colours_is_one():
    lower, upper = standing(0.25, 0, (0.03,) * 3), standing(0.25, 0, (0.03,) * 3, 12, on=0.03)
    assert_found(detections(table_with(box(*lower, BLUE), box(*upper, RED))), [lower, upper])
    halves = (box(*standing(0.25, y, (0.02, 0.025, 0.02)), ink) for y, ink in ((-0.0125, RED), (0.0125, BLUE)))
    assert_found(detections(table_with(*halves)), [standing(0.25, 0, (0.02, 0.05, 0.02))])


def test_two_things_of_one_colour_that_touch_are_never_one_good_thing():
    one, other = standing(0.25, 0, (0.03,) * 3), standing(0.235, 0.031, (0.03,) * 3)
    found = detections(table_with(box(*one, RED), box(*other, RED)))
    assert found
    for it in found:
        assert it.doubt or min(math.dist(it.box.centre, true.centre) for true in (one, other)) < 0.005


def test_a_mug_is_measured_without_its_handle_which_is_an_obstacle_of_its_own():
    body = standing(0.22, 0, (0.08, 0.08, 0.08))
    handle = Box(upright(body.centre, math.radians(137)).then(upright((0.053, 0, 0))), (0.014, 0.005, 0.022))
    (mug,) = assert_found(detections(table_with(cylinder(body.frame, 0.04, 0.04, BLUE), box(*handle, BLUE))), [body])
    assert mug.parts[0].contains(handle.centre)


def test_a_coloured_arm_is_no_thing_and_a_cube_mostly_behind_it_is_not_trusted():
    cube, link = standing(0.25, 0, (0.03,) * 3, 10), between((0.29, 0, 0), (0.3, 0.045, 0.2))
    table = table_with(box(*cube, RED), box(*link, (1, 0.8, 0)), arm=[link.padded((0.002,) * 3)])
    assert [(table.colour_words(it.patch)[0], bool(it.doubt)) for it in detections(table)] == [("red", True)]


def test_a_box_outlines_one_of_two_things_and_an_empty_box_is_refused():
    cube = standing(0.25, 0, (0.03,) * 3, 10)
    table = table_with(box(*cube, RED), box(*standing(0.21, 0.035, (0.03,) * 3), BLUE))
    pixels = CAMERA.pixels(cube.corners())
    assert_found([outlined(table, (*pixels.min(axis=0), *pixels.max(axis=0)))], [cube])
    with pytest.raises(Refused, match="nothing in that box"):
        outlined(table, (100, 350, 150, 400))


@pytest.mark.parametrize(("number", "height"), [(7, 0.03), (30, 0)])
def test_a_marker_is_on_a_cube_or_on_the_table_by_its_id(number, height):
    tag = cv2.aruco.generateImageMarker(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), number, 120)
    top = turned((0.26, 0.04, height), Z, 0.5)
    corners = CAMERA.pixels([top.point((x * 0.012, y * 0.012, 0)) for x, y in ((-1, 1), (1, 1), (1, -1), (-1, -1))])
    warp = cv2.getPerspectiveTransform(
        np.float32([(0, 0), (120, 0), (120, 120), (0, 120)]), np.float32(corners * 4 - 0.5)
    )
    image = Image.fromarray(cv2.warpPerspective(tag, warp, (2560, 1920), borderValue=255)).reduce(4).convert("RGB")
    (found,) = marked(Tabletop(View.of(image, CAMERA, 0), ()), image, 0.03)
    assert found.marker == number
    assert math.dist(found.box.centre, (0.26, 0.04, height / 2)) < 0.002
    assert found.box.frame.yaw == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("cell", [1, 6, 25, 640])
def test_a_frame_with_no_bare_table_is_refused_or_has_a_bounded_list(cell):
    cells = np.random.default_rng(cell).integers(0, 256, (480 // cell + 1, 640 // cell + 1, 3), np.uint8)
    image = Image.fromarray(cells.repeat(cell, 0).repeat(cell, 1)[:480, :640] * (cell < 640))
    with suppress(Refused):
        assert len(detections(Tabletop(View.of(image, CAMERA, 0), ()))) <= (0 if cell == 640 else 60)


def test_a_cup_is_measured_by_its_edges_and_a_box_is_not_taken_for_one():
    body = standing(0.22, 0, (0.08, 0.08, 0.07))
    pixels = CAMERA.pixels(body.corners()).astype(int)
    sides = *pixels.min(axis=0), *pixels.max(axis=0)
    assert_found([cup_in(table_with(cylinder(body.frame, 0.04, 0.035, GREY)), *sides)], [body])
    assert cup_in(table_with(box(*body, GREY)), *sides) is None
