import io
import math
import re

import pytest

from quackd_mcp.bodies.arm.commands.cli.camera import calibrate_camera
from quackd_mcp.bodies.arm.control.saved_camera import camera_store
from quackd_mcp.bodies.camera import Shot
from quackd_mcp.bodies.webcam.capture import Webcam
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.geometry import upright
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.rendering.camera_model import CameraModel
from quackd_mcp.rendering.drawing import box, draw

CAMERA = CameraModel.looking_at((0.45, -0.35, 0.4), (0.2, 0, 0))
OPTIONS = RobotOptions(camera=0)


class Operator(io.StringIO):
    """Puts a green cube wherever the last prompt said."""

    def __init__(self, capsys):
        super().__init__()
        self.capsys, self.cube = capsys, []

    def readline(self):
        x, y = (int(cm) / 100 for cm in re.findall(r"=(-?\d+) cm", self.capsys.readouterr().out)[-2:])
        self.cube = [box(upright((x, y, 0.015)), (0.015,) * 3, (0.1, 0.7, 0.2))]
        return "\n"


@pytest.fixture
def operator(monkeypatch, capsys):
    person = Operator(capsys)

    async def shot(self):
        return Shot(draw(person.cube, CAMERA), 0)

    monkeypatch.setattr(Webcam, "shot", shot)
    monkeypatch.setattr("sys.stdin", person)
    return person


def test_with_a_ruler_the_prompts_lead_to_a_saved_calibration(operator, capsys):
    calibrate_camera(robot="lerobot:mock", marker="Green", ruler=True, options=OPTIONS)
    assert "Saved. The camera is at" in capsys.readouterr().out
    assert math.dist(camera_store("lerobot-mock").read().measured.eye, CAMERA.eye) < 0.02


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"marker": "blue", "ruler": True}, "saw 0 of the spots"),
        ({"marker": "teal"}, "name a colour"),
        ({"marker": "marker 50", "ruler": True}, "marker 0 to marker 49"),
        ({"marker": "aruco:30"}, "add --ruler"),
        ({}, "a person at a terminal"),
        ({"yes": True}, "shut on nothing"),
        ({"options": RobotOptions()}, "has no camera"),
    ],
)
def test_a_calibration_that_cannot_be_made_says_why_and_saves_nothing(operator, flags, said):
    with pytest.raises(QuackdError, match=said):
        calibrate_camera(robot="lerobot:mock", **{"options": OPTIONS, **flags})
    assert camera_store("lerobot-mock").read().measured is None
