import json
import math
from itertools import pairwise

import pytest

from quackd_mcp.bodies.arm.backends.mock import MockServos
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.commands.recorded_motion import recorded_steps
from quackd_mcp.bodies.arm.control.saved_poses import Step, library_store
from quackd_mcp.bodies.arm.models.catalogue import SO100, SO101
from quackd_mcp.contract.transcript import TRANSCRIPT
from tests.support.commands import on_asyncio
from tests.support.paths import CENTRE, RADIUS_M, beat, circle, off_circle_m, slowest_m_per_s, traced
from tests.support.sim import AROUND_THE_CUBE, bench, scene, simulated

pytestmark = on_asyncio
HOME, MOCK = (*SO101.home_deg, 30), "lerobot:mock"
WAVE = [{"shoulder_pan": 20}, {"shoulder_pan": -20}]


def save(steps):
    with library_store("lerobot-mujoco").update() as kept:
        kept.motions["show"] = steps


@pytest.mark.parametrize("model", [SO101, SO100], ids=lambda model: model.name)
async def test_a_circle_is_one_motion_that_keeps_to_its_line_and_its_time(model):
    async with simulated([], HOME, model) as arm:
        await arm.must("move_to", x=CENTRE[0] + RADIUS_M, y=CENTRE[1], z=CENTRE[2])
        trace = traced(arm)
        await arm.must("move_to", **circle(), duration_s=4)
        assert trace[-1][0] - trace[0][0] == pytest.approx(4, abs=0.04)
        assert off_circle_m(trace) < 0.005 and slowest_m_per_s(trace) > 0.02


async def test_beats_keep_time_across_the_gaps_between_calls_and_as_a_saved_motion():
    save([Step(joints=(beat(n)["shoulder_pan"], *HOME[1:5]), duration_s=1) for n in range(6)])
    async with simulated([], HOME) as arm:
        for n in range(6):
            await arm.must("move_joints", positions=beat(n), duration_s=1)
            await arm.body.arm.dwell(0.05)
        assert arm.body.now() == pytest.approx(6.08, abs=0.05)
        await arm.body.arm.dwell(1)
        began_s, motions = arm.body.now(), arm.body.arm.motions
        await arm.must("perform", motion="show")
        assert arm.body.now() - began_s == pytest.approx(6, abs=0.04) and arm.body.arm.motions == motions + 1


async def test_a_duration_that_the_servos_cannot_keep_is_owned_up_to():
    async with simulated([], HOME) as arm:
        result = await arm.must("move_joints", positions={"shoulder_pan": 100}, duration_s=1.4)
        assert "not 1.4 s: the servos could not keep up" in result.summary


async def test_a_path_is_refused_whole_for_one_bad_point():
    async with simulated(start=HOME) as arm:
        end = {"x": 0.2, "y": 0, "z": 0.1}
        for via, why in (
            ([[0.2, 0.05, 0.1], [0.9, 0, 0.1]], "point 2 of via, x=0.900, y=0.000, z=0.100, is out of reach"),
            ([[0.2, 0.06, 0.06], [0.23, 0.06, 0.02], [0.23, -0.02, 0.02]], "'cube'"),
            ([[0.2, 0.05]], "via"),
            ([[0.2, 0, 0.1]] * 201, "200"),
        ):
            assert why in (await arm("move_to", **end, via=via)).summary
        low = await arm("move_joints", positions={"shoulder_lift": -30}, via=[{"shoulder_lift": 60}])
        far = await arm("move_joints", positions={"shoulder_pan": 0}, via=[{"shoulder_pan": 500}])
        long = await arm("move_joints", positions={"shoulder_pan": 0}, duration_s=13)
        assert (low.gate, far.gate, long.gate, arm.body.arm.motions) == ("precondition", "params", "params", 0)


async def test_a_blend_that_would_cut_into_an_obstacle_is_not_taken():
    async with bench(MockServos(SO101), MOCK) as arm:
        await arm.must("go_to_pose", pose="home")
        corner, checked, seen = (30, *HOME[1:4], 0), arm.body.arm._check_path, []

        async def only_through_the_corner(poses, now):
            await checked(poses if any(pose[:5] == corner for pose in poses) else [poses[0], (0, 90, 0, 0, 0, 0)], now)

        arm.body.arm._check_path = only_through_the_corner
        arm.body.arm.on_tick(lambda: seen.append(arm.body.arm.snapshot.position[:5]))
        await arm.must("move_joints", positions={"wrist_roll": 30}, via=[{"shoulder_pan": 30}])
        assert min(math.dist(pose, corner) for pose in seen) < 0.05


async def test_a_path_costs_a_step_for_each_12_s_and_must_fit_the_budget_and_the_call():
    task = "---\nduck: 0\nname: t\ndescription: d\nverbs: {allow: [move_joints]}\nbudgets: {max_steps: 6}\n"
    async with bench(MockServos(SO101), MOCK) as arm:
        await arm.must("start_task", duck=f"{task}success: [done]\n---\nWave.")
        await arm.must("assess_task", verdict="feasible", reason="a test")

        def wave(duration_s):
            return arm("move_joints", positions={"shoulder_pan": 0}, via=WAVE, duration_s=duration_s)

        assert "parts of up to 42 s" in (await wave(50)).summary
        assert [(await wave(duration_s)).state.task.steps for duration_s in (12, 24.5)] == [1, 4]
        refused = await wave(25)
        assert (refused.gate, refused.state.task.steps, arm.body.arm.motions) == ("budget", 4, 2)


async def test_a_gripper_named_only_in_via_is_an_effect_and_opens_again_after_it_has_gripped():
    async with simulated(start=(-0.1, -0.3, 27.6, 62.8, 2.8, 45.0)) as arm:
        (verb,) = (verb for verb in arm.body.verbs if verb.name == "move_joints")
        assert "gripper" in verb.does(verb.args(positions={"shoulder_pan": 0}, via=[{"gripper": 0}]))
        result = await arm.must("move_joints", positions={"gripper": 45}, via=[{"gripper": 0}], touch=["red cube"])
        assert result.state.joints["gripper"] == pytest.approx(45, abs=1) and not result.state.holding


async def test_a_move_goes_round_a_thing_unless_it_is_straight_or_may_touch_it():
    async with simulated(start=HOME) as arm:
        await arm.must("move_to", x=0.23, y=0.07, z=0.02)
        across = {"x": 0.25, "y": -0.06, "z": 0.02}
        assert "'cube'" in (await arm("move_to", **across, straight=True)).summary
        assert (await arm("move_to", **across, touch=["teapot"])).gate == "precondition"
        assert "went round" in (await arm.must("move_to", x=0.265, y=-0.065, z=0.02)).summary
        assert arm.where("cube")[:2] == pytest.approx((0.23, 0), abs=0.001)
        await arm.must("move_to", x=0.21, y=0.02, z=0.02, straight=True, touch=["red cube", "blue cube"])
        assert math.dist(arm.where("cube")[:2], (0.23, 0)) > 0.01


async def test_a_run_that_used_via_is_saved_with_its_paths(tmp_path):
    calls = [
        ("move_joints", {"positions": {"shoulder_pan": 0}, "via": WAVE}),
        ("move_to", {"x": CENTRE[0] + RADIUS_M, "y": CENTRE[1], "z": CENTRE[2]}),
        ("move_to", {**circle(), "duration_s": 4}),
    ]
    rows = []
    async with simulated([], HOME) as arm:
        for name, params in calls:
            result = (await arm.must(name, **params)).model_dump(mode="json")
            both = {"t": 0, "name": name, "canonical": name, "params": params, "source": "llm"}
            rows += [{"kind": "verb_start", **both}, {"kind": "verb_end", "outcome": "ok", **both, **result}]
    (tmp_path / TRANSCRIPT).write_text("".join(json.dumps(row) + "\n" for row in rows))
    save(recorded_steps(tmp_path))
    async with bench(SimServos(SO101, [], HOME)) as arm:
        trace = traced(arm)
        await arm.must("perform", motion="show")
    sideways = [tool[1] for _, tool in trace]
    assert min(sideways) < -0.06 and max(sideways) > 0.06
    drawn = [(at_s, tool) for at_s, tool in trace if at_s > trace[-1][0] - 3.5]
    assert off_circle_m(drawn) < 0.006 and sum(math.dist(a[1], b[1]) for a, b in pairwise(drawn)) > 0.2


@pytest.mark.parametrize("in_the_way", [True, False])
async def test_what_a_path_takes_hold_of_is_checked_for_the_rest_of_it(in_the_way):
    low = {"low": {"size": 0.02, "position": (0.18, -0.08)}} if in_the_way else {}
    async with simulated(scene(post={"size": [0.03, 0.03, 0.07], "position": (0.2, 0)}, **low)) as arm:
        await arm.must("pick", target="post")
        await arm.must("move_to", x=0.186, y=0, z=0.054, straight=True)
        await arm.must("gripper", open=True)
        result = await arm("move_joints", positions={"shoulder_pan": 45}, via=[{"gripper": 0}, {"shoulder_lift": -30}])
        assert result.state.holding and result.ok != in_the_way
        if in_the_way:
            assert "'low'" in result.summary and arm.where("low")[:2] == pytest.approx((0.18, -0.08), abs=0.001)
        else:
            assert result.state.joints["shoulder_pan"] == pytest.approx(45, abs=1)


async def test_what_a_path_lets_go_of_is_an_obstacle_to_the_rest_of_it():
    async with simulated(scene(cube={"position": (0.23, 0)}), start=AROUND_THE_CUBE) as arm:
        await arm.must("gripper", open=False)
        result = await arm("move_joints", positions={"elbow_flex": 12, "shoulder_lift": 9}, via=[{"gripper": 45}])
        assert not result.ok and "'cube'" in result.summary and "disturbed" not in result.summary
