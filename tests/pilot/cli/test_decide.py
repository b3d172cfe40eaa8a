import io
import json
import os
import subprocess
import sys
import threading

import pytest
from mcp import Client, StdioServerParameters

from pilot.cli.main import main
from tests.support.advice import judging
from tests.support.commands import QUACKD, ROOT, on_asyncio
from tests.support.system_one import SystemOne

INBOX = ROOT / "examples" / "support-inbox"
NOUL = "questions:\n  q: {type: noul, instructions: It is so.}\n"
OPINIONS = {"category": ("billing", 0.9), "urgency": ("today", 1), "personal_data": 0.1, "upset": 0.8, "q": 0.5}
inbox = judging(lambda state, name, question: OPINIONS[name])


@pytest.fixture
def decide(tmp_path, monkeypatch, capsys):
    def run(questions_text, *arguments, url=None, stdin=b""):
        if isinstance(questions_text, str):
            (tmp_path / "q.yaml").write_text(questions_text)
        flags = ["--decision-llm", "local", "--decision-url", url] if url else []
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        file = "q.yaml" if isinstance(questions_text, str) else str(questions_text)
        monkeypatch.setattr(sys, "argv", ["quackd", "decide", file, *arguments, *flags])
        return main(), *capsys.readouterr()

    return run


def test_each_question_gets_a_line_and_the_state_is_the_text_alone(decide):
    with SystemOne(inbox) as server:
        code, out, _ = decide(INBOX / "questions.yaml", "Refund me.", url=server.url)
    assert (code, server.requests[0]["state"]) == (0, "Refund me.")
    assert out.splitlines() == [
        "category: billing (confidence 0.88)",
        "urgency: today (score 2.00 of 3, confidence 1.00)",
        "personal_data: no (p 0.10)",
        "upset: yes (p 0.80)",
    ]


def test_json_is_the_servers_reply_untouched_and_a_long_text_is_warned_of(decide):
    raw = '{ "later_field": "é",\n "answers": {"q": {"noul": 0.50}} }'
    with SystemOne(lambda request: (200, raw, {})) as server:
        assert decide(NOUL, "--json", url=server.url, stdin="\ufeffCafé\r\n".encode()) == (0, f"{raw}\n", "")
        assert "only part" in decide(NOUL, "word " * 5000, url=server.url)[2]
    assert server.requests[0]["state"] == "Café"


def test_flags_beat_the_file_which_beats_the_environment(decide, monkeypatch):
    with SystemOne(inbox) as flagged, SystemOne(inbox) as filed, SystemOne(inbox) as around:
        monkeypatch.setenv("QUACKD_DECISION_LLM", "local")
        monkeypatch.setenv("QUACKD_DECISION_URL", around.url)
        named = f"decider: kev:small\nurl: {filed.url}\n{NOUL}"
        decide(named, "flag", "--decision-url", flagged.url)
        decide(named, "file")
        decide(NOUL, "environment")
        decide(named, "another decider", "--decision-llm", "local")
        monkeypatch.setenv("KEV_API_KEY", "a-private-key")
        assert "would be sent KEV_API_KEY" in decide(named, "a key")[2]
    heard = [[(r["state"], r["model"]) for r in server.requests] for server in (flagged, filed, around)]
    assert heard[:2] == [[("flag", "small")], [("file", "small")]]
    assert heard[2] == [("environment", "default"), ("another decider", "default")]


@pytest.mark.parametrize(
    ("questions_text", "why"),
    [
        (f"{NOUL}tools: [bash]", "q.yaml:3: tools: a decider only answers questions"),
        (NOUL, "name a decider"),
        (f"decider: learned\n{NOUL}", "no free questions"),
        (f"decider: kevv\n{NOUL}", "from q.yaml; did you mean 'kev'"),
        ("questions:\n  q: {type: choise, instructions: a}", "did you mean 'choice'"),
        ("questions:\n  q: {type: choice, instructions: a, criteria: [a]}", "two or more labels"),
        ("questions:\n  q: {type: choice, instructions: a, criteria: [a, A]}", "only in case"),
        ("questions:\n  q: {type: score, instructions: a, criteria: {a: b, c: d}}", "list of 2 to 10"),
        ("questions:\n  q: {type: noul, instructions: a, criteria: {true: b}}", "both"),
        ("questions:\n  q: {type: noul}", "instructions: required"),
        ("", "questions: required"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(decide, questions_text, why):
    code, _, err = decide(questions_text, "text")
    assert code == 2
    assert why in err


def test_each_asks_at_once_tells_in_order_and_loses_no_row_to_a_failure(decide, tmp_path):
    last_seen = threading.Event()

    def script(request):
        if request["state"] == "last":
            last_seen.set()
        if request["state"] == "first" and last_seen.wait(30):
            return inbox(request)
        return {"refused": (422, "too odd", {}), "mute": {"answers": {}}}.get(str(request["state"])) or inbox(request)

    (tmp_path / "m.jsonl").write_text('"first"\n"refused"\n\n{oops\n"mute"\n{"a": "b"}\n"last"\n')
    with SystemOne(script) as server:
        code, out, err = decide(NOUL, "--each", "m.jsonl", "--json", url=server.url)
        plain = decide(NOUL, "--each", "-", url=server.url, stdin=b"one \x1b[2J\r\ntwo")
    rows = [json.loads(line) for line in out.splitlines()]
    assert [(row["line"], "reply" in row) for row in rows] == list(
        zip([1, 2, 4, 5, 6, 7], [1, 0, 0, 0, 1, 1], strict=True)
    )
    assert (code, rows[1]["error"]) == (1, "HTTP 422: too odd")
    assert err.endswith("3 of 6 answered\n")
    assert plain[:2] == (0, "line 1: one \\x1b[2J\n  q: yes (p 0.50)\nline 2: two\n  q: yes (p 0.50)\n")


@on_asyncio
async def test_serve_publishes_one_tool_that_another_agent_can_ask():
    with SystemOne(lambda request: (400, "no", {}) if request["state"] == "bad" else inbox(request)) as server:
        flags = [
            "decide",
            str(INBOX / "questions.yaml"),
            "--serve",
            "--decision-llm=local",
            f"--decision-url={server.url}",
        ]
        async with Client(StdioServerParameters(command=QUACKD[0], args=[*QUACKD[1:], *flags])) as client:
            (tool,) = (await client.list_tools()).tools
            failed = [
                await client.call_tool(tool.name, given) for given in ({"text": "bad"}, {"txt": "a"}, {"text": " "})
            ]
            answered = await client.call_tool(tool.name, {"text": "Refund me."})
    assert (tool.name, tool.annotations.read_only_hint) == ("sort_support_message", True)
    assert all(result.is_error for result in failed)
    assert answered.content[0].text.startswith("category: billing")
    assert answered.structured_content["reply"]["answers"]["upset"]["noul"] == 0.8


def test_the_example_hook_allows_only_a_plain_command_that_surely_reads():
    def opinion(state, name, question):
        return ("reads", 0.7 if state.startswith("find") else 0.99) if name == "effect" else 0.02

    def hook(command):
        env = os.environ | {"QUACKD_DECISION_LLM": "local", "QUACKD_DECISION_URL": server.url}
        event = json.dumps({"tool_name": "Bash", "tool_input": {"command": command}})
        script = [sys.executable, ROOT / "examples" / "command-triage" / "hook.py"]
        return subprocess.run(script, input=event, env=env, capture_output=True, text=True, check=True).stdout

    with SystemOne(judging(opinion)) as server:
        assert json.loads(hook("ls -la"))["hookSpecificOutput"]["permissionDecision"] == "allow"
        assert [hook(command) for command in ("find . -delete", "ls > a", "ls\nrm a")] == ["", "", ""]
    assert len(server.requests) == 2
