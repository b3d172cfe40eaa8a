"""Thin things, soft things and things that fall out, on the virtual bus and in the simulator."""

import threading
from contextlib import asynccontextmanager
from math import inf

import pytest

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.servos import RealServos
from quackd_mcp.bodies.arm.backends.sim.scene import SceneEntry
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.bodies.arm.commands.servos import servo_commands
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.store import Store
from tests.support.arm import flags, limp, on_the_bus, rigged
from tests.support.commands import on_asyncio, quackd
from tests.support.sim import bench, simulated

pytestmark = on_asyncio
AJAR = (0, -90, 90, 0, 0, 40)


@pytest.fixture
async def rig(tmp_path):
    async with on_the_bus(tmp_path, AJAR) as rig:
        yield rig


@asynccontextmanager
async def restarted(rig):
    await rig.arm.close()
    async with rigged(RealServos(SO101, str(rig.bus.path), rig.bus.calibration)) as later:
        later.bus, rig.bus.arm = rig.bus, later.arm
        later.arm._controller.now_s = rig.arm.now_s
        yield later


def jaw_stops_at(rig, reading):
    rig.bus.servos[5].obstacles = (rig.bus.calibration.ticks(5, reading), inf)


async def then(rig, reading):
    """The state a little after the thing in the jaws has changed, with no call that may move the arm."""
    jaw_stops_at(rig, reading)
    return (await rig.arm.dwell(0.25)).after


async def shut_on(rig, reading):
    await rig.arm.grip(40)
    jaw_stops_at(rig, reading)
    return (await rig.arm.grip(0)).after


async def calibrate(rig):
    return await servo_commands(rig.arm, rig.parking, True)["calibrate-gripper"].run({})


async def test_a_thin_rod_is_picked_and_placed():
    async with simulated([SceneEntry(name="rod", size=(0.12, 0.01, 0.01)).at(0.22, -0.08, 0)]) as arm:
        await arm.must("pick", target="rod")
        assert arm.where("rod")[2] > 0.04
        await arm.must("place", x=0.22, y=0.05)
        assert arm.where("rod") == pytest.approx((0.22, 0.05, 0.005), abs=0.005)
        assert "shut on nothing" in (await arm.must("gripper", open=False)).summary


async def test_a_thin_thing_is_never_learnt_as_empty_and_shutting_on_nothing_ends_the_doubt(rig):
    for _ in range(2):
        thin = await shut_on(rig, 3)
        assert thin.holding and "calibrate-gripper" in thin.grip_doubt
    assert not (await shut_on(rig, 0.5)).holding
    async with restarted(rig) as later:
        thin = await shut_on(later, 2.2)
        assert thin.holding and not thin.grip_doubt


async def test_a_pick_that_may_have_shut_on_nothing_is_no_success(rig):
    jaw_stops_at(rig, 3)
    async with bench(RealServos(SO101, str(rig.bus.path), rig.bus.calibration)) as arm:
        rig.bus.arm = arm.body.arm
        picked = await arm("pick", x=0.22, y=0)
        assert not picked.ok and "cannot tell" in picked.summary and arm.body.arm.snapshot.holding


async def test_jaws_that_meet_early_are_calibrated_once_and_a_wrong_figure_corrects_itself(rig):
    jaw_stops_at(rig, 12)
    assert "nothing was saved" in (await calibrate(rig)).summary
    with pytest.raises(Refused, match="empty it first"):
        await calibrate(rig)
    await rig.arm.grip(40)
    jaw_stops_at(rig, 3.5)
    assert (await calibrate(rig)).ok and not (await rig.read()).holding
    async with restarted(rig) as later:
        assert not (await later.read()).holding
        assert [(await shut_on(later, at)).holding for at in (3.5, 5.5, 0, 3.5)] == [False, True, False, True]


async def test_the_operator_calibrates_the_gripper_from_the_command_line(tmp_path):
    with VirtualBus(tmp_path / "port", example_calibration(), (0, -90, 90, 0, 0, 20)) as bus:
        bus.servos[5].obstacles = (bus.calibration.ticks(5, 3), inf)
        done = quackd("arm", "calibrate-gripper", "--robot", "lerobot:real", *flags(bus))
        assert "the empty gripper shuts to 3.0" in done.stdout, done.stderr
        async with rigged(RealServos(SO101, str(bus.path), bus.calibration)) as later:
            assert (await later.read()).holding is False


async def test_a_thing_that_gives_is_still_held_and_never_parked_round(rig):
    await rig.parking.set_rest()
    await shut_on(rig, 30)
    sent = len(rig.goals)
    assert (await then(rig, 28.5)).holding
    async with restarted(rig) as later:
        for reading in (28.5, 28, 27.5, 27, 26):
            assert (await then(later, reading)).holding
        assert "no longer be felt" in (await later.read()).summary and not later.goals and len(rig.goals) == sent
        async with restarted(later) as last:
            moved = await last.move(shoulder_pan=10)
            assert moved.after.holding and not moved.after.grip_doubt
            assert moved.after.telemetry.goal[5] == pytest.approx(23.5, abs=0.1)
            await last.parking.finish()
            with pytest.raises(Refused, match="holding"):
                await last.parking.park()
            assert not limp(rig.bus)


async def test_a_thing_that_keeps_giving_in_mid_move_is_followed_but_not_past_what_was_asked(rig):
    jaw_stops_at(rig, 30)
    await rig.arm.grip(22)
    rig.when(lambda goal: jaw_stops_at(rig, 30 - goal[0] / 6), None)
    moved = await rig.move(3, shoulder_pan=40)
    assert moved.after.holding and min(goal[5] for _, goal in rig.goals) == pytest.approx(22, abs=0.3)


@pytest.mark.parametrize("gave_to", [30, 28.5])
@pytest.mark.parametrize("watched", [True, False])
async def test_a_thing_that_falls_out_is_not_held(rig, gave_to, watched):
    await shut_on(rig, 30)
    await then(rig, gave_to)
    if watched:
        assert not (await then(rig, 0)).holding
    async with restarted(rig) as later:
        jaw_stops_at(rig, 0)
        rig.bus.servos[5].position = rig.bus.servos[5][reg.GOAL]
        assert not (await later.read()).holding


@pytest.mark.parametrize("friction", [0, 15])
async def test_a_move_finds_out_that_a_thing_which_could_not_be_felt_has_gone(rig, friction):
    await shut_on(rig, 30)
    rig.bus.servos[5].sag = friction
    for reading in (29, 28, 27.5, 0):
        assert (await then(rig, reading)).holding
    assert not (await rig.move(shoulder_pan=1)).after.holding


async def test_the_file_is_touched_only_by_its_worker_and_a_damaged_one_stops_nothing(rig, monkeypatch, home, caplog):
    (path := home / "store" / f"gripper-{rig.arm.files.key}.json").parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{")
    threads, read = set(), Store.read

    def noted(store):
        if store.path == path:
            threads.add(threading.current_thread().name)
        return read(store)

    monkeypatch.setattr(Store, "read", noted)
    assert not (await shut_on(rig, 0)).holding and (await shut_on(rig, 3)).holding
    assert (await rig.parking.release(supported=True)).ok
    await rig.arm.close()
    assert threads == {"gripper memory_0"} and path.read_text() == "{" and "damaged" in caplog.text
