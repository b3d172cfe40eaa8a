"""Stand-ins for four makers' servers, written from their source, each on sockets of its own. Use one in a `with`.

They share no code with the drivers, so a wrong unit or key in a driver shows as a robot that does the wrong thing.
"""

import base64
import json
import math
import socket
import threading
import time
from contextlib import suppress

import cv2
import numpy as np
import zmq
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

STILL = (0, 0, 0)
ARM = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")


def photo(size=(64, 48)):
    """Something red, as the RGB array that a LeRobot camera gives by default."""
    return np.full((size[1], size[0], 3), (220, 30, 30), np.uint8)


def encoded(array):
    """Each maker gives its array to OpenCV as it stands, and OpenCV takes it for BGR."""
    return cv2.imencode(".jpg", array)[1].tobytes()


class Maker:
    hz, deadman_s = 30, 0.5

    def __init__(self):
        self.velocity = STILL
        """Metres and radians a second, whatever the wire carries."""
        self.x = self.y = self.yaw = 0.0
        self.heard, self.velocities, self.errors = [], [], []
        self.silent = self.stuck = self.garbled = False
        self.up, self._closed, self._commanded_at = True, threading.Event(), 0.0
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._thread.join()
        self.close()
        assert not self.errors

    def command(self, *velocity):
        self.velocity, self._commanded_at = velocity, time.monotonic()
        self.velocities.append((self._commanded_at, velocity))

    @property
    def measured(self):
        return (math.nan, 0, 0) if self.garbled else STILL if self.stuck else self.velocity

    def _run(self):
        last = time.monotonic()
        while not self._closed.wait(1 / self.hz):
            seconds, last = time.monotonic() - last, time.monotonic()
            if last - self._commanded_at > self.deadman_s:
                self.velocity = STILL
                self.watchdog()
            vx, vy, wz = STILL if self.stuck else self.velocity
            self.x += (vx * math.cos(self.yaw) - vy * math.sin(self.yaw)) * seconds
            self.y += (vx * math.sin(self.yaw) + vy * math.cos(self.yaw)) * seconds
            self.yaw += wz * seconds
            try:
                self.tick(seconds)
            except Exception as error:
                self.errors.append(error)

    def watchdog(self):
        pass


class Robotd(Maker):
    """pollen-robotics/microduck: duck-ipc-proto/src/lib.rs, robotd/src/control.rs and deploy/robotd.toml."""

    spec, hz = "microduck:real", 50
    PARAMS = {
        "robot.move": {"vx", "vy", "vyaw"},
        "robot.look": {"x", "y", "z", "neck_pitch"},
        "robot.do": {"skill"},
        "robot.sound": {"tag", "hold"},
        "robot.enable": {"on", "toggle"},
        "robot.subscribe": {"hz"},
        "robot.stop": set(),
        "robot.health": set(),
    }

    def __init__(self, path=None):
        super().__init__()
        self.policy, self.fallen, self.deaf, self.percent = "walk", False, False, 81.0
        self.gaze, self._left_s = (0.0, 0.0), 0.0
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX) if path else None
        self._listener = self._listener or socket.create_server(("127.0.0.1", 0))
        self.address = str(path or f"tcp://127.0.0.1:{self._listener.getsockname()[1]}")
        self._clients, self._subscribers, self._writing = [], [], threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                self._clients.append(client := self._listener.accept()[0])
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, client.makefile() as lines:
            for line in lines if self.up else ():
                self.heard.append(message := json.loads(line))
                if message["jsonrpc"] != "2.0" or not message["params"].keys() <= self.PARAMS[message["method"]]:
                    self.errors.append(message)
                result = self._answer(message["method"], message["params"], client)
                if "id" in message:
                    self._write(client, id=message["id"], result=result)

    def _write(self, client, **message):
        with self._writing, suppress(OSError):
            client.sendall(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def _answer(self, method, params, client):
        if method == "robot.health":
            return {"healthy": True, "battery": {"volts": 7.9, "percent": self.percent}}
        if method == "robot.subscribe":
            self._subscribers.append(client)
        elif method in ("robot.move", "robot.stop"):
            self.command(*(params.get(name, 0) for name in ("vx", "vy", "vyaw")))
        elif method == "robot.look":
            x, y, z = (params[name] for name in "xyz")
            self.gaze = math.atan2(y, x), math.atan2(z, math.hypot(x, y))
            return {"head": {}, "clamped": False}
        elif method == "robot.enable" and params["on"] and self.policy == "held":
            self.policy = "walk"
        elif method == "robot.do" and params["skill"] == "ground_pick":
            return {"accepted": False, "reason": "no ground-pick policy loaded"}
        elif method == "robot.do" and not self.deaf:
            toggled = "rise" if self.policy == "sit" else "sit"
            self.policy, self._left_s = toggled if params["skill"] == "sit_toggle" else params["skill"], 0.4
        return {"accepted": True}

    def tick(self, seconds):
        self._left_s -= seconds
        if self.policy not in ("sit", "held") and self._left_s < 0:
            self.policy = "walk"
        # The shortest turn that takes the camera's +z to the gaze.
        yaw, pitch = self.gaze
        quat = (1 + math.sin(pitch), -math.sin(yaw) * math.cos(pitch), math.cos(yaw) * math.cos(pitch), 0)
        state = {
            "move": {"requested": self.velocity, "applied": self.measured},
            "policy": self.policy,
            "safety": {"fallen": self.fallen, "limp": False},
            "odom": {"position": [self.x, self.y, 0.12], "yaw": self.yaw},
            "frames": {"camera": {"pos": [0, 0, 0.1], "quat": [part / math.hypot(*quat) for part in quat]}},
        }
        for client in () if self.silent else self._subscribers:
            self._write(client, method="robot.state", params=state)

    def drop(self):
        self.up = False
        for client in self._clients:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.drop()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


class Rosbridge(Maker):
    """RobotWebTools/rosbridge_suite: ROSBRIDGE_PROTOCOL.md, call_service.py and rosapi's params.py."""

    spec, deadman_s = "rosbridge:real", math.inf
    URDF = """<robot name="r"><link name="a"><inertial><mass value="2.5"/></inertial></link>
        <link name="b"><inertial><mass value="0.25"/></inertial></link>
        <joint name="wheel" type="continuous"/><joint name="mast" type="fixed"/></robot>"""

    def __init__(self):
        super().__init__()
        self.topics = {"/odom": "nav_msgs/msg/Odometry", "/cam": "sensor_msgs/msg/CompressedImage"}
        self.image_format, self.image = "rgb8; jpeg compressed bgr8", photo()[..., ::-1]
        self.services_answer = threading.Event()
        self.services_answer.set()
        self._subscribed = {}
        self._server = serve(self._serve, "127.0.0.1", 0, close_timeout=0.1)
        self.address = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def _serve(self, client):
        advertised = {}
        with suppress(ConnectionClosed):
            for message in map(json.loads, client if self.up else ()):
                self.heard.append(message)
                op, topic = message["op"], message.get("topic")
                if op == "advertise":
                    advertised[topic] = message["type"]
                elif op == "subscribe" and self.topics.get(topic) == message["type"]:
                    self._subscribed[client, topic] = True
                elif op == "publish":
                    twist = message["msg"]["twist"] if advertised[topic].endswith("Stamped") else message["msg"]
                    self.command(twist["linear"]["x"], twist["linear"]["y"], twist["angular"]["z"])
                elif op == "call_service":
                    # By default a service is called on the thread that reads the connection.
                    self.services_answer.wait()
                    values = {"topics": list(self.topics), "types": list(self.topics.values())}
                    if message["args"].get("name") == "/robot_state_publisher:robot_description":
                        values = {"value": json.dumps(self.URDF)}
                    client.send(json.dumps({**message, "op": "service_response", "values": values, "result": True}))

    def tick(self, seconds):
        vx, vy, wz = (None if math.isnan(part) else part for part in self.measured)
        turn = {"x": 0, "y": 0, "z": math.sin(self.yaw / 2), "w": math.cos(self.yaw / 2)}
        odometry = {
            "pose": {"pose": {"position": {"x": self.x, "y": self.y, "z": 0}, "orientation": turn}},
            "twist": {"twist": {"linear": {"x": vx, "y": vy, "z": 0}, "angular": {"x": 0, "y": 0, "z": wz}}},
        }
        picture = {"format": self.image_format, "data": base64.b64encode(encoded(self.image)).decode()}
        for client, topic in () if self.silent else list(self._subscribed):
            msg = picture if topic == "/cam" else odometry
            with suppress(ConnectionClosed):
                client.send(json.dumps({"op": "publish", "topic": topic, "msg": msg}))

    def drop(self):
        self.up = False
        for client, _ in list(self._subscribed):
            with suppress(OSError):
                client.socket.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.services_answer.set()
        self.drop()
        self._server.shutdown()


class XLeRobot(Maker):
    """Vector-Wangel/XLeRobot: xlerobot.py and config_xlerobot.py. It reads one command in each turn of its loop."""

    spec, joint, answers = "xlerobot:real", "{}_arm_{}.pos", zmq.PUSH

    def __init__(self):
        super().__init__()
        self.joints = {self.joint.format(side, name): 0.0 for side in ("left", "right") for name in ARM}
        self.goals, self.walls, self.cameras = {}, {}, {}
        """A wall is the range that a joint cannot leave."""
        self._context, self._sockets, self._ports = zmq.Context(), [], (0, 0)
        self._bind()
        self.address = "tcp://127.0.0.1:{}?observations={}".format(*self._ports)

    def _bind(self):
        self._sockets = [self._context.socket(zmq.PULL), self._context.socket(self.answers)]
        for each, port in zip(self._sockets, self._ports, strict=True):
            each.setsockopt(zmq.CONFLATE, each.type != zmq.ROUTER)
            each.bind(f"tcp://127.0.0.1:{port}")
        self._ports = [int(each.last_endpoint.rpartition(b":")[2]) for each in self._sockets]

    def tick(self, seconds):
        while self._sockets and not self.up:
            self._sockets.pop().close(0)
        if not self.up:
            return
        if not self._sockets:
            self._bind()
        for key, goal in self.goals.items():
            low, high = self.walls.get(key, (-100, 100))
            step = max(-200 * seconds, min(200 * seconds, goal - self.joints[key]))
            self.joints[key] = max(low, min(high, self.joints[key] + step))
        with suppress(zmq.Again):
            self.heard.append(action := json.loads(self._sockets[0].recv_string(zmq.NOBLOCK)))
            self.act(action)
        vx, vy, wz = self.measured
        with suppress(zmq.Again):
            if not self.silent:
                self.report({**self.joints, "x.vel": vx, "y.vel": vy, "theta.vel": wz * 180 / math.pi})

    def act(self, action):
        self.goals |= {key: goal for key, goal in action.items() if key.endswith(".pos")}
        self.command(action["x.vel"], action["y.vel"], action["theta.vel"] * math.pi / 180)

    def report(self, state):
        frames = {name: base64.b64encode(encoded(frame)).decode() for name, frame in self.cameras.items()}
        self._sockets[1].send_string(json.dumps(state | frames), zmq.NOBLOCK)

    def drop(self):
        self.up = False

    def close(self):
        self._context.destroy(0)


class AlohaMini(XLeRobot):
    """liyiteng/lerobot_alohamini: alohamini_host.py, alohamini.py and lift_axis.py."""

    spec, joint, answers, deadman_s = "alohamini:real", "arm_{}_{}.pos", zmq.ROUTER, 1.0
    height, lift_speed = 100.0, 0.0

    def tick(self, seconds):
        self.height += self.lift_speed * seconds * (not self.stuck)
        super().tick(seconds)

    def watchdog(self):
        self.lift_speed = 0

    def act(self, action):
        super().act(action)
        if "lift_axis.height_mm" in action:
            error = action["lift_axis.height_mm"] - self.height
            self.lift_speed = max(-1300, min(1300, 300 * error)) * 84 / 4096 * (abs(error) > 1)
        if "lift_axis.vel" in action:
            self.lift_speed = action["lift_axis.vel"] * 84 / 4096

    def report(self, state):
        identity, *_, token = self._sockets[1].recv_multipart(zmq.NOBLOCK)
        state |= {"lift_axis.height_mm": self.height, "_image_encoding": "jpeg", "_images": list(self.cameras)}
        frames = [part for name, frame in self.cameras.items() for part in (name.encode(), encoded(frame))]
        self._sockets[1].send_multipart([identity, token, json.dumps(state).encode(), *frames], zmq.NOBLOCK)


MAKERS = (Robotd, Rosbridge, XLeRobot, AlohaMini)
