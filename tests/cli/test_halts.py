"""On hardware, whatever can move the arm can be stopped, and a halt outlives its server."""

import subprocess

import pytest
from anyio import to_thread
from filelock import FileLock

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.bodies.arm.commands.cli import app
from quackd_mcp.bodies.arm.commands.cli.camera import calibrate, carried
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.cli import robots
from quackd_mcp.cli.operator_session import reach
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.console.client import running_servers, stop_all
from quackd_mcp.executor import operator
from quackd_mcp.executor.latch_store import LATCHES
from tests.support.arm import flags, limp
from tests.support.commands import QUACKD, call, clear_to_move, on_asyncio, stdio_client
from tests.support.ducks import duck_text
from tests.support.rig import Puppet, Rig
from tests.support.watching import at_a_terminal, until

pytestmark = on_asyncio


@pytest.fixture
def bus(tmp_path):
    """Saved as the robot `arm`, with a rest pose."""
    with VirtualBus(tmp_path / "port", example_calibration()) as bus:
        _, address, _, calibration = flags(bus)
        robots.add("arm", "lerobot:real", options=RobotOptions(address=address, calibration=calibration))
        app.set_rest(robot="arm")
        yield bus


@pytest.fixture
def hardware(monkeypatch):
    monkeypatch.setattr(Puppet, "hardware", True)


async def test_stop_reaches_a_park_that_runs_with_no_server_and_binds_the_next_server(bus):
    bus.servos[0].position = bus.calibration.ticks(0, 90)
    for servo in bus.servos:
        servo[reg.GOAL], servo[reg.TORQUE] = round(servo.position), 1
    command = [*QUACKD, "arm", "park", "--robot", "arm", "--max-speed", "10"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as parking:  # noqa: ASYNC220
        await until(lambda: bus.pose()[0] < 89, 60)
        ((_, status),) = running_servers()
        assert (status["moving"], status["in_use"]) == ("park", True)
        assert "Halted" in stop_all()[0]
        assert "stopped" in parking.communicate()[1]
    assert parking.returncode == 1 and bus.pose()[0] > 60 and not limp(bus)

    app.release(robot="arm", yes=True)
    async with stdio_client(*flags(bus), robot="lerobot:real") as client:
        await clear_to_move(client)
        assert (await call(client, "gripper"))["gate"] == "halted" and limp(bus)
    resumed = await to_thread.run_sync(lambda: at_a_terminal("resume", answer="y"))
    assert resumed.returncode == 0 and "halted by the operator" in resumed.stdout
    async with stdio_client(robot="arm") as client:
        await clear_to_move(client)
        assert (await call(client, "gripper"))["ok"]


def test_a_stop_between_two_moves_ends_the_cameras_calibration(anyio_backend, monkeypatch):
    monkeypatch.setattr("quackd_mcp.bodies.arm.backends.sim.servos.SimServos.virtual_time", True)
    visited = []
    with reach(Setup("lerobot:mujoco", "sim")) as run:

        def spots():
            for spot in carried(run):
                visited.append(spot)
                stop_all()
                yield spot

        with pytest.raises(QuackdError, match="was stopped"):
            calibrate(run, "red", spots())
    assert len(visited) == 1


async def restarted(rig, contract=None):
    await operator.shut_down(rig.server, asked=True)
    return Rig(contract)


async def test_a_doubt_outlives_its_server_until_a_person_says_yes(hardware):
    rig = Rig()
    await rig.call("assess_task", verdict="uncertain", reason="a hand is near")
    rig = await restarted(rig)
    await operator.resume(rig.server)
    assert await rig.gate("assess_task", verdict="feasible", reason="surely") == "verdict"
    assert "a hand is near" in rig.answer(True).text
    assert await (await (await restarted(rig)).cleared()).gate("go") is None


@pytest.mark.parametrize("spent", ["steps", "minutes"])
async def test_a_restart_does_not_refill_the_operators_budget(hardware, spent):
    contract = duck_text(["go"], budgets={"max_steps": 2 if spent == "steps" else 9, "max_minutes": 1})
    rig = Rig(contract)
    for _ in range(2):
        assert await (await rig.cleared()).gate("go") is None
        rig.body.time += 30 * (spent == "minutes")
        rig = await restarted(rig, contract)
    assert await (await rig.cleared()).gate("go") == "budget"
    await operator.resume(rig.server)
    assert await (await (await restarted(rig, contract)).cleared()).gate("go") is None


async def test_a_spare_server_takes_up_the_other_ones_doubt(hardware):
    rig, spare = Rig(), await Rig().cleared()
    await rig.call("assess_task", verdict="uncertain", reason="a hand is near")
    await operator.shut_down(rig.server, asked=True)
    assert await spare.gate("go") == "verdict"


async def test_a_simulators_halt_ends_with_its_server():
    await operator.stop((rig := Rig()).server)
    assert await (await restarted(rig)).gate("wink") is None


async def test_a_damaged_record_of_halts_halts(hardware):
    LATCHES.path.parent.mkdir(parents=True)
    LATCHES.path.write_text("{")
    assert "latches.json is damaged" in (await Rig().call("wink")).summary


async def test_a_locked_record_holds_up_no_stop_and_is_written_later(hardware):
    rig = await Rig().cleared()
    LATCHES.path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(LATCHES.path.with_name(".latches.json.lock")):
        async with rig.moving() as results:
            assert "may not know of this halt" in (await operator.stop(rig.server)).summary
        assert results[0].gate == "stopped"
    await until(lambda: LATCHES.read().robots)
    assert await Rig().gate("wink") == "halted"


async def test_a_halt_that_could_not_be_written_is_written_once_the_disk_allows(hardware):
    rig = Rig()
    LATCHES.path.mkdir(parents=True)
    assert "may not know of this halt" in (await operator.stop(rig.server)).summary
    LATCHES.path.rmdir()
    assert await (await restarted(rig)).gate("wink") == "halted"


async def test_another_servers_halt_binds_while_a_budget_is_being_saved_and_ends_the_permit_to_park(hardware):
    rig, other = await Rig(duck_text(["go", "look"])).cleared(), Rig()
    await rig.call("go")
    await operator.stop(other.server)
    with FileLock(LATCHES.path.with_name(".latches.json.lock")):
        rig.body.time += 10
        rig.server.latches.save()
        assert await rig.gate("go") == "halted"
    await operator.resume(rig.server)
    await rig.call("declare_success", reason="r")
    assert rig.body.finishes == 0
