import re

import pytest

from pilot.report.reader import read_run
from tests.support.chat import FAILURE, READ, news
from tests.support.commands import on_asyncio
from tests.support.programs import DONE, program, run_code
from tests.support.runs import ChangingBody, go, run_replies
from tests.support.stepper import begin, loaded, state
from tests.support.system_one import SystemOne, reply

pytestmark = on_asyncio
SORT = 'for n in range(1, {}):\n    go(to=n * choose(f"Which sign has {{n}}?", [1, -1]))' + DONE


def sign(text):
    return "-1" if int(re.findall(r"Which sign has (\d+)", text)[0]) % 2 else "1"


def model(code):
    def answer(request):
        told = news(request)
        return [("resume_program", {"answer": sign(told)})] if "is paused" in told else [program(code)]

    return answer


def deciding(p):
    def answer(request):
        asked = request["questions"].get("choose")
        return reply(request, sign(asked["instructions"]), p) if asked else "escalate"

    return answer


async def sort(tmp_path, stepper, count):
    body = ChangingBody()
    run, _ = await run_replies(tmp_path, model(SORT.format(count + 1)), body, context={"stepper": stepper})
    assert body.sent == [n * (-1) ** n for n in range(1, count + 1)]
    assert run.summary["outcome"] == "success"
    return run


@pytest.mark.parametrize(
    ("script", "by", "gate"),
    [
        (deciding(0.99), "stepper", "taken"),
        (deciding(0.8), "model", "below_floor"),
        (lambda request: "escalate", "model", "escalate"),
        (lambda request: (200, {"answers": {}}, {}), "model", None),
    ],
)
async def test_only_a_sure_decider_answers_and_the_model_does_otherwise(tmp_path, script, by, gate):
    with SystemOne(script) as decider:
        async with loaded(url=decider.url, timeout=30) as stepper:
            run = await sort(tmp_path, stepper, 10)
    assert [row["by"] for row in run.rows("choose")] == [by] * 10
    assert run.summary["llm_calls"] == (1 if by == "stepper" else 11)
    assert gate is None or {row["gate"] for row in run.rows("decision") if "question" in row} == {gate}


async def test_in_shadow_mode_both_answer_and_the_report_compares_them(tmp_path):
    with SystemOne(deciding(0.99)) as decider:
        async with loaded(url=decider.url, mode="shadow", timeout=30) as stepper:
            run = await sort(tmp_path, stepper, 3)
    assert [row["by"] for row in run.rows("choose")] == ["model"] * 3
    assert [row["agree"] for row in run.rows("decision_shadow") if row["model_verb"] == "resume_program"] == [True] * 3
    compared = read_run(run.folder / "transcript.jsonl").decisions
    assert [each.case.expected for each in compared if each.for_program] == ["-1", "1", "-1"]


async def test_learned_takes_over_an_answer_that_the_model_keeps_giving_to_that_very_question():
    async def asked(question, reading="all is well"):
        task = begin(stepper).task
        answer = await task.choose(question, ["left", "right"], state(reading), 0)
        task.add_answer(answer or "left", by_model=answer is None)
        await task.finish("success")
        return answer

    async with loaded("learned") as stepper:
        answers = [await asked("Where does cup 1 go?") for _ in range(23)]
        assert answers[:18] == [None] * 18 and answers[-1] == "left"
        assert await asked("Where does cup 2 go?") is None
        assert await asked("Where does cup 1 go?", "it has fallen") is None


async def test_a_paused_program_takes_only_an_option_outlives_a_read_and_not_a_motion(tmp_path):
    code = 'go(to=len(choose("Which?", ["Up", "Down"])))\ngo(to=len(choose("And?", ["a", "b"])))'
    answers = [[("resume_program", {"answer": answer})] for answer in ("sideways", " down", "a")]
    replies = [[program(code), go(9)], answers[0], [READ], answers[1], [go(7)], answers[2], [FAILURE]]
    _, requests = await run_replies(tmp_path, replies, body := ChangingBody())
    assert body.sent == [4, 7]
    assert "choose from Up, Down" in news(requests[2]) and "No program is paused" in news(requests[-1])


async def test_options_that_a_decider_would_confuse_go_to_the_model(tmp_path):
    with SystemOne(lambda request: "escalate") as decider:
        async with loaded(url=decider.url, timeout=30) as stepper:
            _, told = await run_code(tmp_path, 'choose("Now?", ["escalate", "wait"])', context={"stepper": stepper})
    assert "is paused" in told and not any("choose" in request["questions"] for request in decider.requests)
