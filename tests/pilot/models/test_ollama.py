import json

import pytest

from tests.support.chat import ASSESS, READ, SUCCESS, in_turn
from tests.support.commands import on_asyncio
from tests.support.ducks import duck_text
from tests.support.model_apis import Ollama, run_on
from tests.support.runs import PUPPET_VERBS, ChangingBody, go

pytestmark = on_asyncio
SEES = ("completion", "tools", "vision")


@pytest.mark.parametrize(
    ("model", "window"), [({}, 16_384), ({"trained": 8192}, 8192), ({"parameters": "top_k 4\nnum_ctx   9000"}, 9000)]
)
async def test_a_long_run_with_pictures_fits_the_window_and_nothing_is_dropped_unseen(tmp_path, model, window):
    with Ollama(in_turn([ASSESS], *[[go(1)]] * 20, [SUCCESS]), capabilities=SEES, **model) as ollama:
        ollama.url += "/v1"
        run = await run_on(ollama, "ollama:qwen3:8b", tmp_path, ChangingBody(camera=True))
    assert (run.summary["outcome"], ollama.refused) == ("success", [])
    assert [seen["messages"] for seen in ollama.seen] == [sent["messages"] for sent in ollama.requests[1:]]
    assert all(seen["options"] == {"num_ctx": window} and seen["messages"][-1]["images"] for seen in ollama.seen)


async def test_a_tokenizer_that_is_denser_than_the_estimate_costs_only_history(tmp_path):
    class Dense(Ollama):
        def tokens(self, request):
            """The first request leaves 400 tokens of the window."""
            return super().tokens(request) - super().tokens(self.requests[1]) + self.trained - 400

    with Dense(in_turn([ASSESS], *[[go(1)]] * 12, [SUCCESS]), trained=16_000) as ollama:
        run = await run_on(ollama, "ollama:m", tmp_path)
    assert run.summary["outcome"] == "success"
    assert ollama.refused and "shorter history" in run.screen


@pytest.mark.parametrize(
    ("name", "model", "said"),
    [
        ("m", {"trained": 1024}, "too small a context window for the prompt"),
        ("m", {"capabilities": ["completion"]}, "cannot call tools"),
        ("not-pulled", {}, "`ollama pull not-pulled`"),
    ],
)
async def test_a_model_that_cannot_do_the_task_says_why_before_it_is_asked(tmp_path, name, model, said):
    with Ollama(in_turn([SUCCESS]), **model) as ollama:
        run = await run_on(ollama, f"ollama:{name}", tmp_path)
    assert (run.summary["outcome"], ollama.paths) == ("error", ["/api/show"])
    assert said in run.summary["reason"]


@pytest.mark.parametrize(("capabilities", "think"), [(["tools", "thinking"], "low"), (["tools"], None)])
async def test_a_model_is_sent_only_what_it_can_take_and_still_learns_each_bound(tmp_path, capabilities, think):
    with Ollama(in_turn([READ], [SUCCESS]), capabilities=capabilities) as ollama:
        run = await run_on(ollama, "ollama:m", tmp_path, ChangingBody(camera=True), "minimal", duck_text(PUPPET_VERBS))
    assert (run.summary["outcome"], ollama.seen[0].get("think")) == ("success", think)
    assert "images" not in json.dumps(ollama.seen) and "reads no pictures" in run.screen
    assert ("--effort does nothing" in run.screen) == (think is None)
    tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in ollama.seen[0]["tools"]}
    assert "at most" in tools["go"]["properties"]["to"]["description"]
