"""The manipulation trials again, with every position taken from the simulator's rendered camera.

The arm first calibrates the camera as `quackd arm calibrate-camera` does, from a cube that starts 8 mm and 8 degrees
off its spot. After that nothing reads the scene but the judge: cubes are found by colour in 640 by 480 frames from the
drawing routine. Each trial is one pick and one place, with no second try. It was developed on seeds below 1,000.
"""

import anyio

from quackd_mcp.bodies.arm.backends.sim.scene import SceneEntry
from tests.benchmarks.bench_manipulation import SEEDS, pick_and_place, stack
from tests.benchmarks.rows import Row
from tests.support.sight import by_camera, calibrated_by_the_arm


async def calibration():
    async with by_camera([SceneEntry(name="cube").at(0.235, 0.006, 8)]) as arm:
        return await calibrated_by_the_arm(arm)


def measure(peer):
    yield Row("Worst spot of the camera's calibration", anyio.run(calibration).miss_m * 1000, "mm")
    false_successes = 0
    for trial, figure, least in ((pick_and_place, "pick-and-places within 1 cm", 95), (stack, "stacks that stand", 90)):
        results = [anyio.run(trial, seed, by_camera) for seed in SEEDS]
        false_successes += sum(said and not done for said, done in results)
        yield Row(f"Random {figure}, from the camera", sum(done for _, done in results), "of 100", at_least=least)
    yield Row("Failures reported as success, from the camera", false_successes, "of 200", at_most=0)
