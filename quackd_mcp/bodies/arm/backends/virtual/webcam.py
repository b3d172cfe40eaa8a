"""A network camera that looks at the virtual arm, so that the real backend has something to see."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread

from quackd_mcp.bodies.arm.backends.sim.camera import SIZE, exact_calibration
from quackd_mcp.bodies.arm.backends.sim.mjcf import CAMERA
from quackd_mcp.bodies.arm.backends.virtual.physical import PhysicalBus
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.drawing import sketch


@contextmanager
def virtual_webcam(bus: PhysicalBus, model: ArmModel) -> Iterator[str]:
    """Serve snapshots on a free port of this machine, and give their URL for `--camera-url`."""
    view = exact_calibration().for_frames_of(CAMERA, SIZE)

    class Snapshots(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            world, jpeg = bus.physics.world, BytesIO()
            sketch(model, world.angles, (thing.solid() for thing in world.things), view).save(jpeg, "JPEG", quality=90)
            with suppress(ConnectionError):
                self.send_response(200)
                self.send_header("Content-Type", "image/jpeg")
                self.send_header("Content-Length", str(jpeg.tell()))
                self.end_headers()
                self.wfile.write(jpeg.getvalue())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Snapshots) as server:
        Thread(target=server.serve_forever, args=(0.05,), name="virtual webcam", daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/now.jpg#name=virtual"
        finally:
            server.shutdown()
