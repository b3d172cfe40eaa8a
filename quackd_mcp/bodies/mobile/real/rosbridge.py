"""A ROS 2 base behind rosbridge_suite: velocities out, odometry and pictures in."""

import json
import math
import time
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from anyio import to_thread

from quackd_mcp.bodies.extras import need
from quackd_mcp.bodies.mobile.base import BaseCommand, BaseState, Pose, Twist
from quackd_mcp.bodies.mobile.real.address import host_of, settings, split
from quackd_mcp.bodies.mobile.real.link import CONNECT_S, MOST_BYTES, POLL_S, EncodedFrame, NetworkBase, Wire, number
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.text import clip

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

EXAMPLE = "ws://robot.local:9090"
TWIST, ODOMETRY, IMAGE = "geometry_msgs/msg/Twist", "nav_msgs/msg/Odometry", "sensor_msgs/msg/CompressedImage"

_SETTINGS = {"cmd_vel": "/cmd_vel", "odom": "/odom", "image": "", "stamped": "false"}
_DESCRIPTION = {"name": "/robot_state_publisher:robot_description", "default_value": ""}
_SERVICE_S = 10


def _open(url: str, closing: ExitStack) -> "ClientConnection":
    from websockets.exceptions import InvalidURI
    from websockets.sync.client import connect

    try:
        # A proxy from the environment is meant for the internet, and must not carry a robot's commands.
        return closing.enter_context(
            connect(url, proxy=None, open_timeout=CONNECT_S, close_timeout=0.3, max_size=MOST_BYTES)
        )
    except InvalidURI:
        raise QuackdError("its address is not a valid WebSocket URL") from None


class _Bridge(Wire):
    def __init__(self, url: str, given: dict[str, str]) -> None:
        self._closing = ExitStack()
        self._socket, self._given = _open(url, self._closing), given
        self._stamped = given["stamped"] == "true"
        self._write(op="advertise", topic=given["cmd_vel"], type=TWIST + "Stamped" * self._stamped)
        # With a throttle, a queue of one gives the newest message and no backlog.
        self._write(op="subscribe", topic=given["odom"], type=ODOMETRY, throttle_rate=20, queue_length=1)
        if given["image"]:
            self._write(op="subscribe", topic=given["image"], type=IMAGE, throttle_rate=500, queue_length=1)

    def _write(self, **message: Any) -> None:
        self._socket.send(json.dumps(message))

    def send(self, order: BaseCommand) -> None:
        vx, vy, wz = map(float, order.twist)
        twist = {"linear": {"x": vx, "y": vy, "z": 0.0}, "angular": {"x": 0.0, "y": 0.0, "z": wz}}
        # rosbridge stamps a header that has no stamp with the robot's own clock.
        stamped = {"header": {"frame_id": "base_link"}, "twist": twist}
        self._write(op="publish", topic=self._given["cmd_vel"], msg=stamped if self._stamped else twist)

    def receive(self) -> BaseState | None:
        try:
            message = json.loads(self._socket.recv(POLL_S))
        except TimeoutError:
            return None
        topic = message.get("op") == "publish" and message["topic"]
        if topic == self._given["image"]:
            self.frame = EncodedFrame(time.monotonic(), message["msg"]["data"], _swapped(message["msg"]["format"]))
        return _sense(message["msg"]) if topic == self._given["odom"] else None

    def close(self) -> None:
        self._closing.close()


def _swapped(image_format: str) -> bool:
    """As compressed_image_transport reads it: "rgb8; jpeg compressed bgr8" names the camera's order, then the array's.

    A bare "jpeg" is BGR. Where a second part does not say BGR, the encoder was given RGB.
    """
    _, two_parts, compressed = image_format.partition(";")
    return bool(two_parts) and "compressed bgr" not in compressed


def _sense(odometry: dict[str, Any]) -> BaseState:
    pose, twist = odometry["pose"]["pose"], odometry["twist"]["twist"]
    w, x, y, z = (number(pose["orientation"][name]) for name in "wxyz")
    heading = math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    return BaseState(
        Pose(number(pose["position"]["x"]), number(pose["position"]["y"]), heading),
        Twist(*map(number, (twist["linear"]["x"], twist["linear"]["y"], twist["angular"]["z"]))),
    )


class Rosbridge(NetworkBase):
    def __init__(self, address: str) -> None:
        url = split(address, ("ws", "wss"), EXAMPLE)
        given = settings(url, _SETTINGS)
        if given["stamped"] not in ("true", "false"):
            raise UsageError("in --address, stamped is true or false")
        need("websockets", "rosbridge", "this robot needs websockets")
        default_port = 443 if url.scheme == "wss" else 9090
        port = "" if url.port or url.scheme == "wss" else f":{default_port}"
        self._url = f"{url.scheme}://{url.netloc}{port}{url.path}"
        self.has_camera = bool(given["image"])
        hint = f"Check that rosbridge is running, and that {given['odom']} is published; introspect lists topics."
        super().__init__(f"{host_of(url)}:{url.port or default_port}", partial(_Bridge, self._url, given), hint)

    async def introspect(self) -> tuple[dict[str, str], str]:
        """Each topic's type, and the URDF if there is one."""
        return await to_thread.run_sync(self._introspect, abandon_on_cancel=True)

    def _introspect(self) -> tuple[dict[str, str], str]:
        from websockets.exceptions import WebSocketException

        # A service call can block the connection that it came on, and a stop must not wait behind it.
        try:
            with ExitStack() as closing:
                socket = _open(self._url, closing)
                listed, urdf = _service(socket, "/rosapi/topics", {}), ""
                with suppress(QuackdError, TimeoutError, ValueError):
                    urdf = json.loads(_service(socket, "/rosapi/get_param", _DESCRIPTION)["value"])
        except (OSError, WebSocketException) as error:
            raise QuackdError(f"rosbridge at {self.where} did not answer ({clip(str(error), 200)})") from None
        return dict(zip(listed["topics"], listed["types"], strict=False)), urdf if isinstance(urdf, str) else ""


def _service(socket: "ClientConnection", service: str, args: dict[str, str]) -> Any:
    socket.send(json.dumps({"op": "call_service", "id": service, "service": service, "args": args}))
    while (reply := json.loads(socket.recv(_SERVICE_S))).get("op") != "service_response":
        pass
    if not reply["result"]:
        raise QuackdError(
            f"{service} failed ({clip(str(reply['values']), 200)}). Check that the rosapi node is running"
        )
    return reply["values"]
