"""Letting go works whatever else is broken, and what is saved binds the arm that is served, or is refused."""

from dataclasses import replace
from pathlib import Path

import anyio
import pytest

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.bodies.arm.commands.cli import app, teaching
from quackd_mcp.cli import robots
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.console.client import listed_servers
from tests.support.arm import flags, limp
from tests.support.commands import on_asyncio, stdio_client
from tests.support.watching import until

BOX = {"corner": (0.1, 0.1, 0), "opposite": (0.2, 0.2, 0.3)}


@pytest.fixture
def bus(tmp_path):
    with VirtualBus(tmp_path / "port", example_calibration(), (0, -30, 20, 60, 0, 50)) as bus:
        _, address, _, calibration = flags(bus)
        bus.options = RobotOptions(address=address, calibration=calibration)
        robots.add("arm-01", "lerobot:real", options=bus.options)
        yield bus


def power(bus):
    for servo in bus.servos:
        servo[reg.GOAL], servo[reg.TORQUE] = round(servo.position), 1


def test_release_needs_no_optional_file_camera_policy_or_scene(bus, home, tmp_path):
    with robots.STORE.update() as saved:
        missing = {"policy": str(tmp_path / "gone"), "scene": tmp_path / "gone.yaml", "camera_url": ("nonsense",)}
        saved.by_name["arm-01"].options = replace(bus.options, **missing)
    key = f"so101-{bus.calibration.digest}"
    for name in ("keep-out", f"arm-{key}", f"poses-{key}", f"camera-{key}"):
        (home / "store" / f"{name}.json").write_text("{")
    power(bus)
    app.release(robot="arm-01", yes=True)
    assert limp(bus)

    power(bus)
    robots.STORE.path.write_text("{")
    with pytest.raises(QuackdError, match=r"robots\.json is damaged .* add --address"):
        app.release(robot="arm-01", yes=True)
    app.release(robot="arm-01", yes=True, options=bus.options)
    assert limp(bus)


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text("{")], ids=["missing", "damaged"])
def test_release_needs_no_calibration_but_still_asks_and_reads_back(bus, damage):
    damage(Path(bus.options.calibration))
    power(bus)
    with pytest.raises(QuackdError, match="a person at a terminal"):
        app.release(robot="arm-01")
    assert all(servo[reg.TORQUE] for servo in bus.servos)
    bus.servos[2].ignore_writes = 99
    with pytest.raises(QuackdError, match="elbow_flex ignores writes"):
        app.release(robot="arm-01", yes=True)
    bus.servos[2].ignore_writes = 0
    app.release(yes=True, options=RobotOptions(address=bus.options.address))
    assert limp(bus)


def test_nothing_is_saved_for_a_real_arm_that_is_no_particular_one(home):
    with pytest.raises(QuackdError, match="no particular arm"):
        teaching.add_box("vase", **BOX, robot="lerobot:real")
    with pytest.raises(QuackdError, match="no particular arm"):
        teaching.save_pose("up", at=(0, 0, 0, 0, 0), robot="lerobot:real")
    assert not list(home.glob("store/*.json"))


@on_asyncio
async def test_a_change_binds_the_served_arm_or_is_refused(bus, home, tmp_path, capsys):
    other = tmp_path / "other.json"
    motor = bus.calibration.shoulder_pan.model_copy(update={"range_max": bus.calibration.shoulder_pan.range_max - 1})
    other.write_text(bus.calibration.model_copy(update={"shoulder_pan": motor}).model_dump_json())

    def operate():
        for options in RobotOptions(), replace(bus.options, calibration=str(other)):
            for command, arguments, named in [
                (teaching.add_box, ["vase"], BOX),
                (teaching.save_pose, ["up"], {"at": (0, 0, 0, 0, 0)}),
                (teaching.align, [], {}),
                (app.set_rest, [], {}),
            ]:
                with pytest.raises(QuackdError, match="would not bind arm-01"):
                    command(*arguments, **named, robot="lerobot:real", options=options)
        assert [path.name for path in home.glob("store/*.json")] == ["robots.json"]
        teaching.add_box("vase", **BOX, robot="lerobot:real", options=bus.options)
        capsys.readouterr()
        teaching.list_boxes(robot="arm-01")
        assert capsys.readouterr().out.startswith("vase")

    async with stdio_client(robot="arm-01") as client:
        await client.list_tools()
        await until(listed_servers)
        await anyio.to_thread.run_sync(operate)
        await client.call_tool("report_state", {})
        power(bus)
        robots.STORE.path.write_text("{")
        await anyio.to_thread.run_sync(lambda: app.release(robot="arm-01", yes=True))
        assert limp(bus)
