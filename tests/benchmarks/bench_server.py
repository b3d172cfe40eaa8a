"""The server's own cost, beside a bare MCP server on the same SDK and beside the peer.

One SDK client times every server, so its own cost is in both sides of each ratio. Servers take turns, and each figure
is a median: of 9 starts, or of 1,000 calls. Memory is resident size after those calls and a move. The peer's simulator
needs the maker's model, so it is measured only where QUACKD_LEROBOT_SIM_ASSETS names a folder with that.
"""

import os
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from statistics import median

import anyio
import psutil
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.benchmarks.rows import Row
from tests.support.commands import QUACKD, call, clear_to_move, server_command
from tests.support.ducks import duck_text
from tests.support.remote import http_client, http_server, new_token

BARE = [sys.executable, str(Path(__file__).with_name("bare_server.py"))]
READS = {"bare": ("echo", {"text": "hi"}), "peer": ("robot_run_verb", {"verb": "report_state"})}


def client(command, errors):
    home = os.environ["QUACKD_HOME"]
    environment = dict(os.environ)
    if command[0] != sys.executable:
        environment |= {"HOME": home, "MUJOCO_GL": os.environ.get("MUJOCO_GL", "osmesa")}
    parameters = StdioServerParameters(command=str(command[0]), args=command[1:], env=environment, cwd=home)
    return Client(stdio_client(parameters, errlog=errors), mode="legacy")


async def starts(commands, errors):
    seconds = defaultdict(list)
    for _ in range(9):
        for name, command in commands.items():
            began = time.perf_counter()
            async with client(command, errors) as connected:
                await connected.list_tools()
                seconds[name].append(time.perf_counter() - began)
    return {name: median(times) * 1000 for name, times in seconds.items()}


async def round_trips(clients):
    seconds = defaultdict(list)
    for _ in range(10):
        for name, connected in clients.items():
            for _ in range(100):
                began = time.perf_counter()
                result = await connected.call_tool(*READS.get(name, ("report_state", {})))
                seconds[name].append(time.perf_counter() - began)
                assert not result.is_error, result
    return {name: median(times) * 1000 for name, times in seconds.items()}


async def over_stdio(commands, errors):
    async with AsyncExitStack() as stack:
        clients, processes = {}, {}
        for name, command in commands.items():
            before = set(psutil.Process().children())
            clients[name] = await stack.enter_async_context(client(command, errors))
            (processes[name],) = set(psutil.Process().children()) - before
        if "peer" in clients:
            # Its default budget would refuse the reads after the fortieth.
            (duck := Path(os.environ["QUACKD_HOME"]) / "reads.duck").write_text(
                duck_text(["report_state"], budgets={"max_steps": 1000})
            )
            await clients["peer"].call_tool("robot_load_duckfile", {"path": str(duck)})
        trips = await round_trips(clients)
        await clear_to_move(clients["ours"])
        assert (await call(clients["ours"], "move_joints", positions={"shoulder_pan": 20}, duration_s=0.5))["ok"]
        return trips, {name: process.memory_info().rss / 2**20 for name, process in processes.items()}


@contextmanager
def bare_http():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with subprocess.Popen([*BARE, str(listening.fileno())], pass_fds=[listening.fileno()]) as process:
            try:
                yield f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
            finally:
                process.kill()


async def over_http(ours, bare, token, mode):
    async with http_client(ours, token, mode=mode) as one, http_client(bare, token, mode=mode) as other:
        return await round_trips({"ours": one, "bare": other})


def measure(peer):
    commands = {"ours": server_command(robot="lerobot:mujoco"), "bare": BARE}
    commands["relay"] = [*QUACKD, "relay", "--robot", "lerobot:mujoco"]
    if peer and "QUACKD_LEROBOT_SIM_ASSETS" in os.environ:
        commands["peer"] = [peer, "serve-mcp", "--robot", "lerobot:mujoco"]
    with Path(os.devnull).open("w") as errors:
        started = anyio.run(starts, commands, errors)
        trips, memory = anyio.run(over_stdio, commands, errors)
    for figure, ms, target in [("spawn to tool list", started, 1.3), ("`report_state` round trip", trips, 2)]:
        yield Row(f"{figure}, stdio, MuJoCo arm", ms["ours"], "ms", "bare server", ms["bare"], at_most=target)
        if "peer" in ms:
            yield Row(f"{figure}, stdio, MuJoCo arm", ms["ours"], "ms", "peer", ms["peer"])
        yield Row(f"{figure}, through the relay", ms["relay"], "ms", "bare server", ms["bare"])
    token = new_token("bench")
    with http_server("--max-rate", 100_000, robot="lerobot:mujoco") as served, bare_http() as bare:
        for protocol, mode in [("legacy", "legacy"), ("2026", "auto")]:
            ms = anyio.run(over_http, served.url, bare, token, mode)
            yield Row(
                f"`report_state` round trip, HTTP, {protocol}", ms["ours"], "ms", "bare server", ms["bare"], at_most=2
            )
    yield Row("server memory, MuJoCo arm", memory["ours"], "MiB", "bare server", memory["bare"])
    if "peer" in memory:
        yield Row("server memory, MuJoCo arm", memory["ours"], "MiB", "peer", memory["peer"], at_most=0.25)
