import math

import pytest

from quackd_mcp.bodies.arm.models.catalogue import SO100, SO101
from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.contract.verbs import ARM_MOTION, GRIP
from tests.benchmarks.bench_placing import push_onto_a_pad
from tests.bodies.arm.perception.test_locator import calibrate_exactly
from tests.support.commands import on_asyncio
from tests.support.sight import by_camera
from tests.support.sim import scene, simulated

pytestmark = on_asyncio


@pytest.mark.parametrize("model", [SO101, SO100])
async def test_a_cube_is_pushed_onto_a_pad(model):
    assert await push_onto_a_pad(2, model) == (True, True)


async def test_a_thing_too_wide_to_grip_is_pushed_to_a_position_and_one_that_stays_is_a_failure():
    things = scene(
        tin={"shape": "cylinder", "size": [0.07, 0.07, 0.03], "position": (0.22, -0.1)},
        cube={"position": (0.2, 0.12)},
    )
    async with simulated(things) as arm:
        pushed = await arm.must("push", target="tin", x=0.24, y=0)
        assert math.dist(arm.where("tin")[:2], (0.24, 0)) < 0.01 and pushed.data["on"] == "table"
        physics = arm.body.arm.servos.physics
        physics.model.geom_contype[-1] = physics.model.geom_conaffinity[-1] = 2
        physics.model.geom("table").conaffinity = 3
        missed = await arm("push", target="cube", x=0.2, y=0.16)
        assert missed.gate == "failed" and "40 mm from the aim" in missed.summary


async def test_a_cube_is_pushed_onto_a_pad_by_camera():
    pad = {"shape": "pad", "size": 0.06, "colour": "green", "position": (0.22, 0.07)}
    async with by_camera(scene(cube={"position": (0.22, -0.08), "yaw": 20}, pad=pad)) as arm:
        await arm.body.arm.read()
        calibrate_exactly(arm)
        await arm.must("push", target="red", onto="green")
        assert math.dist(arm.where("cube")[:2], pad["position"]) < 0.01


async def test_an_arm_that_can_find_nothing_is_not_offered_push():
    verbs = [verb.name for verb in make_body(Setup("lerobot:mock", "lerobot-mock")).verbs]
    assert "pick" in verbs and "push" not in verbs


async def test_what_cannot_be_pushed_is_refused_before_anything_moves():
    things = scene(cube={"position": (0.2, -0.1)}, wall={"position": (0.2, 0)}, pad={"shape": "pad"})
    async with simulated(things) as arm:
        assert next(verb for verb in arm.body.verbs if verb.name == "push").does() == {ARM_MOTION, GRIP}
        for arguments, gate, why in [
            ({"x": 0.2, "y": 0.1}, "precondition", "would hit 'wall' on the way"),
            ({"x": 0.7, "y": -0.3}, "precondition", "cannot reach"),
            ({"onto": "wall"}, "precondition", "use pick and place"),
            ({"target": "pad", "x": 0.2, "y": 0}, "precondition", "a flat mark"),
            ({"x": 0.2}, "params", "give x and y"),
            ({"x": 0.2, "y": 0, "onto": "pad"}, "params", "or else onto"),
        ]:
            refused = await arm("push", **{"target": "cube"} | arguments)
            assert refused.gate == gate and why in refused.summary
        assert not arm.body.arm.motions
