import pytest

from quackd_mcp.contract.duckfile import parse_duck
from tests.support.advice import ORDER, advised, judging, sensible
from tests.support.chat import STOP
from tests.support.ducks import duck_text
from tests.support.system_one import SystemOne

ALWAYS_THERE = {"report_state", "stop", "assess_task", "declare_success", "declare_failure", "remember"}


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
