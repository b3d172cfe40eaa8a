import math

import pytest

from pilot.programs.scripted import ScriptedModel
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.contract.duckfile import bundled_duck
from tests.support.commands import on_asyncio
from tests.support.runs import InMemory, run_task
from tests.support.sim import load_scene, simulated

pytestmark = on_asyncio


async def perform(tmp_path, arm, name):
    task = bundled_duck(name)
    return await run_task(tmp_path / "runs", InMemory(arm.body), ScriptedModel(task), task.text)


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("arm-pick-place", {"cube": ("green_pad", 0.015)}),
        ("arm-stack", {"cube": ("blue_cube", 0.03)}),
        ("arm-sort", {"cube": ("green_pad", 0.015), "blue_cube": ("yellow_pad", 0.015)}),
    ],
)
async def test_a_task_ends_with_each_cube_where_it_belongs_in_one_model_call(tmp_path, name, ends):
    async with simulated(load_scene(SO101, None, seed=7)) as arm:
        run = await perform(tmp_path, arm, name)
        assert run.totals("outcome", "llm_calls") == ("success", 1)
        for cube, (under, above_m) in ends.items():
            x, y, z = arm.where(under)
            assert math.dist(arm.where(cube), (x, y, z + above_m)) < 0.005


@pytest.mark.parametrize(
    ("name", "thing", "goal"),
    [("arm-tidy", "ball", "tray"), ("arm-pen-in-cup", "pen", "cup"), ("arm-push", "crate", "green_pad")],
)
async def test_a_task_with_props_succeeds_in_the_scene_beside_it(tmp_path, name, thing, goal):
    async with simulated(load_scene(SO101, bundled_duck(name).scene, None)) as arm:
        run = await perform(tmp_path, arm, name)
        assert run.totals("outcome", "llm_calls") == ("success", 1)
        there = next(each.box for each in arm.body.arm.servos.physics.world.things if each.name == goal)
        assert there.contains((*arm.where(thing)[:2], there.centre[2]))


async def test_a_task_whose_cube_cannot_be_found_is_declared_a_failure(tmp_path):
    async with simulated([]) as arm:
        run = await perform(tmp_path, arm, "arm-stack")
        assert run.summary["outcome"] == "failure" and "nothing called 'red cube'" in run.summary["reason"]
