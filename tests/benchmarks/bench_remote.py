"""Stopping over HTTP on loopback, in both eras, on the arm with physics.

Stop under load: fifty SDK clients in one other process, each with its own token, call move_joints again as soon as
they are answered. Half a second into the winner's slow move, a further client calls stop. Its time runs until the
reply, which includes reading back that the arm is still.

A lost pilot: a real `quackd pilot`, told by a scripted model to make one long move, is killed or frozen in the middle
of it. The time runs from the signal to the last change in the joint's position, read every 5 ms from the operator's
channel. For the legacy protocol the pilot's client is forced to open with `initialize`.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import AsyncExitStack, contextmanager
from statistics import median

import anyio

from tests.benchmarks.rows import Row
from tests.support.chat import ChatServer, in_turn
from tests.support.commands import ROOT, call, clear_to_move
from tests.support.remote import http_client, http_server, new_token
from tests.support.watching import channel, slow_move

PROTOCOLS = {"auto": "2026", "legacy": "legacy"}
STOPS = 15
LOSSES = 2
PILOT = """
import functools, sys, pilot.client.robot, pilot.cli.main
pilot.client.robot.Client = functools.partial(pilot.client.robot.Client, mode=sys.argv.pop(1))
pilot.cli.main.main()
"""


@contextmanager
def python(*words, **variables):
    command = [sys.executable, *words]
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def pan():
    return channel().get("/state")["joints"]["shoulder_pan"]


def wait_for(check):
    deadline = time.monotonic() + 60
    while not check():
        assert time.monotonic() < deadline, "the arm never moved"
        time.sleep(0.005)


async def race(url, mode, *tokens):
    async def racer(client):
        while True:
            await call(client, "move_joints", **slow_move())

    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(http_client(url, token, mode=mode)) for token in tokens]
        for client in clients:
            await clear_to_move(client)
        async with anyio.create_task_group() as group:
            for client in clients:
                group.start_soon(racer, client)
            print("racing", flush=True)


async def stops_ms(url, token, mode):
    times = []
    async with http_client(url, token, mode=mode) as client:
        await call(client, "report_state")
        for _ in range(STOPS):
            await anyio.to_thread.run_sync(wait_for, lambda: channel().get("/status")["moving"])
            await anyio.sleep(0.5)
            began = time.perf_counter()
            stopped = await call(client, "stop")
            times.append((time.perf_counter() - began) * 1000)
            assert stopped["ok"] and stopped["state"]["halted"], stopped
            channel().post("/resume")
    return times


def lost_pilot_s(url, mode, blow, token):
    start = pan()
    move = ("move_joints", {"positions": {"shoulder_pan": 80 if start < 0 else -80}, "duration_s": 4})
    with ChatServer(in_turn([("assess_task", {"verdict": "feasible", "reason": "a test"}), move])) as llm:
        flags = ["--goal", "Turn.", "--robot", url, "--llm", "local:scripted", "--base-url", llm.url, "--no-log"]
        with python(
            "-c", PILOT, mode, "pilot", *flags, "--runs-dir", os.environ["QUACKD_HOME"], QUACKD_TOKEN=token
        ) as pilot:
            wait_for(lambda: abs(pan() - start) > 10)
            pilot.send_signal(blow)
            struck = changed = time.perf_counter()
            last = pan()
            while time.perf_counter() - changed < 0.5:
                # Readings are rounded to 0.1 degrees, so one step can be a still joint's flicker.
                if abs((now := pan()) - last) > 0.15:
                    last, changed = now, time.perf_counter()
                time.sleep(0.005)
    return changed - struck


def stops_among_ms(racers, stopper, mode):
    with (
        http_server(robot="lerobot:mujoco") as served,
        python("-m", "tests.benchmarks.bench_remote", served.url, mode, *racers) as crowd,
    ):
        assert crowd.stdout.readline()
        times = anyio.run(stops_ms, served.url, stopper, mode)
        assert crowd.poll() is None, "the racers died"
    return times


def measure(peer):
    racers, token = [new_token(f"racer{number}") for number in range(50)], new_token("desk")
    yield Row(
        "`stop` with one other client, 2026 protocol, median", median(stops_among_ms(racers[:1], token, "auto")), "ms"
    )
    for mode, protocol in PROTOCOLS.items():
        times = stops_among_ms(racers, token, mode)
        yield Row(f"`stop` while 50 clients race, {protocol} protocol, median", median(times), "ms", at_most=100)
        yield Row(f"`stop` while 50 clients race, {protocol} protocol, worst of {STOPS}", max(times), "ms", at_most=100)
        with http_server(robot="lerobot:mujoco") as served:
            for how, blow in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
                worst = max(lost_pilot_s(served.url, mode, blow, token) for _ in range(LOSSES))
                yield Row(
                    f"Motion after a pilot is {how}, {protocol} protocol, worst of {LOSSES}", worst, "s", at_most=0.6
                )


if __name__ == "__main__":
    anyio.run(race, *sys.argv[1:])
