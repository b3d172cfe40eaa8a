"""`--arm-model`, from the flag or the calibration's folder to a task."""

import math

import pytest

from quackd_mcp.bodies.arm.backends.real.servos import RealServos
from quackd_mcp.bodies.arm.backends.virtual.bus import example_calibration
from quackd_mcp.bodies.arm.control.joint_mapping import profile_store
from quackd_mcp.bodies.arm.models.catalogue import SO100, SO101
from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.cli import robots
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.options import RobotOptions
from tests.support.arm import PacedBus
from tests.support.commands import quackd
from tests.support.sim import bench, simulated


def real(tmp_path, folder, **options):
    file = tmp_path / folder / "arm.json"
    file.parent.mkdir(exist_ok=True)
    file.write_text(example_calibration().model_dump_json())
    options = RobotOptions(address=str(tmp_path / "port"), calibration=str(file), **options)
    return make_body(Setup("lerobot:real", "arm", options))


def test_the_calibrations_folder_chooses_the_model_unless_the_flag_does(tmp_path):
    assert real(tmp_path, "so100_follower").arm.model is SO100
    assert real(tmp_path, "so100_follower", arm_model="so101").arm.model is SO101
    assert real(tmp_path, "so_follower").arm.model is SO101
    assert real(tmp_path, "so_follower", arm_model="so100").guide.startswith("An SO-100")
    with pytest.raises(UsageError, match=r"--arm-model: no arm is called 'so10'.*so10[01]"):
        real(tmp_path, "so_follower", arm_model="so10")


def test_a_saved_robot_keeps_its_model():
    robots.add("old", "lerobot:mock", options=RobotOptions(arm_model="so100"))
    assert make_body(robots.resolve("old", RobotOptions())).arm.model is SO100


def test_another_models_alignment_gets_the_wide_margin_and_the_rest_pose_is_kept(tmp_path):
    with profile_store(real(tmp_path, "so_follower").identity).update() as profile:
        profile.rest, profile.table_m, profile.sign = (0, -90, 85, 0, 0), -0.004, (-1, 1, 1, 1, 1)
    assert real(tmp_path, "so_follower").scene.table() == (-0.004, 0.005)
    other = real(tmp_path, "so100_follower")
    assert other.scene.table() == (0, 0.03)
    assert (other.arm.saved.rest, other.arm.mapping.sign) == (profile.rest, profile.sign)


async def test_an_so100_on_the_bus_reaches_a_place(tmp_path):
    with PacedBus(tmp_path / "port", example_calibration(), SO100.folded) as bus:
        async with bench(RealServos(SO100, str(bus.path), bus.calibration), "lerobot:real") as arm:
            bus.arm = arm.body.arm
            await arm.must("move_to", x=0.25, y=0.05, z=0.12)
            angles = [math.radians(value) for value in bus.pose()]
            assert math.dist(SO100.tool_position(angles), (0.25, 0.05, 0.12)) < 0.003


def test_the_pilot_does_the_pick_and_place_task_on_an_so100(tmp_path):
    done = quackd("pilot", "arm-pick-place", "--arm-model", "so100", "--llm", "fake", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


async def test_a_simulated_so100_stacks_the_cubes():
    async with simulated(model=SO100) as arm:
        await arm.must("pick", target="cube")
        await arm.must("place", target="blue_cube")
        assert math.dist(arm.where("cube"), (0.21, -0.08, 0.045)) < 0.005
