"""Each vendor's own library, against a local server that speaks its format."""

import json
import subprocess
import sys
from base64 import b64decode

import pytest

from pilot.common.price import SELF_HOSTED
from pilot.models.apis.interface import RETRIES
from pilot.models.catalogue import PROVIDERS, choose
from pilot.models.history import MAX_EXCHANGES
from pilot.models.prices import price_of
from tests.support.chat import ASSESS, HANG_UP, READ, SUCCESS, ChatServer, in_turn
from tests.support.commands import on_asyncio
from tests.support.model_apis import Anthropic, Gemini, OpenAI, run_on
from tests.support.runs import ChangingBody, go, run_replies
from tests.support.system_one import SystemOne

pytestmark = on_asyncio
AT_ONCE = {"retry-after-ms": "1"}
BUSY = (429, {"error": {"message": "Slow down."}}, AT_ONCE)


VENDORS = {"anthropic": Anthropic, "gemini": Gemini, "openai": OpenAI}


@pytest.mark.parametrize(
    ("name", "header", "effort"),
    [
        ("anthropic", "authorization", '"effort": "low"'),
        ("gemini", "x-goog-api-key", '"LOW"'),
        ("openai", "authorization", '"effort": "low"'),
    ],
)
async def test_each_vendor_accepts_a_long_run_with_pictures_and_is_costed_with_its_cache(
    tmp_path, monkeypatch, name, header, effort
):
    monkeypatch.setenv(PROVIDERS[name].keys[0], "key-for-this-vendor")
    body, turns = ChangingBody(camera=True), MAX_EXCHANGES + 4
    with VENDORS[name](in_turn([ASSESS, go(1), go(2)], *[[READ]] * (turns - 2), [SUCCESS])) as api:
        run = await run_on(api, name, tmp_path, body, effort="low")
    assert (run.summary["outcome"], body.sent, api.refused, len(api.requests)) == ("success", [1, 2], [], turns)
    assert api.headers[0][header].endswith("key-for-this-vendor")
    sent = list(map(json.dumps, api.requests))
    assert [each.count("image/jpeg") for each in sent] == [*range(1, MAX_EXCHANGES + 2), 1, 2, 3]
    assert "went well" in sent[1] and "go(to=2" in sent[-1]
    assert all(effort in each for each in sent)
    rate = run.summary["price"]
    expected = turns * (100 * rate["input"] + 900 * rate["cache_read"] + 20 * rate["output"]) / 1e6
    assert run.summary["cost_usd"] == pytest.approx(expected)
    if name == "anthropic":
        assert "cache_control" in json.dumps(api.requests[0]["system"])
        assert sent[MAX_EXCHANGES].count("Let me see.") == MAX_EXCHANGES, "all of its reasoning so far"


async def test_openai_at_a_server_with_only_chat_completions_says_what_to_use(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    with SystemOne(lambda request: (404, {"detail": "Not Found"}, {})) as api:
        run = await run_on(api, "openai:qwen", tmp_path)
    assert "use --llm local:qwen, with its key in QUACKD_LLM_API_KEY" in run.summary["reason"]


async def test_a_429_and_a_dropped_connection_are_retried_and_cost_no_model_call(tmp_path):
    run, requests = await run_replies(tmp_path, [HANG_UP, BUSY, [SUCCESS]])
    assert (run.totals("outcome", "llm_calls"), len(requests)) == (("success", 1), 3)


@pytest.mark.parametrize(
    ("failure", "said", "tries"),
    [
        (BUSY, "HTTP 429", 1 + RETRIES),
        ((401, {"error": {"message": "No."}}, {}), "check QUACKD_LLM_API_KEY", 1),
        ((200, "<html>Sign in</html>", {"Content-Type": "text/html"}), "failed", 1),
        ((200, "{half", {}), "failed", 1),
        ((200, {"choices": []}, {}), "failed", 1),
    ],
)
async def test_a_failing_provider_ends_the_run_and_the_robot_is_not_parked(tmp_path, failure, said, tries):
    body = ChangingBody()
    run, requests = await run_replies(tmp_path, [[ASSESS, go(1)], failure], body)
    assert (run.summary["outcome"], len(requests) - 1, body.finishes) == ("error", tries, 0)
    assert said in run.summary["reason"]


async def test_an_empty_reply_is_a_reply_without_a_call(tmp_path):
    run, _ = await run_replies(tmp_path, ["", [SUCCESS]])
    assert run.totals("outcome", "llm_calls") == ("success", 2)


async def test_a_model_that_refuses_pictures_is_sent_no_more(tmp_path):
    replies = in_turn([READ], [SUCCESS])

    def text_only(request):
        return (400, {"error": {"message": "No images."}}, {}) if "image_url" in str(request) else replies(request)

    run, requests = await run_replies(tmp_path, text_only, ChangingBody(camera=True))
    assert (run.summary["outcome"], len(requests)) == ("success", 3)
    assert "refuses pictures" in run.screen


async def test_a_server_of_ones_own_is_never_sent_a_vendors_key(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-alone")
    with ChatServer(in_turn([SUCCESS])) as llm:
        llm.url = llm.url.removesuffix("/v1")
        run = await run_on(llm, "local:llama3.2:3b", tmp_path, effort="high")
    assert (llm.paths, llm.requests[0]["model"]) == (["/v1/chat/completions"], "llama3.2:3b")
    assert llm.requests[0]["reasoning_effort"] == "high"
    assert "sk-for" not in str(llm.headers[0])
    assert run.summary["price"] == SELF_HOSTED.row()


async def test_a_server_that_takes_two_pictures_at_most_always_gets_the_newest(tmp_path):
    replies, accepted = in_turn(*[[READ]] * 6, [SUCCESS]), []

    def two_at_most(request):
        if json.dumps(request).count("data:image") > 2:
            return 400, {"error": {"message": "At most 2 image(s) may be provided in one prompt."}}, {}
        accepted.append(b64decode(request["messages"][-1]["content"][-1]["image_url"]["url"].partition(",")[2]))
        return replies(request)

    run, requests = await run_replies(tmp_path, two_at_most, ChangingBody(camera=True))
    assert (run.summary["outcome"], len(requests)) == ("success", 8)
    assert accepted == [b"\xff\xd8frame %d" % number for number in range(1, 8)]


@pytest.mark.parametrize(("spare", "outcome"), [(1500, "success"), (-1000, "error")])
async def test_a_small_context_gets_a_shorter_history_or_a_message_that_names_it(tmp_path, spare, outcome):
    replies, sizes = in_turn([ASSESS], *[[go(1)]] * 11, [SUCCESS]), []

    def small(request):
        sizes.append(len(json.dumps(request)))
        if sizes[-1] > sizes[0] + spare:
            return 400, {"error": {"message": "the request exceeds the available context size, try increasing it"}}, {}
        return replies(request)

    run, _ = await run_replies(tmp_path, small, ChangingBody(camera=True))
    assert run.summary["outcome"] == outcome
    assert ("shorter history" if outcome == "success" else "too small a context window") in run.screen
    assert "refuses pictures" not in run.screen


async def test_reasoning_goes_back_and_calls_get_ids_and_arguments_that_a_server_can_read(tmp_path):
    given = [{"function": {"name": "report_state", "arguments": each}} for each in ("{half", '{"a": NaN}', None)]
    first = {"choices": [{"message": {"reasoning_content": "Hmm.", "tool_calls": given}}]}
    run, requests = await run_replies(tmp_path, [(200, first, {}), [SUCCESS]])
    _, _, reply, *results = requests[1]["messages"]
    assert (run.summary["outcome"], reply["reasoning_content"]) == ("success", "Hmm.")
    assert [call["function"]["arguments"] for call in reply["tool_calls"]] == ["{}"] * 3
    assert len({call["id"] for call in reply["tool_calls"]} & {result["tool_call_id"] for result in results}) == 3


def test_a_model_with_no_published_rate_is_unpriced_and_never_free(monkeypatch, anyio_backend):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    monkeypatch.setenv("QUACKD_LLM_API_KEY", "k")
    assert price_of(choose("anthropic:unheard-of", None)) is None
    assert price_of(choose("local:m", "https://gateway.invalid/v1")) is None


def test_only_the_named_vendor_is_imported(anyio_backend):
    code = (
        "import sys, pilot.runtime.session, pilot.cli.run, pilot.models.api_model\n"
        "assert 'pydantic_ai' not in sys.modules\n"
        "from pilot.models import api_model, catalogue\n"
        "api_model.load_api(catalogue.choose('ollama:m', None), api_model.AsyncExitStack())\n"
        "assert not {'anthropic', 'google.genai', 'pydantic_ai'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("replies", "ending"),
    [
        ([[ASSESS, go(99)]], ("error", 3)),
        ([[go(1)]], ("error", 3)),
        ([[("og", {})]], ("error", 3)),
        ([[ASSESS], [go(99)], [go(99)], [go(1)], [go(99)], [go(99)], [SUCCESS]], ("success", 7)),
        ([[ASSESS], *[[go(1), go(99)]] * 4, [SUCCESS]], ("success", 6)),
    ],
)
async def test_the_same_refusal_three_times_running_ends_the_run(tmp_path, replies, ending):
    run, _ = await run_replies(tmp_path, replies)
    assert run.totals("outcome", "llm_calls") == ending
    assert ("refused the same way 3 times" in run.summary["reason"]) == (ending[0] == "error")
