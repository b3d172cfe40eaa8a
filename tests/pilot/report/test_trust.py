from itertools import cycle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilot.common.calls import ToolCall
from pilot.report.figures import figures
from pilot.report.reader import read_run
from tests.support.stepper import begin, loaded
from tests.support.system_one import SystemOne
from tests.support.transcripts import reported, shadow, start, write


def answers(kind, confidence, right, wrong=0, gate="taken"):
    return shadow(kind, confidence, True, gate) * right + shadow(kind, confidence, False, gate) * wrong


@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        (
            answers("intent", 0.7, 380, gate="below_floor") + answers("intent", 0.93, 15, 5),
            "Do not switch it on. For intent, only 15 of 20 agreed at a confidence of 0.9 to 0.95.",
        ),
        (answers("intent", 0.87, 600) + answers("intent", 0.99, 15, 5), "Do not switch it on. For intent, only 15"),
        (
            answers("intent", 0.87, 15, 5) + answers("intent", 0.92, 600),
            "Switch it on only with --decision-floor intent=0.9,",
        ),
        (answers("read", 0.99, 96), "Do not switch it on yet: collect more runs in shadow mode. For read, too little"),
        (answers("read", 0.99, 97) + answers("read", 0.99, 0, 20, "done"), "You can switch it on"),
        (answers("read", 0.99, 97) + answers("confirm", 0.99, 0, 1), "Do not switch it on. For confirm"),
        (answers("intent", 0.7, 380, gate="below_floor"), "Do not switch it on yet. No answer"),
    ],
)
def test_the_advice_rests_on_the_answers_that_would_be_acted_on(tmp_path, capsys, rows, advice):
    write(tmp_path, [start(), *rows])
    found = reported(capsys, tmp_path)
    (decider,) = found["deciders"]
    assert decider["advice"].startswith(advice) and decider["switch_on"] == (not advice.startswith("Do not"))
    assert found["runs"][0]["seconds"]["stepper"] == 0, "nothing waits for a shadow"


def test_the_floor_in_force_is_the_newest_runs_or_the_one_that_is_asked_about(tmp_path, capsys):
    write(
        tmp_path / "z", [start(started_at="2027-01-01"), *answers("intent", 0.87, 15, 5), *answers("intent", 0.97, 99)]
    )
    write(tmp_path / "a", [start(started_at="2027-01-02", decision_floors={"intent": 0.95}), *answers("intent", 1, 1)])
    for flags, floor, judged in (((), 0.95, 100), (("intent=0.85",), 0.85, 120)):
        (decider,) = reported(capsys, tmp_path, decision_floor=flags)["deciders"]
        assert (decider["classes"][2]["floor"], decider["classes"][2]["at_floor"]["of"]) == (floor, judged)
        assert "only with --decision-floor intent=" in decider["advice"]
    assert [(each["count"], each["of"]) for each in decider["calibration"]] == [(15, 20), (100, 100)]


@given(st.lists(st.tuples(st.sampled_from([0.7, 0.86, 0.91, 1]), st.integers(0, 130), st.integers(0, 3)), max_size=3))
def test_no_supported_floor_is_below_the_one_in_force_or_has_a_wrong_band_above_it(tmp_path_factory, groups):
    rows = [start(), *shadow("read", 1, True), *(row for group in groups for row in answers("intent", *group))]
    (decider,) = figures([read_run(write(tmp_path_factory.getbasetemp() / "bands", rows))])["deciders"]
    if floor := decider["classes"][2]["supported_floor"]:
        assert floor >= 0.85
        for band in {confidence for confidence, _, _ in groups if confidence >= floor}:
            right, wrong = (sum(group[at] for group in groups if group[0] == band) for at in (1, 2))
            assert right >= 0.95 * (right + wrong)


@pytest.mark.parametrize(
    "labels", [["report_state"], ["report_state", "gripper(open=true)"]], ids=["repeat", "handover"]
)
async def test_shadow_mode_predicts_the_coverage_that_switching_on_gives(tmp_path, capsys, labels):
    gates = {}
    for mode in ("shadow", "on"):
        chosen = cycle(labels)
        with SystemOne(lambda request, chosen=chosen: next(chosen)) as server:
            async with loaded(url=server.url, timeout=20.0, mode=mode) as stepper:
                turns = begin(stepper)
                for _ in range(10):
                    await turns.turn(ToolCall("report_state"))
                    await turns.task.wait_for_pending("success")
        write(tmp_path / mode, [start(), *turns.rows])
        gates[mode] = reported(capsys, tmp_path / mode)["deciders"][0]["gates"]
    assert gates["shadow"] == gates["on"]
    assert gates["on"] == ({"taken": 5, "repeat": 5} if len(labels) == 1 else {"taken": 9, "handover": 1})
