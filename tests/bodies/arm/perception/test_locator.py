import math
import sys

import pytest

from quackd_mcp.bodies.arm.backends.sim.scene import SceneEntry
from quackd_mcp.bodies.arm.control.saved_camera import camera_store
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.perception.calibration import measure
from tests.support.commands import on_asyncio
from tests.support.sight import by_camera, calibrated_by_the_arm
from tests.support.sim import scene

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
        pixel = arm.body.cameras[0].view.pixels((0.2, 0.05, 0))
        assert math.dist(found.for_frames_of("front", found.size).at_height(pixel, 0), (0.2, 0.05, 0)) < 0.005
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
        # The hand hides a part of it, which leaves it an obstacle.
        assert [it["colour"] for it in (await arm.must("locate")).data["unclear"]] == ["blue"]
        await arm.must("move_joints", positions={"shoulder_pan": 50})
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
@pytest.mark.parametrize("spot", [(0.24, 0, 0), (0.2, 0.1, 30)])
async def test_a_pick_fails_when_the_jaw_stops_on_something_else_and_the_cube_is_seen_on_the_table(spot):
    async with by_camera([SceneEntry(name="cube").at(*spot)]) as arm:
        calibrate_exactly(arm)
        jam_the_jaw(arm, 24)
        picked = await arm("pick", target="red")
        assert arm.where("cube")[2] < 0.02
        assert not picked.ok and "holds something, but thing 1 is at" in picked.summary
        state = await arm.body.read()
        assert state.holding and "held" not in state.values


def pixel_of(arm, name):
    return arm.body.cameras[0].view.pixels(arm.where(name)).tolist()


async def put(arm, name, x, y, yaw=0.3):
    """As a person's hand would."""
    centre = (x, y, arm.where(name)[2])
    await arm.body.arm.on_thread(lambda: arm.body.arm.servos.physics.put(name, centre, yaw))
    await arm.body.arm.dwell(0.1)


@on_asyncio
async def test_a_name_follows_its_thing_among_twins_and_comes_back_with_it():
    things = scene(a={"position": (0.26, 0.08), "yaw": 20}, b={"position": (0.26, -0.08), "yaw": 20})
    async with by_camera(things) as arm:
        calibrate_exactly(arm)
        await arm.must("locate", pixel=pixel_of(arm, "b"), name="sweet")
        await put(arm, "b", 0.3, 0.14)
        listed = (await arm.must("locate")).data["things"]
        assert {it["target"]: round(it["position"]["y"], 2) for it in listed} == {"thing 1": 0.08, "sweet": 0.14}
        await put(arm, "b", -0.9, 0.9)
        assert not (await arm("locate", target="sweet")).ok
        await put(arm, "b", 0.28, -0.12)
        assert (await arm.must("locate", target="the sweet")).data["position"]["y"] == pytest.approx(-0.12, abs=0.004)
        assert arm.body.arm.motions == 0


@on_asyncio
async def test_a_long_black_thing_is_grasped_across_and_put_in_a_mug_and_is_then_said_to_be_remembered_there():
    things = scene(
        battery={"colour": "black", "size": [0.05, 0.018, 0.018], "position": (0.23, 0.1), "yaw": 50},
        mug={"shape": "cup", "colour": "blue", "size": [0.085, 0.085, 0.06], "position": (0.23, -0.11)},
    )
    async with by_camera(things) as arm:
        calibrate_exactly(arm)
        await arm.must("locate", pixel=pixel_of(arm, "mug"), name="mug", hollow=True)
        assert (await arm.must("locate", target="black", name="battery")).data["yaw"] == pytest.approx(50, abs=4)
        await arm.must("pick", target="battery")
        assert [it["target"] for it in (await arm.must("locate")).data["things"]] == ["mug"]
        await arm.must("place", target="mug")
        assert math.dist(arm.where("battery")[:2], (0.23, -0.11)) < 0.03
        found = (await arm.must("locate", target="battery")).data
        assert (found["on"], found["seen"]) == ("mug", False)
        assert "unclear" not in (await arm.must("locate")).data


@on_asyncio
async def test_a_pick_looks_again_from_a_moved_arm_and_locate_does_not():
    async with by_camera(scene(cube={"position": (0.175, 0.012), "yaw": 30})) as arm:
        calibrate_exactly(arm)
        await arm.must("move_to", x=0.22, y=0, z=0.06)
        motions = arm.body.arm.motions
        assert not (await arm("locate", target="red")).ok
        assert arm.body.arm.motions == motions
        await arm.must("pick", target="red")
        assert arm.where("cube")[2] > 0.05


@on_asyncio
async def test_a_cube_on_a_mark_is_on_it_and_the_mark_stays_where_it_was():
    async with by_camera() as arm:
        calibrate_exactly(arm)
        await arm.must("locate", target="green", name="mat")
        await arm.must("pick", target="blue")
        assert (await arm.must("place", target="mat")).data["seen"]
        assert (await arm.must("locate", target="blue")).data["on"] == "mat"
        mat = (await arm.must("locate", target="mat")).data["position"]
        assert math.dist(mat.values(), arm.where("green_pad")) < 0.004
        assert (await arm.body.operator_picture()).jpeg != (await arm.body.picture()).jpeg


@on_asyncio
async def test_without_opencv_a_camera_says_what_to_install(monkeypatch):
    async with by_camera() as arm:
        calibrate_exactly(arm)
        monkeypatch.setitem(sys.modules, "quackd_mcp.bodies.arm.perception.sighting", None)
        assert ".[camera]" in (await arm("locate")).summary
