import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from pilot.cli import routine
from pilot.cli.run import ModelOptions, RunOptions, run
from pilot.cli.start import StartOptions, read_program
from pilot.programs.tools import plain_code
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.contract.routines import ROUTINES
from tests.support.chat import ASSESS, FAILURE, SUCCESS, ChatServer, in_turn
from tests.support.commands import on_asyncio, quackd
from tests.support.ducks import duck_text
from tests.support.programs import DONE, VERDICT, keep, program
from tests.support.runs import PUPPET_VERBS, ChangingBody, go, run_replies, runs_in


@on_asyncio
async def test_a_saved_run_holds_the_verdict_and_the_ending_that_the_model_gave_outside_its_program(tmp_path):
    duck = duck_text(PUPPET_VERBS, verify=['not state()["holding"]'])
    first, _ = await run_replies(tmp_path, [[ASSESS, program("go(to=4)", verdict=""), SUCCESS]], duck=duck)
    routine.save("four", first.folder)
    again, _ = await run_replies(tmp_path, [[("run_routine", {"name": "four"})]], body := ChangingBody(), duck)
    assert (body.sent, again.totals("outcome", "llm_calls")) == ([4], ("success", 1))


@on_asyncio
@pytest.mark.parametrize(
    "ending",
    [
        "declare_success('Done.')",
        "if 'é': declare_success('Done.')",
        "def end():\n\treturn declare_success('Done.')\nend()",
    ],
)
async def test_a_routine_that_relied_on_verify_is_still_checked_without_its_task(tmp_path, ending):
    duck = duck_text(PUPPET_VERBS, verify=['not state()["holding"]  # empty'])
    worked, _ = await run_replies(tmp_path, [[program(f"go(to=4)\n{ending}")]], duck=duck)
    failed, _ = await run_replies(tmp_path, [[FAILURE]])
    routine.save("four", worked.folder, failed.folder)
    replies = [[("run_routine", {"name": "four"})], [FAILURE]]
    again, _ = await run_replies(tmp_path, replies)
    assert again.totals("outcome", "checked_by") == ("success", "program")
    body = ChangingBody({4: {"holding": True}})
    body.verbs[0] = replace(body.verbs[0], grips=True)
    wrong, _ = await run_replies(tmp_path, replies, body)
    assert [row["passed"] for row in wrong.rows("check")] == [False]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ('move_joints({"wrist_flx": 20})', "did you mean 'wrist_flex'? Or choose from shoulder_pan"),
        ('ask_person("Which?")', "--wait-for-approval"),
    ],
)
def test_a_program_that_cannot_go_on_is_told_what_would_work(tmp_path, code, said):
    (tmp_path / "mine.py").write_text(VERDICT + code)
    done = quackd("pilot", "--program", "mine.py", "--robot", "lerobot:mock", cwd=tmp_path)
    assert said in done.stdout


@on_asyncio
@pytest.mark.parametrize(
    ("replies", "said"),
    [
        ([[program("go(to=1)"), FAILURE]], "did not succeed"),
        ([[SUCCESS]], "had no program"),
        ([[program("1 / 0")], [SUCCESS]], "ended early"),
        ([[ASSESS, go(1), program("go(to=2)" + DONE)]], "only part of the task"),
    ],
)
async def test_only_a_program_that_did_the_whole_task_is_saved(tmp_path, replies, said):
    made, _ = await run_replies(tmp_path, replies)
    with pytest.raises(UsageError, match=said):
        routine.save("one", made.folder)


def test_approval_needs_a_yes_at_a_terminal_to_the_code_that_was_shown(monkeypatch, capsys):
    keep("one", "go(to=1)  # \x1b[2J", approved=False)
    with pytest.raises(QuackdError, match="at a terminal"):
        routine.approve("one")
    assert "2 | go(to=1)  # \\x1b[2J" in capsys.readouterr().out
    monkeypatch.setattr(routine, "agrees", lambda question: not keep("one", "go(to=9)", approved=False))
    with pytest.raises(QuackdError, match="changed while you read it"):
        routine.approve("one")
    routine.approve("one")
    capsys.readouterr()
    routine.list_routines(as_json=True)
    assert [each["approved"] for each in json.loads(capsys.readouterr().out)] == [True]
    routine.remove("one")
    assert ROUTINES.read().routines == []


def test_a_routine_runs_with_its_arguments_and_never_loads_the_named_model(tmp_path):
    parameters = [{"name": "pan", "type": "number"}]
    keep("turn", 'move_joints({"shoulder_pan": pan})' + DONE, robot="lerobot", parameters=parameters)
    script = "import sys; from pilot.cli.main import main; print(main(), 'pydantic_ai' in sys.modules)"
    with ChatServer(in_turn([FAILURE])) as llm:
        words = ["pilot", "--routine", "turn", "--argument", "pan=12.5", "--robot", "lerobot:mock", *llm.flags]
        done = subprocess.run([sys.executable, "-c", script, *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("0 False\n"), done.stderr
    assert runs_in(tmp_path / "runs")[0].summary["final_state"]["joints"]["shoulder_pan"] == 12.5


def test_reset_gives_each_run_a_fresh_robot_and_the_next_seed(tmp_path):
    code = 'print(state()["joints"]["shoulder_pan"])\nmove_joints({"shoulder_pan": 20})'
    (tmp_path / "far.py").write_text(VERDICT + code + DONE)
    flags = ["--robot", "lerobot:mock", "--repeat", 2, "--reset", "--seed", 5]
    assert "2 of 2 runs succeeded" in quackd("pilot", "--program", "far.py", *flags, cwd=tmp_path).stdout
    runs = runs_in(tmp_path / "runs")
    assert [(each.rows("run_start")[0]["seed"], each.rows("print")[0]["text"]) for each in runs] == [
        (5, "0.0"),
        (6, "0.0"),
    ]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"start": StartOptions(routine="none")}, "no routine 'none'"),
        ({"start": StartOptions(program=Path("nod.duck"))}, "give it without --program"),
        ({"start": StartOptions(argument=("a=1",))}, "is for a --routine"),
        ({"start": StartOptions(routine="x"), "model_options": ModelOptions(no_plans=True)}, "turns programs off"),
        ({"runs": RunOptions(reset=True), "robot": "https://robot.invalid/mcp"}, "cannot be used with a URL"),
    ],
)
def test_a_mistake_in_the_flags_is_found_before_anything_starts(flags, said):
    with pytest.raises(UsageError, match=said):
        run("arm-wave", **flags)


def test_a_program_file_reads_the_same_however_it_was_saved(tmp_path):
    (path := tmp_path / "mine.py").write_bytes("\ufeff```python\r\n  go()\r\n\xa0\xa0stop()\r```".encode())
    assert plain_code(read_program(path)) == "\ngo()\nstop()\n"
    path.write_text("go()", "utf-16-le")
    with pytest.raises(UsageError, match="not UTF-8"):
        read_program(path)
