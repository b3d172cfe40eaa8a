"""The ZeroMQ hosts of XLeRobot and AlohaMini, which both descend from LeRobot's LeKiwi host."""

import json
import math
import time
from dataclasses import replace
from functools import partial
from typing import Any

from quackd_mcp.bodies.extras import need
from quackd_mcp.bodies.mobile.base import LIFT, BaseCommand, BaseState, Pose, Twist
from quackd_mcp.bodies.mobile.real.address import host_of, settings, split
from quackd_mcp.bodies.mobile.real.link import MOST_BYTES, POLL_S, STALE_S, EncodedFrame, NetworkBase, Wire, number
from quackd_mcp.common.errors import UsageError

EXAMPLE = "tcp://robot.local:5555"
_VELOCITIES = ("x.vel", "y.vel", "theta.vel")


class XLeRobotWire(Wire):
    """The host pushes each observation as one JSON object, with its cameras in base64."""

    asks = False

    def __init__(self, commands: str, observations: str, camera: str, swapped: bool) -> None:
        import zmq

        self._camera, self._swapped, self._context = camera, swapped, zmq.Context()
        # A command is never queued for a host that is away, so none can arrive late.
        self._context.setsockopt(zmq.IMMEDIATE, 1)
        self._context.setsockopt(zmq.SNDTIMEO, int(1000 * STALE_S))
        self._context.setsockopt(zmq.MAXMSGSIZE, MOST_BYTES)
        self._context.setsockopt(zmq.IPV6, "[" in commands)
        self._out = self._context.socket(zmq.PUSH)
        self._in = self._context.socket(zmq.DEALER if self.asks else zmq.PULL)
        self._out.setsockopt(zmq.CONFLATE, 1)
        self._in.setsockopt(zmq.CONFLATE, not self.asks)
        self._out.connect(commands)
        self._in.connect(observations)

    def command(self, order: BaseCommand) -> dict[str, float]:
        vx, vy, wz = order.twist
        velocities = dict(zip(_VELOCITIES, (vx, vy, math.degrees(wz)), strict=True))
        return velocities | {f"{name}.pos": goal for name, goal in order.joints.items() if name != LIFT}

    def send(self, order: BaseCommand) -> None:
        self._out.send_string(json.dumps(self.command(order)))

    def receive(self) -> BaseState | None:
        if not self._in.poll(int(1000 * POLL_S)):
            return None
        state = json.loads(self._in.recv())
        return self._sense(state, {key: value for key, value in state.items() if isinstance(value, str) and value})

    def _sense(self, state: dict[str, Any], frames: dict[str, Any]) -> BaseState:
        name = self._camera or min(frames, key=lambda name: "wrist" in name or "back" in name, default="")
        if name in frames:
            self.frame = EncodedFrame(time.monotonic(), frames[name], self._swapped)
        vx, vy, turn = (number(state[key]) for key in _VELOCITIES)
        joints = {key.removesuffix(".pos"): number(value) for key, value in state.items() if key.endswith(".pos")}
        if "lift_axis.height_mm" in state:
            joints[LIFT] = number(state["lift_axis.height_mm"])
        return BaseState(Pose(), Twist(vx, vy, math.radians(turn)), joints=joints)

    def close(self) -> None:
        # The linger lets a last stop leave.
        self._context.destroy(linger=200)


class AlohaMiniWire(XLeRobotWire):
    """The host answers each token with that token, the state, and then a name and a JPEG for each camera."""

    asks = True
    _asked_at, _token = -math.inf, b""

    def command(self, order: BaseCommand) -> dict[str, float]:
        # The lift runs on at its last speed unless it is told otherwise, and a velocity overrides a height.
        lift = {"lift_axis.height_mm": order.joints[LIFT]} if LIFT in order.joints else {"lift_axis.vel": 0}
        return super().command(order) | lift

    def receive(self) -> BaseState | None:
        import zmq

        if time.monotonic() - self._asked_at > STALE_S and self._in.poll(0, zmq.POLLOUT):
            self._asked_at = time.monotonic()
            self._token = repr(self._asked_at).encode()
            self._in.send(self._token)
        if not self._in.poll(int(1000 * POLL_S)):
            return None
        token, state, *cameras = self._in.recv_multipart()
        if token != self._token:
            return None
        self._asked_at = -math.inf
        return self._sense(json.loads(state), dict(zip(map(bytes.decode, cameras[::2]), cameras[1::2], strict=True)))


class ZmqHost(NetworkBase):
    def __init__(self, wire: type[XLeRobotWire], address: str) -> None:
        url = split(address, ("tcp",), EXAMPLE)
        port = url.port or 5555
        given = settings(url, {"observations": str(port + 1), "camera": "", "color_mode": "rgb"})
        if not given["observations"].isdecimal() or not 0 < int(given["observations"]) < 65536:
            raise UsageError("in --address, observations is a port number")
        if (color_mode := given["color_mode"].lower()) not in ("rgb", "bgr"):
            raise UsageError("in --address, color_mode is rgb or bgr, as the camera is set on the robot's host")
        need("zmq", "zmq", "this robot needs ZeroMQ")
        at = f"tcp://{host_of(url)}"
        # Both hosts give the camera's array to cv2.imencode as it is, and LeRobot's cameras default to RGB.
        swapped = color_mode == "rgb"
        open_wire = partial(wire, f"{at}:{port}", f"{at}:{int(given['observations'])}", given["camera"], swapped)
        hint = "Check that the robot's host program is running; it exits on a timer."
        super().__init__(f"{host_of(url)}:{port}", open_wire, hint)

    def with_pose(self, sense: BaseState, before: BaseState, seconds: float) -> BaseState:
        """These hosts report wheel speeds and no position, so the pose is their sum since the first sample."""
        return replace(sense, pose=before.pose.after(sense.twist, min(seconds, STALE_S)))
