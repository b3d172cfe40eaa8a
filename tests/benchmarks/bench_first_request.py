"""The time from spawning `quackd pilot` on the mock arm to its first request to the model, beside the peer's.

The model's server is local, and refuses that request so that the run ends. Each figure is the median of five runs,
taken in turn with the peer's. The pilot and its child server start side by side, and the peer is one process.
"""

import os
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from tests.benchmarks.rows import Row
from tests.support.commands import QUACKD
from tests.support.ducks import duck_text
from tests.support.system_one import SystemOne

CLOCKS = ("on the clock", "processor time of the busiest process", "processor time in all")


def first_request_s(command, provider):
    """One time for each of CLOCKS."""
    found = []

    def refuse(_):
        at = time.monotonic()
        used = [sum(each.cpu_times()[:2]) for each in [pilot, *pilot.children(recursive=True)]]
        found.append((at - began, max(used), sum(used)))
        return 401, {"error": {"message": "That was all."}}, {}

    with TemporaryDirectory() as folder, SystemOne(refuse) as llm:
        Path(folder, "task.duck").write_text(duck_text(["report_state", "move_joints", "stop"], duck=1, name="bench"))
        env = os.environ | {"HOME": folder, "QUACKD_HOME": folder}
        env |= {"ANTHROPIC_API_KEY": "none", "ANTHROPIC_BASE_URL": llm.url}
        flags = (
            ["--llm", "local:scripted", "--base-url", f"{llm.url}/v1"] if provider == "local" else ["--llm", provider]
        )
        words = [*command, "run", "task.duck", "--robot", "lerobot:mock", "--no-log", *flags]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        began = time.monotonic()
        pilot = psutil.Popen(words, cwd=folder, env=env, **quiet)
        pilot.wait()
    return found[0]


def measure(peer):
    # The peer is installed without Anthropic's library.
    for provider, commands in {"local": [QUACKD, *([[str(peer)]] if peer else [])], "anthropic": [QUACKD]}.items():
        runs = [[first_request_s(command, provider) for command in commands] for _ in range(5)]
        for at, clock in enumerate(CLOCKS):
            ours, *theirs = (median(run[who][at] for run in runs) for who in range(len(commands)))
            beside = ("peer", *theirs) if theirs else ()
            yield Row(f"start to the first request, --llm {provider}, {clock}", ours, "s", *beside)
