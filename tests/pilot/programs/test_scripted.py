from dataclasses import replace

import pytest

from pilot.cli.decision import StepperOptions
from pilot.programs.scripted import ScriptedModel, scripted_tasks
from quackd_mcp.bodies.seam import Outcome
from quackd_mcp.contract.bundled import bundled
from quackd_mcp.contract.duckfile import bundled_duck, parse_duck
from tests.support.commands import on_asyncio
from tests.support.runs import InMemory, run_task
from tests.support.system_one import SystemOne, in_order

pytestmark = on_asyncio


async def perform(tmp_path, name, transport=None, **options):
    task = bundled_duck(name)
    return await run_task(tmp_path / "runs", transport or InMemory(), ScriptedModel(task), task.text, **options)


@pytest.mark.parametrize(("name", "steps"), [("arm-grip-check", 5), ("arm-wave", 6), ("lerobot-lookout", 1)])
@pytest.mark.parametrize("plans", [True, False])
async def test_a_script_completes_its_task(tmp_path, name, steps, plans):
    run = await perform(tmp_path, name, plans=plans)
    assert run.totals("outcome", "steps", "llm_calls") == ("success", steps, 1 if plans else steps + 2)


@pytest.mark.parametrize(("ok", "reason"), [(True, "the check failed"), (False, "did not succeed: jammed")])
async def test_a_script_declares_failure_when_the_arm_did_not_move(tmp_path, ok, reason):
    async def stay(args, call):
        return Outcome(ok, "jammed")

    transport = InMemory()
    transport.server.verbs["move_joints"] = replace(transport.server.verbs["move_joints"], run=stay)
    run = await perform(tmp_path, "arm-wave", transport)
    assert run.summary["outcome"] == "failure"
    assert reason in run.summary["reason"]


async def test_a_script_does_not_repeat_the_turns_that_a_stepper_took(tmp_path):
    with SystemOne(in_order("report_state", "gripper(open=false)", "report_state")) as decider:
        stepper = StepperOptions(decision_llm="local", decision_url=decider.url, decision_timeout=30).stepper()
        async with stepper:
            await stepper.load()
            run = await perform(tmp_path, "arm-grip-check", context={"stepper": stepper}, plans=False)
    assert run.totals("outcome", "steps") == ("success", 5)
    assert [row["source"] for row in run.rows("verb_start")] == ["decision"] * 3 + ["agent"] * 2


def test_every_script_has_its_task_and_a_resaved_copy_is_the_same_task(anyio_backend):
    assert set(scripted_tasks()) <= set(bundled())
    resaved = "\ufeff" + bundled_duck("arm-wave").text.replace("\n", " \r\n")
    assert ScriptedModel(parse_duck(resaved, "copy.duck")).name == "scripted:arm-wave"
