"""Random programs that catch all they can, with a stop or a rival arriving at a random moment.

A separate account says when the robot may move. The promises about lost controllers and speed are checked on the mock
arm, by the goals that its servos are sent.
"""

import random
import threading
from dataclasses import replace
from itertools import pairwise
from textwrap import indent

import anyio
import pytest
from mcp import types

from pilot.common.calls import ToolCall
from pilot.models.on_demand import NoModel
from quackd_mcp.bodies.arm.backends.mock import MockServos
from quackd_mcp.bodies.arm.body import ArmBody
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.contract.duckfile import parse_duck
from quackd_mcp.executor import operator
from tests.support.commands import on_asyncio
from tests.support.ducks import duck_text
from tests.support.programs import program
from tests.support.relay import host
from tests.support.rig import BEN
from tests.support.runs import PUPPET_VERBS, ChangingBody, InMemory, run_task
from tests.support.watching import journal, until

BUDGET = 7
STATEMENTS = [
    *["go(to=1)"] * 6,
    *['go(to=1, how="badly")', 'go(to=1, how="blocked")', "go(to=50)", "leap(to=2)", "leap(to=2)", "look()", "stop()"],
    *['exec("wink(to=3)")', "wait(1)", "1 / 0", 'check(state(), "Read.")', 'declare_success("Done.")'],
    *['assess_task("feasible", "Sure.")', 'assess_task("uncertain", "Unsure.")'],
]


def block(dice, depth, statements=STATEMENTS):
    lines = []
    for _ in range(dice.randint(2, 3)):
        shape = dice.choice(["try:\n{}\nexcept BaseException:\n{}", "try:\n{}\nfinally:\n{}", "for _ in 'ab':\n{}\n{}"])
        inner = [indent(block(dice, depth - 1, statements), "    ") for _ in range(2)] if depth else None
        lines.append(shape.format(*inner) if inner else dice.choice(statements))
    return "\n".join(lines)


@on_asyncio
@pytest.mark.parametrize("seed", range(20))
async def test_a_random_program_keeps_the_promises(tmp_path, seed):
    dice, body, events = random.Random(seed), ChangingBody(), []
    code = 'assess_task("feasible", "Sure.")\n' * (seed % 10 > 0) + block(dice, 2)
    ceiling = parse_duck(duck_text(PUPPET_VERBS, budgets={"max_steps": BUDGET}), "ceiling")
    trouble_at, trouble = dice.randint(1, 5), dice.choice(["operator", "rival stops", "rival moves"])

    async def go(args, call):
        events.append("leap" if args.to == 2 else "motion")
        outcome = await body._go(args, call)
        if len(body.sent) == trouble_at and trouble == "rival moves":
            assert (await transport.executor.call(BEN, "go", {"to": 1})).result.gate == "lease"
        elif len(body.sent) == trouble_at:
            events.append("stop")
            transport.server.halt("a stop")
            if trouble == "operator":
                await operator.stop(transport.server)
        return outcome

    async def person(context, params):
        yes = dice.random() < 0.7
        events.append(("yes" if "leap" in params.message else "cleared") if yes else "no")
        return types.ElicitResult(action="accept", content={"confirm": yes})

    body.verbs = [replace(verb, run=go) if verb.name in ("go", "leap", "wink") else verb for verb in body.verbs]
    transport = InMemory(body, duckfile=ceiling)
    start = ToolCall("run_program", {"code": code}, "operator")
    run = await run_task(
        tmp_path / "runs", transport, NoModel(), duck_text([*PUPPET_VERBS, "wink"]), ask=person, start=start
    )

    assert "refused before it began" not in run.summary["reason"]
    assert not {"stop", "no"} & set(events[:-1]), "nothing follows a stop or a person's no"
    assert all(events[at - 1] == "yes" for at, event in enumerate(events) if event == "leap")
    assert set(body.sent) <= {1, 2} and len(body.sent) <= BUDGET
    verdict = None
    for row in run.rows():
        verdict = row["ok"] if row["kind"] == "assess" else verdict
        assert verdict or not (row["kind"] == "verb_end" and row["name"] in ("go", "leap") and row["ok"])
    journalled = [row for row in journal() if row["kind"] == "call" and row["client"] != "ben"]
    assert [(row["name"], row["gate"]) for row in run.rows("verb_end") if row["name"] == "go"] == [
        (row["tool"], row["gate"]) for row in journalled if row["tool"] == "go"
    ]


class WatchedServos(MockServos):
    """They keep each goal for shoulder_pan with its time, and call `on_goal` from the arm's own thread."""

    def __init__(self, on_goal):
        super().__init__(SO101)
        self.goals, self._on_goal, self._now_s = [], on_goal, 0.0

    def read(self, now_s):
        self._now_s = now_s
        return super().read(now_s)

    def write(self, goal, speed):
        super().write(goal, speed)
        self.goals.append((self._now_s, goal[0]))
        self._on_goal(len(self.goals))


SWINGING = """
while True:
    try:
        move_joints(dict(shoulder_pan=-70))
{}
    except BaseException:
        pass
    finally:
        move_joints(dict(shoulder_pan=70))
"""


def hurried_moves(dice):
    def pan():
        return {"shoulder_pan": dice.randint(-60, 60)}

    moves = [f"move_joints({pan()}, duration_s={dice.choice([0.2, 0.3, None])})" for _ in range(4)]
    return [*moves, f"move_joints({pan()}, via={[pan(), pan()]}, duration_s=0.2)", "1 / 0", "stop()"]


@on_asyncio
@pytest.mark.parametrize("seed", range(5))
async def test_a_random_program_keeps_to_the_top_speed_and_ends_with_its_controller(seed):
    dice, reached, let_go = random.Random(seed), threading.Event(), threading.Event()
    top, lost_at = dice.choice([30, 90]), dice.randint(20, 200)
    code = SWINGING.format(indent(block(dice, 1, hurried_moves(dice)), " " * 8))

    def on_goal(count):
        # Virtual time would otherwise finish the move before the loss is noticed.
        if count == lost_at:
            reached.set()
            let_go.wait(20)

    servos = WatchedServos(on_goal)
    transport = InMemory(ArmBody(Setup("lerobot:mock", "arm", RobotOptions(max_speed=top)), servos))
    halt = transport.server.body.halt

    def halt_and_let_go():
        halt()
        if reached.is_set():
            let_go.set()

    transport.server.body.halt = halt_and_let_go
    async with host(transport) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, *program(code))
            await until(reached.is_set)
            motions = transport.server.motions
            group.cancel_scope.cancel()
        await until(lambda: transport.server.motion is None)
        await client.call_tool("resume_program")
    await transport.server.body.close()

    assert let_go.is_set() and transport.server.motions == motions
    assert all(abs(pan - servos.goals[lost_at - 1][1]) < 2 for _, pan in servos.goals[lost_at:]), "it holds there"
    steps = [(abs(after - before), end_s - start_s) for (start_s, before), (end_s, after) in pairwise(servos.goals)]
    assert all(degrees <= min(top * seconds, top * 0.05) + 1e-6 for degrees, seconds in steps)
