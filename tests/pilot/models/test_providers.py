"""Each vendor's own library, against a local server that speaks its format."""

import json
import subprocess
import sys

import pytest

from pilot.common.price import SELF_HOSTED
from pilot.models.catalogue import PROVIDERS, choose
from pilot.models.conversation import RETRIES
from pilot.models.prices import price_of
from tests.support.chat import ASSESS, HANG_UP, READ, SUCCESS, ChatServer, in_turn
from tests.support.commands import on_asyncio
from tests.support.ducks import duck_text
from tests.support.runs import PUPPET_VERBS, ChangingBody, InMemory, api_model, go, run_replies, run_task
from tests.support.system_one import SystemOne

pytestmark = on_asyncio
AT_ONCE = {"retry-after-ms": "1"}
BUSY = (429, {"error": {"message": "Slow down."}}, AT_ONCE)


def anthropic(calls):
    blocks = [{"type": "tool_use", "id": f"t{at}", "name": n, "input": given} for at, (n, given) in enumerate(calls)]
    usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 20}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events = [{"type": "message_start", "message": message}]
    for at, block in enumerate(blocks):
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += [
            {"type": "content_block_start", "index": at, "content_block": block | {"input": {}}},
            {"type": "content_block_delta", "index": at, "delta": delta},
            {"type": "content_block_stop", "index": at},
        ]
    events += [
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage},
        {"type": "message_stop"},
    ]
    stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return lambda request: (
        (200, stream, {"Content-Type": "text/event-stream"})
        if request.get("stream")
        else message | {"content": blocks, "stop_reason": "tool_use"}
    )


def gemini(calls):
    parts = [{"functionCall": {"name": name, "args": given}} for name, given in calls]
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 20}
    reply = {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}
    return lambda request: reply | {"usageMetadata": usage, "modelVersion": "m"}


def openai(calls):
    output = [
        {"type": "function_call", "id": f"f{at}", "call_id": f"c{at}", "name": name, "arguments": json.dumps(given)}
        for at, (name, given) in enumerate(calls)
    ]
    details = {"input_tokens_details": {"cached_tokens": 900}, "output_tokens_details": {"reasoning_tokens": 0}}
    usage = {"input_tokens": 1000, "output_tokens": 20, "total_tokens": 1020, **details}
    reply = {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    return lambda request: reply | {"output": output, "usage": usage}


@pytest.mark.parametrize(
    ("vendor", "header"), [(anthropic, "authorization"), (gemini, "x-goog-api-key"), (openai, "authorization")]
)
async def test_each_vendor_takes_a_plan_and_a_picture_and_is_costed_with_its_cache(
    tmp_path, monkeypatch, vendor, header
):
    name, body = vendor.__name__, ChangingBody(camera=True)
    monkeypatch.setenv(PROVIDERS[name].keys[0], "key-for-this-vendor")
    replies = in_turn(vendor([ASSESS, go(1), go(2)]), vendor([SUCCESS]))
    with SystemOne(lambda request: replies(request)(request)) as api:
        # Only the SDK is told this address, so the pilot speaks to it as it does to OpenAI itself.
        monkeypatch.setattr("pilot.models.catalogue.setting", lambda name: None)
        monkeypatch.setenv("OPENAI_BASE_URL", api.url)
        async with api_model(None if vendor is openai else api.url, name) as model:
            run = await run_task(tmp_path / "runs", InMemory(body), model, duck_text(PUPPET_VERBS))
    assert (run.totals("outcome", "reason"), body.sent) == (("success", SUCCESS[1]["reason"]), [1, 2])
    assert api.headers[0][header].endswith("key-for-this-vendor")
    assert json.dumps(api.requests[1]).count("image/jpeg") == 1
    assert "went well" in json.dumps(api.requests[1])
    assert vendor is not anthropic or "cache_control" in json.dumps(api.requests[0]["system"])
    rate = run.summary["price"]
    expected = 2 * (100 * rate["input"] + 900 * rate["cache_read"] + 20 * rate["output"]) / 1e6
    assert run.summary["cost_usd"] == pytest.approx(expected)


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
        async with api_model(llm.url.removesuffix("/v1"), "ollama:llama3.2:3b") as model:
            await run_task(tmp_path / "runs", InMemory(ChangingBody()), model, duck_text(PUPPET_VERBS))
    assert (llm.paths, llm.requests[0]["model"]) == (["/v1/chat/completions"], "llama3.2:3b")
    assert "sk-for" not in str(llm.headers[0])
    assert model.price == SELF_HOSTED


def test_a_model_with_no_published_rate_is_unpriced_and_never_free(monkeypatch, anyio_backend):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    monkeypatch.setenv("QUACKD_LLM_API_KEY", "k")
    assert price_of(choose("anthropic:unheard-of", None)) is None
    assert price_of(choose("local:m", "https://gateway.invalid/v1")) is None


def test_only_the_named_vendor_is_imported(anyio_backend):
    code = (
        "import sys, pilot.runtime.session, pilot.cli.run, pilot.models.api_model\n"
        "assert 'pydantic_ai' not in sys.modules\n"
        "from pilot.models import catalogue, conversation, providers\n"
        "providers.build(catalogue.choose('ollama:m', None))\n"
        "assert not {'anthropic', 'google.genai'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
