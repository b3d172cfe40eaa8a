"""How long a run waits for thought, beside the peer, on the mock arm.

Both pilots get the same task file and talk over HTTP to one scripted model and one scripted decider, which is always
right. Neither is a real model. The model takes 6.21 s for a reply of one call and the decider 0.114 s, the figures that
the peer publishes, both run five times faster here and scaled back. Where the request allows parallel calls the model
sends all that it can foresee, and each call after the first is charged at 50 tokens a second, with three characters to
a token and ten tokens of framing. A real model gains only if it writes plans, so the wave also runs with `--no-plans`.

Waiting is the time from the first request's arrival to the last reply, since the mock arm moves in no time. It holds
each pilot's own work between requests, which the scaling counts five times over.
"""

import json
import os
import re
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from pilot.common.calls import ToolCall
from tests.benchmarks.rows import Row
from tests.support.chat import ASSESS, OPEN, READ, SHUT, STOP, SUCCESS, ChatServer, move, news
from tests.support.commands import QUACKD
from tests.support.ducks import duck_text
from tests.support.runs import runs_in
from tests.support.system_one import SystemOne

MODEL_S, DECIDER_S, TOKENS_PER_S = 6.21, 0.114, 50
SPEED_UP = 5
RAISED = {"shoulder_lift": -30, "elbow_flex": 20}
LOWERED = {"shoulder_lift": -10, "elbow_flex": 30}

# A task yields the calls that can be foreseen together, and is sent shoulder_pan as last reported.


def wave():
    yield [READ, ASSESS, move(**RAISED), *(move(shoulder_pan=pan) for pan in (25, -25, 25, -25, 0)), STOP]


def carry():
    yield [READ, ASSESS, move(shoulder_pan=-30, **RAISED), move(**LOWERED), SHUT]
    yield [move(**RAISED), move(shoulder_pan=30), move(**LOWERED), OPEN, move(**RAISED), STOP]


def grip_check():
    yield [READ, ASSESS, SHUT, READ, OPEN, STOP]


def one_branch():
    pan = yield [READ, ASSESS, move(shoulder_pan=20, **RAISED)]
    side = -1 if pan > 0 else 1
    yield [move(shoulder_pan=side * 30), move(**LOWERED), STOP]


def search():
    pan = yield [READ, ASSESS, move(shoulder_pan=15, **RAISED)]
    while pan < 55:
        pan = yield [move(shoulder_pan=pan + 15)]
    yield [STOP]


TASKS = {
    "wave": (wave, 0.5),
    "two-stage carry": (carry, 0.5),
    "grip check": (grip_check, 1.15),
    "one branch on a reading": (one_branch, None),
    "a branch at every move": (search, None),
}


class Minds:
    """The model and the decider, sharing one place in the task."""

    def __init__(self, task):
        self._task = task()
        self._stage = next(self._task)
        self.times, self.chosen = [], 0

    def _foreseen(self, seen):
        if not self._stage:
            pans = re.findall(r"shoulder_pan[ =](-?\d+)", seen)
            try:
                self._stage = self._task.send(int(pans[-1]) if pans else None)
            except StopIteration:
                return [SUCCESS]
        return self._stage

    def _take(self, calls, seconds):
        self.chosen += sum(call not in (ASSESS, SUCCESS) for call in calls)
        del self._stage[: len(calls)]
        self.times.append(time.monotonic())
        time.sleep(seconds / SPEED_UP)
        self.times.append(time.monotonic())

    def model(self, request):
        calls = self._foreseen(news(request))[: None if request.get("parallel_tool_calls") else 1]
        self._take(calls, MODEL_S + sum(len(json.dumps(call)) / 3 + 10 for call in calls[1:]) / TOKENS_PER_S)
        return calls

    def decider(self, request):
        call = self._foreseen(request["state"].get("last", ""))[0]
        offered = str(ToolCall(*call)) in request["questions"]["next_verb"]["criteria"]
        self._take([call] if offered else [], DECIDER_S)
        return str(ToolCall(*call)) if offered else "escalate"


def run(command, folder, llm, *flags):
    """One run in `folder`, which is also its home. Returns its records."""
    verbs = ["report_state", "move_joints", "gripper", "stop"]
    Path(folder, "task.duck").write_text(duck_text(verbs, duck=1, name="bench", budgets={"max_steps": 40}))
    words = [*command, "run", "task.duck", "--robot", "lerobot:mock", "--no-log", *llm.flags, *flags]
    env = os.environ | {"HOME": folder, "QUACKD_HOME": folder}
    subprocess.run(words, cwd=folder, env=env, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    return runs_in(Path(folder, "runs"))[-1]


def waited(command, task, *flags):
    """Seconds of waiting at full scale, model calls, and bytes sent to the model."""
    minds = Minds(task)
    with TemporaryDirectory() as folder, ChatServer(minds.model) as llm, SystemOne(minds.decider) as decider:
        steps = run(command, folder, llm, "--decision-llm", "local", "--decision-url", decider.url, *flags).summary[
            "steps"
        ]
    assert steps == minds.chosen, f"{command} ran {steps} of the {minds.chosen} verbs that were chosen"
    sent = sum(int(headers["Content-Length"]) for headers in llm.headers)
    return (minds.times[-1] - minds.times[0]) * SPEED_UP, len(llm.requests), sent


def measure(peer):
    ours = {name: waited(QUACKD, task) for name, (task, _) in TASKS.items()}
    theirs = {name: waited([str(peer)], task) if peer else None for name, (task, _) in TASKS.items()}

    def row(figure, value, unit, baseline, at_most=None):
        return Row(figure, value, unit, "peer", baseline, at_most) if peer else Row(figure, value, unit)

    for name, (_, target) in TASKS.items():
        yield row(f"waiting, {name}", ours[name][0], "s", peer and theirs[name][0], target)
        yield row(f"model calls, {name}", ours[name][1], "calls", peer and theirs[name][1])
    yield row("waiting, wave, with --no-plans", waited(QUACKD, wave, "--no-plans")[0], "s", peer and theirs["wave"][0])
    three = list(TASKS)[:3]
    sent = [sum(side[name][2] for name in three) / 1000 for side in ([ours, theirs] if peer else [ours])]
    yield row("prompt bytes over the wave, carry and grip check", sent[0], "kB", sent[-1], 0.25)
