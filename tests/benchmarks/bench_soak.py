"""100,000 calls to one HTTP server that drives the real backend on the virtual bus.

Two clients read as fast as they can. A third keeps moving the arm, and each move at random finishes, is stopped by its
client, an onlooker or the operator, loses its connection, has its process killed, or meets a bus fault. The bus is the
judge: a move reported as done must be there, an ended one must have stopped, and no goal may jump or touch EEPROM.
Growth is from the 10,000th call to the last.
"""

import itertools
import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.common.folders import folder, home
from tests.benchmarks.rows import Row
from tests.support.arm import flags, written
from tests.support.remote import http_server, new_token, post_call
from tests.support.watching import channel, journal

CALLS = 100_000
FATES = ["finish", "stop", "onlooker", "operator", "drop", "kill", "noise", "late", "mute", "unplug"]
HOLDER = "import sys; sys.stdin.read()"


class Soak:
    def __init__(self, served, bus):
        self.address, self.bus, self.server = urlsplit(served.url).netloc, bus, psutil.Process(served.process.pid)
        self.driver, self.onlooker = new_token("driver"), new_token("onlooker", read_only=True)
        self.counter, self.sent, self.random = itertools.count(1), 0, random.Random(0)
        self.broken, self.sizes, self.moves = [], [], 0

    def send(self, token, tool, arguments=None, connection=None):
        request, connection = post_call(token, tool, arguments), connection or HTTPConnection(self.address, timeout=60)
        headers = request["headers"] | {"Content-Type": "application/json"}
        connection.request("POST", "/mcp", json.dumps(request["json"]).encode(), headers)
        self.sent = number = next(self.counter)
        if number in (CALLS // 10, CALLS):
            self.sizes.append((self.server.memory_info().rss / 2**20, self.server.num_threads(), self.server.num_fds()))
        return connection

    def call(self, *request):
        with closing(self.send(*request)) as connection:
            return result(connection)

    def read_on(self):
        with closing(HTTPConnection(self.address, timeout=60)) as connection:
            while self.sent < CALLS:
                result(self.send(self.onlooker, "report_state", connection=connection))

    def drive_on(self):
        self.call(self.driver, "assess_task", {"verdict": "feasible", "reason": "a soak"})
        while self.sent < CALLS:
            fate, start = self.random.choice(FATES), self.bus.pose()[0]
            far = fate in FATES[1:6]
            target = round(start + (50 if far else 12) * (1 if start < 0 else -1))
            move = {"positions": {"shoulder_pan": target}, "duration_s": 5 if far else 0.4}
            with closing(self.send(self.driver, "move_joints", move)) as connection:
                time.sleep(self.random.uniform(0.05, 0.3))
                self.meet(fate, connection)
                ended = None if fate in ("drop", "kill") else result(connection)
            time.sleep(0.2)
            self.judge(fate, target, ended, far)

    def meet(self, fate, connection):
        bus = self.bus
        if fate in ("stop", "onlooker"):
            self.call(self.driver if fate == "stop" else self.onlooker, "stop")
        elif fate == "operator":
            channel().post("/stop")
        elif fate == "kill":
            command = [sys.executable, "-S", "-c", HOLDER]
            with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[connection.sock.fileno()]) as holder:
                connection.close()
                holder.kill()
        elif fate == "late":
            bus.late_s = 0.08
        elif fate in ("noise", "mute", "unplug"):
            servo = self.random.choice(bus.servos)
            bus.noise, servo.silent = self.random.randbytes(5 * (fate == "noise")), fate == "mute"
            if fate == "unplug":
                bus.unplug()
            time.sleep(0.2)
            bus.noise, servo.silent = b"", False
            if fate == "unplug":
                bus.plug()

    def judge(self, fate, target, ended, far):
        self.moves += 1
        at, state = self.bus.pose()[0], self.call(self.onlooker, "report_state")["state"]
        checks = {
            "a success that did not happen": ended and ended["ok"] and abs(at - target) > 2.5,
            "a move that was not ended": "moving" in state or (far and abs(at - target) < 20),
            "a plain move that failed": fate == "finish" and not ended["ok"],
            "a wrong latch": fate != "onlooker" and ("halted" in state) != (fate == "operator"),
            "a missing latch": fate == "onlooker" and ended.get("gate") == "stopped" and "halted" not in state,
        }
        self.broken += [
            f"{fate}: {what}: {ended and ended['summary']}" for what, happened in checks.items() if happened
        ]
        channel().post("/resume")


def result(connection):
    return json.loads(connection.getresponse().read())["result"]["structuredContent"]


def measure(peer):
    with (
        VirtualBus(folder("bus") / "port", example_calibration(), (0, -30, 30, 0, 0, 50)) as bus,
        http_server("--max-rate", 100_000, *flags(bus), robot="lerobot:real") as served,
        ThreadPoolExecutor(4) as pool,
    ):
        pool.submit(served.process.stderr.read)
        soak = Soak(served, bus)
        try:
            for job in [pool.submit(work) for work in (soak.drive_on, soak.read_on, soak.read_on)]:
                job.result()
        finally:
            sent, soak.sent = next(soak.counter) - 1, CALLS
            served.process.terminate()
    goals = [ticks for _, ticks in written(bus, reg.GOAL, 1)]
    broken = soak.broken + ["a goal jumped" for before, after in itertools.pairwise(goals) if abs(after - before) > 57]
    broken += ["EEPROM was written" for write in bus.writes if write.address < reg.TORQUE.address]
    print(*broken, sep="\n", end="\n" * bool(broken), file=sys.stderr)
    yield Row(f"broken promises in {sent:,} calls with {soak.moves} moves", len(broken), "", at_most=0)
    yield Row("calls missing from the journal", sent - sum(row["kind"] == "call" for row in journal()), "", at_most=0)
    yield Row("journal parts", len(list((home() / "journal").iterdir())), "", at_least=2)
    for (what, unit), early, late in zip(
        [("memory", "MiB"), ("threads", ""), ("handles", "")], *soak.sizes, strict=True
    ):
        bound = 1.05 if unit else None
        yield Row(f"server {what} at the last call", late, unit, "10,000th call", early, at_most=bound)
