"""A USB or network camera, through OpenCV. A thread keeps only the newest frame, and opens it again when it fails."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from importlib import import_module
from time import monotonic
from typing import TYPE_CHECKING, Any

from anyio import to_thread

from quackd_mcp.bodies.camera import Camera, Shot
from quackd_mcp.bodies.extras import need
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.bodies.webcam.sources import Source

if TYPE_CHECKING:
    from cv2 import VideoCapture

_OPENING_S, _READING_MS, _RETRY_S = 6.0, 5000, 0.25
# A webcam's first frames are dark, until its exposure settles.
_WARM_UP_S = 0.7
# It keeps trying for a minute, so that the question stays on the screen while the person reads it.
_ASK_PERMISSION = """import cv2, sys, time
for _ in range(120):
    if cv2.VideoCapture(int(sys.argv[1])).isOpened():
        break
    time.sleep(0.5)
"""


def need_opencv() -> None:
    """Call this before cv2 is imported, because it reads these settings as it loads."""
    need("cv2", "camera", "a camera needs OpenCV")
    # OpenCV and FFmpeg would print a camera's URL, password and all.
    os.environ.update(OPENCV_FFMPEG_LOGLEVEL="-8", OPENCV_LOG_LEVEL="SILENT")
    # With hardware transforms on, Windows takes minutes to open some cameras.
    os.environ.setdefault("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0")


def on_macos() -> bool:
    return sys.platform == "darwin"


class Webcam(Camera):
    def __init__(self, source: Source) -> None:
        need_opencv()
        self.name, self._source = source.name, source
        self._newest: tuple[Any, float] | None = None
        self._tried, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="camera", daemon=True)

    async def shot(self) -> Shot:
        # It opens on first use, because a chat host may start two copies of the server.
        if self._thread.ident is None:
            self._thread.start()
        return await to_thread.run_sync(self._shot, abandon_on_cancel=True)

    async def load(self) -> None:
        await to_thread.run_sync(import_module, "cv2", abandon_on_cancel=True)

    async def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            await to_thread.run_sync(self._thread.join, 0.5)

    def _shot(self) -> Shot:
        from PIL import Image

        self._tried.wait(_OPENING_S)
        if self._newest is None:
            device = "check its index with `lerobot-find-cameras opencv`, and that no other program has it"
            if on_macos():
                device += ". Allow the app that started quackd under System Settings > Privacy & Security > Camera"
            advice = "check its URL and password" if self._source.stream else device
            raise Refused(f"the camera {self.name} gives no frames; {advice}")
        frame, at = self._newest
        image = Image.frombytes("RGB", frame.shape[1::-1], frame.tobytes(), "raw", "BGR")
        return Shot(image.rotate(-int(self._source.settings.rotation), expand=True), monotonic() - at)

    def _run(self) -> None:
        may_ask = on_macos() and isinstance(self._source.opens, int)
        while not self._closing.is_set():
            for frame in self._frames():
                self._newest = frame, monotonic()
                self._tried.set()
            self._tried.set()
            if may_ask and self._newest is None:
                may_ask = False
                self._ask_permission()
            self._closing.wait(_RETRY_S)

    def _ask_permission(self) -> None:
        """Have macOS ask the person for the camera, which OpenCV can do only from a main thread.

        Ours must stay free to take a stop, so a child process asks. macOS gives the permission to the app that started
        both, such as the terminal or the chat host.
        """
        command, nothing = [sys.executable, "-P", "-c", _ASK_PERMISSION, str(self._source.opens)], subprocess.DEVNULL
        with subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing) as asking:
            while asking.poll() is None and not self._closing.wait(_RETRY_S):
                pass
            asking.kill()

    def _frames(self) -> Iterator[Any]:
        """Until the camera fails. A snapshot URL gives one frame each time."""
        import cv2

        try:
            capture = self._opened()
            try:
                warm_at = monotonic() + (0 if self._source.stream else _WARM_UP_S)
                while not self._closing.is_set() and (frame := capture.read()[1]) is not None:
                    if monotonic() >= warm_at:
                        yield frame
            finally:
                capture.release()
        except cv2.error:
            return

    def _opened(self) -> "VideoCapture":
        import cv2

        source, settings = self._source, self._source.settings
        if source.stream:
            limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _READING_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _READING_MS]
            return cv2.VideoCapture(str(source.opens), cv2.CAP_FFMPEG, limits)
        capture = cv2.VideoCapture(source.opens, getattr(cv2, f"CAP_{settings.backend.upper()}"))
        # The format goes first, because it decides which sizes and rates there are.
        wanted = {
            cv2.CAP_PROP_FOURCC: int.from_bytes((settings.fourcc or "").encode(), "little"),
            cv2.CAP_PROP_FRAME_WIDTH: settings.width,
            cv2.CAP_PROP_FRAME_HEIGHT: settings.height,
            cv2.CAP_PROP_FPS: settings.fps,
        }
        for key, value in wanted.items():
            if value:
                capture.set(key, value)
        return capture
