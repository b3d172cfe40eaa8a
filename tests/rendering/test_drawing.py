import numpy as np

from quackd_mcp.common.geometry import upright
from quackd_mcp.rendering.camera_model import CameraModel
from quackd_mcp.rendering.drawing import FLOOR, SKY, ball, box, cylinder, draw

RED, BLUE = (1, 0, 0), (0, 0, 1)
CAMERA = CameraModel.looking_at((1, 0, 0.3), (0, 0, 0.05), size=(160, 120))


def colour_at(image, point, camera=CAMERA):
    u, v, depth = camera.project(point)
    return image.getpixel((int(u / depth), int(v / depth)))


def test_the_pinhole_puts_what_it_faces_in_the_middle_and_its_field_of_view_at_the_edge():
    camera = CameraModel.looking_at((0, 0, 0), (1, 0, 0), fov_deg=90, size=(200, 100))
    seen = camera.project([(2, 0, 0), (2, 0, 2), (2, 2, 0)])
    assert np.allclose(seen[:, :2] / seen[:, 2:], [(100, 50), (100, 0), (50, 50)])


def test_solids_that_pass_through_each_other_show_whichever_is_nearer_at_each_pixel():
    crossed = [box(upright((0, 0, 0.1), yaw), (0.01, 0.3, 0.1), colour) for yaw, colour in ((0.6, RED), (-0.6, BLUE))]
    for solids in (crossed, crossed[::-1]):
        image = draw(solids, CAMERA)
        assert [np.argmax(colour_at(image, (0.1, y, 0.1))) for y in (-0.15, 0.15)] == [0, 2]


def test_round_solids_are_drawn_where_they_are_and_cast_shadows():
    image = draw(
        [ball((0, 0.2, 0.2), 0.06, RED), cylinder(upright((0, -0.2, 0.05)), 0.05, 0.05, BLUE)], CAMERA, grid_m=9
    )
    assert colour_at(image, (0, 0.2, 0.2))[1:] == (0, 0)
    assert colour_at(image, (0, -0.2, 0.05))[:2] == (0, 0)
    assert colour_at(image, (-0.014, 0.304, 0))[0] < 0.9 * 255 * FLOOR[0] < colour_at(image, (0.3, 0.1, 0))[0]


def test_a_wall_that_runs_past_the_camera_is_cut_and_one_behind_it_is_not_drawn():
    camera = CameraModel.looking_at((0, 0, 0.1), (1, 0, 0.1), size=(160, 120))
    image = draw(
        [box(upright((0, 0.2, 0.1)), (3, 0.01, 0.1), RED), box(upright((-1, 0, 0.5)), (0.01, 1, 0.5), BLUE)], camera
    )
    assert image.getpixel((2, 60))[1:] == (0, 0)
    assert image.getpixel((120, 20)) == tuple(round(255 * part) for part in SKY)
