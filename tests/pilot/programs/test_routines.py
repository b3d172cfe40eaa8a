import pytest

from pilot.common.calls import ToolCall
from pilot.models.on_demand import NoModel
from quackd_mcp.contract.routines import ROUTINES
from tests.support.chat import FAILURE, news
from tests.support.commands import on_asyncio
from tests.support.ducks import duck_text
from tests.support.programs import DONE, VERDICT, keep
from tests.support.runs import PUPPET_VERBS, ChangingBody, InMemory, run_replies, run_task
from tests.support.stepper import loaded
from tests.support.system_one import SystemOne, reply

pytestmark = on_asyncio
SIDE = [{"name": "side", "choices": ["left", "right"]}]
TO_SIDE = 'go(to=1 if side == "left" else -1)' + DONE


def saving(code=VERDICT + TO_SIDE, **fields):
    return (
        "save_routine",
        {"name": "aside", "description": "Go to one side.", "code": code, "parameters": SIDE} | fields,
    )


def running(name="aside", **arguments):
    return ("run_routine", {"name": name, "arguments": arguments})


async def test_a_saved_routine_is_listed_in_later_runs_and_takes_only_its_own_arguments(tmp_path):
    keep("winking", "wink()")
    keep("elsewhere", "go()", robot="lerobot")
    await run_replies(tmp_path, [[saving(), FAILURE]])
    replies = [[running(side="up")], [running("asid")], [running(side="right")]]
    run, requests = await run_replies(tmp_path, replies, body := ChangingBody())
    listed = requests[0]["tools"][-1]["function"]["description"].split("\n- ")[1:]
    assert listed == ['aside(side: "left" | "right"): Go to one side.']
    assert "was given 'up'" in news(requests[1]) and "did you mean 'aside'" in news(requests[2])
    assert (body.sent, run.summary["outcome"], run.rows("program")[0]["routine"]) == ([-1], "success", "aside")


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (saving(TO_SIDE), "its own verdict"),
        (saving(VERDICT + "go(too=1)"), "Line 2"),
        (saving(parameters=[{"name": "state"}]), "would hide"),
        (saving(name="../x"), "lower-case"),
    ],
)
async def test_a_routine_that_could_not_run_is_not_saved(tmp_path, call, said):
    _, requests = await run_replies(tmp_path, [[call], [FAILURE]], body := ChangingBody())
    assert said in news(requests[1])
    assert (ROUTINES.read().routines, body.sent) == ([], [])


async def test_a_change_voids_an_approval(tmp_path):
    keep("aside", TO_SIDE, parameters=SIDE)
    _, requests = await run_replies(tmp_path, [[saving(VERDICT + "go(to=9)")], [FAILURE]])
    assert "approval no longer holds" in news(requests[1])
    assert not ROUTINES.read().find("aside").approved


@pytest.mark.parametrize(("p", "sent", "calls"), [(0.99, [-1], 0), (0.9, [], 1)])
async def test_the_stepper_picks_only_approved_closed_routines_at_the_confirm_floor(tmp_path, p, sent, calls):
    keep("aside", TO_SIDE, parameters=SIDE)
    keep("unread", "go(to=5)", approved=False)
    keep("far", "go(to=to)", parameters=[{"name": "to", "type": "number"}])
    with SystemOne(lambda request: reply(request, 'routine aside(side="right")', p)) as decider:
        async with loaded(url=decider.url, timeout=30) as stepper:
            run, _ = await run_replies(tmp_path, [[FAILURE]], body := ChangingBody(), context={"stepper": stepper})
    offered = [label for label in decider.requests[0]["questions"]["next_verb"]["criteria"] if "routine" in label]
    assert offered == ['routine aside(side="left")', 'routine aside(side="right")']
    assert (body.sent, run.summary["llm_calls"], run.rows("decision")[0]["floor"]) == (sent, calls, 0.9)


async def test_a_routine_that_changes_after_the_stepper_was_offered_it_does_not_run(tmp_path):
    def swap(request):
        keep("one", "go(to=9)", approved=False)
        return "routine one"

    keep("one", "go(to=1)")
    with SystemOne(swap) as decider:
        async with loaded(url=decider.url, timeout=30) as stepper:
            _, requests = await run_replies(tmp_path, [[FAILURE]], body := ChangingBody(), context={"stepper": stepper})
    assert body.sent == [] and "has changed" in news(requests[0])


async def test_learned_starts_at_once_with_a_routine_of_this_very_task_and_the_model_takes_over_if_it_breaks(tmp_path):
    first, _ = await run_replies(tmp_path, [[FAILURE]])
    keep("one", "go(to=3)" + DONE, task_digest=first.rows("run_start")[0]["digest"])
    async with loaded("learned") as stepper:
        context = {"stepper": stepper}
        same, _ = await run_replies(tmp_path, [[FAILURE]], context=context)
        other, _ = await run_replies(tmp_path, [[FAILURE]], duck=duck_text(PUPPET_VERBS, body="Else."), context=context)
        hot = ChangingBody({3: {"warnings": ["elbow is hot"]}})
        _, requests = await run_replies(tmp_path, [[FAILURE]], hot, context=context)
    assert (same.totals("outcome", "llm_calls"), other.rows("program")) == (("success", 0), [])
    assert hot.sent == [3] and "ended early at line 2" in news(requests[0])


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("go(to=99)", "ended early at line 2"),
        ("go(to=1)", "without calling declare"),
        ("choose('?', [1, 2])", "choose"),
    ],
)
async def test_a_program_with_no_model_behind_it_fails_with_the_cause_and_a_named_model_takes_over(
    tmp_path, code, said
):
    start = ToolCall("run_program", {"code": VERDICT + code}, "operator")
    run = await run_task(tmp_path / "runs", InMemory(ChangingBody()), NoModel(), duck_text(PUPPET_VERBS), start=start)
    assert run.summary["outcome"] == "failure" and said in run.summary["reason"]
    _, requests = await run_replies(tmp_path, [[FAILURE]], start=start)
    assert "the operator ran run_program" in news(requests[0])


async def test_a_damaged_store_costs_the_routines_and_is_left_as_it_is(tmp_path):
    keep("one", "go()")
    ROUTINES.path.write_text("{")
    run, requests = await run_replies(tmp_path, [[saving()], [FAILURE]])
    assert "routines are left out" in run.screen and "damaged" in news(requests[1])
    assert ROUTINES.path.read_text() == "{"


async def test_a_routine_with_no_parameters_does_not_ignore_an_argument(tmp_path):
    keep("left", "go(to=1)")
    _, requests = await run_replies(tmp_path, [[running("left", side="right")], [FAILURE]], body := ChangingBody())
    assert body.sent == [] and "no parameter 'side'" in news(requests[1])
