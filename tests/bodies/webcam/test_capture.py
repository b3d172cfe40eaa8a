import io
import os
import sys
from base64 import b64decode
from contextlib import suppress
from unittest.mock import patch

import anyio
import pytest
from PIL import Image

from quackd_mcp.bodies.seam import Refused
from quackd_mcp.bodies.webcam import mosaic as cameras
from quackd_mcp.bodies.webcam.capture import Webcam
from quackd_mcp.bodies.webcam.sources import CameraSettings, Source
from tests.support.commands import call, clear_to_move, on_asyncio, stdio_client
from tests.support.sight import Stream

RED = Image.new("RGB", (1280, 720), "red")


@on_asyncio
async def test_a_stalled_camera_costs_only_observe_and_its_password_is_never_shown(home, capfd):
    with Stream(RED) as stream:
        urls = [f"http://me:hunter2@{stream.host}/{path}?token=hunter3#name={path}" for path in ("video", "denied")]
        async with stdio_client(*(f"--camera-url={url}" for url in urls)) as client:
            await clear_to_move(client)
            assert not stream.requests
            first = await client.call_tool("observe", {})
            image = Image.open(io.BytesIO(b64decode(first.content[-1].data)))
            assert first.structured_content["ok"]
            assert image.size == (640, 360 + 480)
            assert image.getpixel((320, 180))[0] > 240

            stream.image = None
            while (stalled := await call(client, "observe"))["ok"]:  # noqa: ASYNC110
                await anyio.sleep(0.3)
            assert "stalled" in stalled["summary"]
            assert stalled["data"]["age_s"] >= 2
            assert (await call(client, "move_to", x=0.25, y=0, z=0.15))["ok"]
            uncalibrated = await call(client, "locate", target="red")
            assert "calibrate-camera" in uncalibrated["summary"]

            stream.image = RED
            while not (await call(client, "observe"))["ok"]:  # noqa: ASYNC110
                await anyio.sleep(0.1)
    assert "/video?token=hunter3" in stream.requests
    kept = "".join(path.read_text() for path in home.rglob("*") if path.is_file())
    assert "hunter" not in f"{first}{stalled}{uncalibrated}{kept}{capfd.readouterr()}".replace(
        first.content[-1].data, ""
    )


async def test_a_device_that_is_not_there_says_how_to_find_the_right_one(tmp_path):
    camera = Webcam(Source(str(tmp_path / "video9"), "front", CameraSettings()))
    with pytest.raises(Refused, match="the camera front gives no frames; check its index"):
        await cameras.picture([camera])
    await camera.close()


@on_asyncio
async def test_a_snapshot_url_is_asked_again_and_a_rotation_is_clockwise():
    image = Image.new("RGB", (64, 32), "black")
    image.paste("white", (0, 0, 16, 16))
    with Stream(image) as stream:
        camera = Webcam(Source(f"http://{stream.host}/now.jpg", "side", CameraSettings(rotation="90"), stream=True))
        turned = (await camera.shot()).image
        assert turned.size == (32, 64)
        assert min(turned.getpixel((24, 8))) > 200
        stream.image = Image.new("RGB", (64, 32), "blue")
        with anyio.fail_after(20):
            while (await camera.shot()).image.getpixel((8, 56))[2] < 200:  # noqa: ASYNC110
                await anyio.sleep(0.05)
        await camera.close()


# Stands in for OpenCV on macOS: the camera opens only once a main thread has asked for it.
MACOS_OPENCV = """import os, pathlib, threading, numpy
SETTINGS = dict(os.environ)
GRANTED = pathlib.Path(__file__).with_name("granted")
CAP_ANY, CAP_PROP_FOURCC, CAP_PROP_FRAME_WIDTH, CAP_PROP_FRAME_HEIGHT, CAP_PROP_FPS = range(5)
error = OSError
class VideoCapture:
    def __init__(self, *_):
        self.allowed = GRANTED.exists()
        if threading.current_thread() is threading.main_thread():
            GRANTED.touch()
    def isOpened(self): return self.allowed
    def read(self): return self.allowed, numpy.zeros((4, 4, 3), "uint8") if self.allowed else None
    def release(self): pass
"""


@on_asyncio
async def test_macos_is_asked_for_the_camera_from_a_main_thread_and_windows_gets_its_setting(tmp_path, monkeypatch):
    (tmp_path / "cv2.py").write_text(MACOS_OPENCV)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("quackd_mcp.bodies.webcam.capture.on_macos", lambda: True)
    with patch.dict(sys.modules), patch.dict(os.environ, PYTHONPATH=str(tmp_path)):
        sys.modules.pop("cv2", None)
        os.environ.pop("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", None)
        camera = Webcam(Source(0, "front", CameraSettings()))
        with pytest.raises(Refused, match="Privacy & Security"):
            await camera.shot()
        shot = None
        with anyio.fail_after(30):
            while shot is None:
                await anyio.sleep(0.1)
                with suppress(Refused):
                    shot = await camera.shot()
        await camera.close()
        assert sys.modules["cv2"].SETTINGS["OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS"] == "0"
    assert shot.image.size == (4, 4)
