import pytest
from mcp import types

from pilot.tools.mcp_servers import McpTool
from pilot.tools.permission import Permission
from quackd_mcp.common.errors import UsageError
from tests.support.advice import ORDER, READ, WRITE, advised, sensible
from tests.support.runs import InMemory
from tests.support.system_one import SystemOne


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


async def test_a_misspelt_deny_rule_stops_the_run_before_it_starts(tmp_path):
    with pytest.RaisesGroup(pytest.RaisesExc(UsageError, match="did you mean 'lab__order'"), flatten_subgroups=True):
        await advised(tmp_path, with_lab=True, allow_tool=("*",), deny_tool=("lab__ordre",))
