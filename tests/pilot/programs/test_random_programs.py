"""Random programs that catch all they can, with a stop or a rival arriving at a random moment.

A separate account says when the robot may move. The promises about lost controllers and speed are the server's alone,
whoever calls, and tests/server covers them.
"""

import random
from dataclasses import replace
from textwrap import indent

import pytest
from mcp import types

from pilot.common.calls import ToolCall
from pilot.models.on_demand import NoModel
from quackd_mcp.contract.duckfile import parse_duck
from quackd_mcp.executor import operator
from tests.support.commands import on_asyncio
from tests.support.ducks import duck_text
from tests.support.rig import BEN
from tests.support.runs import PUPPET_VERBS, ChangingBody, InMemory, run_task
from tests.support.watching import journal

BUDGET = 7
STATEMENTS = [
    *["go(to=1)"] * 6,
    *['go(to=1, how="badly")', 'go(to=1, how="blocked")', "go(to=50)", "leap(to=2)", "leap(to=2)", "look()", "stop()"],
    *['exec("wink(to=3)")', "wait(1)", "1 / 0", 'check(state(), "Read.")', 'declare_success("Done.")'],
    *['assess_task("feasible", "Sure.")', 'assess_task("uncertain", "Unsure.")'],
]


def block(dice, depth):
    lines = []
    for _ in range(dice.randint(2, 3)):
        shape = dice.choice(["try:\n{}\nexcept BaseException:\n{}", "try:\n{}\nfinally:\n{}", "for _ in 'ab':\n{}\n{}"])
        inner = [indent(block(dice, depth - 1), "    ") for _ in range(2)] if depth else None
        lines.append(shape.format(*inner) if inner else dice.choice(STATEMENTS))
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
