import io
import json
import math
import os
import subprocess
import sys
from base64 import b64decode
from ctypes.util import find_library

import numpy as np
import pytest
from PIL import Image

from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Interlock, Setup
from tests.support.commands import call, on_asyncio, stdio_client
from tests.support.sim import simulated


def middle_of_the_red(jpeg):
    red, green, _ = np.asarray(Image.open(io.BytesIO(jpeg)), int).transpose(2, 0, 1)
    down, across = np.nonzero(red > 2 * green + 40)
    return [float(across.mean()), float(down.mean())]


async def test_a_pixel_of_the_picture_leads_to_the_thing_or_the_table_that_it_shows():
    async with simulated() as arm:
        u, v = middle_of_the_red((await arm.body.picture()).jpeg)
        cube = await arm.must("locate", pixel=[u, v])
        assert (cube.data["target"], cube.data["source"]) == ("cube", "the simulator's scene")
        table = await arm.must("locate", pixel=[u, v + 60])
        assert table.data["source"] == "the simulator's camera"
        assert table.data["position"]["x"] > 0.25
        assert table.data["position"]["y"] == pytest.approx(0, abs=0.003)
        assert len((await arm.must("locate")).data["things"]) == 4
        assert "640 by 480" in (await arm("locate", pixel=[900, 10])).summary
        assert (await arm("locate", pixel=[1, 1], target="cube")).gate == "params"


async def test_the_drawing_follows_the_arm_and_never_connects_to_it():
    body = make_body(Setup("lerobot:mock", "mock", interlock=Interlock(True)))
    assert await body.drawing() is None
    await body.read()
    before = await body.drawing()
    assert await body.drawing() is before
    await body.arm.follow([(40,)])
    assert await body.drawing() != before
    assert not body.has_camera
    await body.close()


@on_asyncio
@pytest.mark.skipif(sys.platform != "linux", reason="GLFW fails in this way only with no X display")
@pytest.mark.parametrize("gl", ["glfw", "osmesa"])
async def test_the_simulator_gives_the_same_view_whether_its_gl_works_or_not(gl, monkeypatch):
    if gl == "osmesa" and not find_library("OSMesa"):
        pytest.skip("OSMesa is not installed")
    async with simulated() as arm:
        drawn = (await arm.body.picture()).jpeg
    monkeypatch.setenv("MUJOCO_GL", gl)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    async with stdio_client(robot="lerobot:mujoco") as client:
        served = b64decode((await client.call_tool("observe", {})).content[-1].data)
        assert (await call(client, "stop"))["ok"]
    assert math.dist(middle_of_the_red(served), middle_of_the_red(drawn)) < 2
    floors = [Image.open(io.BytesIO(each)).getpixel((100, 400)) for each in (served, drawn)]
    assert (floors[0] == floors[1]) == (gl == "glfw")


def test_building_the_body_imports_nothing_slow():
    code = (
        "import json, sys; from quackd_mcp.bodies.registry import *; from quackd_mcp.common.options import *; "
        "make_body(Setup('lerobot:mujoco', 'a')); make_body(Setup('lerobot:mock', 'b', RobotOptions(camera=99))); "
        "print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(
        subprocess.run([sys.executable, "-c", code], capture_output=True, env=os.environ, check=True).stdout
    )
    assert not {"numpy", "PIL", "cv2", "mujoco", "OpenGL"} & set(loaded)
