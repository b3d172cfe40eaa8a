import json
import sys
from contextlib import asynccontextmanager

import anyio
import pytest

from quackd_mcp.bodies import extras
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.body import ArmBody
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.policy import process, verbs
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.lease import Client
from quackd_mcp.executor.server_state import ServerState
from tests.support.commands import ROOT, on_asyncio
from tests.support.sim import AROUND_THE_CUBE, load_scene

TASK = """---
duck: 3
name: segments
description: Run a policy
verbs: {allow: [manipulate, pick, stop]}
policy: {segment_s: 1, total_s: 8}
success: [It ran.]
---
Run it.
"""


@pytest.fixture
def driven(monkeypatch):
    @asynccontextmanager
    async def start(*cameras, pose=SO101.folded, yes=True, policy="scripted?units=degrees"):
        command = [sys.executable, str(ROOT / "tests/support/scripted_policy.py"), *cameras]
        monkeypatch.setattr(verbs, "checkpoint_command", lambda given: command)
        servos = SimServos(SO101, load_scene(SO101, None, None), pose)
        servos.virtual_time = True
        body = ArmBody(Setup("lerobot:mujoco", "sim", RobotOptions(policy=policy)), servos)
        executor = Executor(ServerState(body, yes=yes))

        async def call(tool, **arguments):
            given = {key: json.dumps(value) if isinstance(value, dict) else value for key, value in arguments.items()}
            return (await executor.call(Client("test", "test"), tool, given)).result

        call.body = body
        try:
            assert (await call("start_task", duck=TASK)).ok
            assert (await call("assess_task", verdict="feasible", reason="a test")).ok
            yield call
        finally:
            await body.close()

    return start


@on_asyncio
async def test_a_segment_keeps_to_the_speed_the_range_and_the_budget(driven):
    async with driven() as call:
        moved = await call("manipulate", instruction={0: 5000})
        assert moved.ok
        assert "does not show that the instruction was carried out" in moved.summary
        assert moved.data["policy_s"] == pytest.approx(1, abs=0.05)
        assert moved.data["actions_cut"] == moved.data["actions"] > 10
        assert 40 < call.body.arm.snapshot.position[0] <= 91
        idle = await call("manipulate", instruction={})
        assert (idle.ok, idle.summary[:20]) == (False, "the arm did not move")
        empty = await call("pick", target={0: 0}, max_s=60)
        assert (empty.ok, empty.summary[:15]) == (False, "nothing is held")
        assert empty.data["policy_s"] < 6
        assert (await call("manipulate", instruction={0: 20})).gate == "budget"


@on_asyncio
async def test_a_policy_cannot_reach_the_table_or_send_nonsense_and_its_faults_pass(driven):
    async with driven(pose=(0, 0, 0, 0, 0, 50)) as call:
        for task, said in (
            ({1: 80}, "the table"),
            ({0: float("nan")}, "finite"),
            ("no script", "JSONDecodeError"),
            ("die", "process ended"),
        ):
            refused = await call("manipulate", instruction=task)
            assert refused.gate == "precondition"
            assert said in refused.summary
        assert call.body.arm.snapshot.position[:5] == pytest.approx((0,) * 5, abs=0.5)
        assert (await call("manipulate", instruction={0: 20})).ok


@on_asyncio
async def test_refused_actions_move_nothing_and_end_the_segment_if_they_go_on(driven):
    async with driven(pose=(0, 0, 0, 0, 0, 50)) as call:
        ended = await call("pick", target={0: 10, "then": {1: 80}})
        assert ended.gate == "failed"
        assert "the table" in ended.summary
        assert ended.data["actions_refused"] > 10
        assert 2 < ended.data["policy_s"] < 3
        assert call.body.arm.snapshot.position[:2] == pytest.approx((10, 0), abs=1)


@on_asyncio
async def test_a_pick_ends_soon_after_the_grip_is_read_back(driven):
    async with driven("wrist", pose=AROUND_THE_CUBE) as call:
        picked = await call("pick", target={5: 0})
        assert picked.ok, picked.summary
        assert picked.state.holding
        assert picked.data["policy_s"] < 3
        assert "held already" in (await call("pick")).summary


@on_asyncio
async def test_stop_is_answered_while_the_policy_never_answers_and_a_hung_one_is_started_again(
    driven, home, monkeypatch
):
    results = []

    async def manipulate(call):
        results.append(await call("manipulate", instruction="hang"))

    async with driven() as call, anyio.create_task_group() as group:
        group.start_soon(manipulate, call)
        while not (home / "thinking").exists():  # noqa: ASYNC110
            await anyio.sleep(0.02)
        assert (await call("stop")).ok
    assert results[0].gate == "stopped"
    async with driven() as call:
        with monkeypatch.context() as impatient:
            impatient.setattr(process, "HUNG_S", 0.1)
            assert "gave no answer in 0.1 s" in (await call("manipulate", instruction="hang")).summary
        assert (await call("manipulate", instruction={0: 20})).ok


@on_asyncio
async def test_a_policy_needs_a_persons_yes_and_the_cameras_that_it_was_trained_with(driven):
    async with driven(yes=False) as call:
        assert [(await call("pick")).gate, (await call("manipulate", instruction="x")).gate] == ["confirm"] * 2
    async with driven("front", "wrist") as call:
        assert "opencv://INDEX?name=wrist" in (await call("manipulate", instruction={})).summary


@on_asyncio
async def test_a_policy_moves_nothing_until_its_units_are_known_and_is_then_converted(driven):
    async with driven(pose=(0, 0, 0, 0, 0, 50), policy="scripted") as call:
        refused = await call("manipulate", instruction={0: 50})
        assert (refused.gate, call.body.arm.motions) == ("precondition", 0)
        assert "?units=normalized" in refused.summary
    async with driven(pose=(0, 0, 0, 0, 70, 50), policy="scripted?units=normalized") as call:
        await call("pick", target={0: 50}, max_s=3)
        # The script repeats the wrist_roll that it is shown, which stays put only if both ways are converted.
        assert call.body.arm.snapshot.position[::4] == pytest.approx((55, 70), abs=1.5)


def test_a_policy_that_cannot_be_found_is_refused_at_the_start(tmp_path, monkeypatch):
    (model := tmp_path / "last" / "pretrained_model").mkdir(parents=True)
    (model / "config.json").touch()
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    for given, said in (
        (tmp_path / "lost", "no such folder"),
        (tmp_path, "no config.json"),
        (model.parent, "has no weights"),
    ):
        with pytest.raises(UsageError, match=said):
            process.checkpoint_command(str(given))
    for file, said in (("adapter_config.json", "has no weights"), ("adapter_model.safetensors", r"\.\[lerobot\]")):
        (model / file).touch()
        with pytest.raises(UsageError, match=said):
            process.checkpoint_command(str(model))
