from dataclasses import replace

import cv2
import numpy as np
import pytest

from quackd_mcp.rendering.camera_model import CameraModel, Lens

PINHOLE = CameraModel.looking_at((0.5, 0.2, 0.3), (0.2, 0, 0), 50, (960, 540))
FOCAL = 270 / np.tan(np.radians(25))


@pytest.mark.parametrize("radial", [(-0.41, 0.17, -0.036), (-0.2, 0, 0), (0.1, -0.05, 0)])
def test_a_lens_bends_points_as_opencvs_does_and_a_ray_leads_back(radial):
    camera = replace(PINHOLE, lens=Lens(FOCAL, (480, 270), radial))
    points = np.random.default_rng(0).uniform((0.05, -0.25, 0), (0.3, 0.25, 0.08), (200, 3))
    intrinsics = np.array([[FOCAL, 0, 480], [0, FOCAL, 270], [0, 0, 1]])
    own = PINHOLE.project(points) @ np.linalg.inv(intrinsics).T
    theirs, _ = cv2.projectPoints(own, np.zeros(3), np.zeros(3), intrinsics, np.insert(radial, 2, (0, 0)))
    assert camera.pixels(points) == pytest.approx(theirs[:, 0], abs=0.01)
    for point in points:
        assert camera.at_height(camera.pixels(point), point[2]) == pytest.approx(point, abs=1e-6)


def test_what_is_far_out_of_view_is_never_bent_back_into_the_frame():
    across = Lens(FOCAL, (480, 270), (-0.4, 0, 0)).distort([(u, 270) for u in range(480, 9000, 20)])[:, 0]
    assert (np.diff(across) > 0).all()
