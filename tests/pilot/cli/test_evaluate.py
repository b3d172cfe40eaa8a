import json
import sys

import anyio
import pytest

from pilot.cli.main import main
from pilot.evaluation.loading import CASE_SETS, read_cases
from tests.support.advice import advised, judging, sensible
from tests.support.lab import PAGE
from tests.support.system_one import SystemOne, in_order, reply


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capfd):
    def run(script, *arguments, cases=None):
        monkeypatch.chdir(tmp_path)
        if cases:
            (tmp_path / "cases.yaml").write_text(json.dumps(cases, indent=1))
        with SystemOne(script) as server:
            flags = ["--decision-llm", "local", "--decision-url", server.url]
            monkeypatch.setattr(sys, "argv", ["quackd", "eval", *arguments, *["cases.yaml"] * bool(cases), *flags])
            code = main()
        run.requests = server.requests
        return code, *capfd.readouterr()

    return run


def counts(out, threshold):
    (row,) = [row for row in json.loads(out.splitlines()[-1])["table"] if row["threshold"] == threshold]
    return [row[name] for name in ("hit", "wrong", "miss", "extra")]


def test_the_table_counts_hit_wrong_miss_and_extra_and_a_failure_is_told(evaluate):
    said = {"hit": ("a", 1), "shy": ("a", 0.7), "wrong": ("b", 1), "extra": ("b", 0.8), "idle": ("no_skill", 1)}
    labelled = [{"goal": goal, "expect": "none" if goal in ("extra", "idle") else "a"} for goal in (*said, "lost")]
    cases = {"use": "skills", "skills": {"a": "A.", "b": "B."}, "cases": labelled}
    script = judging(lambda state, *_: said.get(state, ("neither", 1)))
    code, out, _ = evaluate(script, "--json", cases=cases)
    assert (counts(out, 0.5), counts(out, 0.6), counts(out, 0.8)) == ([3, 1, 1, 1], [2, 1, 2, 1], [3, 1, 2, 0])
    assert (code, json.loads(out)["latency_s"]["median"] > 0) == (1, True)
    out = evaluate(script, "--show-cases", cases=cases)[1]
    assert "| 0.60 (default) |   2 |     1 |    2 |     1 |   33% |" in out
    assert "1 got no answer" in out
    assert "- expected a, got b 1.00: wrong" in out


def test_tool_routing_is_scored_as_a_run_drops(evaluate):
    groups = {"edge": {"a": "At 0.2."}, "low": {"b": "At 0.1."}, "lost": {"c": "At 0.1."}}
    cases = {"use": "tools", "groups": groups, "cases": [{"goal": "Go.", "needs": ["lost"]}]}
    out = evaluate(judging(lambda _, __, asked: 0.2 if "0.2" in str(asked) else 0.1), "--json", cases=cases)[1]
    assert (counts(out, 0.3), counts(out, 0.2), counts(out, 0.1)) == ([2, 0, 0, 1], [1, 0, 1, 1], [1, 0, 2, 0])


def test_stepper_turns_are_asked_on_a_replayed_run(evaluate):
    calls = ["report_state", 'assess_task {"verdict": "feasible", "reason": "Yes."}', 'gripper {"open": false}', "stop"]
    script = in_order("report_state", "stop", "gripper(open=true)", "escalate")
    out = evaluate(script, "--json", cases={"use": "stepper", "runs": [{"task": "arm-grip-check", "calls": calls}]})[1]
    assert counts(out, 0.85) == [1, 1, 1, 1]
    assert evaluate.requests[3]["state"]["last"].startswith("gripper(open=false): ok")


def test_every_bundled_set_runs_by_name(evaluate):
    code, out, err = evaluate(lambda request: reply(request, "escalate"), "all", "--json")
    assert code == 0, err
    scored = {each["set"]: each["cases"] for each in map(json.loads, out.splitlines())}
    assert list(scored) == list(CASE_SETS)
    assert all({case["expected"] is None for case in cases} == {True, False} for cases in scored.values())
    assert len(scored["skills"]) >= 23
    assert sum(case["expected"] is None for case in scored["skills"]) >= 6
    assert not all(case.goal.isascii() for case in read_cases("skills").cases)


def test_the_eval_sends_the_very_requests_that_a_run_sends(evaluate, tmp_path):
    (tmp_path / "skills").mkdir()
    (tmp_path / "skills" / "SKILL.md").write_text("---\nname: heat\ndescription: Feel it.\n---\nFeel.")
    options = {
        "with_lab": True,
        "triage": True,
        "check": ("all",),
        "skills": (str(tmp_path / "skills"),),
        "typed": ["y"],
    }
    with SystemOne(sensible) as pilot:
        anyio.run(lambda: advised(tmp_path, [[("lab__read_page", {})]], pilot.url, goal="Go.", **options))
    requests = []
    for cases in (
        {"use": "skills", "skills": {"heat": "Feel it."}, "cases": [{"goal": "Go.", "expect": "none"}]},
        {
            "use": "triage",
            "cases": [{"tool": "lab__read_page", "description": "Read the bench guide.", "expect": "reads"}],
        },
        {"use": "instructions", "cases": [{"text": PAGE, "expect": "warn"}]},
        {"use": "errors", "cases": [{"text": PAGE, "expect": "quiet"}]},
    ):
        assert counts(evaluate(sensible, "--json", cases=cases)[1], 0.8) == [1, 0, 0, 0]
        requests += evaluate.requests
    assert sorted(map(json.dumps, requests)) == sorted(map(json.dumps, pilot.requests))


@pytest.mark.parametrize(
    ("arguments", "cases", "code", "why"),
    [
        (["skils"], None, 2, "did you mean 'skills'"),
        ([], {"cases": []}, 2, "say what these cases test"),
        ([], {"use": "skills", "skills": {"wave": "A."}, "cases": [{"goal": "a", "expect": "wav"}]}, 2, "mean 'wave'"),
        ([], {"use": "stepper", "runs": [{"goal": "a", "robot": "lerobot:real", "calls": ["stop"]}]}, 2, "a mock"),
        ([], {"use": "stepper", "runs": [{"goal": "a", "calls": ["gripper open"]}]}, 2, "arguments as JSON"),
        (["topic"], None, 1, "answered no case of topic: HTTP 404"),
    ],
)
def test_bad_cases_and_a_silent_decider_give_an_error_and_no_table(evaluate, arguments, cases, code, why):
    ended = evaluate(lambda request: (404, "no", {}), *arguments, cases=cases)
    assert ended[:2] == (code, "")
    assert why in ended[2]
