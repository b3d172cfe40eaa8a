"""The real drivers, over real sockets, against the stand-ins in tests/support/makers.py."""

import signal
import socket
import sys
import time
from contextlib import asynccontextmanager, suppress
from io import BytesIO

import anyio
import psutil
import pytest
from mcp import MCPError
from PIL import Image

from quackd_mcp.console.client import running_servers
from quackd_mcp.executor import operator
from tests.support.commands import clear_to_move, on_asyncio, stdio_client
from tests.support.makers import MAKERS, STILL, AlohaMini, Robotd, Rosbridge, XLeRobot, photo
from tests.support.mobile import Driver, body_of, driving, eventually

pytestmark = on_asyncio
every_maker = pytest.mark.parametrize("maker", MAKERS)


@asynccontextmanager
async def linked(robot, query=""):
    with robot:
        async with driving(robot.spec, address=robot.address + query) as driver:
            yield driver


def driving_on(robot, driver):
    return driver.during("move", lambda: any(robot.velocity), duration_s=10)


async def recovered(driver):
    with anyio.fail_after(20):
        while not (await driver("report_state")).ok:  # noqa: ASYNC110
            await anyio.sleep(0.05)


@every_maker
async def test_a_move_is_clamped_resent_in_the_makers_units_and_read_back(maker):
    async with linked(robot := maker()) as driver:
        assert not robot.velocities
        moved = await driver.must("move", vx=0.2, vy=-0.1, wz=1.5, duration_s=0.7)
        wz = {XLeRobot: 1.5, AlohaMini: 1.3}.get(maker, 1.0)
        sent = [velocity for _, velocity in robot.velocities if any(velocity)]
        assert len(sent) > 4
        assert sent == [pytest.approx((0.2, 0 if maker is Rosbridge else -0.1, wz))] * len(sent)
        assert robot.velocities[-1][1] == STILL
        assert moved.data["turned_deg"] == pytest.approx(robot.yaw * 57.3, abs=15)
        assert moved.state.pose["x"] == pytest.approx(robot.x, abs=0.04)
        assert "go_to" not in moved.state.callable

        robot.stuck = True
        assert "0% of what was asked" in (await driver("move", duration_s=0.1)).summary
        robot.stuck = False
        async with driving_on(robot, driver) as results:
            await driver.must("stop")
            assert robot.velocities[-1][1] == STILL
        assert results[0].gate == "stopped"


@every_maker
async def test_a_silent_robot_is_sent_zero_and_may_not_move_until_it_speaks(maker):
    async with linked(robot := maker()) as driver:
        async with driving_on(robot, driver) as results:
            robot.silent = True
        assert (results[0].gate, "no state" in results[0].summary) == ("failed", True)
        await eventually(lambda: robot.velocities[-1][1] == STILL)
        assert (await driver("move")).gate == "precondition"
        assert not (await driver("stop")).ok
        robot.silent = False
        await recovered(driver)
        assert robot.velocity == STILL


@every_maker
async def test_a_dropped_link_ends_the_move_and_the_next_link_carries_only_a_stop(maker):
    async with linked(robot := maker()) as driver:
        async with driving_on(robot, driver) as results:
            robot.drop()
        assert results[0].gate == "failed"
        assert (await driver("move")).gate == "precondition"
        await anyio.sleep(0.1)
        robot.velocities.clear()
        robot.up = True
        await recovered(driver)
        await eventually(lambda: robot.velocities)
        assert {velocity for _, velocity in robot.velocities} == {STILL}
        await driver.must("move", duration_s=0.3)


@every_maker
async def test_a_figure_that_is_no_number_withdraws_permission(maker):
    robot = maker()
    robot.garbled = True
    async with linked(robot) as driver:
        refused = await driver("move")
        assert (refused.gate, "for a number" in refused.summary) == ("precondition", True)


async def test_a_base_with_no_deadman_is_zeroed_when_the_server_stalls_or_exits():
    async with linked(robot := Rosbridge()) as driver:
        async with driving_on(robot, driver):
            deadline = time.monotonic() + 10
            while any(robot.velocity) and time.monotonic() < deadline:
                time.sleep(0.01)  # noqa: ASYNC251
            assert robot.velocity == STILL
            await eventually(lambda: any(robot.velocity))
            driver.executor.server.halt("the server is exiting")
        assert await driver.body.close() is None
        assert robot.velocity == STILL


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot deliver SIGTERM")
async def test_a_terminated_server_stops_a_base_that_has_no_deadman():
    async def move(client):
        with suppress(MCPError):
            await client.call_tool("move", {"duration_s": 10})

    with Rosbridge() as robot:
        async with stdio_client("--address", robot.address, robot=robot.spec) as client:
            await clear_to_move(client)
            async with anyio.create_task_group() as group:
                group.start_soon(move, client)
                await eventually(lambda: any(robot.velocity) and running_servers())
                psutil.Process(running_servers()[0][0].pid).send_signal(signal.SIGTERM)
        assert robot.velocity == STILL
        assert robot.x < 1


async def test_a_spare_server_answers_the_operators_stop_without_dialling_and_owes_the_robot_a_zero():
    with Rosbridge() as robot:
        spare = Driver(body_of(robot.spec, address=robot.address), yes=False)
        ending = await operator.stop(spare.executor.server)
        assert (ending.gate, "nothing" in ending.summary, robot.heard) == (None, True, [])
        await spare.must("report_state")
        await eventually(lambda: robot.velocities)
        await spare.body.close()
        assert {velocity for _, velocity in robot.velocities} == {STILL}


async def test_the_operator_is_told_of_a_base_that_may_still_be_driving():
    async with linked(robot := Rosbridge()) as driver:
        async with driving_on(robot, driver):
            robot.drop()
        assert "Cut the power" in await driver.body.close()
        assert any(robot.velocity)


async def test_an_absent_robot_is_a_fault_that_hides_the_password():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        async with driving("rosbridge:real", address=f"ws://me:hunter2@127.0.0.1:{unheard.getsockname()[1]}") as driver:
            for tool in ("report_state", "introspect", "move"):
                result = await driver(tool)
                assert not result.ok
                assert "127.0.0.1" in result.summary
                assert "hunter2" not in result.model_dump_json()


async def test_rosbridge_takes_other_topics_stamped_velocities_and_pictures():
    robot = Rosbridge()
    robot.topics["/base/odom"] = robot.topics.pop("/odom")
    async with linked(robot, "?cmd_vel=/base/go&odom=/base/odom&image=/cam&stamped=true") as driver:
        await driver.must("move", duration_s=0.3)
        assert {each["topic"] for each in robot.heard if each["op"] == "publish"} == {"/base/go"}
        assert "stamp" not in robot.heard[-1]["msg"]["header"]
        await driver.must("observe")
        assert "sideways" in (await driver("move", vx=0, vy=0.1)).summary


async def test_introspect_reads_the_urdf_and_no_stop_waits_behind_it():
    async with linked(robot := Rosbridge()) as driver:
        robot.services_answer.clear()
        async with driver.during("introspect", lambda: robot.heard[-1]["op"] == "call_service") as results:
            await driver.must("stop")
            assert robot.velocities
            robot.services_answer.set()
        assert results[0].data == {"topics": robot.topics, "mass_kg": 2.75, "dof": 1}
        robot.URDF = ""
        assert "none could be read" in (await driver.must("introspect")).summary


@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="needs unix sockets")
async def test_the_microducks_own_verbs_succeed_only_by_its_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with linked(robot := Robotd("./robotd.sock")) as duck:
        gazed = await duck.must("gaze", direction="down", bearing_deg=30)
        assert (gazed.state.head, gazed.state.battery_percent) == ({"yaw_deg": 30, "pitch_deg": -25}, 81)
        assert robot.gaze == pytest.approx((0.5236, -0.4363), abs=1e-3)
        await duck.must("say", text="Is that a ball?")
        assert {"tag": "inquire"} in [each["params"] for each in robot.heard]
        assert "cannot sense whether" in (await duck.must("kick")).summary
        assert "no ground-pick policy loaded" in (await duck("grab")).summary
        await duck.must("sit")
        assert (await duck("move")).gate == "precondition"
        assert (await duck.must("stand")).state.posture == "standing"

        robot.policy = "held"
        await eventually(lambda: duck.body.base.sense().posture == "idle")
        assert (await duck("move")).gate == "precondition"
        await duck.must("stand_up")
        robot.deaf = True
        assert "never began" in (await duck("kick")).summary
        async with driving_on(robot, duck) as results:
            robot.fallen = True
        assert "is fallen" in results[0].summary
        assert robot.velocity == STILL


async def test_a_blocked_arm_fails_and_stops_pushing_while_a_grip_is_kept():
    robot = XLeRobot()
    robot.joints["right_arm_gripper.pos"] = 50
    robot.walls = {"left_arm_elbow_flex.pos": (-100, 10), "right_arm_gripper.pos": (30, 100)}
    async with linked(robot) as cart:
        assert "on something" in (await cart.must("gripper", open=False)).summary
        await cart.must("move_joints", positions={"left_arm_wrist_roll": -10}, duration_s=0.2)
        blocked = await cart("move_joints", positions={"left_arm_elbow_flex": 100})
        assert "left_arm_elbow_flex stopped at 10" in blocked.summary
        await cart.must("stop")
        assert max(each.get("left_arm_elbow_flex.pos", 0) for each in robot.heard) <= 35
        assert robot.goals == {
            "right_arm_gripper.pos": 5,
            "left_arm_wrist_roll.pos": -10,
            "left_arm_elbow_flex.pos": 10,
        }
        assert "switch a camera on" in (await cart("observe")).summary


async def assert_sees_red(robot, query):
    async with linked(robot, query) as driver:
        await driver.must("observe")
        seen = Image.open(BytesIO(driver.reply.picture.jpeg)).getpixel((5, 5))
        assert seen == pytest.approx((220, 30, 30), abs=8)


@pytest.mark.parametrize("maker", [XLeRobot, AlohaMini])
@pytest.mark.parametrize(("query", "order"), [("", 1), ("&color_mode=BGR", -1)])
async def test_red_arrives_as_red_from_a_zeromq_host(maker, query, order):
    robot = maker()
    robot.cameras = {"forward": photo()[..., ::order]}
    await assert_sees_red(robot, query)


@pytest.mark.parametrize(
    ("image_format", "order"), [("jpeg", -1), ("rgb8; jpeg compressed bgr8", -1), ("rgb8; jpeg compressed rgb8", 1)]
)
async def test_red_arrives_as_red_in_each_ros_format(image_format, order):
    robot = Rosbridge()
    robot.image_format, robot.image = image_format, photo()[..., ::order]
    await assert_sees_red(robot, "?image=/cam")


async def test_the_lift_arrives_or_stops_and_limp_arms_are_found_out():
    robot = AlohaMini()
    robot.cameras = {"wrist_left": photo((32, 32)), "forward": photo((80, 60))}
    robot.walls = {"arm_right_gripper.pos": (0, 0)}
    async with linked(robot) as aloha:
        await aloha.must("lift", height_mm=110)
        assert robot.height == pytest.approx(110, abs=5)
        async with aloha.during("lift", lambda: robot.lift_speed, height_mm=600):
            await aloha.must("stop")
            assert robot.lift_speed == 0
        robot.stuck = True
        assert "not 600" in (await aloha("lift", height_mm=600)).summary
        assert robot.lift_speed == 0
        assert "no torque" in (await aloha("gripper")).summary
        assert (await aloha("move_joints", arm="left", positions={"wrist_yaw": 5})).gate == "precondition"
        await aloha.must("observe")
        assert Image.open(BytesIO(aloha.reply.picture.jpeg)).size == (80, 60)
