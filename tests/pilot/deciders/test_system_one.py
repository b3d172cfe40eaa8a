import json
import math
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilot.cli.decision import DeciderOptions
from pilot.deciders.catalogue import CATALOGUE
from pilot.deciders.interface import DeciderError, Question, to_wire
from pilot.deciders.replies import parse_reply
from tests.support.commands import SAMPLES, needs_samples, on_asyncio
from tests.support.system_one import SystemOne, reply

PICK = {"q": Question("choice", "Which {one}?", {"a": "A.", "b": "B.", "c": "C."})}
SERVERS = [name for name, entry in CATALOGUE.items() if entry.kind == "server"]


async def ask(url, llm="local", questions=PICK, state="a state", seconds=30):
    async with DeciderOptions(decision_llm=llm, decision_url=url, decision_timeout=seconds).decider() as decider:
        await decider.load()
        return await decider.ask(state, questions)


async def replay(name):
    exchange = json.loads((SAMPLES / "wire" / f"{name}.json").read_text())
    sent, got = exchange["request"]["body"], exchange["response"]
    with SystemOne(lambda request: (got["status"], got["body"], {})) as server:
        # The requests that drew these errors would be refused before they were sent.
        questions = (
            {name: Question(**each) for name, each in sent["questions"].items()} if got["status"] == 200 else PICK
        )
        return await ask(server.url, questions=questions)


@needs_samples
@on_asyncio
async def test_real_servers_answers_are_read_on_one_scale(anyio_backend):
    grip = await replay("opendecision_grip_4q")
    verb = grip.reply.answers["next_verb"]
    assert (verb.choice, round(verb.confidence, 3), round(verb.server_confidence, 3)) == ("report_state", 0.834, 0.683)
    assert (round(grip.reply.answers["done"].noul, 2), grip.usage.input_tokens, grip.estimated) == (0.09, 396, False)
    heat = (await replay("opendecision_string_state_score")).reply.answers["heat"]
    assert (round(heat.score, 2), round(heat.confidence, 2)) == (0.92, 0.74)
    uniform = (await replay("laya_untrained_grip_4q")).reply
    assert (round(uniform.answers["next_verb"].confidence, 3), uniform.doubt) == (0, None)
    assert "cut" in (await replay("laya_untrained_truncated")).reply.doubt


@needs_samples
@on_asyncio
async def test_real_servers_errors_are_given_in_their_own_words(anyio_backend):
    for name, words in {
        "laya_err_101_options": "HTTP 413: too many choice options",
        "laya_err_401": "bearer token (check QUACKD_DECISION_KEY)",
        "laya_err_no_instructions": "HTTP 422: question 'q'",
        "laya_err_no_weights": "HTTP 500: inference failed",
        "llamaserver_b9222_systemone_404": "File Not Found (does this server have /v1/systemone",
        "opendecision_braces_in_instructions": "HTTP 500: Internal Server Error",
        "opendecision_err_no_instructions": "q.choice.instructions: Field required",
        "opendecision_err_one_option": "at least two criteria",
        "von_err_401": "HTTP 401: Missing or invalid",
        "von_err_no_weights": "HTTP 422: Failed to load",
    }.items():
        assert words in (await replay(name)).error


async def test_each_server_gets_its_own_model_and_no_key_but_its_own(monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "typesafe-secret")
    monkeypatch.setenv("OPENROUTER_API_KEY", "router-secret")
    monkeypatch.setenv("KEV_API_KEY", "kev-secret")
    monkeypatch.setenv("TYPESAFE_DEFAULT_MODEL", "jev-preview")
    with SystemOne(lambda request: "a") as server:
        for name in SERVERS:
            assert (await ask(server.url, "llmman:a:b" if name == "llmman" else name)).reply.answers["q"].choice == "a"
    keys = dict(zip(SERVERS, (each["Authorization"].removeprefix("Bearer ") for each in server.headers), strict=True))
    own = {"jev": "typesafe-secret", "openrouter": "router-secret", "kev": "kev-secret"}
    assert keys == dict.fromkeys(SERVERS, "local") | own
    sent = dict(zip(SERVERS, server.requests, strict=True))
    assert [sent[name]["model"] for name in ("jev", "openjev", "llmman")] == ["jev-preview", "openjev-latest", "a:b"]
    wording = {name: request["questions"]["q"]["instructions"] for name, request in sent.items()}
    assert (wording["opendecision"], wording["von"]) == ("Which (one)?", "Which {one}?")


async def test_a_hosted_key_is_needed_and_never_sent_in_the_clear_or_echoed(monkeypatch):
    with SystemOne(lambda request: (401, {"error": {"message": "bad key typesafe-secret"}}, {})) as server:
        with pytest.raises(DeciderError, match="TYPESAFE_API_KEY is not set"):
            await ask(server.url, "jev")
        monkeypatch.setenv("TYPESAFE_API_KEY", "typesafe-secret")
        assert (await ask(server.url, "jev")).error == "HTTP 401: bad key *** (check TYPESAFE_API_KEY)"
    with pytest.raises(DeciderError, match="in the clear"):
        await DeciderOptions(decision_llm="jev", decision_url="http://gateway.invalid").decider().load()


async def test_the_address_may_be_pasted_in_any_usual_form_and_no_proxy_comes_between(monkeypatch):
    with SystemOne(lambda request: "a") as server, SystemOne(lambda request: "a") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", "")
        for tail in ("", "/", "/v1", "/v1/systemone/", "/api"):
            await ask(server.url + tail, questions={"q": Question("noul", "So.")})
    assert (server.paths, proxy.paths) == (["/v1/systemone"] * 4 + ["/api/v1/systemone"], [])
    assert "criteria" not in server.requests[0]["questions"]["q"]


@pytest.mark.parametrize(
    ("status", "headers", "requests"),
    [
        (503, {}, 2),
        (429, {"retry-after-ms": "1", "Retry-After": "600"}, 2),
        (429, {"Retry-After": "600"}, 1),
        (529, {"Retry-After": "Sat, 02 Jan 2100 00:00:00 GMT"}, 1),
        (422, {}, 1),
        (307, {"Location": "/elsewhere"}, 1),
    ],
)
async def test_a_passing_failure_is_tried_once_more_if_there_is_time(status, headers, requests):
    with SystemOne(lambda request: (status, "busy", headers)) as server:
        asked = await ask(server.url)
    assert (asked.error, len(server.requests), asked.estimated) == (f"HTTP {status}: busy", requests, True)


async def test_a_slow_or_absent_server_is_an_error_that_says_what_to_do():
    with SystemOne(lambda request: "a", delay_s=100) as server:
        assert "no answer in 0.05 s; --decision-timeout" in (await ask(server.url, seconds=0.05)).error
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        error = (await ask(f"http://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}")).error
    assert error.startswith("cannot reach http://***@127.0.0.1")


async def test_the_raw_reply_and_a_hosts_own_bill_are_kept(monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "router-secret")
    whole = reply({"model": "m", "questions": to_wire(PICK)}, "a") | {
        "usage": {"input_tokens": 9, "cost": 0.25},
        "later": 1,
    }
    with SystemOne(lambda request: (200, json.dumps(whole, indent=3), {})) as server:
        asked = await ask(server.url, "openrouter")
        assert (await ask(server.url)).cost_usd == 0
    assert (asked.reply.text(), asked.cost_usd) == (json.dumps(whole, indent=3), 0.25)


NAMES = st.sampled_from(["choice", "confidence", "probabilities", "noul", "score", "input_tokens", "cost", "a", "b"])
LEAVES = st.none() | st.booleans() | st.floats() | st.floats(0, 1) | st.sampled_from(["a", "0.9", 10**400])
JUNK = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner), max_leaves=10)


@given(JUNK, JUNK)
def test_any_reply_is_refused_or_read_as_probabilities(given, usage):
    try:
        read = parse_reply({"answers": {"q": given, "n": given}, "usage": usage}, PICK | {"n": Question("noul", "So.")})
    except DeciderError:
        return
    for figure in (read.answers["q"].confidence, read.answers["n"].noul):
        assert math.isnan(figure) or 0 <= figure <= 1
    assert read.usage is None or read.usage.input_tokens >= 0
