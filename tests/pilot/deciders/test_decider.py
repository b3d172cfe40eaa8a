import pytest

from pilot.cli.decision import DeciderOptions
from pilot.deciders.interface import Question
from tests.support.system_one import SystemOne

PICK, NOUL = Question("choice", "Which?", ["a", "b"]), Question("noul", "It is so.")
SCORE = Question("score", "How hot?", ["cold", "hot"])


async def ask(questions, answer, state="text", **body):
    with SystemOne(lambda request: {"answers": {"q": answer}, **body}) as server:
        async with DeciderOptions(decision_llm="local", decision_url=server.url).decider(30) as decider:
            await decider.load()
            return await decider.ask(state, questions), server.requests


@pytest.mark.parametrize(
    ("questions", "state", "error"),
    [
        ({"q": Question("choice", "Which?", ["a", "A"])}, "text", "q: two of these are the same"),
        ({"q": Question("choice", "Which?", list(map(str, range(27))))}, "text", "q has 27 labels, and local takes 26"),
        (dict.fromkeys(map(str, range(65)), NOUL), "text", "may hold 64 questions"),
        ({"q": NOUL}, "word " * 2000, "too long for local"),
    ],
    ids=["labels", "options", "questions", "state"],
)
async def test_a_request_that_the_decider_cannot_take_is_not_sent_or_charged(questions, state, error):
    result, requests = await ask(questions, {}, state)
    assert error in result.fault()
    assert (requests, result.answers, result.usage.input_tokens) == ([], None, 0)


async def test_only_an_answer_that_the_question_allows_may_be_acted_on():
    for question, good, bad in [
        (PICK, {"choice": "a", "confidence": 0.9}, {"choice": "c", "confidence": 0.9}),
        (PICK, {"choice": "b", "confidence": 0}, {"choice": "b"}),
        (NOUL, {"noul": 1}, {"noul": 1.01}),
        (SCORE, {"score": 1, "confidence": 0.9}, {"score": 1.1, "confidence": 0.9}),
    ]:
        assert (await ask({"q": question}, good))[0].answers
        assert (await ask({"q": question}, good, truncation=True))[0].answers is None
        result, _ = await ask({"q": question}, bad)
        assert (result.answers, result.fault()) == (None, "the reply has no usable answer to q")
