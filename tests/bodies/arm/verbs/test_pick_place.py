import math

import pytest

from quackd_mcp.bodies.arm.backends.mock import MockServos
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.planning.targets import ObjectLocator
from tests.benchmarks.bench_manipulation import pick_and_place, stack
from tests.support.commands import call, clear_to_move, on_asyncio, stdio_client
from tests.support.sim import bench, scene, simulated

pytestmark = on_asyncio


def at(arm, when, action):
    """Run `action` once, on the controller's thread, as soon as `when` holds."""
    waiting = [action]
    arm.body.arm.on_tick(lambda: waiting and when() and waiting.pop()())


def throw_away(arm):
    arm.body.arm.servos.physics.data.qpos[6:9] = (0.4, 0.3, 0.015)


async def test_published_tools_alone_pick_carry_and_place_with_no_confirmation():
    async with stdio_client(robot="lerobot:mujoco") as client:
        await clear_to_move(client)
        picked = await call(client, "pick", target="cube")
        assert picked["ok"] and picked["state"]["holding"] and picked["state"]["held"] == "cube"
        assert (await call(client, "move_to", x=0.2, y=0.08, z=0.06))["state"]["holding"]
        placed = await call(client, "place")
        assert placed["ok"] and not placed["state"]["holding"]
        again = await call(client, "pick", target="blue_cube", x=0.2, y=0.1)
        assert again["gate"] == "params" and "not both" in again["summary"]


@pytest.mark.parametrize("trial", [pick_and_place, stack])
@pytest.mark.parametrize("seed", [1, 2, 3])
async def test_a_random_trial_is_done_and_reported_as_done(trial, seed):
    assert await trial(seed) == (True, True)


async def test_other_shapes_are_carried_between_neighbours_that_stay_put():
    things = scene(
        can={"shape": "cylinder", "size": [0.04, 0.04, 0.05], "position": (0.2, -0.12), "mass": 0.08},
        brick={"size": [0.08, 0.02, 0.02], "position": (0.2, 0.13), "yaw": 30},
        wall={"size": [0.16, 0.01, 0.09], "position": (0.24, 0)},
    )
    async with simulated(things) as arm:
        await arm.must("pick", target="can")
        await arm.must("place", x=0.12, y=0.2)
        await arm.must("pick", target="brick")
        await arm.must("place", x=0.2, y=-0.12)
        for name, place in {"can": (0.12, 0.2, 0.025), "brick": (0.2, -0.12, 0.01)}.items():
            assert math.dist(arm.where(name), place) < 0.005
        assert math.dist(arm.where("wall"), (0.24, 0, 0.045)) < 0.0005


async def test_what_cannot_be_done_is_refused_with_the_reason_before_anything_moves():
    things = scene(
        cube={"position": (0.2, 0)},
        crate={"size": 0.08, "position": (0.2, 0.15)},
        coin={"size": [0.02, 0.02, 0.005], "position": (0.2, -0.1)},
        far={"position": (0.6, 0), "colour": "blue"},
        mat={"shape": "pad", "position": (0.1, -0.2), "colour": "green"},
    )
    async with simulated(things) as arm:
        for target, why in {
            "cubee": "did you mean 'cube'?",
            "red": "could be any of cube, crate, coin",
            "crate": "80 by 80 mm, and the gripper takes 10 to 60 mm",
            "coin": "too low to grip",
            "the blue block": "out of reach",
            "mat": "a flat mark",
        }.items():
            refused = await arm("pick", target=target)
            assert refused.gate == "precondition" and why in refused.summary
        assert "nothing is held" in (await arm("place", target="mat")).summary
        assert not arm.body.arm.motions

        await arm.must("pick", x=0.205, y=0.005)
        for verb, arguments, why in [
            ("pick", {"target": "cube"}, "holding something already"),
            ("place", {"target": "cube"}, "is what the gripper holds"),
            ("place", {"x": 0.2, "y": 0.1}, "would hit 'crate'"),
            ("place", {"x": 0.7, "y": 0}, "out of reach"),
            ("move_to", {"x": 0.2, "y": 0, "z": 0.012}, "the held object would hit the table"),
        ]:
            refused = await arm(verb, **arguments)
            assert refused.gate == "precondition" and why in refused.summary and refused.state.holding


async def test_a_stack_is_taken_apart_only_from_the_top():
    async with simulated() as arm:
        await arm.must("pick", target="cube")
        assert "on blue_cube" in (await arm.must("place", x=0.21, y=-0.08)).summary
        assert "cube is on top of it" in (await arm("pick", target="blue_cube")).summary
        assert (await arm.must("pick", x=0.21, y=-0.08)).data["target"] == "cube"
        assert math.dist(arm.where("blue_cube"), (0.21, -0.08, 0.015)) < 0.002


async def test_a_pick_on_nothing_fails_on_the_mock_too():
    async with bench(MockServos(SO101), "lerobot:mock") as arm:
        assert "give x and y" in (await arm("pick", target="cube")).summary
        missed = await arm("pick", x=0.2, y=0)
        assert missed.gate == "failed" and "shut on nothing" in missed.summary


async def test_a_cube_that_is_lost_on_the_way_up_or_across_is_a_failure():
    async with simulated() as arm:
        at(arm, lambda: arm.where("cube")[2] > 0.03, lambda: throw_away(arm))
        lost = await arm("pick", target="cube")
        assert lost.gate == "failed" and "slipped out while rising" in lost.summary
    async with simulated() as arm:
        await arm.must("pick", target="cube")
        at(arm, lambda: arm.where("cube")[1] > 0.02, lambda: throw_away(arm))
        lost = await arm("place", target="green_pad")
        assert lost.gate == "failed" and "slipped out while approaching" in lost.summary


async def test_a_cube_that_falls_off_what_it_was_set_on_is_a_failure():
    things = scene(cube={"position": (0.2, 0)}, ledge={"size": [0.04, 0.04, 0.03], "position": (0.2, 0.1)})
    async with simulated(things) as arm:
        await arm.must("pick", target="cube")
        fell = await arm("place", x=0.228, y=0.1, z=0.055)
        assert fell.gate == "failed" and "came to rest at" in fell.summary


async def test_with_no_eyes_a_position_is_enough_and_the_result_says_what_was_not_seen():
    async with simulated(
        scene(cube={"position": (0.2, -0.1), "yaw": 20}), make_locator=lambda *_: ObjectLocator()
    ) as arm:
        await arm.must("pick", x=0.203, y=-0.102, yaw=20)
        placed = await arm.must("place", x=0.2, y=0.1)
        assert placed.data["seen"] is False and "nothing saw where it came to rest" in placed.summary
        assert math.dist(arm.where("cube"), (0.2, 0.1, 0.015)) < 0.006


async def test_a_stop_ends_a_pick_for_good():
    async with simulated() as arm:
        at(arm, lambda: arm.body.now() > 0.5, arm.body.halt)
        stopped = await arm("pick", target="cube")
        assert not stopped.ok and "stopped" in stopped.summary and arm.body.now() < 0.7
