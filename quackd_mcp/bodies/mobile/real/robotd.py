"""The Microduck's `robotd`: JSON-RPC 2.0, one object a line. Shapes follow its `duck-ipc-proto` crate."""

import json
import math
import socket
import time
from functools import partial
from itertools import count
from typing import Any

from quackd_mcp.bodies.mobile.base import BaseCommand, BaseState, Head, Pose, Twist
from quackd_mcp.bodies.mobile.real.address import host_of, split
from quackd_mcp.bodies.mobile.real.link import CONNECT_S, MOST_BYTES, POLL_S, NetworkBase, Wire, number
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.text import clip

EXAMPLE = "/run/robotd.sock, or tcp://127.0.0.1:PORT through an SSH tunnel to it"

_STATE_HZ, _HEALTH_EVERY_S = 25, 2.0
# So far off that the camera's height above the trunk does not change the angle.
_LOOK_AT_M = 10
_POSTURES = {"sit": "sitting", "held": "idle", "limp_fall": "fallen", "limp_pose": "fallen"}
_IDLE_POLICIES = ("walk", "stand", *_POSTURES)


class _Robotd(Wire):
    def __init__(self, place: str | tuple[str, int]) -> None:
        if isinstance(place, str):
            self._socket = socket.socket(socket.AF_UNIX)
        else:
            self._socket = socket.create_connection(place, CONNECT_S)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.settimeout(POLL_S)
        try:
            if isinstance(place, str):
                self._socket.connect(place)
            self.write("robot.subscribe", {"hz": _STATE_HZ}, "subscribe")
        except OSError:
            self._socket.close()
            raise
        self._unread, self._health_due = bytearray(), 0.0
        self._health: dict[str, Any] | None = None
        self.replies: dict[int, dict[str, Any]] = {}

    def write(self, method: str, params: dict[str, Any], id: int | str | None = None) -> None:
        message = {"jsonrpc": "2.0", "method": method, "params": params} | ({} if id is None else {"id": id})
        line = json.dumps(message).encode() + b"\n"
        # Both threads write. A line that goes in one call cannot be interleaved with another.
        if self._socket.send(line) != len(line):
            raise QuackdError("it has stopped reading")

    def send(self, order: BaseCommand) -> None:
        self.write("robot.move", dict(zip(("vx", "vy", "vyaw"), order.twist, strict=True)))
        if order.twist == Twist():
            self.write("robot.stop", {}, "stop")

    def receive(self) -> BaseState | None:
        if time.monotonic() > self._health_due:
            self._health_due = time.monotonic() + _HEALTH_EVERY_S
            self.write("robot.health", {}, "health")
        try:
            data = self._socket.recv(1 << 16)
        except TimeoutError:
            return None
        if not data or len(self._unread) > MOST_BYTES:
            raise QuackdError("it sent an endless line" if data else "it closed the connection")
        self._unread += data
        state = None
        if b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
            for line in filter(None, lines):
                state = self._take(json.loads(line)) or state
        # The battery comes with the health, and a task's abort rule must not miss it.
        return _sense(state, self._health) if state and self._health is not None else None

    def _take(self, message: dict[str, Any]) -> Any:
        id = message.get("id")
        if id == "health":
            self._health = message.get("result") or {}
        elif id == "subscribe" and (why := _refusal(message)):
            raise QuackdError(f"it refused robot.subscribe: {why}")
        elif isinstance(id, int):
            self.replies[id] = message
        return message.get("method") == "robot.state" and message["params"]

    def close(self) -> None:
        self._socket.close()


def _refusal(reply: dict[str, Any]) -> str | None:
    if error := reply.get("error"):
        return clip(str(error.get("message")), 200)
    result = reply.get("result") or {}
    return None if result.get("accepted", True) else clip(str(result.get("reason") or "it gave no reason"), 200)


def _sense(state: dict[str, Any], health: dict[str, Any]) -> BaseState:
    policy, safety, odom = clip(str(state["policy"]), 40), state["safety"], state["odom"]
    posture = "carried" if safety.get("picked_up") else _POSTURES.get(policy, "standing")
    battery, camera = health.get("battery"), (state.get("frames") or {}).get("camera")
    return BaseState(
        Pose(*map(number, (*odom["position"][:2], odom["yaw"]))),
        Twist(*map(number, state["move"]["applied"])),
        posture="fallen" if safety["fallen"] or safety["limp"] else posture,
        doing=None if policy in _IDLE_POLICIES else policy,
        head=_optical_axis(*map(number, camera["quat"])) if camera else None,
        battery=number(battery["percent"]) if battery else None,
        warnings=() if health.get("healthy") else ("robotd is not healthy; `robotctl health` on the robot says why",),
    )


def _optical_axis(w: float, x: float, y: float, z: float) -> Head:
    """Where the camera's +z points, in the trunk's frame. robotd works this pose out from measured joints."""
    ahead, left, up = 2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)
    return Head(math.degrees(math.atan2(left, ahead)), math.degrees(math.atan2(up, math.hypot(ahead, left))))


def _request(action: str, detail: Any) -> tuple[str, dict[str, Any]]:
    if action == "look":
        yaw, pitch = map(math.radians, detail)
        axis = math.cos(yaw) * math.cos(pitch), math.sin(yaw) * math.cos(pitch), math.sin(pitch)
        return "robot.look", {name: _LOOK_AT_M * part for name, part in zip("xyz", axis, strict=True)}
    if action == "enable":
        return "robot.enable", {"on": True}
    return ("robot.do", {"skill": detail}) if action == "skill" else ("robot.sound", {"tag": detail})


class Microduck(NetworkBase):
    has_camera = False

    def __init__(self, address: str) -> None:
        place: str | tuple[str, int] = address.removeprefix("unix://")
        where = str(place)
        if where.startswith(("/", ".")) or ("/" in where and "://" not in where):
            if not hasattr(socket, "AF_UNIX"):
                raise UsageError("this system has no unix sockets; give tcp://127.0.0.1:PORT of an SSH tunnel")
        elif (url := split(address, ("tcp",), EXAMPLE)).port:
            place, where = (str(url.hostname), url.port), f"{host_of(url)}:{url.port}"
        else:
            raise UsageError(f"--address should look like {EXAMPLE}")
        hint = "Check that robotd is running, and that you may use its socket."
        super().__init__(where, partial(_Robotd, place), hint)
        self._ids = count(1)

    async def act(self, action: str, detail: Any = None) -> None:
        self.sense()
        wire, id, (method, params) = self.wire, next(self._ids), _request(action, detail)
        assert isinstance(wire, _Robotd)
        self.post(partial(wire.write, method, params, id))
        if not await self.wait(lambda: id in wire.replies, 2):
            raise QuackdError(f"the robot did not answer {method}, which may or may not have begun")
        if why := _refusal(wire.replies.pop(id)):
            raise QuackdError(f"the robot refused {method}: {why}")
