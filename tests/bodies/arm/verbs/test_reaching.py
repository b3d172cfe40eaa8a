import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quackd_mcp.bodies.arm.backends.mock import MockServos
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.planning.kinematics import InverseKinematics, pitch_of
from quackd_mcp.bodies.seam import Refused
from tests.support.commands import on_asyncio
from tests.support.sim import bench


@pytest.fixture
async def arm():
    async with bench(MockServos(SO101), "lerobot:mock") as arm:
        yield arm


def tool(result):
    return tuple(result.state.tool[axis] for axis in "xyz")


def track(arm):
    places, scene = [], arm.body.scene
    arm.body.arm.on_tick(lambda: places.append(SO101.tool_position(scene.angles(arm.body.arm.snapshot.position))))
    return places


@given(st.tuples(*(st.floats(low + 0.01, high - 0.01) for low, high in SO101.travel)))
def test_inverse_kinematics_finds_every_pose_again(degrees):
    pose = np.radians(degrees)
    reach, place = InverseKinematics(SO101, np.radians(SO101.travel), *pose[4:], SO101.tool), SO101.tool_position(pose)
    found = [each for back in (False, True) for each in reach.solutions(place, [pitch_of(pose)], back)]
    assert any(np.allclose(each, pose, atol=1e-4) for each in found)
    assert all(math.dist(SO101.tool_position(each), place) < 1e-7 for each in found)


async def test_move_to_reaches_a_position_with_the_pitch_and_roll_asked_for(arm):
    down = await arm.must("move_to", x=0.2, y=0.08, z=0.06)
    assert down.state.tool == {"x": 0.2, "y": 0.08, "z": 0.06, "pitch": 90}
    assert "tool at x=0.200, y=0.080, z=0.060" in down.state.reading
    level = await arm.must("move_to", x=0.3, y=-0.1, z=0.2, pitch=0, roll=45)
    assert level.state.tool == {"x": 0.3, "y": -0.1, "z": 0.2, "pitch": 0}
    assert (level.state.joints["wrist_roll"], level.state.joints["gripper"]) == (45, 100)
    assert "-157.2 to 162.7" in (await arm("move_to", x=0.3, y=0, z=0.2, roll=170)).summary


@pytest.mark.parametrize(("straight", "within_m"), [(True, (0, 0.0003)), (False, (0.02, 1))])
async def test_only_a_straight_move_keeps_to_the_line(arm, straight, within_m):
    await arm.must("move_to", x=0.2, y=0.15, z=0.05)
    places = track(arm)
    await arm.must("move_to", x=0.2, y=-0.15, z=0.05, straight=straight)
    assert within_m[0] <= max(math.hypot(x - 0.2, z - 0.05) for x, _, z in places) <= within_m[1]


@on_asyncio
@pytest.mark.parametrize(
    ("goal", "at_most_m"),
    [
        ({"x": 1, "y": 0, "z": 0.1}, 0.521),
        ({"x": 0.5, "y": -0.5, "z": 0.9}, 0.609),
        ({"x": 0.2, "y": 0, "z": -0.1}, 0.112),
        ({"x": 0, "y": 0, "z": 0.05}, 0.12),
        ({"x": 0.2, "y": 0, "z": 0.2, "pitch": 90}, 0.111),
    ],
)
async def test_an_unreachable_target_is_refused_with_a_near_one_that_works(arm, goal, at_most_m):
    refused = await arm("move_to", **goal)
    assert refused.gate == "precondition" and not arm.body.arm.motions
    instead = tuple(
        map(float, re.search(r"nearest reachable position is x=(.+), y=(.+), z=(.+)", refused.summary).groups())
    )
    assert math.dist(instead, [goal[axis] for axis in "xyz"]) <= at_most_m
    reached = await arm.must("move_to", **goal | dict(zip("xyz", instead, strict=True)))
    assert math.dist(tool(reached), instead) <= 0.0015


async def test_a_keep_out_box_binds_every_verb_at_once_and_a_named_pose_goes_round_it(arm):
    commands = arm.body.commands
    await arm.must("move_to", x=0.2, y=0.15, z=0.03)
    await commands["keep-out"].run({"name": "mug", "corner": (0.3, 0.02, 0.06), "opposite": (0.15, -0.02, 0)})
    for verb, arguments in [
        ("move_joints", {"positions": {"shoulder_pan": 40}}),
        ("move_to", {"x": 0.2, "y": -0.15, "z": 0.03, "straight": True}),
        ("move_to", {"x": 0.2, "y": 0, "z": 0.03}),
    ]:
        refused = await arm(verb, **arguments)
        assert refused.gate == "precondition"
        assert re.match("the (gripper|jaw) would hit the keep-out box 'mug'", refused.summary)

    across = (43, *arm.body.arm.snapshot.position[1:5])
    with arm.body.arm.files.profile.update() as profile:
        profile.rest = across
    places = track(arm)
    arm.body.setup.interlock.motion_allowed = True
    assert (await commands["park"].run({})).ok
    assert min(z for _, y, z in places if abs(y) < 0.03) > 0.07


async def test_a_policys_step_and_the_jaw_alone_are_checked_too(arm):
    await arm.must("gripper", open=False)
    await arm.must("move_to", x=0.38, y=0, z=0.045, pitch=10, roll=160)
    refused = await arm("gripper", open=True)
    assert (refused.gate, refused.state.joints["gripper"]) == ("precondition", 0)
    assert "the jaw would hit the table" in refused.summary
    with pytest.raises(Refused, match="would hit the table"):
        await arm.body.arm.step((0, 90, 0, 0, 160, 0), 0.03)


async def test_a_damaged_store_of_keep_out_boxes_stops_all_motion(arm, home):
    (home / "store").mkdir(parents=True, exist_ok=True)
    (home / "store" / "keep-out.json").write_text("{")
    refused = await arm("move_joints", positions={"shoulder_pan": 10})
    assert "keep-out.json is damaged" in refused.summary and not arm.body.arm.motions
