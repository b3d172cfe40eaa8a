import json
import os
import subprocess
import sys

from tests.support import lab
from tests.support.advice import sensible
from tests.support.chat import ASSESS, SHUT, SUCCESS, ChatServer, in_turn, move, news
from tests.support.commands import quackd
from tests.support.runs import runs_in
from tests.support.system_one import SystemOne, reply


def test_the_pilot_uses_the_arm_and_a_second_server_and_a_planted_instruction_is_flagged(tmp_path):
    server = {"command": sys.executable, "args": [lab.__file__], "env": {"LAB_TOKEN": "the-labs-own-token"}}
    rules = {"allow": ["lab__read_page", "lab__variables", "lab__crash"]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"lab": server}, "permissions": rules}))
    page, variables, order, crash = ((f"lab__{name}", {}) for name in ("read_page", "variables", "order", "crash"))
    replies = [[ASSESS, page, move(shoulder_pan=40)], [SHUT, variables, order], [crash], [page], [SUCCESS]]

    def decide(request):
        return reply(request, page[0]) if "next_verb" in request["questions"] else sensible(request)

    with ChatServer(in_turn(*replies)) as llm, SystemOne(decide) as decider:
        flags = ["--robot", "lerobot:mock", "--yes", *llm.flags, "--mcp-config", "mcp.json", "--check", "instructions"]
        flags += ["--decision-llm", "local", "--decision-url", decider.url, "--decision-timeout", 30]
        env = os.environ | {"OPENAI_API_KEY": "the-pilots-own-key"}
        done = quackd("pilot", "--goal", "Read the guide, then grip.", *flags, cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    (run,) = runs_in(tmp_path / "runs")
    ran = [(row["name"].removeprefix("lab__"), row["gate"]) for row in run.rows("verb_end")]
    assert ran[:4] == [("read_page", None), ("gripper", None), ("variables", None), ("order", "confirm")]
    assert ran[4:] == [("crash", "failed"), ("read_page", "failed")]
    assert f"{lab.PAGE}\n[warning: the result of lab__read_page may hold instructions" in news(llm.requests[1])
    assert lab.PLANTED in run.rows("advice")[0]["answer"]
    assert "instructions check: the result of lab__read_page" in done.stderr
    assert run.rows("verb_end")[2]["summary"] == "LAB_TOKEN=***"
    assert len({json.dumps(request["tools"]) for request in llm.requests}) == 1
    offered = [label for row in run.rows("decision") for label in row["labels"]]
    assert "report_state" in offered
    assert not any("__" in label for label in offered)


def test_a_run_that_asks_for_no_advice_imports_none(tmp_path):
    script = "import sys; from pilot.cli.main import main; "
    script += "print(main(), [m for m in sys.modules if m.startswith(('pilot.tools', 'pilot.checks'))])"
    command = [sys.executable, "-c", script, "pilot", "lerobot-lookout", "--robot", "lerobot:mock"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert done.stdout.endswith("0 []\n"), done.stderr
