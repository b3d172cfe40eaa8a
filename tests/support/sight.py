"""A simulated arm that knows where things are only from its camera, and a network camera to point OpenCV at."""

import io
import threading
from contextlib import redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio

from quackd_mcp.bodies.arm.commands.cli.camera import calibrate, carried
from quackd_mcp.bodies.arm.perception.locator import CameraLocator
from quackd_mcp.cli.operator_session import OperatorSession
from quackd_mcp.console.channel import OperatorChannel
from tests.support.sim import simulated


def by_camera(things=None, **options):
    return simulated(things, make_locator=CameraLocator, **options)


async def calibrated_by_the_arm(arm):
    """What `quackd arm calibrate-camera` does, in virtual time."""
    channel = OperatorChannel(arm.executor)
    async with anyio.create_task_group() as group:
        group.start_soon(channel.serve)
        run = await anyio.to_thread.run_sync(OperatorSession, channel.listing)
        with redirect_stdout(io.StringIO()):
            found = await anyio.to_thread.run_sync(calibrate, run, "red", carried(run))
        group.cancel_scope.cancel()
    return found


class Stream:
    """MJPEG over HTTP. Set `image` to change what it shows, or to None to stall it."""

    def __init__(self, image):
        self.image, self.requests, self._over = image, [], threading.Event()
        stream = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                stream.requests.append(self.path)
                stream._serve(self)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.host}/video"

    def _serve(self, handler):
        if handler.path.startswith("/denied"):
            return handler.send_error(403)
        snapshot = handler.path.endswith(".jpg")
        handler.send_response(200)
        handler.send_header("Content-Type", "image/jpeg" if snapshot else "multipart/x-mixed-replace; boundary=f")
        handler.end_headers()
        while not self._over.wait(0.03):
            if (image := self.image) is None:
                continue
            image.save(file := io.BytesIO(), "JPEG", quality=90)
            head = b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % file.tell()
            try:
                handler.wfile.write(file.getvalue() if snapshot else head + file.getvalue() + b"\r\n")
            except OSError:
                break
            if snapshot:
                break
        return None

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._over.set()
        self._server.shutdown()
        self._server.server_close()
