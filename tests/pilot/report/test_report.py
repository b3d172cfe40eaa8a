import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from pilot.cli.report import report
from pilot.report.figures import figures
from pilot.report.runs import read_run
from quackd_mcp.common.errors import UsageError

HOSTILE = '"><script>document.title="owned"</script>[red]\x1b[2J'


def start(**fields):
    decider = {"name": "kev", "model": "k", "url": None}
    return {"t": 0, "kind": "run_start", "format": 1, "duck": "grip", "model": "m", "decision_llm": decider, **fields}


def verb(t, name, source="agent", planned=False, summary="done"):
    common = {"name": name, "source": source, "planned": planned}
    ended = {"t": t + 1, "kind": "verb_end", **common, "ok": True, "summary": summary, "elapsed_s": 1}
    return [{"t": t, "kind": "verb_start", **common, "params": {}}, ended]


def shadow(kind, confidence, agree, gate="taken"):
    own = {"kind": "decision", "mode": "shadow", "turn": 1, "class": kind, "gate": gate, "latency_s": 9}
    beside = {"decision_choice": "a", "decision_confidence": confidence, "decision_gate": gate, "agree": agree}
    return [own, {"kind": "decision_shadow", "turn": 1, **beside}]


RUN = [
    start(),
    {"t": 0.5, "kind": "decision", "gate": "escalate", "latency_s": 0.5, "cost_usd": 0.001, "usage_estimated": True},
    {"t": 6.5, "kind": "llm", "latency_s": 6, "cost_usd": 0.05},
    {"t": 6.5, "kind": "assess", "source": "agent", "planned": False, "ok": True, "verdict": "feasible"},
    *verb(6.5, "gripper", planned=True, summary=HOSTILE),
    {"t": 8, "kind": "decision", "gate": "taken", "latency_s": 0.5, "cost_usd": 0.001},
    *verb(8, "stop", "decision"),
    {"t": 10, "kind": "run_end", "outcome": "success"},
]


def write(folder, rows):
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / "transcript.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def reported(capsys, *folders):
    report(*folders, as_json=True)
    return json.loads(capsys.readouterr().out)


def test_turns_time_and_cost_are_put_down_to_their_sources(tmp_path, capsys):
    write(tmp_path / "a", RUN)
    write(tmp_path / "b", [start(decision_llm=None), {"t": 3, "kind": "llm", "latency_s": 3, "cost_usd": None}])
    found = reported(capsys, tmp_path, tmp_path / "a")
    run, unpriced = found["runs"]
    assert run["turns"] == {"model": 1, "plan": 1, "stepper": 1}
    assert run["seconds"] == {"model": 6, "stepper": 1, "robot": 2, "other": 1}
    assert (run["cost_usd"], run["cost_estimated"]) == ({"model": 0.05, "stepper": 0.002}, True)
    assert (run["coverage"]["rate"], unpriced["cost_usd"]["model"], unpriced["outcome"]) == (0.5, None, "cut off")
    assert (len(found["setups"]), len(found["deciders"]), list(tmp_path.glob("*.html"))) == (2, 1, [])


def test_each_class_gets_the_floor_that_its_data_supports_or_the_reason_for_none(tmp_path, capsys):
    rows = shadow("intent", 0.92, True) * 100 + shadow("intent", 0.75, False, "below_floor") * 20
    rows += shadow("intent", 0.99, False, "done") * 20 + shadow("read", 0.99, True) * 96
    rows += shadow("brake", 1, True) * 60 + shadow("brake", 1, False) * 60
    write(tmp_path, [start(), *rows])
    found = reported(capsys, tmp_path)
    (decider,) = found["deciders"]
    brake, read, intent, _ = decider["classes"]
    assert [each["supported_floor"] for each in (brake, read, intent)] == [None, None, 0.8]
    assert (brake["finding"][:4], read["finding"]) == ("none", "too little data (96 of 97 answers)")
    assert [(each["count"], each["of"]) for each in decider["calibration"]] == [(0, 20), (100, 100), (156, 236)]
    assert (decider["agreement"]["of"], decider["agreement_when_acting"]["of"]) == (356, 316)
    assert found["runs"][0]["seconds"]["stepper"] == 0, "nothing waits for a shadow"


def test_a_transcript_cut_anywhere_still_reports(tmp_path, capsys):
    path = write(tmp_path, RUN)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 2, 17):
        path.write_bytes(whole[:length])
        assert figures([read_run(path)])["runs"][0]["outcome"] == "cut off"
    report(tmp_path)
    shown = capsys.readouterr().out
    assert ("cut off" in shown, "damaged, and left out: 1" in shown, "~$0.002" in shown) == (True, True, True)


ROWS = [*RUN, *shadow("read", 0.9, True)]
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


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_stands_alone_in_a_browser_and_keeps_text_as_text(tmp_path, capsys):
    for number in range(5):
        write(tmp_path / f"run {number} é", [start(duck=HOSTILE), *RUN[1:], *shadow("read", 0.9, True)])
    report(tmp_path)
    report(*tmp_path.iterdir())
    assert "\x1b" not in (shown := capsys.readouterr().out)
    assert "[red]" in shown
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page, fetched = browser.new_page(viewport={"width": 400, "height": 800}), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert (page.title(), page.locator("script").count(), len(fetched)) == ("quackd report", 0, 1)
        cells = page.locator(".run").first.locator(".turns i").all()
        assert [cell.get_attribute("class") for cell in cells] == ["model", "plan", "stepper"]
        assert page.locator("svg circle").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
