"""The arm's commands, with and without a real server on the virtual bus."""

import io
import signal
import subprocess
from functools import partial
from types import SimpleNamespace

import pytest
from anyio import to_thread

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.bodies.arm.commands.cli import app
from quackd_mcp.cli import robots
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.console.client import listed_servers
from tests.support.arm import flags, limp
from tests.support.commands import QUACKD, call, clear_to_move, on_asyncio, quackd, stdio_client


@pytest.fixture
def bus(tmp_path, monkeypatch):
    """Saved as the robot `arm`."""
    monkeypatch.setenv("HF_LEROBOT_CALIBRATION", str(tmp_path / "lerobot"))
    with VirtualBus(tmp_path / "port", example_calibration()) as bus:
        _, address, _, calibration = flags(bus)
        robots.add("arm", "lerobot:real", options=RobotOptions(address=address, calibration=calibration))
        yield bus


def run(command, *arguments, **options):
    return to_thread.run_sync(partial(command, *arguments, **options))


def test_find_lists_usb_ports_only(monkeypatch, capsys):
    usb = SimpleNamespace(device="COM5", description="CH343", vid=0x1A86, pid=0x55D3, serial_number="58FA")
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [usb, SimpleNamespace(device="COM1", vid=None)])
    app.find()
    said = capsys.readouterr().out
    assert "COM5  CH343  USB 1a86:55d3  58FA" in said and "COM1" not in said


def test_check_reads_an_arm_with_no_usable_calibration_and_names_the_file_that_fits(bus, tmp_path, capsys):
    folder = tmp_path / "lerobot/robots/so_follower"
    folder.mkdir(parents=True)
    (folder / "mine.json").write_text(bus.calibration.model_dump_json())
    (folder / "other.json").write_text("{}")
    bus.servos[2][reg.HEAT] = 64
    assert app.check(options=RobotOptions(address=str(bus.path))) == 1
    said = capsys.readouterr().out
    assert "these servos match the calibration 'mine'" in said and "elbow_flex is hot" in said and "12.1" in said
    assert not bus.writes


def test_with_no_server_the_commands_open_the_arm_themselves_but_only_when_it_is_named(bus, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    with pytest.raises(UsageError, match="give --robot"):
        app.park(options=RobotOptions(address=str(bus.path)))
    app.set_rest(robot="arm")
    bus.servos[1].position += 100
    for servo in bus.servos:
        servo[reg.GOAL], servo[reg.TORQUE] = round(servo.position), 1
    with pytest.raises(QuackdError, match="at a terminal"):
        app.release(robot="arm")
    said = capsys.readouterr()
    assert "Support the arm" in said.out and "Nothing is watching" in said.err and not limp(bus)
    app.park(robot="arm")
    assert limp(bus) and bus.pose()[1] == pytest.approx(-90, abs=1)


@on_asyncio
async def test_two_copies_of_a_server_share_an_arm_with_the_operator(bus, monkeypatch, capsys):
    async with stdio_client(robot="arm") as spare, stdio_client(robot="arm") as client:
        tools = {tool.name: tool for tool in (await spare.list_tools()).tools}
        assert "109.8" in str(tools["move_joints"].input_schema) and bus.packets == 0
        assert (await call(client, "report_state"))["state"]["torque"] is False
        (server,) = [server.id for server in listed_servers() if server.command("connected")["ok"]]
        assert "in use by another program" in (await call(spare, "report_state"))["summary"]
        assert await run(app.check) == 0
        await run(app.set_rest, robot="arm")
        assert not bus.writes

        monkeypatch.setattr("sys.stdin", io.StringIO("\n\n"))
        bus.servos[1].position = bus.calibration.ticks(1, -110)
        with pytest.raises(QuackdError, match=r"shoulder_lift reads -110\.0, outside its travel"):
            await run(app.by_hand, server)
        assert limp(bus)
        bus.servos[1].position = bus.calibration.ticks(1, -80)
        await run(app.by_hand, server)
        assert not limp(bus) and bus.pose()[1] == pytest.approx(-80, abs=0.2)

        await clear_to_move(client)
        assert (await call(client, "move_joints", positions={"shoulder_pan": 10}, duration_s=0.2))["ok"]
        await run(app.release, yes=True)
        assert limp(bus) and "Support the arm" in capsys.readouterr().out
        assert (await call(client, "move_joints", positions={"shoulder_pan": 0}))["gate"] == "halted"


@on_asyncio
async def test_a_host_that_closes_its_server_leaves_the_arm_parked(bus):
    await run(app.set_rest, robot="arm")
    async with stdio_client(robot="arm") as client:
        await clear_to_move(client)
        assert (await call(client, "move_joints", positions={"shoulder_lift": -80}, duration_s=0.2))["ok"]
    assert limp(bus) and bus.pose()[1] == pytest.approx(-90, abs=1)


def test_the_virtual_arm_prints_a_command_that_works(tmp_path):
    command = [*QUACKD, "arm", "virtual", "--folder", tmp_path, "--fault", "overvolt"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as virtual:
        try:
            checked = quackd(*next(line for line in virtual.stdout if "quackd arm check" in line).split()[1:])
        finally:
            virtual.send_signal(signal.SIGTERM)
    assert checked.returncode == 1 and "12.1 V, outside its limits of 4.0 to 8.0 V" in checked.stdout
    assert not (tmp_path / "virtual-port").is_symlink()
