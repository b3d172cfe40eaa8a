"""What the stepper is worth inside a program: twenty things sorted by their names, on the mock arm.

The program asks `choose` which of two bins each thing belongs in, and turns the arm to that side. The model and the
deciders are scripted, with the delays of the `waiting` topic, and the model is always right. The unsure decider gives
the wrong bin with a probability of 0.6, and the broken one answers HTTP 500. A thing counts as sorted if the arm's
read-back after its move is on the side of its bin.
"""

import re
from tempfile import TemporaryDirectory

from tests.benchmarks.bench_waiting import DECIDER_S, Delays, run
from tests.benchmarks.rows import Row
from tests.support.chat import ChatServer, news
from tests.support.commands import QUACKD
from tests.support.system_one import SystemOne, reply

FRUIT = ["apple", "fig", "grape", "kiwi", "lemon", "lime", "mango", "peach", "pear", "plum"]
TOOLS = ["awl", "chisel", "clamp", "drill", "file", "hammer", "pliers", "rasp", "saw", "wrench"]
THINGS = sorted(FRUIT + TOOLS)
CODE = f"""assess_task("feasible", "Each thing is light and within reach.")
for name in {THINGS}:
    pan = 40 if choose(f"Which bin does the {{name}} go in?", ["fruit", "tools"]) == "fruit" else -40
    reached = move_joints({{"shoulder_pan": pan}})["state"]["joints"]["shoulder_pan"]
    check(abs(reached - pan) < 3, f"The arm is over the bin for the {{name}}.")
declare_success("Every thing went to its bin.")"""


def bin_for(text, wrong=False):
    return "fruit" if (re.findall(r"(?:^|asks: )Which bin does the (\w+)", text)[-1] in FRUIT) != wrong else "tools"


DECIDERS = {
    "a right decider": lambda request, question: bin_for(question),
    "an unsure decider": lambda request, question: reply(request, bin_for(question, wrong=True), 0.6),
    "a broken decider": lambda request, question: (500, {}, {}),
}


def sort(script):
    """Seconds of waiting, model calls, and things sorted rightly."""
    delays = Delays()

    def model(request):
        paused = "is paused" in (told := news(request))
        return delays.reply(
            [("resume_program", {"answer": bin_for(told)}) if paused else ("run_program", {"code": CODE})]
        )

    def decide(request):
        delays.pay(DECIDER_S)
        asked = request["questions"].get("choose")
        return script(request, asked["instructions"]) if asked else "escalate"

    with TemporaryDirectory() as folder, ChatServer(model) as llm, SystemOne(decide) as decider:
        records = run(
            QUACKD, folder, llm, *(["--decision-llm", "local", "--decision-url", decider.url] if script else [])
        )
        pans = [row["state"]["joints"]["shoulder_pan"] for row in records.rows("verb_end")]
        right = sum((pan > 0) == (name in FRUIT) for name, pan in zip(THINGS, pans, strict=True))
        return delays.waiting_s(records.summary["ended_at"]), len(llm.requests), right


def measure(peer):
    alone_s, alone_calls, alone_right = sort(None)
    yield Row("sorted rightly, with no decider", alone_right, "of 20", at_least=20)
    for name, script in DECIDERS.items():
        seconds, calls, right = sort(script)
        one_call = 1 / alone_calls if name == "a right decider" else None
        yield Row(f"model calls, with {name}", calls, "calls", "no decider", alone_calls, at_most=one_call)
        yield Row(f"waiting, with {name}", seconds, "s", "no decider", alone_s)
        yield Row(f"sorted rightly, with {name}", right, "of 20", at_least=20)
