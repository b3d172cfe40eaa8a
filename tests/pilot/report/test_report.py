import json
import time

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilot.cli.report import report
from pilot.report.figures import figures
from pilot.report.formatting import cells
from pilot.report.reader import read_run
from quackd_mcp.common.errors import UsageError
from quackd_mcp.contract import elicitation
from tests.support.chat import ASSESS
from tests.support.runs import run_replies
from tests.support.transcripts import PROGRAM, RUN, end, reported, shadow, start, verb, write

WAITS = [
    {"t": 1, "kind": "advice", "use": "skills", "outcome": "acted", "latency_s": 1, "cost_usd": 0.005},
    {"t": 1, "kind": "observation"},
    {"t": 3, "kind": "llm", "latency_s": 2, "cost_usd": 0.02},
    {"t": 3, "kind": "verb_start", "name": "gripper"},
    {"t": 34, "kind": "verb_end", "name": "gripper", "ok": True, "elapsed_s": 31, "person_s": 30},
    {"t": 34, "kind": "verb_start", "name": "files__write"},
    {"t": 35, "kind": "advice", "use": "triage", "outcome": "unsure", "latency_s": 1, "cost_usd": 0.003},
    {"t": 39, "kind": "permission", "ruling": "person"},
    {"t": 41, "kind": "verb_end", "name": "files__write", "ok": True, "elapsed_s": 7},
    {"t": 41, "kind": "observation"},
]


def test_turns_time_and_cost_are_put_down_to_their_sources(tmp_path, capsys):
    write(tmp_path / "a", RUN)
    write(tmp_path / "b", [start(decision_llm=None), {"t": 3, "kind": "llm", "latency_s": 3, "cost_usd": None}])
    found = reported(capsys, tmp_path, tmp_path / "a")
    run, unpriced = found["runs"]
    assert run["turns"] == {"model": 1, "plan": 1, "program": 0, "stepper": 1}
    assert run["seconds"] == {"model": 6, "stepper": 1, "advice": 0, "robot": 2, "person": 0, "other": 1}
    assert (run["cost_usd"], run["cost_estimated"]) == ({"model": 0.05, "stepper": 0.002, "advice": 0}, True)
    assert (run["coverage"]["rate"], unpriced["cost_usd"]["model"], unpriced["outcome"]) == (0.5, None, "cut off")
    assert (len(found["setups"]), len(found["deciders"]), list(tmp_path.glob("*.html"))) == (2, 1, [])


def test_advice_a_person_and_a_model_that_never_answered_each_get_their_own_time_and_cost(tmp_path, capsys):
    write(tmp_path, [start(), *WAITS, end(101, "error", "the model timed out")])
    (run,) = reported(capsys, tmp_path)["runs"]
    assert run["seconds"] == {"model": 62, "stepper": 0, "advice": 2, "robot": 3, "person": 34, "other": 0}
    assert (cells(run)["cost"]["all"], cells(run)["model"]["calls"]) == ("$0.028", "1")


def test_a_mean_is_of_finished_runs_that_had_the_same_goal_and_were_all_real_or_all_dry(tmp_path, capsys):
    wave = {"duck": "goal", "goal": "Wave", "digest": "aaaaaaaa"}
    runs = [
        [start(**wave), end(10, checked_by="program")],
        [start(**wave), end(20)],
        [start(**wave), *verb(1, "gripper")],
        [start(**wave), end(1, "aborted", "interrupted")],
        [start(**wave, dry_run=True), end(3)],
        [start(duck="goal", command=["quackd", "pilot", "--goal=Nod"], digest="bbbbbbbb"), end(4)],
        [start(digest="cccccccc"), end(5)],
        [start(digest="dddddddd"), *verb(1, "gripper")],
    ]
    for number, rows in enumerate(runs):
        write(tmp_path / str(number), rows)
    setups = reported(capsys, tmp_path)["setups"]
    assert {each["setup"].replace(", m, kev:k", ""): each["wall_s"] for each in setups} == {
        '"Wave"': 15,
        '"Wave", dry run': 3,
        '"Nod"': 4,
        "grip, version cccccc": 5,
        "grip, version dddddd": None,
    }
    assert [setups[0][key] for key in ("runs", "successes", "checked_successes", "unfinished")] == [4, 2, 1, 2]
    report(tmp_path)
    assert capsys.readouterr().out.startswith("cut off: Its record has no ending")


def test_one_run_in_a_newer_format_is_named_and_the_rest_are_reported(tmp_path, capsys):
    write(tmp_path / "new", [start(format=2)])
    write(tmp_path / "old", RUN)
    report(tmp_path)
    said = capsys.readouterr()
    assert ("success" in said.out, "new has format 2" in said.err) == (True, True)
    assert "new has format 2" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_transcript_cut_anywhere_still_reports(tmp_path, capsys):
    path = write(tmp_path, RUN)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 2, 17):
        path.write_bytes(whole[:length])
        assert figures([read_run(path)])["runs"][0]["outcome"] == "cut off"
    report(tmp_path)
    shown = capsys.readouterr().out
    assert ("cut off" in shown, "damaged, and left out: 1" in shown, "~$0.002" in shown) == (True, True, True)


ROWS = [*RUN[:-1], *shadow("read", 0.9, True), *PROGRAM, *WAITS, RUN[-1]]
JUNK = st.sampled_from([None, "nan", float("nan"), -1, 1e308, 10**400, [], {"a": []}, True, "\ud800"])


@given(st.sampled_from([(at, key) for at, row in enumerate(ROWS) for key in row if key != "format"]), JUNK)
def test_no_damaged_field_stops_a_report(tmp_path_factory, place, junk):
    rows = [row | {place[1]: junk} if at == place[0] else row for at, row in enumerate(ROWS)]
    run = read_run(write(tmp_path_factory.getbasetemp() / "damaged", rows))
    assert json.dumps(figures([run, run]), allow_nan=False, ensure_ascii=False).encode()


def test_what_is_no_run_or_too_new_or_not_our_page_is_refused(tmp_path):
    for folder, message in ((tmp_path, "holds no transcript"), (tmp_path / "gone", "no such folder")):
        with pytest.raises(UsageError, match=message):
            report(folder)
    write(tmp_path, [start(format=2)])
    with pytest.raises(UsageError, match="has format 2"):
        report(tmp_path)
    write(tmp_path, RUN)
    (tmp_path / "report.html").write_text("my own")
    with pytest.raises(UsageError, match="left alone"):
        report(tmp_path)
    assert (tmp_path / "report.html").read_text() == "my own"


async def test_a_real_runs_columns_add_up_to_the_pilots_own_totals(tmp_path, capsys):
    async def slow_person(context, params):
        await anyio.sleep(0.2)
        return elicitation.text_answer("red") if elicitation.wants_text(params) else elicitation.YES

    def model(request):
        if len(request["messages"]) < 4:
            return [ASSESS, ("ask_person", {"question": "Which?"}), ("leap", {})]
        time.sleep(0.2)
        return 400, {"error": {"message": "The model has fallen over."}}, {}

    records, _ = await run_replies(tmp_path, model, ask=slow_person)
    capsys.readouterr()
    (run,), summary = reported(capsys, records.folder)["runs"], records.summary
    assert (run["goal"], run["outcome"], "fallen over" in run["reason"]) == ("A test.", "error", True)
    assert (run["turns"], run["llm_calls"]) == (summary["turns"] | {"program": 0}, summary["llm_calls"])
    assert run["seconds"]["model"] == pytest.approx(summary["llm_latency_s"], abs=0.05)
    assert sum(run["seconds"].values()) == pytest.approx(summary["wall_s"], abs=0.05)
    assert run["seconds"]["model"] >= 0.2 and run["seconds"]["person"] >= 0.39
