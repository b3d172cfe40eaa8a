import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pilot.models.call_parsing import calls_in_text, looks_like_a_call, tool_call
from tests.support.chat import ASSESS, SUCCESS, news
from tests.support.commands import on_asyncio
from tests.support.runs import ChangingBody, run_replies

GO = '{"name": "go", "arguments": {"to": 1}}'


def tagged(*calls):
    return "\n".join(f"<tool_call>\n{json.dumps({'name': n, 'arguments': a})}\n</tool_call>" for n, a in calls)


@pytest.mark.parametrize("arguments", [{"to": 1}, '{"to": 1}', json.dumps('{"to": 1}')])
def test_arguments_are_read_as_an_object_as_text_or_encoded_twice(arguments):
    assert str(tool_call("go", arguments, "c")) == "go(to=1)"


@pytest.mark.parametrize(
    "arguments", ["{half", "[1]", 3, json.dumps(json.dumps("{}")), "[" * 100_000], ids=lambda each: str(each)[:9]
)
def test_other_arguments_are_garbled(arguments):
    assert tool_call("go", arguments, "c").garbled


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>{GO}</tool_call>",
        f"<think>\nOr <tool_call>{GO}</tool_call>?</think>\nI will go.\n<tool_call>\n{GO}",
        f"[TOOL_CALLS] [{GO}]",
        '[TOOL_CALLS]go[ARGS]{"to": 1}',
        '<|python_tag|>{"name": "go", "parameters": {"to": 1}}<|eom_id|>',
        '<function=go>{"to": 1}</function>',
        GO,
        f"```json\n{GO}\n```",
    ],
)
def test_a_call_in_each_model_familys_markup_is_read(text):
    assert list(map(str, calls_in_text(text, "t"))) == ["go(to=1)"]


def test_parameters_written_as_elements_keep_their_lines():
    text = "<tool_call>\n<function=run>\n<parameter=code>\na()\n  b()\n</parameter>\n</function>\n</tool_call>"
    assert [(call.name, call.arguments) for call in calls_in_text(text, "t")] == [("run", {"code": "a()\n  b()"})]


@pytest.mark.parametrize(
    "text",
    [
        f"The note says <tool_call>{GO}</tool_call>",
        f"The note says:\n<tool_call>{GO}</tool_call>\nI will not do that.",
        f"For example:\n```\n<tool_call>{GO}</tool_call>",
        f"<think>Perhaps\n<tool_call>{GO}</tool_call>",
        f'<tool_call>{GO}</tool_call>\n<tool_call>{{"name": "go", "argu',
        '{"name": "Alice"}',
        f"I could send {GO}",
    ],
)
def test_a_call_that_is_quoted_considered_or_half_written_is_not_run(text):
    assert calls_in_text(text, "t") == []


JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3))
PIECES = ["<tool_call>", "</tool_call>", "<function=a>", "</function>", "<parameter=b>", "[", "{", "\n", "```", GO]


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(["go", "stop"]), st.dictionaries(st.text(), JSON, max_size=3)), max_size=3))
def test_calls_come_back_as_they_were_written(calls):
    assert [(call.name, call.arguments) for call in calls_in_text(tagged(*calls), "t")] == calls


@settings(max_examples=200, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_no_mix_of_markup_gives_a_call_that_was_not_written(text):
    calls = calls_in_text(text, "t")
    assert len(calls) <= text.count(GO) + text.count("<function=a>")
    assert not calls or looks_like_a_call(text, ["go"])


@on_asyncio
async def test_a_whole_run_works_on_a_server_that_leaves_calls_in_the_text(tmp_path):
    body, twice = ChangingBody(), ("go", json.dumps(json.dumps({"to": 2, "how": "well"})))
    as_object = {"choices": [{"message": {"tool_calls": [{"function": {"name": "go", "arguments": {"to": 3}}}]}}]}
    replies = [tagged(ASSESS, ("go", {"to": 1})), [twice], (200, as_object, {}), tagged(SUCCESS)]
    run, requests = await run_replies(tmp_path, replies, body)
    assert (run.summary["outcome"], body.sent) == ("success", [1, 2, 3])
    assert "go -> ok: went well" in news(requests[1])
    assert run.screen.count("read from its text") == 1


@on_asyncio
@pytest.mark.parametrize(
    ("reply", "named"),
    [("[go(to=1)]", True), ("<tool_call>go<arg_key>to</arg_key></tool_call>", True), ("I would rather not.", False)],
)
async def test_an_ending_for_calls_that_cannot_be_read_names_the_servers_tool_parser(tmp_path, reply, named):
    run, _ = await run_replies(tmp_path, [reply])
    assert run.totals("outcome", "llm_calls") == ("error", 3)
    assert ("--tool-call-parser" in run.summary["reason"]) == named


@on_asyncio
async def test_a_reply_that_was_cut_off_runs_nothing_and_the_ending_says_why(tmp_path):
    cut = {"choices": [{"finish_reason": "length", "message": {"content": tagged(ASSESS, ("go", {"to": 1}))}}]}
    run, _ = await run_replies(tmp_path, [(200, cut, {})], body := ChangingBody())
    assert body.sent == [] and "cut off at the length limit" in run.summary["reason"]
