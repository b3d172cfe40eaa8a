import io
import math
import re

import numpy as np
import pytest
from anyio import to_thread

from quackd_mcp.bodies.arm.backends.sim.camera import exact_calibration
from quackd_mcp.bodies.arm.commands.cli.camera import calibrate_camera
from quackd_mcp.bodies.arm.commands.cli.teaching import add_box
from quackd_mcp.bodies.arm.control.saved_camera import camera_store
from quackd_mcp.bodies.camera import Shot
from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.bodies.webcam.capture import Webcam
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.options import RobotOptions
from tests.support.commands import call, clear_to_move, needs_samples, on_asyncio, stdio_client
from tests.support.sim import Bench
from tests.support.wide_lens import WideCamera, mottled, photos

OPTIONS = RobotOptions(camera=0)


class Operator(io.StringIO):
    """Puts a cube wherever the last prompt said, in front of a wide lens."""

    camera, colour, table_to_m, patience = WideCamera.at((0.6, 0.1, 0.4)), (30, 180, 50), 1, 99

    def __init__(self, capsys):
        super().__init__()
        self.capsys, self.said, self.spots = capsys, "", [(0.5, 0.5)]

    def view(self):
        return mottled(self.camera.size)

    def readline(self):
        self.said += self.capsys.readouterr().out
        spot = [int(cm) / 100 for cm in re.findall(r"=(-?\d+) cm", self.said)[-2:]]
        self.spots.append(spot if spot[0] < self.table_to_m else self.spots[-1])
        return "\n" if len(self.spots) <= self.patience + 1 else ""


@pytest.fixture
def operator(monkeypatch, capsys):
    person = Operator(capsys)

    async def shot(self):
        return Shot(person.camera.with_cube(person.view(), *person.spots[-1], person.colour), 0)

    monkeypatch.setattr(Webcam, "shot", shot)
    monkeypatch.setattr("sys.stdin", person)
    return person


def by_ruler(marker="Green"):
    calibrate_camera(robot="lerobot:mock", marker=marker, ruler=True, options=OPTIONS)
    return camera_store("lerobot-mock").read().measured


@pytest.mark.parametrize("habits", [{"table_to_m": 0.35}, {"patience": 8}], ids=str)
def test_with_a_ruler_the_prompts_lead_to_a_saved_calibration_and_far_spots_may_be_skipped(operator, capsys, habits):
    vars(operator).update(habits)
    assert np.median(operator.camera.errors_m(by_ruler())) < 0.001
    assert "Saved. The camera is at" in capsys.readouterr().out


@needs_samples
def test_on_an_owners_desk_a_red_cube_is_told_from_the_red_arm_the_bag_and_the_hand(operator):
    frames = photos()
    operator.camera, operator.colour = WideCamera.of_the_photos(), (190, 40, 35)
    operator.view = lambda: frames[21 + len(operator.spots) % 3].copy()
    assert np.percentile(operator.camera.errors_m(by_ruler("red")), 95) < 0.004


def test_a_bump_half_way_through_is_named(operator):
    view = operator.view()
    bumped = operator.camera.bumped(view, 0.01, np.random.default_rng(0))
    operator.view = lambda: bumped if len(operator.spots) > 5 else view
    with pytest.raises(QuackdError, match="moved during the calibration"):
        by_ruler()


@on_asyncio
async def test_after_a_bump_nothing_is_located_until_the_camera_is_put_back(operator):
    view = operator.view()
    view.paste("grey", (0, 80, *view.size))
    operator.view = lambda: view
    await to_thread.run_sync(by_ruler)
    arm = Bench(make_body(Setup("lerobot:mock", "lerobot-mock", OPTIONS)))
    assert (await arm.must("locate", pixel=[420, 250])).data["on"] == "table"
    operator.view = lambda: operator.camera.bumped(view, 0.02, np.random.default_rng(0))
    for question in ({}, {"pixel": [420, 250]}, {"target": "green"}):
        refused = await arm("locate", **question)
        assert not refused.ok and "the camera has moved" in refused.summary
    operator.view = lambda: view
    await arm.must("locate", pixel=[420, 250])
    await arm.body.close()


def test_a_marker_that_never_moves_is_named(operator):
    operator.spots, operator.table_to_m = [(0.2, 0)], 0
    with pytest.raises(QuackdError, match="never moved"):
        by_ruler()


def test_the_simulated_arm_calibrates_its_own_camera_round_a_keep_out_box(monkeypatch, capsys):
    monkeypatch.setattr("quackd_mcp.bodies.arm.backends.sim.servos.SimServos.virtual_time", True)
    add_box("lamp", corner=(0.19, 0.16, 0), opposite=(0.22, 0.19, 0.02), robot="lerobot:mujoco")
    calibrate_camera(robot="lerobot:mujoco", yes=True, options=RobotOptions(camera_only=True))
    assert "x=20 cm, y=17 cm: skipped" in capsys.readouterr().out
    true = exact_calibration().for_frames_of("front", (640, 480))
    found = camera_store("lerobot-mujoco").read().measured.for_frames_of("front", (640, 480))
    assert math.dist(found.at_height(true.pixels((0.25, 0.1, 0)), 0), (0.25, 0.1, 0)) < 0.004


@on_asyncio
async def test_with_one_flag_the_simulator_finds_things_by_sight():
    async with stdio_client("--camera-only", robot="lerobot:mujoco") as client:
        await clear_to_move(client)
        found = await call(client, "locate", target="blue")
        assert "from the camera" in found["summary"] and "has moved" not in found["summary"]
        assert math.dist(found["data"]["position"].values(), (0.21, -0.08, 0.015)) < 0.003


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
