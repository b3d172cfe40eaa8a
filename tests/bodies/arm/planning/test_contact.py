"""Loose things as obstacles, judged by where the simulator has them afterwards."""

import math
from dataclasses import replace

from quackd_mcp.bodies.arm.planning.targets import ObjectLocator, Target
from quackd_mcp.common.geometry import between
from tests.bodies.arm.perception.test_locator import calibrate_exactly
from tests.support.commands import on_asyncio
from tests.support.sight import by_camera
from tests.support.sim import AROUND_THE_CUBE, scene, simulated

pytestmark = on_asyncio

LEFT, RIGHT = {"x": 0.2, "y": 0.13, "z": 0.04}, {"x": 0.2, "y": -0.13, "z": 0.04}
TOWER = {"size": [0.03, 0.03, 0.12], "position": (0.22, 0)}
WALL = {"size": [0.03, 0.01, 0.04], "position": (0.22, -0.09)}


def stands(arm):
    return math.dist(arm.where("tower"), (0.22, 0, 0.06)) < 0.0002


async def test_moves_poses_and_parking_go_round_a_tower_and_a_straight_move_is_refused():
    async with simulated(scene(tower=TOWER), start=(-45, -30, 20, 60, 0, 0)) as arm:
        await arm.must("move_to", **LEFT)
        await arm.body.parking.set_rest()
        for verb, arguments in [
            ("move_to", RIGHT | {"straight": True}),
            ("move_joints", {"positions": {"shoulder_pan": 40}}),
        ]:
            refused = await arm(verb, **arguments)
            assert refused.gate == "precondition" and "'tower'" in refused.summary and "touch" in refused.summary
        assert "disturbed" not in (await arm.must("move_to", **RIGHT)).data
        await arm.must("go_to_pose", pose="home")
        await arm.must("move_to", **RIGHT)
        assert stands(arm)
        arm.body.setup.interlock.motion_allowed = True
        assert (await arm.body.finish()).startswith("parked") and stands(arm)


async def test_a_thing_that_may_be_touched_is_named_when_it_moves():
    async with simulated(scene(tower=TOWER), start=(-45, -30, 20, 60, 0, 0)) as arm:
        await arm.must("move_to", **LEFT)
        swept = await arm.must("move_joints", positions={"shoulder_pan": 40}, touch=["tower"])
        assert swept.data["disturbed"] == ["tower"] and "disturbed tower by" in swept.summary and not stands(arm)


async def test_a_thing_is_gripped_lifted_set_down_and_left_by_plain_moves():
    async with simulated(start=AROUND_THE_CUBE) as arm:
        assert (await arm.must("gripper", open=False)).state.held == "cube"
        await arm.must("move_joints", positions={"shoulder_lift": -15})
        await arm.must("move_to", x=0.2, y=0.08, z=0.02, pitch=90)
        await arm.must("gripper", open=True)
        await arm.body.arm.dwell(0.3)
        lies = arm.where("cube")
        assert "disturbed" not in (await arm.must("go_to_pose", pose="home")).summary
        assert math.dist(arm.where("cube"), lies) < 0.001 and lies[1] > 0.06


async def test_an_unclear_thing_is_an_obstacle_and_no_target_and_never_traps_the_arm():
    blob = Target("thing 1", between((0.2, -0.03, 0), (0.3, 0.03, 0.1)), "a test", unclear=True)
    over_the_arm = replace(blob, name="thing 2", box=between((0, -0.05, 0.08), (0.1, 0.05, 0.2)))

    class Glimpse(ObjectLocator):
        def last_seen(self):
            return [blob, over_the_arm]

        async def survey(self):
            return self.last_seen()

    async with simulated([], start=(-45, -30, 20, 60, 0, 0), make_locator=lambda *_: Glimpse()) as arm:
        await arm.must("move_to", **LEFT)
        assert "'thing 1'" in (await arm("move_joints", positions={"shoulder_pan": 40})).summary
        assert "not seen clearly" in (await arm("pick", target="thing 1")).summary


async def test_a_thing_that_was_let_go_unseen_is_an_obstacle_where_it_fell_and_no_longer_where_it_lay():
    async with by_camera(scene(cube={"position": (0.22, -0.08)})) as arm:
        await arm.body.arm.read()
        calibrate_exactly(arm)
        await arm.must("pick", target="red")
        await arm.must("move_to", x=0.22, y=0.08, z=0.03)
        await arm.must("place")
        await arm.must("move_to", x=0.22, y=-0.08, z=0.02)
        x, y, _ = arm.where("cube")
        assert (await arm("move_to", x=x, y=y, z=0.02)).gate == "precondition"


async def test_a_look_does_not_forget_a_thing_that_was_let_go_under_the_hand_and_a_refusal_says_how_to():
    async with by_camera(scene(cube={"position": (0.22, -0.08)})) as arm:
        await arm.body.arm.read()
        calibrate_exactly(arm)
        await arm.must("pick", target="red")
        await arm.must("move_to", x=0.22, y=0.08, z=0.02)
        await arm.must("place")
        await arm.must("locate")
        await arm.must("move_to", x=0.2, y=-0.12, z=0.1)
        x, y, _ = arm.where("cube")
        refused = await arm("move_to", x=x, y=y, z=0.02)
        assert refused.gate == "precondition" and "call locate" in refused.summary
        assert math.dist((await arm.must("locate", target="red")).data["position"].values(), arm.where("cube")) < 0.005
        await take_away(arm)
        await arm.must("locate")
        await arm.must("move_to", x=x, y=y, z=0.02)


async def test_a_place_fails_if_the_camera_sees_the_spot_bare():
    async with by_camera(scene(cube={"position": (0.22, -0.08)})) as arm:
        await arm.body.arm.read()
        calibrate_exactly(arm)
        await arm.must("pick", target="red")
        recheck = arm.body.locator.recheck

        async def rolled_off(expected):
            await take_away(arm)
            return await recheck(expected)

        arm.body.locator.recheck = rolled_off
        result = await arm("place", x=0.22, y=0.08)
        assert result.gate == "failed" and "only the table" in result.summary


async def take_away(arm):
    """The scene's first thing goes far out of the picture."""
    await arm.body.arm.on_thread(lambda: arm.body.arm.servos.physics.data.qpos.put([6, 7], [1.5, 1.5]))
    await arm.body.arm.dwell(0.1)


async def test_what_lies_on_the_held_thing_is_checked_with_it():
    things = scene(cube={"position": (0.23, 0)}, rod={"size": [0.01, 0.12, 0.006], "position": (0.15, 0.15)}, wall=WALL)
    things[1] = replace(things[1], box=between((0.225, -0.06, 0.03), (0.235, 0.06, 0.036)))
    async with simulated(things, start=AROUND_THE_CUBE) as arm:
        assert (await arm.must("gripper", open=False)).state.held == "cube"
        result = await arm("move_joints", positions={"shoulder_pan": 12})
        assert result.gate == "precondition" and "held object" in result.summary and "'wall'" in result.summary
