"""The server as a chat host's model meets it: through the tool list and results alone."""

import json
import re

import pytest
from mcp import Client, MCPError, types

from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.contract import wire
from quackd_mcp.contract.duckfile import parse_duck
from tests.support.commands import call, clear_to_move
from tests.support.ducks import duck_text
from tests.support.runs import InMemory
from tests.support.watching import calls, journal

BODIES = ["lerobot", "alohamini", "microduck", "open_duck", "rosbridge", "toddlerbot", "xlerobot"]


def under(allow, confirm=()):
    return InMemory(duckfile=parse_duck(duck_text(allow, list(confirm)), "contract"))


async def descriptions(client, **options):
    return {tool.name: tool.description for tool in (await client.list_tools(**options)).tools}


@pytest.mark.parametrize("body", BODIES)
async def test_every_schema_has_plain_types_and_every_description_fits_whole(body):
    robot = InMemory(make_body(Setup(f"{body}:mock", body)))
    async with Client(robot.open()) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    for tool in tools.values():
        assert not re.search(r'anyOf|oneOf|\$ref|null|"type": \[', json.dumps(tool.input_schema)), tool.name
        assert all("type" in inner for inner in tool.input_schema["properties"].values())
        assert len(tool.description.encode()) < 2000
    assert robot.server.body.datasheet.describe() in tools["assess_task"].description


@pytest.mark.parametrize(("hardware", "kind"), [(False, "simulated"), (True, "REAL")])
async def test_the_tool_list_says_what_the_instructions_do_but_not_to_the_pilot(hardware, kind):
    robot = InMemory()
    robot.server.body.hardware = hardware
    async with Client(robot.open(), cache=None) as client:
        told, short = await descriptions(client), await descriptions(client, meta={wire.HEARTBEAT: True})
        assert client.instructions in told["assess_task"]
    assert "Positive shoulder_pan turns right" in told["assess_task"]
    assert "shoulder_pan -110 to 110" in told["move_joints"] and kind in told["move_joints"]
    assert not re.search("payload_kg|Positive|-110", "".join(short.values()))


async def test_a_guide_names_only_what_is_offered_and_gives_the_links_without_move_to():
    async with Client(under(["move_joints", "gripper"]).open()) as client:
        by_angle = (await descriptions(client))["assess_task"]
        narrowed = (await call(client, "start_task", duck=duck_text(["gripper"])))["data"]["guide"]
    # The maker's model has 116 mm from shoulder to elbow, and 135 mm from there to the wrist.
    assert "upper arm 0.116 long, the forearm 0.135" in by_angle
    assert not re.search(r"\b(move_to|pick|place)\b", by_angle)
    assert "SO-101" in narrowed and "move_joints" not in narrowed


async def test_notes_and_named_spots_come_back_with_the_verdict():
    async def spots():
        return {"bin": (0.2, -0.1)}

    async with Client(InMemory().open()) as client:
        await call(client, "remember", text="The jaw shuts at 2.")
    robot = InMemory()
    robot.server.body.named_spots = spots
    async with Client(robot.open()) as client:
        assert "data" not in await call(client, "assess_task", verdict="infeasible", reason="r")
        result = await client.call_tool("assess_task", {"verdict": "feasible", "reason": "r"})
    assert result.structured_content["data"] == {"spots": {"bin": [0.2, -0.1]}, "notes": ["The jaw shuts at 2."]}
    assert "The jaw shuts at 2." in result.content[0].text


async def test_an_unknown_tool_is_a_protocol_error_and_a_forbidden_verb_a_refusal():
    async with Client(under(["gripper"]).open()) as client:
        with pytest.raises(MCPError, match=r"did you mean .?gripper") as raised:
            await client.call_tool("griper", {"open": True})
        assert (await call(client, "move_joints"))["gate"] == "allowlist"
    assert raised.value.code == types.INVALID_PARAMS
    assert [(row["ok"], row["arguments"]) for row in calls("griper")] == [(False, {"open": True})]


async def test_a_person_confirms_the_decoded_call():
    robot = under(["move_joints"], ["move_joints"])
    async with Client(robot.open()) as client:
        await clear_to_move(client)
        assert (await call(client, "move_joints", positions='{"wrist_roll": "5"}', duration_s=""))["gate"] == "confirm"
        (question,) = robot.server.approvals.waiting(robot.server.clock())
        assert question.arguments["positions"] == {"wrist_roll": 5} and "duration_s" not in question.arguments
        robot.executor.answer(question.id, True, by="a test")
        assert (await call(client, "move_joints", positions={"wrist_roll": "50"}))["gate"] == "confirm"
        assert (await call(client, "move_joints", positions={"wrist_roll": 5}))["ok"]
    assert [row["arguments"]["positions"] for row in journal() if row["kind"] == "motion"] == [{"wrist_roll": 5}]
