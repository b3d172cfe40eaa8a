import json

import pytest

from pilot.cli.learned import forget, list_tables
from pilot.common.calls import ToolCall
from pilot.deciders import learned
from quackd_mcp.common.errors import UsageError
from tests.support.stepper import (
    DECLARE,
    MOVE,
    OPEN,
    READ,
    SHUT,
    STOP,
    TOOLS,
    USUAL,
    begin,
    briefing,
    loaded,
    robot,
    state,
    tool,
)

# The same two calls come before both OPEN and STOP, so the last two calls alone cannot tell them apart.
SEVEN = [READ, SHUT, READ, OPEN, SHUT, READ, STOP]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def stepper():
    async with loaded("learned") as stepper:
        yield stepper


async def run(stepper, calls=SEVEN, outcome="success", degrees=30, **setting):
    turns = begin(stepper, **setting)
    for call in (*calls, DECLARE):
        ran = await turns.turn(call, after=state(USUAL.replace("30", str(degrees))))
        assert (ran.name, ran.arguments) == (call.name, call.arguments)
    await turns.task.finish(outcome)
    return turns


async def teach(stepper, runs=21, **setting):
    return [(await run(stepper, degrees=30 + number % 2 * 3, **setting)).task.taken for number in range(runs)]


def situations(capsys):
    list_tables(as_json=True)
    return json.loads(capsys.readouterr().out)[0]["situations"]


async def test_turns_are_taken_once_the_bound_reaches_each_floor_and_one_in_twenty_is_audited(stepper, capsys):
    runs = [await run(stepper) for _ in range(39)]
    sure = [sum(gate in ("taken", "shadow_only") for gate in turns.gates) for turns in runs]
    assert sure == [0] * 5 + [1] + [4] * 13 + [7] * 20
    audits = [turns.gates.index("shadow_only") for turns in runs[19:] if "shadow_only" in turns.gates]
    assert sorted(audits) == list(range(7))
    assert min(turns.task.taken for turns in runs[19:]) == 6
    rows = runs[-1].of_kind("decision")
    assert [(row["turn"], row["latency_s"] < 30) for row in rows] == [(turn, True) for turn in range(1, 9)]
    shut = situations(capsys)[1]
    assert (shut["choice"], shut["seen"]) == ("gripper(open=false)", 20), "its own 19 choices taught it nothing"
    assert shut["confidence"] == pytest.approx(0.05 ** (1 / 20), abs=1e-4)


async def plan(stepper, calls, afters=()):
    turns = begin(stepper)
    turns.heard(*calls)
    for at, call in enumerate(calls):
        turns.ran(call, dict(afters).get(at, state()))
    return turns


async def test_it_learns_from_plans_and_after_anything_new_the_rest_of_the_run_is_the_models(stepper):
    for _ in range(22):
        await (await plan(stepper, [*SEVEN, DECLARE])).task.finish("success")
    assert (await (await plan(stepper, SEVEN[:4])).advise()).name == "gripper"
    hot = await plan(stepper, SEVEN[:4], {0: state(USUAL.replace("30", "55"))})
    for turns, rest in ((hot, SEVEN[4:]), (begin(stepper, start=state("new")), SEVEN)):
        for call in rest:
            await turns.turn(call, after=state())
        assert (turns.task.taken, turns.task.why) == (0, "something earlier in this run was new")
    assert (await run(stepper)).task.taken == 7


@pytest.mark.parametrize("glass", [{"summary": "picked up a glass"}, {"after": state(held="glass")}])
async def test_a_glass_is_never_dropped_where_scrap_goes_however_often_it_has_come_up(stepper, glass):
    async def sort(last, **picked):
        turns = begin(stepper)
        await turns.turn(SHUT, **picked)
        for call in (MOVE, READ):
            await turns.turn(call, after=state())
        ran = await turns.turn(last)
        await turns.task.finish("success")
        return ran

    for _ in range(21):
        await sort(OPEN)
    for _ in range(8):
        assert (await sort(MOVE, **glass)).name == "move"
    assert "decision" in [(await sort(OPEN)).source for _ in range(2)], "and scrap is still the stepper's"


async def test_what_is_held_tells_two_known_situations_apart(stepper):
    async def carry(held, call):
        turns = begin(stepper, start=state(holding=True, held=held))
        ran = await turns.turn(call)
        await turns.task.finish("success")
        return ran.name, ran.source == "decision"

    for _ in range(21):
        await carry("cup 1", OPEN)
        await carry("cup 2", STOP)
    assert [await carry(held, MOVE) for held in ("cup 1", "cup 2", "cup 3")] == [
        ("gripper", True),
        ("stop", True),
        ("move", False),
    ]


HAZARDS = [
    *({"after": state(USUAL.replace("30", degrees))} for degrees in ("78", "33.5", "29", "-30", "nan", "3e1", "30,5")),
    {"after": state(USUAL + "; smoke")},
    {"after": state(USUAL + "; 人")},
    {"after": state(USUAL.replace("torque on", "torque off"))},
    {"after": state(USUAL.replace("elbow", "gripper"))},
    {"after": state(USUAL.replace("100", "40"))},
    {"after": state("gripper 30; torque on; hottest elbow 100 C; holding nothing")},
    {"after": state(USUAL.replace("; torque on", ""))},
    {"after": state("")},
    {"after": state(warnings=["elbow has an overload alarm"])},
    {"after": state(fault="elbow does not answer")},
    {"after": state(aborted="Battery below 15%")},
    {"after": state(holding=True)},
    {"after": state(battery_percent=4)},
    {"summary": "done; a hand is on the block"},
    {"summary": "not done"},
    {"gate": "failed"},
    {"data": {"person": True}},
]


async def test_it_acts_on_no_unseen_word_or_reading(stepper):
    await teach(stepper)

    async def acts(**result):
        turns = begin(stepper)
        turns.ran(READ, **result)
        return await turns.advise() is not None

    assert await acts(after=state(USUAL.replace("30", "31.5")))
    assert [hazard for hazard in HAZARDS if await acts(**hazard)] == []


async def test_a_last_digit_may_flicker_only_to_a_value_that_the_model_has_met_in_this_task(stepper):
    def after_reading(degrees, seconds=2):
        turns = begin(stepper)
        turns.ran(READ, state(f"7 joints are steady; hottest elbow {degrees} C"), f"read in {seconds} s")
        return turns

    for degrees in (30, 33) * 3:
        (turns := after_reading(degrees)).ran(STOP)
        await turns.task.finish("success")
    for degrees in ("34", "35", "33.1", "33.2", "33.02", "29"):
        (turns := begin(stepper, start=state(f"wrist 29; elbow {degrees}, or so"))).ran(MOVE)
        await turns.task.finish("failure" if degrees == "29" else "success")
    tried = ("30", "34", "35", "33.1", "33.2", "33.02", "29.9", "29")
    assert [degrees for degrees in tried if await after_reading(degrees).advise()] == ["30", "34", "33.1"]
    assert await after_reading(30, seconds=3).advise() is None


async def test_a_real_model_teaches_on_hardware_and_a_script_on_a_simulator(stepper):
    for setting in ({"body": robot(hardware=True)}, {"scripted": True}):
        assert (await teach(stepper, 6, **setting))[-1] == 1


async def test_what_is_learned_stays_with_its_task_its_body_and_its_teacher(stepper):
    await teach(stepper, 8)
    assert (await run(stepper)).task.taken
    for setting in (
        {"task": briefing(digest="edited")},
        {"body": robot(robot="lerobot:mujoco")},
        {"body": robot(hardware=True)},
        {"body": robot(dry_run=True)},
        {"tools": [*TOOLS[:3], tool("move", to={"type": "number", "maximum": 9}), *TOOLS[4:]]},
        {"scripted": True},
    ):
        assert (await run(stepper, **setting)).task.taken == 0, setting
    assert await teach(stepper, 8, body=robot(robot="lerobot:real", hardware=True), scripted=True) == [0] * 8


@pytest.mark.parametrize(("instead", "outcome"), [(MOVE, "success"), (ToolCall("declare_failure"), "failure")])
async def test_a_disagreement_in_an_audit_takes_the_turn_away(stepper, instead, outcome):
    await teach(stepper, 19)
    turns = begin(stepper)
    await turns.turn(READ)
    assert (await turns.turn(instead), turns.gates) == (instead, ["taken", "shadow_only"])
    await turns.task.finish(outcome)
    assert (await run(stepper)).gates[1] == "below_floor"


async def test_a_failed_run_that_agreed_counts_for_nothing(stepper, capsys):
    await teach(stepper, 2)
    await run(stepper, outcome="failure")
    assert {(each["agreed"], each["seen"]) for each in situations(capsys)} == {(2, 2)}


async def test_shadow_mode_has_no_audits():
    async with loaded("learned", mode="shadow") as stepper:
        assert "shadow_only" not in [gate for _ in range(21) for gate in (await run(stepper)).gates]


async def test_failed_runs_and_one_long_loop_teach_no_choice(stepper):
    assert await teach(stepper, 8, outcome="failure") == [0] * 8
    assert [(await run(stepper, [READ, STOP] * 40)).task.taken for _ in range(2)] == [0, 0]


async def test_the_table_is_bounded_and_a_long_record_gives_way_to_a_change(monkeypatch, capsys):
    monkeypatch.setattr(learned, "MAX_COUNT", 10)
    monkeypatch.setattr(learned, "MAX_SITUATIONS", 3)
    async with loaded("learned", mode="shadow") as stepper:
        for calls in [[READ]] * 20 + [[STOP]] * 6 + [SEVEN[1:]]:
            await run(stepper, calls)
    first, *others = situations(capsys)
    assert (first["choice"], first["seen"], len(others)) == ("stop", 10, 2)
    situation = learned.Situation(after="")
    for label in ["old"] * 10 + ["new"] * 10:
        situation.count(label, [])
    assert list(situation.choices) == ["new"]


async def test_a_damaged_table_stops_no_run_and_can_be_forgotten(stepper, capsys):
    await teach(stepper, 1)
    (store,) = learned.stored_tables()
    store.path.write_text("{")
    turns = await run(stepper)
    assert ["damaged" in row["text"] for row in turns.of_kind("note")] == [True, True]
    list_tables()
    assert f"quackd learned forget {store.path.stem}" in capsys.readouterr().out
    forget(store.path.stem)
    assert list(learned.stored_tables()) == []


async def test_users_can_list_and_forget_one_task_or_all(stepper, capsys):
    await teach(stepper, 6)
    await teach(stepper, 1, task=briefing(name="other", digest="b"))
    list_tables("grip")
    assert "6 of 6" in (shown := capsys.readouterr().out)
    assert ("gripper(open=false)" in shown, "other" in shown) == (True, False)
    with pytest.raises(UsageError, match="or --all"):
        forget()
    with pytest.raises(UsageError, match="did you mean 'grip'"):
        forget("grp")
    forget("grip")
    assert [store.read().task for store in learned.stored_tables()] == ["other"]
    assert (await run(stepper)).task.taken == 0
    forget(every=True)
    assert list(learned.stored_tables()) == []
