"""The pilot's own costs, on the mock arm, with a scripted HTTP model and decider that answer at once.

A turn's cost is the processor time of the pilot's process, all threads, averaged over a hundred steps early and late in
a 1,000-step run. It holds the MCP client, the records and, on a model's turn, the OpenAI library's HTTP client.

A decider that never answers is timed over a 20-move run whose model sends one call a reply and takes 0.5 s, against the
same run with no decider.
"""

import json
import os
import subprocess
from itertools import cycle, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.benchmarks.bench_waiting import run
from tests.benchmarks.rows import Row
from tests.support.chat import ASSESS, READ, SUCCESS, ChatServer, in_turn, move
from tests.support.commands import QUACKD
from tests.support.ducks import duck_text
from tests.support.system_one import SystemOne

WINDOWS = {"steps 10-110": slice(10, 111), "steps 900-1,000": slice(-101, None)}


def long_run(model, decider=None):
    """The model's requests, and who was asked at what processor time, over a run of 1,000 steps."""
    samples = []

    def sampled(script, who):
        return lambda request: samples.append((who, sum(process.cpu_times()[:2]))) or script(request)

    budgets = {"max_steps": 1000, "max_llm_calls": 2000, "max_minutes": 180}
    with (
        TemporaryDirectory() as folder,
        ChatServer(sampled(model, "model")) as llm,
        SystemOne(sampled(decider, "stepper")) as one,
    ):
        Path(folder, "long.duck").write_text(duck_text(["report_state", "move_joints", "gripper"], budgets=budgets))
        flags = ["--decision-llm", "local", "--decision-url", one.url] if decider else []
        words = [*QUACKD, "pilot", "long.duck", "--robot", "lerobot:mock", *llm.flags, *flags]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = psutil.Popen(words, cwd=folder, env=os.environ | {"QUACKD_HOME": folder}, **quiet)
        assert process.wait() == 0
    return llm.requests, samples


def per_turn():
    moves = [move(0.2, wrist_roll=roll) for roll in (1, -1)]
    requests, samples = long_run(in_turn([ASSESS], *([each] for each in moves * 500), [SUCCESS]))
    for name, window in WINDOWS.items():
        seen = samples[window]
        yield Row(f"pilot's own time, a model's turn, {name}", (seen[-1][1] - seen[0][1]) * 10, "ms")
    early, late = (max(len(json.dumps(each)) for each in requests[window]) / 1000 for window in WINDOWS.values())
    yield Row("largest prompt, steps 900-1,000", late, "kB", "steps 10-110", early, at_most=1.1)

    _, samples = long_run(in_turn([ASSESS, *moves * 5], moves * 50, *[moves * 395], moves * 50, [SUCCESS]))
    for name, (before, after) in zip(WINDOWS, (samples[1:3], samples[3:5]), strict=True):
        yield Row(f"pilot's own time, a planned turn, {name}", (after[1] - before[1]) * 10, "ms", at_most=5)

    labels = cycle(["gripper(open=false)", "gripper(open=true)"])

    def model(request):
        return [SUCCESS] if "No more verbs" in str(request["messages"][-1]) else [ASSESS, READ]

    _, samples = long_run(model, lambda request: next(labels))
    turns = [after[1] - before[1] for before, after in pairwise(samples) if before[0] == after[0] == "stepper"]
    for name, window in WINDOWS.items():
        yield Row(f"pilot's own time, a stepper's turn, {name}", 1000 * sum(turns[window]) / 101, "ms", at_most=5)


def silent_decider():
    def wall_s(*flags):
        replies = [[ASSESS], *([move(0.2, wrist_roll=roll)] for roll in (5, -5) * 10), [SUCCESS]]
        with TemporaryDirectory() as folder, ChatServer(in_turn(*replies), delay_s=0.5) as llm:
            return run(QUACKD, folder, llm, *flags).summary["wall_s"]

    with SystemOne(lambda request: "escalate", delay_s=600) as decider:
        cost_s = wall_s("--decision-llm", "local", "--decision-url", decider.url) - wall_s()
    return Row("what a decider that always times out adds to 20 moves", cost_s, "s", at_most=3.5)


def measure(peer):
    yield from per_turn()
    yield silent_decider()
