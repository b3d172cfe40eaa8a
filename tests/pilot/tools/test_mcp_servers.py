import sys

from pilot.tools.mcp_servers import McpServers
from quackd_mcp.executor import operator
from tests.support.advice import ORDER, advised, config
from tests.support.chat import STOP
from tests.support.runs import InMemory


async def test_another_servers_stop_is_not_the_robots(tmp_path):
    flown = await advised(tmp_path, [[STOP], [("lab__stop", {})]], with_lab=True, allow_tool=("*",))
    assert (flown.ran, flown.column("verb_end", "gate")) == (["stop"], [None, "failed"])


async def test_a_dry_run_and_a_halt_send_nothing_to_another_server(tmp_path):
    options, link = {"with_lab": True, "allow_tool": ("*",)}, InMemory()
    dry = await advised(tmp_path / "dry", [[ORDER]], link=InMemory(dry_run=True), **options)

    async def halted_meanwhile():
        await operator.stop(link.server)
        return [ORDER]

    halted = await advised(tmp_path / "halted", [halted_meanwhile], link=link, **options)
    assert dry.ran == halted.ran == []
    assert (dry.column("verb_end", "gate"), halted.records.summary["outcome"]) == (["dry_run"], "aborted")


async def test_a_server_that_fails_or_is_a_robot_is_left_out_with_its_reason(tmp_path, monkeypatch):
    started = tmp_path / "started"
    servers = {
        "absent": {"command": str(tmp_path / "absent")},
        "dies": {"command": sys.executable, "args": ["-c", "raise SystemExit('no licence')"]},
        "arm": {"command": sys.executable, "args": ["-c", f"open({str(started)!r}, 'w')", "quackd", "serve-mcp"]},
        "off": {"command": "${UNSET_HERE}", "disabled": True},
    }
    others = McpServers(config(tmp_path, servers))
    async with others.running():
        assert await others.tools() == []
    absent, arm, dies = sorted(others.notices)
    assert ("No such file" in absent, "only --robot" in arm, "no licence" in dies) == (True, True, True)
    assert not started.exists()

    monkeypatch.setattr("pilot.tools.mcp_servers.stdio_client", lambda *_: InMemory().open())
    others = McpServers(config(tmp_path, {"wrapped": {"command": "start.sh"}}))
    async with others.running():
        assert await others.tools() == []
    assert "only --robot" in others.notices[0]
