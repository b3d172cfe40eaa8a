import json

import pytest

from quackd_mcp.common.errors import UsageError
from tests.support.advice import ORDER, READ, advised, config, lab


def test_a_key_among_a_servers_arguments_is_hidden_like_one_in_its_env(tmp_path):
    given = {"command": "a", "args": ["--api-key", "first-key", "--token=second-key", "--folder", "documents"]}
    assert config(tmp_path, {"a": given}).servers["a"].secrets == ["first-key", "second-key"]


def test_variables_are_expanded_and_the_files_rules_are_read(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "a-long-secret")
    web = {"url": "${LAB_URL:-https://lab.example/mcp}", "headers": {"Authorization": "Bearer ${LAB_TOKEN}"}}
    read = config(tmp_path, json.dumps({"mcpServers": {"web": web}, "permissions": {"deny": ["web__x"]}, "theme": 1}))
    assert (read.servers["web"].url, read.servers["web"].secrets) == ("https://lab.example/mcp", ["a-long-secret"])
    assert read.deny == ["web__x"]


def test_comments_trailing_commas_and_a_markdown_fence_change_nothing(tmp_path):
    text = '```jsonc\n{ // mine\n"mcpServers": {"web": {"url": "https://lab.example/*a*/"}, /* "b": {} */},\n}\n```\n'
    assert {name: each.url for name, each in config(tmp_path, text).servers.items()} == {
        "web": "https://lab.example/*a*/"
    }


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ('{\n"mcpServers": {}\n"theme": 1}', r"mcp.json:\d: not valid JSON"),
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
