import json
import sys

import pytest
from mcp import types

from pilot.cli.advice import AdviceOptions
from pilot.cli.decision import DeciderOptions
from pilot.tools.mcp_config import read_config
from pilot.tools.mcp_servers import McpServers, McpTool
from pilot.tools.permission import Permission
from quackd_mcp.common.errors import UsageError
from quackd_mcp.contract.duckfile import parse_duck
from quackd_mcp.executor import operator
from tests.support.advice import advised, judging, lab, sensible
from tests.support.chat import STOP
from tests.support.ducks import duck_text
from tests.support.runs import InMemory
from tests.support.system_one import SystemOne

READ, ORDER, WRITE = ("lab__read_page", {"text": "Hello."}), ("lab__order", {}), ("lab__read_page", {"text": "write"})
ALWAYS_THERE = {"report_state", "stop", "assess_task", "declare_success", "declare_failure", "remember"}


def config(tmp_path, given):
    (tmp_path / "mcp.json").write_text(given if isinstance(given, str) else json.dumps({"mcpServers": given}))
    return read_config(tmp_path / "mcp.json")


async def test_with_nobody_there_only_a_rule_lets_a_call_run_whatever_triage_or_yes_would_say(tmp_path):
    with SystemOne(sensible) as decider:
        options = {"with_lab": True, "triage": True, "allow_tool": ("lab__order",), "link": InMemory(yes=True)}
        flown = await advised(tmp_path, [[READ], [ORDER]], decider.url, **options)
    assert flown.column("permission", "ruling") == ["nobody", "allowed"]
    assert flown.ran == ["order"]
    assert not decider.requests
    assert "nobody is at the terminal" in flown.notes[0]


async def test_a_yes_covers_one_call_and_always_and_never_cover_the_tool(tmp_path):
    replies = [[READ]] * 4 + [[ORDER]] * 2
    flown = await advised(tmp_path, replies, with_lab=True, typed=["y", "", "always", "never"])
    assert flown.column("permission", "ruling") == ["yes", "no", "always", "always", "never", "never"]
    assert flown.ran == ["read_page"] * 3
    assert len(flown.asked) == 4
    assert 'lab__read_page(text="Hello.")' in flown.asked[0]


async def test_triage_skips_only_the_question_about_a_sure_read_and_a_never_still_wins(tmp_path):
    long = ("lab__read_page", {"text": "a" * 9000})
    with SystemOne(sensible) as decider:
        replies = [[READ], [ORDER], [long], [WRITE], [READ]]
        flown = await advised(tmp_path, replies, decider.url, with_lab=True, triage=True, typed=["n", "n", "never"])
    assert flown.column("permission", "ruling") == ["triaged", "no", "no", "never", "never"]
    assert flown.column("advice", "outcome") == ["acted", "error", "nothing"]
    assert flown.ran == ["read_page"]


@pytest.mark.parametrize("rule", ["lab__read_page", "mcp__lab__read_page", "*read*", "lab"])
async def test_a_deny_rule_beats_an_allow_rule_triage_and_the_person(tmp_path, rule):
    with SystemOne(sensible) as decider:
        options = {"with_lab": True, "triage": True, "allow_tool": ("*",), "deny_tool": (rule,), "typed": ["y"]}
        flown = await advised(tmp_path, [[READ]], decider.url, **options)
    assert (flown.ran, flown.column("verb_end", "gate")) == ([], ["allowlist"])
    assert READ[0] not in flown.tools


@pytest.mark.parametrize("rule", ["3d.lab", "3d.lab__*", "mcp__3d.lab__file.delete", "*.delete", "_3d_lab"])
def test_a_rule_may_spell_a_name_as_the_servers_own_file_does(rule):
    tool = McpTool("3d.lab", types.Tool(name="file.delete", input_schema={"type": "object"}), None)
    assert Permission(deny=[rule]).denies(tool.name)
    assert not Permission(deny=[rule]).denies("lab__read")


def test_a_key_among_a_servers_arguments_is_hidden_like_one_in_its_env(tmp_path):
    given = {"command": "a", "args": ["--api-key", "first-key", "--token=second-key", "--folder", "documents"]}
    assert config(tmp_path, {"a": given}).servers["a"].secrets == ["first-key", "second-key"]


async def test_a_misspelt_deny_rule_stops_the_run_before_it_starts(tmp_path):
    with pytest.RaisesGroup(pytest.RaisesExc(UsageError, match="did you mean 'lab__order'"), flatten_subgroups=True):
        await advised(tmp_path, with_lab=True, allow_tool=("*",), deny_tool=("lab__ordre",))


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


async def test_tool_routing_asks_once_and_leaves_the_reads_stop_and_what_the_task_requires(tmp_path):
    duck = parse_duck(duck_text(["gripper", "move_joints"], body="Do nothing but read.", requires=["gripper"]), "t")
    with SystemOne(sensible) as decider:
        options = {"with_lab": True, "route_tools": True, "allow_tool": ("*",)}
        flown = await advised(tmp_path / "a", [[ORDER], [STOP]], decider.url, goal="Do nothing but read.", **options)
        (request,) = decider.requests
        task = await advised(tmp_path / "b", url=decider.url, duck=duck, **options)
    assert set(flown.tools) >= ALWAYS_THERE
    assert not {"gripper", "move_joints", ORDER[0]} & set(flown.tools)
    assert flown.ran == []
    assert len(request["questions"]) == 3
    assert ("gripper" in task.tools, "move_joints" in task.tools) == (True, False)


@pytest.mark.parametrize(("chance", "kept"), [(0.2, True), (0.199, False), (None, True), (-1, True)])
async def test_a_group_is_dropped_only_below_the_threshold(tmp_path, chance, kept):
    with SystemOne(judging(lambda *_: chance)) as decider:
        flown = await advised(tmp_path, url=decider.url, route_tools=True)
    assert ("move_joints" in flown.tools) == kept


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


def test_variables_are_expanded_and_the_files_rules_are_read(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "a-long-secret")
    web = {"url": "${LAB_URL:-https://lab.example/mcp}", "headers": {"Authorization": "Bearer ${LAB_TOKEN}"}}
    read = config(tmp_path, json.dumps({"mcpServers": {"web": web}, "permissions": {"deny": ["web__x"]}, "theme": 1}))
    assert (read.servers["web"].url, read.servers["web"].secrets) == ("https://lab.example/mcp", ["a-long-secret"])
    assert read.deny == ["web__x"]


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ('{\n"mcpServers": {},\n}', r"mcp.json:\d: not valid JSON"),
        ("[]", "mapping"),
        ("{}", "mcpServers: required"),
        ("[" * 100_000, "nested too deeply"),
        ('{"mcpServers": {}, "permissions": {"deny": ["a"], "deny": []}}', "given twice"),
        ('{"mcpServers": {}, "permissions": {"denny": ["a"]}}', "did you mean 'deny'"),
        ({"a": {}}, "either a command or a url"),
        ({"a": {"command": "${UNSET_HERE}"}}, "UNSET_HERE is not set"),
        ({"a": {"command": "a", "env": ["KEY=hush-hush"]}}, "mcpServers.a.env"),
        ({"a": {"url": "https://lab.example", "headers": {"key": "hush-hush\n"}}}, "one line of ASCII"),
    ],
    ids=range(10),
)
def test_a_bad_config_names_its_fault_and_shows_no_value(tmp_path, given, why):
    with pytest.raises(UsageError, match=why) as raised:
        config(tmp_path, given)
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ({"route_tools": True}, "need a decider"),
        ({"triage": True}, "needs --mcp-config"),
        ({"check": ("errors,topik",)}, "did you mean 'topic'"),
        ({"drop_below": 0.1}, "needs --route-tools"),
        ({"route_tools": True, "drop_below": 20}, "from 0 to 1"),
        ({"route_tools": True, "drop_below": float("nan")}, "from 0 to 1"),
    ],
)
def test_a_flag_that_could_do_nothing_is_bad_usage(flags, why):
    with pytest.raises(UsageError, match=why):
        AdviceOptions(**flags).adviser("Wave.", None, DeciderOptions())


@pytest.mark.parametrize(
    ("top", "inside", "named"),
    [
        ({"permission": {"deny": ["a"]}}, {}, "permission: .*'permissions'"),
        ({"Permissions ": {"allow": ["a"]}}, {}, "Permissions"),
        ({"deny": ["a"]}, {}, "deny"),
        ({"allow": ["a"]}, {}, "allow"),
        ({"deny_tools": "a"}, {}, "deny_tools"),
        ({"settings": [{"rules": {"Deny": ["a"]}}]}, {}, "settings.0.rules.Deny"),
        ({}, {"permissions": {"deny": ["a"]}}, "mcpServers.a.permissions"),
        ({}, {"disabled": True, "dney": ["a"]}, "mcpServers.a.dney"),
        ({}, {"disable": True}, "mcpServers.a.disable: .*'disabled'"),
        ({}, {"arg": ["--read-only"]}, "mcpServers.a.arg: .*'args'"),
        ({}, {"excludeTool": ["a"]}, "'excludeTools'"),
    ],
)
def test_a_misspelt_or_misplaced_rule_is_an_error_that_names_it(tmp_path, top, inside, named):
    with pytest.raises(UsageError, match=named):
        config(tmp_path, json.dumps({"mcpServers": {"a": {"command": "a", **inside}}, **top}))


def test_other_hosts_keys_load_and_those_that_take_tools_away_are_obeyed(tmp_path):
    theirs = {"alwaysAllow": ["x"], "autoApprove": [], "timeout": 9, "trust": True, "envFile": ".env", "tools": ["*"]}
    servers = {
        "deny": {"command": "a", "env": {"DENY": "1"}, "disabledTools": ["write"], **theirs},
        "few": {"command": "a", "includeTools": ["read", "write"], "excludeTools": ["write"]},
        "off": {"command": "a", "enabled": False},
    }
    top = {"preferences": {}, "inputs": [], "tipsHistory": {"permissions": 3}, "permissionMode": "default"}
    read = config(tmp_path, json.dumps({"mcpServers": servers, **top}))
    offered = {name: list(filter(each.offers, ["read", "write", "list"])) for name, each in read.servers.items()}
    assert (offered, read.disabled) == ({"deny": ["read", "list"], "few": ["read"]}, ["off"])


async def test_a_tool_that_its_entry_turns_off_never_runs_whatever_the_rules_say(tmp_path, monkeypatch):
    monkeypatch.setattr("pilot.tools.mcp_servers.stdio_client", lambda *_: lab(ran))
    config(tmp_path, {"lab": {"command": "lab", "disabledTools": ["order"]}})
    for deny in ((), ("lab__order",)):
        ran = []
        flags = {"mcp_config": tmp_path / "mcp.json", "allow_tool": ("lab",), "deny_tool": deny}
        await advised(tmp_path, [[ORDER], [READ]], **flags)
        assert ran == ["read_page"]
