"""What the operator saves binds whole and at once, and never holds up a stop."""

import os
import sys
import threading

import anyio
import pytest
from filelock import FileLock

from quackd_mcp.bodies.arm.backends.mock import MockServos
from quackd_mcp.bodies.arm.backends.real.servos import RealServos
from quackd_mcp.bodies.arm.backends.virtual.bus import example_calibration
from quackd_mcp.bodies.arm.control.joint_mapping import profile_store
from quackd_mcp.bodies.arm.control.saved_poses import KEEP_OUTS, KeepOut, SavedPose, Step, library_store
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.planning import collision, grasps
from quackd_mcp.common.store import Store
from tests.support.arm import PacedBus
from tests.support.commands import on_asyncio
from tests.support.sim import bench, load_scene, simulated

pytestmark = on_asyncio

MOCK, KEY = "lerobot:mock", "lerobot-mock"
BOX = {"name": "far", "corner": (1, 1, 1), "opposite": (2, 2, 2)}


def pan(degrees):
    return degrees, -20, -40, 0, 0


def save_motion(*steps):
    with library_store(KEY).update() as kept:
        kept.motions["wave"] = [Step(joints=pan(degrees), duration_s=seconds) for degrees, seconds in steps]


def pans(arm):
    """Every reading of shoulder_pan from now on."""
    seen = []
    arm.body.arm.on_tick(lambda: seen.append(arm.body.arm.snapshot.position[0]))
    return seen


@pytest.mark.parametrize(
    ("store", "command", "arguments"),
    [
        (KEEP_OUTS, "keep-out", BOX),
        (profile_store(KEY), "set-rest", {}),
        (library_store(KEY), "save-pose", {"name": "here"}),
    ],
)
async def test_stop_is_answered_while_a_command_waits_for_a_lock(store, command, arguments):
    store.path.parent.mkdir(parents=True)
    async with bench(MockServos(SO101), MOCK) as arm, anyio.create_task_group() as group:
        with FileLock(store.path.with_name(f".{store.path.name}.lock")):
            group.start_soon(arm.body.commands[command].run, arguments)
            await anyio.wait_all_tasks_blocked()
            for _ in range(20):
                await arm.must("stop")
            assert not store.path.exists()
    assert store.path.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a named pipe")
async def test_stop_and_release_are_answered_while_a_read_of_the_disk_hangs():
    async with bench(MockServos(SO101), MOCK) as arm:
        KEEP_OUTS.path.parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(KEEP_OUTS.path)
        try:
            await arm.must("stop")
            assert (await arm.body.commands["release"].run({"supported": True})).ok
        finally:
            KEEP_OUTS.path.write_text("")
            KEEP_OUTS.path.unlink()


async def test_no_file_is_read_and_no_path_is_checked_on_the_loop_and_a_pick_is_planned_once(monkeypatch):
    calls = []

    def watch(owner, name):
        usual = getattr(owner, name)

        def watched(*arguments, **named):
            calls.append((name, threading.current_thread() is threading.main_thread()))
            return usual(*arguments, **named)

        monkeypatch.setattr(owner, name, watched)

    async with simulated() as arm:
        for owner, name in (Store, "read"), (collision, "_checker"), (grasps, "plan_pick"):
            watch(owner, name)
        for command, arguments in ("keep-out", BOX), ("set-rest", {}), ("save-pose", {"name": "here"}):
            assert (await arm.body.commands[command].run(arguments)).ok
        await arm.must("move_joints", positions={"shoulder_pan": 5})
        await arm.must("pick", target="cube")
        await arm.must("move_to", x=0.23, y=0, z=0.05)
        await arm.must("place")
        await arm.must("go_to_pose", pose="home")
    assert set(calls) == {("read", False), ("_checker", False), ("plan_pick", False)}
    assert calls.count(("plan_pick", False)) == 1


async def test_what_is_held_is_checked_on_the_way_into_a_pose_that_was_taught_without_it(tmp_path):
    scene = tmp_path / "scene.yaml"
    scene.write_text("objects: [{name: post, size: [0.025, 0.025, 0.07], position: [0.22, 0], yaw: 0}]")
    async with simulated(load_scene(SO101, scene, None)) as arm:
        await arm.must("move_to", x=0.2, y=0.12, z=0.015)
        low = arm.body.arm.snapshot.position[:5]
    with library_store("lerobot-mujoco").update() as kept:
        kept.poses["low"], kept.motions["dip"] = SavedPose(joints=low, proven=True), [Step(joints=low)]
    with profile_store("lerobot-mujoco").update() as profile:
        profile.rest = low

    async with simulated(load_scene(SO101, scene, None)) as arm:
        await arm.must("pick", target="post")
        lifted = arm.where("post")
        for verb, arguments in (
            ("go_to_pose", {"pose": "low"}),
            ("go_to_pose", {"pose": "rest"}),
            ("perform", {"motion": "dip"}),
        ):
            assert "the held object would hit the table" in (await arm(verb, **arguments)).summary
        assert arm.where("post") == pytest.approx(lifted, abs=0.001)


async def test_an_alignment_from_another_process_binds_whole(tmp_path):
    with PacedBus(tmp_path / "port", example_calibration(), (0, -10, 20, 70, 0, 40)) as bus:
        async with bench(RealServos(SO101, str(bus.path), bus.calibration), "lerobot:real") as arm:
            bus.arm, store = arm.body.arm, profile_store(arm.body.arm.files.key)
            before = (await arm.must("report_state")).state
            with store.update() as profile:
                profile.sign, profile.offset_deg, profile.table_m = (-1, 1, 1, 1, 1), (0, 4, 0, 0, 10), 0
            after = (await arm.must("report_state")).state
            assert after.table_margin_m == 0.005 and after.tool["z"] < before.tool["z"] - 0.005
            assert "-167.2 to 152.7" in (await arm("move_joints", positions={"wrist_roll": 160})).summary
            await arm.must("move_joints", positions={"wrist_roll": -165}, duration_s=0.2)
            assert (await arm.must("move_to", x=0.2, y=0.05, z=0.06)).state.joints["shoulder_pan"] > 10


async def test_a_replaced_removed_or_new_name_binds_a_running_server():
    save_motion((10, 0))
    with library_store(KEY).update() as kept:
        kept.poses["up"] = SavedPose(joints=pan(10), proven=False)
    async with bench(MockServos(SO101), MOCK) as arm:
        save_motion((20, 0))
        with library_store(KEY).update() as kept:
            kept.poses = {"up": SavedPose(joints=pan(30), proven=False)}
        with profile_store(KEY).update() as profile:
            profile.rest = pan(40)
        assert (await arm.must("perform", motion="wave")).state.joints["shoulder_pan"] == 20
        assert (await arm.must("go_to_pose", pose="up")).state.joints["shoulder_pan"] == 30
        assert (await arm.must("go_to_pose", pose="rest")).state.joints["shoulder_pan"] == 40
        library_store(KEY).path.unlink()
        assert "no pose is called 'up'" in (await arm("go_to_pose", pose="up")).summary
        assert "no saved motion is called 'wave'" in (await arm("perform", motion="wave")).summary


@pytest.mark.parametrize("binds", [True, False])
async def test_a_change_during_a_motion_ends_it_unless_it_is_only_a_new_name(binds):
    save_motion((2, 0), (4, 0.2), (30, 0.8))
    done = []

    def change():
        if not done and arm.body.arm.snapshot.position[0] > 4:
            done.append(True)
            with KEEP_OUTS.update() as boxes, library_store(KEY).update() as kept:
                boxes.boxes = [KeepOut(name="far", low=(1, 1, 1), high=(2, 2, 2), robot=KEY, arm=KEY)] * binds
                kept.poses["new"] = SavedPose(joints=pan(0), proven=False)

    async with bench(MockServos(SO101), MOCK) as arm:
        arm.body.arm.on_tick(change)
        arm.body.arm.servos.virtual_time = False
        result = await arm("perform", motion="wave")
    assert result.ok == (result.state.joints["shoulder_pan"] == 30) == (not binds)
    assert binds == ("step 3 of 3 of wave: the operator has just changed" in result.summary)


@pytest.mark.parametrize(
    ("name", "moves"), [("keep-out", False), (f"arm-{KEY}", False), (f"poses-{KEY}", True), (f"camera-{KEY}", True)]
)
async def test_damaged_safety_data_refuses_motion_until_it_is_mended(home, name, moves):
    (home / "store").mkdir(parents=True)
    (path := home / "store" / f"{name}.json").write_text('{"version": 1, "data": {"Boxes": []}}')
    async with bench(MockServos(SO101), MOCK) as arm:
        result = await arm("move_joints", positions={"shoulder_pan": 10})
        assert result.ok == bool(arm.body.arm.motions) == moves
        assert "Boxes: unknown key" in (result.state.warnings[0] if moves else result.summary)
        await arm.must("stop")
        path.unlink()
        assert not (await arm.must("move_joints", positions={"shoulder_pan": 20})).state.warnings


@pytest.mark.parametrize("between", ["nothing", "a call", "a hand", "a new motion"])
async def test_a_minute_long_motion_continues_unless_something_came_between(between):
    steps = [(10 * n, 12) for n in range(6)]
    save_motion(*steps)
    async with bench(servos := MockServos(SO101), MOCK) as arm:
        paused = await arm("perform", motion="wave")
        assert not paused.ok and "to continue from step 4" in paused.summary and arm.body.now() < 45
        if between == "a call":
            await arm.must("move_joints", positions={"wrist_roll": 1})
        elif between == "a hand":
            await arm.body.arm.on_thread(lambda: servos.write((*pan(50), 100), ()))
            await arm.body.arm.read(afresh=True)
        elif between == "a new motion":
            save_motion(*steps[:5])
        seen = pans(arm)
        again = await arm("perform", motion="wave")
    if between == "nothing":
        assert (
            again.ok
            and "continuing from step 4" in again.summary
            and (min(seen), seen[-1]) == pytest.approx((20, 50), abs=0.1)
        )
    else:
        assert min(seen) == pytest.approx(0, abs=0.1)


async def test_a_step_that_no_call_could_finish_is_refused_before_any_motion():
    save_motion((10, 0), (20, 60))
    async with bench(MockServos(SO101), MOCK) as arm:
        refused = await arm("perform", motion="wave")
        assert "step 2 of wave takes 60 s" in refused.summary and not arm.body.arm.motions
