"""How long `locate()` takes by camera, and whether it holds up `stop`.

The frame is 1280 by 720, drawn with noise, and has ten things. The time is the process's processor time for the whole
call, with its numbered picture, so it is what one core would take. The check for a moved camera is not in it.
`stop` is timed on a stdio server with `--camera-only`: once as a second task calls `locate` without a pause,
and once with none.
"""

import math
from statistics import median
from time import process_time

import anyio
import cv2

from quackd_mcp.common.geometry import upright
from quackd_mcp.rendering.camera_model import CameraModel
from quackd_mcp.rendering.drawing import box, cylinder, draw
from tests.benchmarks.bench_pictures import timed_ms
from tests.benchmarks.rows import Row
from tests.support.commands import call, stdio_client
from tests.support.desk_photos import Spoiling, looking_at

CAMERA = CameraModel.looking_at((0.62, 0.08, 0.42), (0.2, 0, 0), size=(1280, 720))
COLOURS = ((0.9, 0.1, 0.1), (0.08, 0.08, 0.08), (0.1, 0.2, 0.9), (0.5, 0.5, 0.5), (0.1, 0.7, 0.2))


def ten_things():
    for n in range(10):
        frame = upright((0.2 + 0.11 * (n // 5), 0.09 * (n % 5 - 2), 0.015), math.radians(25 + 37 * n))
        yield (
            cylinder(frame, 0.015, 0.015, COLOURS[n % 5])
            if n % 2
            else box(frame, (0.022, 0.014, 0.015), COLOURS[n % 5])
        )


async def looks():
    image = Spoiling(blur_px=0.7, noise=3, gains=(0.8, 0.8, 0.8)).of(draw(list(ten_things()), CAMERA))
    async with looking_at(image, CAMERA.matrix, CAMERA.eye) as arm:
        times = []
        for _ in range(21):
            began, listed = process_time(), await arm.must("locate")
            times.append(process_time() - began)
        return median(times[1:]), len(listed.data["things"])


async def stops():
    async def looking():
        while True:
            await call(client, "locate")

    async def stop_ms():
        await anyio.sleep(0.137)
        return await timed_ms(client, "stop")

    async with stdio_client("--camera-only", robot="lerobot:mujoco") as client:
        assert (first := await call(client, "locate"))["ok"], first["summary"]
        quiet = [await stop_ms() for _ in range(30)]
        async with anyio.create_task_group() as group:
            group.start_soon(looking)
            busy = [await stop_ms() for _ in range(30)]
            group.cancel_scope.cancel()
    return busy, quiet


def measure(peer):
    cv2.setNumThreads(1)
    # First, because the other saves a calibration that is not the simulator's.
    busy, quiet = anyio.run(stops)
    seconds, count = anyio.run(looks)
    yield Row("locate() on a 720p frame, median", seconds * 1000, "ms", at_most=300)
    yield Row("Things that it gives as good", count, "of 10")
    yield Row("stop while locate runs, median", median(busy), "ms", "with none", median(quiet))
    yield Row("stop while locate runs, worst of 30", max(busy), "ms", "with none", max(quiet))
