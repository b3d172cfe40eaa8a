import math

import pytest

from quackd_mcp.bodies.arm.backends.sim.scene import SceneEntry
from quackd_mcp.bodies.arm.control.saved_camera import camera_store
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.perception.calibration import measure
from tests.support.commands import on_asyncio
from tests.support.sight import by_camera, calibrated_by_the_arm

SPOTS = [(x / 100, y / 100) for x, y in SO101.calibration_spots_cm]


def spots_seen_by(camera):
    points = [(x, y, 0.015) for x, y in SPOTS]
    return [
        (point, (u / depth, v / depth)) for point, (u, v, depth) in zip(points, camera.project(points), strict=True)
    ]


def calibrate_exactly(arm, name="front"):
    view = arm.body.cameras[0].view
    with camera_store(arm.body.arm.files.key).update() as saved:
        saved.measured = measure(name, view.size, spots_seen_by(view), 0.03)


@on_asyncio
async def test_an_arm_that_calibrates_its_own_camera_then_stacks_by_sight():
    async with by_camera([SceneEntry(name="cube").at(0.235, 0.006, 8)]) as arm:
        assert "calibrate-camera" in (await arm("pick", target="red")).summary
        found = await calibrated_by_the_arm(arm)
        assert math.dist(found.eye, arm.body.cameras[0].view.eye) < 0.03
    async with by_camera() as arm:
        assert "from the camera" in (await arm.must("pick", target="the Red cube")).summary
        assert (await arm.must("place", target="blue_cube")).data["seen"]
        assert math.dist(arm.where("cube"), (0.21, -0.08, 0.045)) < 0.005


@on_asyncio
async def test_a_thing_that_the_arm_has_just_hidden_is_remembered_and_said_to_be():
    things = [SceneEntry(name="cube").at(0.26, 0, 0), SceneEntry(name="behind", colour="blue").at(0.185, 0, 30)]
    async with by_camera(things) as arm:
        calibrate_exactly(arm)
        await arm.must("go_to_pose", pose="home")
        await arm.must("locate", target="blue")
        await arm.must("pick", target="red")
        found = await arm.must("locate", target="blue")
        assert "before the arm hid it" in found.summary
        assert math.dist(found.data["position"].values(), arm.where("behind")) < 0.003
        assert "from the gripper, which holds it" in (await arm.must("locate", target="red")).summary


@on_asyncio
async def test_two_of_a_colour_must_be_told_apart_and_another_cameras_calibration_is_not_used():
    async with by_camera([SceneEntry(name="a").at(0.24, 0.08, 10), SceneEntry(name="b").at(0.24, -0.08, 10)]) as arm:
        calibrate_exactly(arm)
        assert "thing 1, thing 2" in (await arm("pick", target="red")).summary
        assert "call locate" in (await arm("pick", target="spanner")).summary.lower()
        assert (await arm.must("locate", target="red block 2")).data["position"]["y"] == pytest.approx(-0.08, abs=0.003)
        calibrate_exactly(arm, name="top")
        assert "is for the camera top" in (await arm("locate")).summary
        await arm.must("pick", x=0.24, y=0.08, yaw=10)


def jam_the_jaw(arm, at):
    """As a cable would, which neither the camera nor the simulator's scene knows of."""
    arm.body.arm.servos.physics.confine(5, math.radians(-10 + 1.1 * at), math.inf)


@on_asyncio
@pytest.mark.parametrize("spot", [(0.24, 0, 0), (0.2, 0.1, 30), (0.22, -0.09, 10)])
async def test_a_pick_fails_when_the_jaw_stops_on_something_else_and_the_cube_is_seen_on_the_table(spot):
    async with by_camera([SceneEntry(name="cube").at(*spot)]) as arm:
        calibrate_exactly(arm)
        jam_the_jaw(arm, 24)
        picked = await arm("pick", target="red")
        assert arm.where("cube")[2] < 0.02
        assert not picked.ok and "holds something, but thing 1 is at" in picked.summary
        state = await arm.body.read()
        assert state.holding and "held" not in state.values
