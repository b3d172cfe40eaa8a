"""Where `place` puts things, judged by the simulator."""

import math
import re

import pytest

from quackd_mcp.bodies.arm.backends.sim.scene import read_scene
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.models.catalogue import SO100, SO101
from tests.benchmarks.bench_placing import PEN, carried, lies, pen_into_a_cup
from tests.support.commands import on_asyncio
from tests.support.sim import bench, scene, simulated

pytestmark = on_asyncio

TWO = {"a": {"position": (0.2, -0.06)}, "b": {"position": (0.2, -0.13)}}


@pytest.mark.parametrize(("shape", "size", "floor_m"), [("tray", [0.1, 0.1, 0.015], 0.003), ("pad", 0.12, 0)])
async def test_a_second_thing_goes_beside_the_first(shape, size, floor_m):
    async with simulated(scene(goal={"shape": shape, "size": size, "position": (0.21, 0.09)}, **TWO)) as arm:
        for name in TWO:
            await arm.must("pick", target=name)
            placed = await arm.must("place", target="goal")
            assert placed.data["on"] == "goal" and "disturbed" not in placed.data
        for name in TWO:
            x, y, z = arm.where(name)
            assert max(abs(x - 0.21), abs(y - 0.09)) < 0.05 and z == pytest.approx(floor_m + 0.015, abs=0.001)


@pytest.mark.parametrize("model", [SO101, SO100])
async def test_a_pen_that_lies_flat_is_stood_in_a_cup(model):
    assert await pen_into_a_cup(1, model) == (True, True)


async def test_a_cube_is_dropped_into_a_cup_that_the_hand_does_not_fit():
    async with simulated(scene(cup={"shape": "cup", "size": 0.06, "position": (0.22, 0.1)}, **TWO)) as arm:
        assert await carried(arm, "a", "cup")
        assert math.dist(arm.where("a"), (0.22, 0.1, 0.018)) < 0.015


async def test_a_refusal_names_a_spot_that_works_and_yaw_turns_the_thing():
    pad = {"shape": "pad", "size": 0.04, "position": (0.2, -0.13)}
    async with simulated(scene(pen=PEN | {"position": (0.22, 0.05), "yaw": 70}, b=TWO["b"], pad=pad)) as arm:
        await arm.must("pick", target="pen")
        full = await arm("place", target="pad")
        assert full.gate == "precondition" and "which has b on it" in full.summary and "nearest spot" in full.summary
        far = await arm("place", x=0.6, y=0.1, yaw=-30)
        x, y = map(float, re.search(r"nearest spot that works is x=(\S+), y=(\S+),", far.summary).groups())
        assert far.gate == "precondition" and x > 0.27
        await arm.must("place", x=x, y=y, yaw=-30)
        assert math.dist(arm.where("pen")[:2], (x, y)) < 0.01
        assert math.remainder(math.degrees(lies(arm, "pen").frame.yaw) + 30, 180) == pytest.approx(0, abs=5)


async def test_the_table_as_a_target_is_the_nearest_spot_off_every_mark():
    async with simulated(scene(pad={"shape": "pad", "size": 0.06, "position": (0.2, -0.06)}, **TWO)) as arm:
        await arm.must("pick", target="a")
        assert (await arm.must("place", target="the table")).data["on"] == "table"
        assert 0.045 < math.dist(arm.where("a")[:2], (0.2, -0.06)) < 0.065


async def test_a_cube_that_starts_in_a_level_hand_can_be_set_down(tmp_path):
    (path := tmp_path / "scene.yaml").write_text("start: {pose: [0, -30, 20, 20, 0], holding: a}\nobjects: [{name: a}]")
    async with bench(SimServos(SO101, *read_scene(SO101, path, None))) as arm:
        await arm.must("place", x=0.22, y=0)
        assert math.dist(arm.where("a"), (0.22, 0, 0.015)) < 0.005


async def test_a_named_spot_is_a_target():
    async with simulated() as arm:
        spot = (await arm.must("locate", pixel=[420, 290], name="corner")).data["position"]
        assert await carried(arm, "cube", "corner")
        assert math.dist(arm.where("cube")[:2], (spot["x"], spot["y"])) < 0.01


async def test_a_tray_that_is_taken_away_meanwhile_is_no_success():
    async with simulated(scene(tray={"shape": "tray", "position": (0.21, 0.1)}, **TWO)) as arm:
        await arm.must("pick", target="a")
        physics, began_s = arm.body.arm.servos.physics, arm.body.now()
        arm.body.arm.on_tick(lambda: 0.1 < arm.body.now() - began_s < 0.2 and physics.put("tray", (0.5, 0, 0.008), 0))
        missed = await arm("place", target="tray")
        assert missed.gate == "failed" and "not in tray" in missed.summary and missed.data["on"] == "table"
