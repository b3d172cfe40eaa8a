import io
import math
import subprocess
import sys

import pytest
from PIL import Image

from quackd_mcp.common.folders import home
from tests.support.commands import on_asyncio
from tests.support.sim import simulated


@on_asyncio
async def test_every_thing_is_listed_with_a_pixel_that_leads_back_to_it_and_with_a_numbered_picture():
    async with simulated() as arm:
        reply = await arm.executor.call(arm._client, "locate", {})
        assert Image.open(io.BytesIO(reply.picture.jpeg)).size == (640, 480)
        assert reply.picture.jpeg != (await arm.body.picture()).jpeg
        cube, *_ = things = reply.result.data["things"]
        assert all({"target", "position", "size", "yaw", "pixel", "on"} <= set(thing) for thing in things)
        u, v = cube["pixel"]
        for way in ({"pixel": [u, v]}, {"box": [u - 20, v - 25, u + 20, v + 25]}, {"target": "thing 1"}):
            assert (await arm.must("locate", **way)).data == cube
        assert cube["on"] == "table"


@on_asyncio
async def test_a_name_is_used_by_other_verbs_and_the_old_one_still_works():
    async with simulated() as arm:
        await arm.must("locate", target="cube", name="sugar lump")
        await arm.must("pick", target="the sugar lump")
        await arm.must("place", target="blue_cube")
        found = (await arm.must("locate", target="red cube")).data
        assert (found["target"], found["on"]) == ("sugar lump", "blue_cube")
        assert (await arm.must("locate", target="sugar lump", forget=True)).data["target"] == "cube"


@on_asyncio
async def test_a_named_spot_is_kept_for_a_later_server_until_it_is_forgotten():
    async with simulated() as arm:
        pixel = arm.body.cameras[0].view.pixels((0.27, 0.07, 0)).tolist()
        await arm.must("locate", pixel=pixel, name="Out tray")
    async with simulated() as arm:
        assert (await arm.body.named_spots())["Out tray"] == pytest.approx((0.27, 0.07))
        await arm.must("pick", target="cube")
        await arm.must("place", target="the out tray")
        assert math.dist(arm.where("cube")[:2], (0.27, 0.07)) < 0.01
        assert (await arm.must("locate", target="cube")).data["on"] == "Out tray"
        await arm.must("locate", target="out tray", forget=True)
        assert await arm.body.named_spots() == {}


@on_asyncio
async def test_what_cannot_be_meant_is_refused_with_its_cause_and_damaged_spots_hide_no_thing():
    async with simulated() as arm:
        await arm.must("locate", pixel=[320, 420], name="dock")
        for arguments, said in (
            ({"name": "x"}, "need a target"),
            ({"box": [50, 50, 10, 90]}, "left < right"),
            ({"box": [5, 400, 40, 440]}, "no thing fills"),
            ({"target": "cube", "name": "a\x00b"}, "control characters"),
            ({"target": "cube", "name": "thing 2"}, "has a meaning already"),
            ({"target": "cube", "name": "Blue cube"}, "already names a thing"),
            ({"target": "cube", "name": "dock"}, "already names a spot"),
            ({"target": "green_pad", "hollow": True}, "cannot be open"),
            ({"pixel": [320, 420], "hollow": True}, "cannot be hollow"),
        ):
            result = await arm("locate", **arguments)
            assert not result.ok and said in result.summary
        (file,) = (home() / "store").glob("spots-*.json")
        file.write_text("{")
        assert "damaged" in (await arm.must("locate")).summary
        assert "damaged" in (await arm("locate", pixel=[320, 420], name="dock")).summary
        assert file.read_text() == "{"


def test_the_simulator_locates_without_opencv():
    code = """
import sys, anyio
sys.modules["cv2"] = None
from tests.support.sim import simulated
async def main():
    async with simulated() as arm:
        print((await arm.must("locate")).summary)
anyio.run(main)
"""
    assert "cube at" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
