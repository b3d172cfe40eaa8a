import json

import pytest

from pilot.cli.decision import StepperOptions
from quackd_mcp.common.errors import UsageError
from tests.support.chat import ASSESS, OPEN, READ, SHUT, STOP, SUCCESS, ChatServer
from tests.support.commands import quackd
from tests.support.ducks import duck_text
from tests.support.stepper import begin, loaded
from tests.support.system_one import SystemOne


def built(**flags):
    return StepperOptions(**{f"decision_{name}": value for name, value in flags.items()}).stepper()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"llm": "jevv"}, "unknown decision LLM 'jevv' from --decision-llm; did you mean 'jev'"),
        ({"llm": "jev", "mode": "maybe"}, "unknown --decision-mode 'maybe'; choose from off, shadow, on"),
        ({"mode": "shadow"}, "--decision-mode shadow needs a decision LLM"),
        ({"url": "http://a.invalid"}, "--decision-url needs a decision LLM"),
        ({"llm": "local"}, "local needs an address"),
        ({"llm": "local", "url": "a.invalid:8000"}, "is no address"),
        ({"llm": "local", "url": "http://a.invalid:port"}, "is no address"),
        ({"llm": "llmman"}, "llmman:MODEL"),
        ({"llm": "learned:big"}, "no models"),
        ({"llm": "laya", "url": "http://a.invalid"}, "takes no --decision-url"),
        ({"floor": ("intent=0.9",)}, "--decision-floor needs a decision LLM"),
        ({"llm": "kev", "floor": ("intent=0.84",)}, "can only raise the floor, so it takes a number from 0.85 to 1"),
        ({"llm": "kev", "floor": ("intent=nan",)}, "can only raise"),
        ({"llm": "kev", "floor": ("intent=95",)}, "from 0.85 to 1"),
        ({"llm": "kev", "floor": ("0.95",)}, "must be CLASS=VALUE"),
        ({"llm": "kev", "floor": ("dangerous=1",)}, "names no class"),
        ({"llm": "kev", "timeout": 0.0}, "above 0"),
        ({"llm": "kev", "timeout": float("nan")}, "above 0"),
    ],
)
def test_a_mistake_in_the_flags_is_refused_with_its_cure(flags, message):
    with pytest.raises(UsageError, match=message):
        built(**flags)


def test_a_key_switches_nothing_on_and_a_flag_beats_its_variable(monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "typesafe-secret")
    assert built() is None
    assert (built(llm="jev").mode, built(llm="jev").decider.timeout_s) == ("on", 1)
    for name, value in {"LLM": " Kev:big ", "URL": "http://a.invalid", "MODE": "Shadow", "TIMEOUT": "9"}.items():
        monkeypatch.setenv(f"QUACKD_DECISION_{name}", value)
    stepper = built()
    assert stepper.decider.identity() == {"name": "kev", "model": "big", "url": "http://a.invalid"}
    assert (stepper.mode, stepper.decider.timeout_s) == ("shadow", 9)
    stepper = built(llm="von", url="http://b.invalid", mode="on", timeout=2.0)
    assert stepper.decider.identity() == {"name": "von", "model": "von-latest", "url": "http://b.invalid"}
    assert (stepper.mode, stepper.decider.timeout_s, built(llm="learned").decider.url) == ("on", 2, None)
    assert built(llm="off") is built(mode="off") is None


async def test_a_raised_floor_hands_back_what_the_usual_one_would_take(monkeypatch):
    monkeypatch.setenv("QUACKD_DECISION_FLOOR", "Read = 0.7, intent=0.9")
    with SystemOne(lambda request: "gripper(open=false)") as server:
        async with loaded(url=server.url, timeout=20.0, floor=("intent=0.99",)) as stepper:
            assert await (turns := begin(stepper)).advise() is None
    assert [(row["gate"], row["floor"]) for row in turns.of_kind("decision")] == [("below_floor", 0.99)]
    assert stepper.start_fields()["decision_floors"] == {"brake": 0.5, "read": 0.7, "intent": 0.99, "confirm": 0.9}
    flags = ["--decision-floor=read=0.7", "--decision-floor=intent=0.9"]
    assert StepperOptions(decision_floor=("read=0.7", "intent=0.9")).argv() == flags


def summaries(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("*/summary.json"), key=lambda p: p.parent)]


def test_in_thirty_runs_learned_takes_over_a_users_task_from_an_http_model(tmp_path):
    script = [ASSESS, READ, SHUT, READ, OPEN, SHUT, READ, STOP, SUCCESS]

    def teacher(request):
        """Picks up after whatever the stepper did."""
        done = sum(len(message.get("tool_calls") or ()) for message in request["messages"])
        return [script[done + json.dumps(request["messages"][1:]).count(": ok - ")]]

    (tmp_path / "mine.duck").write_text(duck_text(["report_state", "gripper", "stop"]))
    with ChatServer(teacher) as model:
        flags = ["--robot=lerobot:mock", "--decision-llm=learned", "--repeat=30", "--no-log", *model.flags]
        done = quackd("pilot", "mine.duck", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr + done.stdout
    runs = summaries(tmp_path / "runs")
    taken = [run["decision"]["taken"] for run in runs]
    assert (len(runs), {run["steps"] for run in runs}, taken[0]) == (30, {7}, 0)
    assert min(taken[-8:]) >= 6, taken
    report = json.loads(quackd("report", "--json", cwd=tmp_path).stdout)
    assert [run["turns"]["stepper"] for run in report["runs"]] == taken
    assert [run["llm_calls"] for run in report["runs"]] == [run["llm_calls"] for run in runs]


def test_doctor_asks_only_the_decider_that_is_named_and_shows_no_key(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("TYPESAFE_API_KEY=typesafe-secret\n")
    with SystemOne(lambda request: (500, {"detail": "no weights"}, {})) as named, SystemOne(None) as other:
        monkeypatch.setenv("OLLAMA_BASE_URL", other.url)
        done = quackd("doctor", "--robot=lerobot:mock", "--decision-llm=von", "--decision-url", named.url, cwd=tmp_path)
    said = " ".join(done.stdout.split())
    assert (done.returncode, other.requests) == (1, []), done.stderr
    for words in ("TYPESAFE_API_KEY", "ok robot lerobot:mock", "FAIL decider von: HTTP 500: no weights", "GL:"):
        assert words in said
    assert "typesafe-secret" not in said + done.stderr
