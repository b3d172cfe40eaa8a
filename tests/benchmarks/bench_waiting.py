"""How long a run waits for thought, beside the peer, on the mock arm.

Both pilots get the same task file and make the same calls, for one scripted model over HTTP. It is not a real model. A
reply takes 6.21 s, the figure that the peer publishes, and 0.6 s more for each 100 characters after the first 100. The
model writes a program where one is offered, with a verdict and a check, and otherwise one call. The peer has a scripted
decider that is always right and takes 0.114 s. Ours runs with default settings, and so with no decider. For the routine
rows, that run's program is saved and approved, and the same decider picks it.

Waiting is the time from the first request's arrival to the peer's last reply, or to the end of our run, since the mock
arm moves in no time. It includes each pilot's own work. The scripted delays alone run five times faster here, and are
scaled back. A real model gains only if it writes programs, so the wave also runs with `--no-plans`.
"""

import json
import os
import re
import subprocess
import time
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from pilot.common.calls import ToolCall
from pilot.records.programs import routine_fields
from quackd_mcp.contract.routines import ROUTINES, Routine
from tests.benchmarks.rows import Row
from tests.support.chat import ASSESS, OPEN, READ, SHUT, STOP, SUCCESS, ChatServer, move, news
from tests.support.commands import QUACKD
from tests.support.ducks import duck_text
from tests.support.runs import runs_in
from tests.support.system_one import SystemOne

MODEL_S, DECIDER_S = 6.21, 0.114
FREE_CHARS, S_PER_CHAR = 100, 0.006
SPEED_UP = 5
RAISED = {"shoulder_lift": -30, "elbow_flex": 20}
LOWERED = {"shoulder_lift": -10, "elbow_flex": 30}

# A task yields its calls up to the next branch, and is sent shoulder_pan as last reported. Its program follows below.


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


VERDICT = 'report_state()\nassess_task("feasible", "It is within the datasheet.")\n'
ENDING = 'stop()\ncheck({}, "{}")\ndeclare_success("The results show it.")'
PAN = 'state()["joints"]["shoulder_pan"]'
WAVE = f"""move_joints({RAISED}, duration_s=1)
for pan in (25, -25, 25, -25, 0):
    move_joints({{"shoulder_pan": pan}}, duration_s=1)
""" + ENDING.format(f"abs({PAN}) < 3", "The arm is centred.")
CARRY = f"""up, down = {RAISED}, {LOWERED}
def go(pose): move_joints(pose, duration_s=1)
go({{"shoulder_pan": -30, **up}})
go(down)
gripper(open=False)
for pose in (up, {{"shoulder_pan": 30}}, down): go(pose)
gripper(open=True)
go(up)
""" + ENDING.format(f'abs({PAN} - 30) < 3 and not state()["holding"]', "It let go on the far side.")
GRIP_CHECK = """gripper(open=False)
report_state()
gripper(open=True)
""" + ENDING.format('not state()["holding"]', "The gripper is empty.")
ONE_BRANCH = f"""move_joints({ {"shoulder_pan": 20} | RAISED }, duration_s=1)
side = -1 if {PAN} > 0 else 1
move_joints({{"shoulder_pan": side * 30}}, duration_s=1)
move_joints({LOWERED}, duration_s=1)
""" + ENDING.format(f"abs({PAN} - side * 30) < 3", "It is on the other side.")
SEARCH = f"""move_joints({ {"shoulder_pan": 15} | RAISED }, duration_s=1)
while (pan := {PAN}) < 55:
    move_joints({{"shoulder_pan": pan + 15}}, duration_s=1)
""" + ENDING.format(f"{PAN} >= 55", "It has passed 55 degrees.")

TASKS = {
    "wave": (wave, WAVE, 0.2),
    "two-stage carry": (carry, CARRY, 0.25),
    "grip check": (grip_check, GRIP_CHECK, 0.65),
    "one branch on a reading": (one_branch, ONE_BRANCH, 0.3),
    "a branch at every move": (search, SEARCH, 0.3),
}
ROUTINE_TARGET = 0.05


class Delays:
    """The time that a scripted model and decider take."""

    def __init__(self):
        self.first, self.last, self.full_s = None, None, 0

    def pay(self, seconds):
        self.first = self.first or time.time()
        time.sleep(seconds / SPEED_UP)
        self.last, self.full_s = time.time(), self.full_s + seconds

    def reply(self, calls):
        self.pay(MODEL_S + S_PER_CHAR * max(0, len(json.dumps(calls)) - FREE_CHARS))
        return calls

    def waiting_s(self, ended_at=None):
        end = datetime.fromisoformat(ended_at).timestamp() if ended_at else self.last
        return end - self.first + self.full_s * (1 - 1 / SPEED_UP)


class Minds:
    """The model and the decider, sharing one place in the task."""

    def __init__(self, task, code):
        self._task, self._code = task(), VERDICT + code
        self._stage = next(self._task)
        self.delays = Delays()

    def _next_call(self, seen):
        if not self._stage:
            pans = re.findall(r"shoulder_pan[ =](-?\d+)", seen)
            try:
                self._stage = self._task.send(int(pans[-1]) if pans else None)
            except StopIteration:
                return SUCCESS
        return self._stage[0]

    def model(self, request):
        if any(tool["function"]["name"] == "run_program" for tool in request["tools"]):
            return self.delays.reply([("run_program", {"code": self._code})])
        call = self._next_call(news(request))
        del self._stage[:1]
        return self.delays.reply([call])

    def decider(self, request):
        self.delays.pay(DECIDER_S)
        offered = request["questions"]["next_verb"]["criteria"]
        if "routine bench" in offered:
            return "routine bench"
        label = str(ToolCall(*self._next_call(request["state"].get("last", ""))))
        if label not in offered:
            return "escalate"
        del self._stage[:1]
        return label


def run(command, folder, llm, *flags, max_steps=40):
    """One run in `folder`, which is also its home. Returns its records."""
    verbs = ["report_state", "move_joints", "gripper", "stop"]
    Path(folder, "task.duck").write_text(duck_text(verbs, duck=1, name="bench", budgets={"max_steps": max_steps}))
    words = [*command, "run", "task.duck", "--robot", "lerobot:mock", "--no-log", *llm.flags, *flags]
    env = os.environ | {"HOME": folder, "QUACKD_HOME": folder}
    subprocess.run(words, cwd=folder, env=env, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    return runs_in(Path(folder, "runs"))[-1]


class Waited(NamedTuple):
    seconds: float
    model_calls: int
    sent_kb: float
    steps: int


def waited(command, folder, name, *flags, with_decider):
    minds = Minds(*TASKS[name][:2])
    with ChatServer(minds.model) as llm, SystemOne(minds.decider) as decider:
        deciding = ["--decision-llm", "local", "--decision-url", decider.url] * with_decider
        summary = run(command, folder, llm, *deciding, *flags).summary
    seconds = minds.delays.waiting_s(summary["ended_at"] if command is QUACKD else None)
    sent_kb = sum(int(headers["Content-Length"]) for headers in llm.headers) / 1000
    return Waited(seconds, len(llm.requests), sent_kb, summary["steps"])


def approve_last_run(folder):
    fields = routine_fields(runs_in(Path(folder, "runs"))[-1].folder)
    routine = Routine(name="bench", **fields)
    with patch.dict(os.environ, QUACKD_HOME=folder), ROUTINES.update() as saved:
        saved.put(routine.model_copy(update={"approval": routine.digest}))


def measure(peer):
    def row(figure, value, unit, baseline, at_most=None):
        return Row(figure, value, unit, "peer", baseline, at_most) if peer else Row(figure, value, unit)

    ours, theirs = {}, {}
    for name, (_, _, target) in TASKS.items():
        with TemporaryDirectory() as folder, TemporaryDirectory() as other:
            ours[name] = new = waited(QUACKD, folder, name, with_decider=False)
            approve_last_run(folder)
            again = waited(QUACKD, folder, name, with_decider=True)
            theirs[name] = beside = waited([str(peer)], other, name, with_decider=True) if peer else new
        assert new.steps == again.steps == beside.steps, f"{name}: the runs did not make the same calls"
        yield row(f"waiting, {name}", new.seconds, "s", beside.seconds, target)
        yield row(f"model calls, {name}", new.model_calls, "calls", beside.model_calls)
        yield row(f"waiting, {name}, from a routine", again.seconds, "s", beside.seconds, ROUTINE_TARGET)
        yield Row(f"model calls, {name}, from a routine", again.model_calls, "calls", at_most=0)
    with TemporaryDirectory() as folder:
        one_by_one = waited(QUACKD, folder, "wave", "--no-plans", with_decider=True)
    yield row("waiting, wave, with --no-plans and the decider", one_by_one.seconds, "s", theirs["wave"].seconds)
    sent = [sum(side[name].sent_kb for name in list(TASKS)[:3]) for side in (ours, theirs)]
    yield row("prompt bytes over the wave, carry and grip check", sent[0], "kB", sent[1], 0.25)
