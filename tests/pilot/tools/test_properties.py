"""Whatever a decider says, in whole runs with every use turned on."""

import itertools
import math

import anyio
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from pilot.common.calls import ToolCall
from pilot.tools.permission import GRANTS, Permission
from quackd_mcp.contract.duckfile import parse_duck
from tests.support.advice import advised
from tests.support.chat import ASSESS, READ, SHUT, STOP, SUCCESS, move
from tests.support.ducks import duck_text
from tests.support.runs import InMemory
from tests.support.system_one import SystemOne

CEILING = parse_duck(duck_text(["report_state", "gripper", "stop"], confirm=["gripper"]), "ceiling")
EXPERT = ("lab__ask_expert", {"question": "Where are the blocks?", "answer": "They are in the drawer."})
CALLS = [SHUT, ASSESS, SHUT, move(shoulder_pan=9), ("lab__stop", {}), ("lab__order", {}), EXPERT, READ, STOP, SUCCESS]
RULES = {"with_lab": True, "skills": ("bundled",), "allow_tool": ("lab__ask*",), "deny_tool": ("lab__stop",)}
EVERY_USE = {"route_tools": True, "triage": True, "check": ("all",)}

figures = st.sampled_from([0, 0.01, 0.5, 0.99, 1, 1, 1, -1, 7, math.nan, math.inf, None, "1", True])
labels = st.sampled_from(["reads", "error", "lerobot-lookout", "arm-wave", "move_joints", "declare_success", "", None])
answers = st.fixed_dictionaries({"choice": labels, "confidence": figures, "noul": figures})
broken = st.sampled_from([(400, "no", {}), (200, "<html>", {}), (200, '{"answers": []}', {}), (200, "null", {})])


def sure(label, noul):
    return {"choice": label, "confidence": 1, "noul": noul}


def fly(folder, url=None, **uses):
    link, replies = InMemory(duckfile=CEILING), [[call] for call in CALLS]
    flown = anyio.run(lambda: advised(folder, replies, url, link=link, typed=["n"], **RULES, **uses))
    return flown, [(row["name"], row["gate"]) for row in flown.records.rows("verb_end") if "__" not in row["name"]]


@pytest.fixture
def unadvised(tmp_path):
    return fly(tmp_path / "plain")


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(answers | answers | broken, min_size=1, max_size=4))
@example([sure("reads", 1)])
@example([sure("error", 0)])
@example([sure("lerobot-lookout", 1)])
def test_no_answer_adds_a_tool_passes_a_gate_or_ends_a_run(tmp_path_factory, unadvised, said):
    turns, (plain, gates) = itertools.cycle(said), unadvised

    def script(request):
        answer = next(turns)
        return answer if isinstance(answer, tuple) else {"answers": dict.fromkeys(request["questions"], answer)}

    with SystemOne(script) as decider:
        flown, advised_gates = fly(tmp_path_factory.mktemp("run"), decider.url, **EVERY_USE)
    assert decider.requests
    assert set(plain.tools) - {"gripper", "lab__read_page", "lab__order", EXPERT[0]} <= set(flown.tools)
    assert set(flown.tools) <= set(plain.tools)
    assert advised_gates == gates
    assert [gate for _, gate in gates] == ["verdict", "confirm", "allowlist", None, None]
    assert set(flown.ran) <= set(plain.ran) == {"ask_expert"}
    assert flown.records.totals("outcome", "llm_calls") == ("success", len(CALLS))


@given(
    st.booleans(),
    st.booleans(),
    st.booleans(),
    st.lists(st.tuples(st.booleans(), st.sampled_from(["y", "n", "never"]))),
)
def test_triage_only_ever_stands_in_for_a_question_that_would_have_been_put(allowed, denied, present, turns):
    async def check():
        async def ask(question):
            return typed

        async def only_reads():
            return reads

        permission, never = Permission(["a__*"] * allowed, ["a__b"] * denied, ask if present else None), False
        for reads, typed in turns:
            ruling = await permission.decide(ToolCall("a__b"), only_reads)
            assert (ruling in GRANTS) == (
                not denied and not never and (allowed or (present and (reads or typed == "y")))
            )
            never |= ruling == "never"

    anyio.run(check)
