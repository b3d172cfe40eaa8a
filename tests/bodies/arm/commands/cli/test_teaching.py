"""Teaching and aligning, on the mock and on the real backend over a virtual bus."""

import json
from types import SimpleNamespace

import anyio
import numpy as np
import pytest

from pilot.programs.scripted import ScriptedModel
from quackd_mcp.bodies.arm.backends.mock import MockServos
from quackd_mcp.bodies.arm.backends.real.servos import RealServos
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.bodies.arm.commands.cli import app, teaching
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.planning.alignment import TOUCHES
from quackd_mcp.cli import robots
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.common.tool_schemas import input_schema
from quackd_mcp.contract.duckfile import bundled_duck
from tests.support.arm import PacedBus, flags, limp
from tests.support.commands import call, clear_to_move, on_asyncio, quackd, stdio_client
from tests.support.runs import InMemory, run_task
from tests.support.sim import bench, touching

MOCK = "lerobot:mock"
FOLD = (0, -103, 92, 75, 0, 1)


def put(bus, pose):
    for joint, value in enumerate(pose):
        bus.servos[joint].position = bus.calibration.ticks(joint, value)


def by_hand(monkeypatch, bus, poses):
    """A person who puts the limp arm in each pose in turn and presses Enter, and then walks away."""
    left = list(poses)

    def readline():
        assert limp(bus)
        return left and (put(bus, left.pop(0)) or "\n")

    monkeypatch.setattr("sys.stdin", SimpleNamespace(readline=readline))


@pytest.fixture
def bus(tmp_path):
    """Saved as the robot `arm`."""
    with VirtualBus(tmp_path / "port", example_calibration(), FOLD) as bus:
        _, address, _, calibration = flags(bus)
        robots.add("arm", "lerobot:real", options=RobotOptions(address=address, calibration=calibration))
        yield bus


def on_the_real_arm(tmp_path, pose, work):
    async def run():
        with PacedBus(tmp_path / "paced", example_calibration(), pose) as bus:
            async with bench(RealServos(SO101, str(bus.path), bus.calibration), "lerobot:real") as real:
                bus.arm = real.body.arm
                await work(real)

    anyio.run(run)


def test_a_folded_real_arm_grips_waves_and_parks_but_keeps_wide_of_the_table_until_aligned(bus, tmp_path):
    async def work(real):
        state = (await real.must("report_state")).state
        assert (state.aligned, state.table_margin_m) == (False, 0.03) and "not aligned" in state.reading
        await real.must("gripper", open=True)
        await real.must("gripper", open=False)
        await real.must("move_joints", positions={"shoulder_lift": -30, "elbow_flex": 20}, duration_s=0.2)
        for verb, arguments in [("move_to", {"z": 0.02}), ("pick", {})]:
            refused = await real(verb, x=0.22, y=0, **arguments)
            assert refused.gate == "precondition" and "quackd arm align" in refused.summary
        assert (await real.must("go_to_pose", pose="rest")).state.joints["wrist_flex"] == pytest.approx(75, abs=1)

    app.set_rest(robot="arm")
    on_the_real_arm(tmp_path, FOLD, work)


def test_align_finds_the_table_by_hand_and_narrows_the_margin(bus, tmp_path, monkeypatch, capsys):
    offsets = np.array([2, -4, 3, -4, 5])
    poses = [(0, 0, 0, 0, 2.8) - offsets, *(touching(*touch, -0.01) - offsets for touch in TOUCHES)]
    by_hand(monkeypatch, bus, poses[:3])
    with pytest.raises(QuackdError, match="nothing was saved"):
        teaching.align(robot="arm")
    by_hand(monkeypatch, bus, poses)
    teaching.align(robot="arm")
    assert "The table margin is now 5 mm" in capsys.readouterr().out and limp(bus)

    async def work(real):
        state = (await real.must("report_state")).state
        assert (state.aligned, state.table_margin_m) == (True, 0.005)
        assert "shut on nothing" in (await real("pick", x=0.22, y=0)).summary
        truly = np.radians([*(real.body.arm.snapshot.position[:5] + offsets), 0])
        assert SO101.tool_position(truly) == pytest.approx((0.205, 0, 0.005), abs=0.008)
        assert "the table" in (await real("move_to", x=0.2, y=0, z=-0.02)).summary

    on_the_real_arm(tmp_path, (0, -10, 20, 70, 0, 40), work)


def test_a_pose_taught_by_hand_may_be_entered_inside_the_margin_and_a_typed_one_may_not(bus, tmp_path, monkeypatch):
    low = tuple(touching(0.22, 0, 90, 0.01).tolist())
    by_hand(monkeypatch, bus, [low])
    teaching.save_pose("tray", by_hand=True, robot="arm")
    teaching.save_pose("typed", at=(10, *low[1:]), robot="arm")

    async def work(real):
        assert "within 30 mm of the table" in (await real("go_to_pose", pose="typed")).summary
        assert (await real.must("go_to_pose", pose="tray")).state.tool["z"] == pytest.approx(0.016, abs=0.002)

    on_the_real_arm(tmp_path, (0, -20, 20, 70, 0, 0), work)


@on_asyncio
async def test_a_pose_and_a_recorded_run_become_choices(tmp_path):
    task = bundled_duck("arm-wave")
    await run_task(tmp_path / "runs", InMemory(), ScriptedModel(task), task.text)
    (run,) = (tmp_path / "runs").iterdir()
    await anyio.to_thread.run_sync(lambda: teaching.save_motion("wave", run, last=3, robot=MOCK))
    await anyio.to_thread.run_sync(lambda: teaching.save_pose("up", at=(10, -20, -40, 0, 30), robot=MOCK))

    async with bench(MockServos(SO101), MOCK) as mock:
        schemas = {verb.name: input_schema(verb.args)["properties"] for verb in mock.body.verbs}
        assert schemas["go_to_pose"] == {"pose": {"type": "string", "enum": ["home", "up"]}}
        assert schemas["perform"] == {"motion": {"type": "string", "enum": ["wave"]}}
        assert (await mock.must("go_to_pose", pose="up")).state.joints["wrist_roll"] == 30
        assert "did you mean 'wave'" in (await mock("perform", motion="wav")).summary
        assert list((await mock.must("perform", motion="wave")).state.joints.values()) == [-25, -30, -20, -20, 0, 100]

        # Only its second step reaches the box, and that refuses all of it.
        await mock.body.commands["keep-out"].run(
            {"name": "lamp", "corner": (0, -0.06, 0.3), "opposite": (0.3, -0.3, 0.6)}
        )
        refused = await mock("perform", motion="wave")
        assert "'lamp'" in refused.summary and refused.state.joints["shoulder_pan"] == -25


@on_asyncio
async def test_a_box_from_the_command_line_binds_a_running_server():
    async with stdio_client() as client:
        await clear_to_move(client)
        added = quackd("arm", "keep-out", "add", "laptop", "--from", 0.1, -0.1, 0, "--to", 0.4, -0.4, 0.25)
        assert "laptop: x 0.1 to 0.4, y -0.4 to -0.1, z 0 to 0.25" in added.stdout
        refused = await call(client, "move_joints", positions={"shoulder_pan": 60})
        assert refused["gate"] == "precondition" and "the keep-out box 'laptop'" in refused["summary"]
        await anyio.to_thread.run_sync(teaching.remove_box, "laptop")
        assert (await call(client, "move_joints", positions={"shoulder_pan": 60}))["ok"]


def test_a_box_follows_its_arm_to_another_name_and_no_other_robot(bus, capsys):
    teaching.add_box("vase", corner=(0.1, 0.1, 0), opposite=(0.2, 0.2, 0.3), robot="arm")
    _, address, _, calibration = flags(bus)
    capsys.readouterr()
    teaching.list_boxes(robot="lerobot:real", options=RobotOptions(address=address, calibration=calibration))
    teaching.list_boxes(robot=MOCK)
    assert capsys.readouterr().out == "vase: x 0.1 to 0.2, y 0.1 to 0.2, z 0 to 0.3\nNo keep-out box is set.\n"


def test_mistakes_are_named_and_save_nothing(tmp_path, capsys):
    def transcript(*rows):
        (tmp_path / "transcript.jsonl").write_text("\n".join(map(json.dumps, rows)) + '\n{"kind": "cut sh')
        return tmp_path

    def ran(name, **params):
        return {"kind": "verb_start", "params": params}, {"kind": "verb_end", "name": name, "ok": True, "state": {}}

    for command, arguments, options, complaint in [
        (teaching.save_pose, ["home"], {}, "home is built in"),
        (teaching.save_pose, ["My Pose"], {}, "lower-case"),
        (teaching.save_pose, ["far"], {"at": (0, 0, 0, 0, 500)}, "wrist_roll 500 is outside"),
        (teaching.save_pose, ["tray"], {"by_hand": True}, "simulated"),
        (teaching.remove_pose, ["tray"], {}, "no saved pose is called 'tray'"),
        (teaching.add_box, ["mm"], {"corner": (100, 0, 0), "opposite": (200, 50, 50)}, "metres"),
        (teaching.add_box, ["flat"], {"corner": (0, 0, 0), "opposite": (1, 1, 0)}, "the same z"),
        (teaching.save_motion, ["m", transcript(*ran("gripper"), *ran("pick"))], {}, "move 2 is a pick"),
        (teaching.save_motion, ["m", tmp_path], {"first": 3}, "numbered 1 to 2"),
    ]:
        with pytest.raises(QuackdError, match=complaint):
            command(*arguments, robot=MOCK, **options)
    with pytest.raises(UsageError, match=r"transcript\.jsonl:2: not a row"):
        teaching.save_motion("m", transcript(*ran("move_joints")), robot=MOCK)
    teaching.list_poses(robot=MOCK)
    teaching.list_motions(robot=MOCK)
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == ["home", "No motion is saved."]
