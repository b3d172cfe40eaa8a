import time
from dataclasses import replace
from io import StringIO

import anyio
import psutil
import pytest
from mcp import types

from pilot.programs.functions import program_functions
from pilot.programs.sandbox import Sandbox
from pilot.records.terminal import Terminal
from quackd_mcp.bodies.seam import Outcome, Verb
from quackd_mcp.contract.transcript import parse_row
from quackd_mcp.executor import operator
from tests.support.chat import SUCCESS, news
from tests.support.commands import on_asyncio
from tests.support.ducks import duck_text
from tests.support.programs import DONE, program, run_code
from tests.support.rig import Go
from tests.support.runs import PUPPET_VERBS, ChangingBody, InMemory, go, run_replies
from tests.support.watching import until

CATCH_ALL = "try:\n    {}\nexcept BaseException:\n    go(to=8)\nfinally:\n    go(to=9)"


async def test_a_program_branches_on_a_result_and_ends_the_task_in_one_model_call(tmp_path):
    code = """
        for to in range(1, 9):
            if go(to=math.sqrt(to * to))["state"]["holding"]:
                break
        print("stopped at", to)
        check(state()["holding"], "It holds something.")
        declare_success(f"Found at {to}.")
    """
    body = ChangingBody({3: {"holding": True}})
    body.verbs[0] = replace(body.verbs[0], grips=True)
    run, _ = await run_code(tmp_path, code, body)
    assert body.sent == [1, 2, 3]
    assert run.totals("reason", "llm_calls", "steps", "checked_by") == ("Found at 3.", 1, 3, "program")
    assert [(row["source"], row["line"]) for row in run.rows("verb_start")] == [("program", 3)] * 3
    assert [(row["line"], row["passed"]) for row in run.rows("check")] == [(6, True)]
    assert [row["ending"] for row in run.rows("program_end")] == ["finished"]
    terminal = Terminal(screen := StringIO(), narrate=True)
    for row in run.rows():
        terminal(parse_row(row))
    for text in ("2 | for to in range", "line 3 go(to=3.0)", "prints stopped at 3", "line 6 check passed"):
        assert text in screen.getvalue()


@on_asyncio
@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("goo(to=1)", "did you mean 'go'"),
        ("go(too=1)", "`too`"),
        ('go(to="far")', "Expected"),
        ("go(1, 2)", "Too many"),
        ("wink()", "`wink`"),
        ("position('cube')", "position needs the verb locate"),
        ("look().ok", "no attribute `ok`"),
        ("look()['joints']", '"joints"'),
        ("import socket", "socket"),
        ("go(to=", "EOF"),
    ],
)
async def test_a_mistake_on_a_later_line_moves_nothing(tmp_path, mistake, said):
    _, told = await run_code(tmp_path, f"go(to=1)\n{mistake}", body := ChangingBody())
    assert body.sent == []
    assert "refused before it began at line 3" in told and said in told


@on_asyncio
async def test_sound_code_runs_even_where_a_type_checker_objects_or_a_builtin_calls_the_robot(tmp_path):
    code = """
        import time
        best = None
        for to in map(float, ["1", "2"]):
            best = to if to > 1 else best
        go(to=best + 1)
        go(to=max([4, 5], key=lambda to: go(to=to)["ok"] and -to))
        began = time.time()
        time.sleep(500)
        go(to=sorted([7, 6], key=lambda to: now() - began + to)[0] * (now() - began == 500))
    """
    await run_code(tmp_path, code, body := ChangingBody())
    assert body.sent == [3, 4, 5, 4, 6]


@on_asyncio
@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("while True:\n    try:\n        while True: pass\n    except BaseException: pass", "limit of 2 s"),
        ("x = [0] * 10**9", "limit of 16 MiB"),
        ("def f(): return f()\nf()", "deeper than the limit of 100"),
        ("open('notes.txt', 'w')", "has no files"),
        ("import os\nos.environ", "not supported"),
        ("while True: choose('Which?', ['only'])", "limit of 2,000 calls"),
        ("x = [1]\nfor _ in range(80): x = [x, x]\ncheck(x, 'vast')", "limit of 16,000 characters"),
        ("wait(float('nan'))", "0 to 600 seconds"),
        ("go(to=float('inf'))", "finite numbers"),
    ],
)
async def test_a_program_past_a_limit_ends_with_the_cause_and_moves_no_more(tmp_path, code, said):
    _, told = await run_code(tmp_path, f"go(to=1)\n{code}\ngo(to=2)", body := ChangingBody())
    assert body.sent == [1]
    assert said in told and "line 2: go(to=1): ok" in told


async def test_an_endless_loop_holds_up_neither_the_event_loop_nor_a_cancel():
    sandbox = Sandbox("now()\nwhile True: pass", program_functions([]))
    await sandbox.advance()
    worker, began = psutil.Process(sandbox._interpreter.worker_pid), time.monotonic()
    with anyio.move_on_after(0.05) as scope:
        await sandbox.advance(0)
    sandbox.close()
    assert scope.cancelled_caught and time.monotonic() - began < 1.9
    await until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


@on_asyncio
@pytest.mark.parametrize("call", ['go(to=1, how="badly")', 'go(to=1, how="blocked")', "go(to=99)"])
async def test_a_failure_may_be_caught_and_otherwise_ends_the_program(tmp_path, call):
    code = f"try:\n    {call}\nexcept RuntimeError:\n    go(to=2)\n{call}\ngo(to=3)"
    _, told = await run_code(tmp_path, code, body := ChangingBody())
    assert [to for to in body.sent if to != 1] == [2]
    assert "ended early at line 6" in told


@on_asyncio
@pytest.mark.parametrize(
    ("call", "sent", "said"),
    [
        ("leap(to=1)", [], "confirmation"),
        ("go(to=3)", [3], "elbow is hot"),
        ("check(1 > 2, 'One is more.')", [], "the check failed: One is more"),
        ("check(state().get('absent'), 'Unknown.')", [], "the check failed: Unknown"),
        ("[go(to=1) for _ in range(5)]", [1, 1], "2 steps are spent"),
    ],
)
async def test_any_other_gate_a_surprise_or_a_false_check_cannot_be_caught(tmp_path, call, sent, said):
    body, duck = ChangingBody({3: {"warnings": ["elbow is hot"]}}), duck_text(PUPPET_VERBS, budgets={"max_steps": 2})
    _, told = await run_code(tmp_path, CATCH_ALL.format(call), body, duck=duck)
    assert body.sent == sent and said in told


@pytest.mark.parametrize("doing", ['go(to=1, how="slowly")', "go(to=1); wait(600)"])
async def test_no_program_catches_or_outlasts_a_stop_even_one_that_is_cleared_at_once(tmp_path, doing):
    body = ChangingBody()
    body.now, transport = time.monotonic, InMemory(body)

    async def stop():
        await until(lambda: body.sent)
        await operator.stop(transport.server)
        await operator.resume(transport.server)

    async with anyio.create_task_group() as group:
        group.start_soon(stop)
        run, _ = await run_code(tmp_path, CATCH_ALL.format(doing), transport)
    assert body.sent == [1]
    assert [row["ending"] for row in run.rows("program_end")] == ["broken"]


@on_asyncio
async def test_a_program_goes_on_after_its_own_stop_a_persons_yes_and_a_persons_words(tmp_path):
    async def person(context, params):
        return types.ElicitResult(action="accept", content={"confirm": True, "answer": "4"})

    code = 'stop()\nleap(to=1)\ngo(to=float(ask_person("How far?")))' + DONE
    run, _ = await run_code(tmp_path, code, body := ChangingBody(), ask=person)
    assert (body.sent, run.summary["outcome"]) == ([1, 4], "success")


@on_asyncio
@pytest.mark.parametrize(
    "code",
    [
        "go(to=1)",
        "check(state(), 'Before.')\ngo(to=1)",
        "check(state(), 'Before.')\ntry:\n    go(how='badly')\nexcept RuntimeError:\n    pass",
        "go(to=1)\ncheck(True, 'Trust me.')",
    ],
)
async def test_success_needs_a_real_check_since_the_last_motion(tmp_path, code):
    run, told = await run_code(tmp_path, f"{code}\ndeclare_success('Done.')", None, [SUCCESS])
    assert "no check has passed since the last motion" in told
    assert run.totals("llm_calls", "checked_by") == (2, "model")


@on_asyncio
async def test_a_dry_run_takes_a_whole_program_through_the_gates_and_declares_nothing(tmp_path):
    code = "check(go(to=1)['ok'], 'It went.')\ngo(to=2)" + DONE
    run, told = await run_code(tmp_path, code, InMemory(ChangingBody(), dry_run=True))
    assert [row["passed"] for row in run.rows("check")] == [None, True]
    assert [row["gate"] for row in run.rows("verb_end")] == ["dry_run"] * 2
    assert "nothing moved" in told and run.summary["outcome"] == "failure"


@on_asyncio
async def test_the_prompt_has_a_stub_for_each_allowed_tool_and_no_plans_turns_programs_off(tmp_path):
    async def measure(args, call):
        return Outcome(True, "measured")

    body = ChangingBody()
    body.verbs.append(Verb("measure", "", Go, measure, data_shape="{length_m}"))
    _, (request,) = await run_replies(tmp_path, [[SUCCESS]], body, duck_text(["measure", "look"]))
    described = {tool["function"]["name"]: tool["function"]["description"] for tool in request["tools"]}
    assert "measure(...)  # data: {length_m}" in described["run_program"]
    assert not any(absent in described["run_program"] for absent in ("go(", "is_on"))
    _, (first, second) = await run_replies(tmp_path, [[program("go(to=1)")], [SUCCESS]], body, plans=False)
    assert "run_program" not in str(first) and "no tool 'run_program'" in news(second)


@on_asyncio
@pytest.mark.parametrize("reply", [[program("1 / 0")], [go(1)]])
async def test_the_same_error_or_refusal_three_times_running_ends_the_run(tmp_path, reply):
    run, _ = await run_replies(tmp_path, [reply])
    assert run.totals("outcome", "llm_calls") == ("error", 3)
    assert "the same way 3 times" in run.summary["reason"]
