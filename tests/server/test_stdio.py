import json
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from mcp import MCPError

from quackd_mcp.console.client import listed_servers
from quackd_mcp.contract import wire
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES
from tests.support.commands import call, on_asyncio, server_command, stdio_client
from tests.support.ducks import duck_text
from tests.support.watching import calls, channel, journal, slow_move, until


class RawHost:
    """Speaks the 2026 era line by line, so that it can send what an SDK would not."""

    def __init__(self, process):
        self.process, self.sent = process, 0

    def send(self, tool, arguments, **more):
        self.sent += 1
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
            "progressToken": self.sent,
        }
        params = {"name": tool, "arguments": arguments, "_meta": meta, **more}
        print(
            json.dumps({"jsonrpc": "2.0", "id": self.sent, "method": "tools/call", "params": params}),
            file=self.process.stdin,
            flush=True,
        )

    def call(self, tool, arguments, **more):
        self.send(tool, arguments, **more)
        return next(message["result"] for line in self.process.stdout if "id" in (message := json.loads(line)))

    def gate(self, tool, arguments, **more):
        return self.call(tool, arguments, **more)["structuredContent"].get("gate")


@contextmanager
def raw_host(*flags, robot="lerobot:mock", under=()):
    command = [*under, *server_command(*flags, robot=robot)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL if under else None}
    with subprocess.Popen(command, **pipes, text=True) as process:
        try:
            host = RawHost(process)
            assert host.gate("assess_task", {"verdict": "feasible", "reason": "a test"}) is None
            yield host
        finally:
            process.kill()


def test_what_is_not_an_angle_is_refused_as_params():
    with raw_host() as host:
        for angle in (float("nan"), float("inf"), "NaN", "1e999", "500", '"10"', "true", True, None, [1], 10**400):
            assert host.gate("move_joints", {"positions": {"shoulder_pan": angle}}) == "params", angle
        for arguments in ({"positions": {"shoulder_pan": 1}, "duraton_s": 1}, {"positions": {"sholder_pan": 1}}):
            result = host.call("move_joints", arguments)
            assert result["isError"] and "did you mean" in result["content"][0]["text"]
        assert host.gate("start_task", {"duck": __file__}) == "params"
        huge_calls_get_short_refusals(host)
        host.process.stdin.close()
        host.process.wait(20)
    assert not [row for row in journal() if row["kind"] == "motion"]
    assert max(len(json.dumps(row)) for row in journal()) < 15_000
    assert sum(row["count"] for row in journal() if row["kind"] == "turned_away") == 2


def huge_calls_get_short_refusals(host):
    verbs = [f"v{number}" for number in range(20_000)]
    for tool, arguments in [
        ("assess_task", {"verdict": "feasible", "reason": "r", "limits_consulted": [1] * 300_000}),
        ("move_joints", {"positions": {"x" * 900_000: 1}}),
        ("move_joints", {"positions": json.loads("[" * 190 + "]" * 190)}),
        ("start_task", {"duck": duck_text(verbs, duck=0)}),
        ("start_task", {"duck": duck_text(verbs[:100], duck=0)}),
    ]:
        result = host.call(tool, arguments)
        assert result["structuredContent"]["gate"] == "params" and len(json.dumps(result)) < 15_000
    for line, request_id in [
        (json.dumps({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"x": "x" * 5 * 2**20}}), 7),
        (json.dumps({"method": "tools/call", "params": {"id": 1, "x": "x" * 2**20}, "jsonrpc": "2.0", "id": "b"}), "b"),
    ]:
        print(line, file=host.process.stdin, flush=True)
        reply = json.loads(host.process.stdout.readline())
        assert reply["id"] == request_id and "limit" in reply["error"]["message"], reply
    print("[" * 5000, file=host.process.stdin, flush=True)
    assert json.loads(host.process.stdout.readline())["error"]["message"] == "Parse error"
    assert host.gate("stop", {"why": "x" * 900_000}) is None


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the files of a running process")
@on_asyncio
async def test_a_server_outlasts_a_full_disk_a_lost_card_and_a_closed_terminal_under_nohup(home):
    (home / "servers").mkdir(parents=True)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        card = dict.fromkeys(["id", "secret", "robot", "name", "address"], "killed")
        (dead := home / "servers" / "killed.json").write_text(
            json.dumps(card | {"pid": 0, "port": unheard.getsockname()[1]})
        )
        with raw_host(under=["nohup"]) as host:
            await until(lambda: not dead.exists())
            shutil.rmtree(home / "servers")
            host.process.send_signal(signal.SIGHUP)
            await until(listed_servers)
            (part,) = (home / "journal").iterdir()
            limit, was = psutil.Process(host.process.pid).rlimit, psutil.Process().rlimit(psutil.RLIMIT_FSIZE)
            limit(psutil.RLIMIT_FSIZE, (part.stat().st_size + 20, was[1]))
            assert [host.gate(tool, {}) for tool in ("gripper", "stop", "report_state")] == ["precondition", None, None]
            assert channel().post("/stop")["ok"] and channel().post("/resume")["ok"]
            limit(psutil.RLIMIT_FSIZE, was)
            assert host.gate("gripper", {}) is None
    assert [row["kind"] for row in journal()] == ["journal", "call", "motion", "call"]


def test_a_confirmation_cannot_be_sent_again_forged_or_moved_to_another_call(tmp_path):
    (contract := tmp_path / "contract.duck").write_text(duck_text(["gripper"], ["gripper"]))
    yes = {"inputResponses": {wire.CONFIRM_FIELD: {"action": "accept", "content": {wire.CONFIRM_FIELD: True}}}}
    with raw_host("--duckfile", contract) as host:
        assert host.gate("gripper", {"open": False}, **yes, requestState="made up") == "confirm"
        asked = host.call("gripper", {"open": False}, **yes)
        assert asked["resultType"] == "input_required"
        granted = yes | {"requestState": asked["requestState"]}
        assert host.gate("gripper", {"open": True}, **granted) == "confirm"
        assert [host.gate("gripper", {"open": False}, **granted) for _ in range(2)] == [None, "confirm"]
    assert [row["arguments"] for row in journal() if row["kind"] == "motion"] == [{"open": False}]


@pytest.mark.parametrize(("how", "code"), [("eof", 0), (signal.SIGTERM, 143)])
def test_eof_and_a_signal_end_the_move_and_the_server(how, code):
    with raw_host(robot="lerobot:mujoco") as host:
        host.send("move_joints", slow_move())
        assert "progress" in host.process.stdout.readline()
        host.process.stdin.close() if how == "eof" else host.process.send_signal(how)
        assert host.process.wait(8) == code
    assert [row["gate"] for row in calls("move_joints")] == ["stopped"]
    assert [row["orderly"] for row in journal() if row["kind"] == "exit"] == [False]
    assert listed_servers() == []


@on_asyncio
async def test_a_chat_host_is_told_enough_and_notes_outlive_the_server():
    async with stdio_client(mode="legacy") as client:
        assert len(client.instructions.encode()) < 2000 and "assess_task" in client.instructions
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        classes = {name: tool.meta[wire.CLASS] for name, tool in tools.items() if name not in TASK_TOOL_NAMES}
        assert classes.items() >= {"stop": "brake", "report_state": "read", "gripper": "intent"}.items()
        assert set(tools) > set(TASK_TOOL_NAMES) and tools["report_state"].annotations.read_only_hint
        assert (
            tools["move_joints"].input_schema["properties"]["positions"]["properties"]["shoulder_pan"]["maximum"] > 90
        )
        for resource in (await client.list_resources()).resources:
            assert (await client.read_resource(resource.uri)).contents[0].mime_type == resource.mime_type
        with pytest.raises(MCPError):
            await client.read_resource("quackd://nothing")
        prompts = [prompt.name for prompt in (await client.list_prompts()).prompts]
        assert "arm-wave" in prompts and "find-and-kick" not in prompts
        assert "start_task" in (await client.get_prompt("arm-wave")).messages[0].content.text
        assert (await call(client, "remember", text="The jaw shuts at 2."))["ok"]
    async with stdio_client() as client:
        started = await client.call_tool("start_task", {"duck": "arm-grip-check"})
        assert started.structured_content["data"]["notes"] == ["The jaw shuts at 2."]
        assert "The jaw shuts at 2." in started.content[0].text and "shoulder_pan" in started.content[0].text
