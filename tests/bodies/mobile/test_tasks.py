"""Whole pilot runs on the mobile robots: the same loop and stepper as the arm's."""

import math

import pytest

from pilot.programs.scripted import ScriptedModel
from quackd_mcp.contract.duckfile import find_duck
from tests.support.commands import SAMPLES, needs_samples, on_asyncio
from tests.support.ducks import duck_text
from tests.support.mobile import MOBILE, body_of
from tests.support.runs import InMemory, run_replies, run_task
from tests.support.stepper import loaded
from tests.support.system_one import SystemOne

pytestmark = on_asyncio
FEASIBLE = ("assess_task", {"verdict": "feasible", "reason": "a test"})
DONE = ("declare_success", {"reason": "Done."})


def blind(body):
    """Spares the drawing of a picture for every turn, which a script does not look at."""
    body.has_camera = False
    return body


async def scripted(tmp_path, name, body):
    task = find_duck(name)
    assert task.duck.robots == {"robot": body.setup.spec}
    return await run_task(tmp_path / "runs", InMemory(blind(body)), ScriptedModel(task), task.text)


@pytest.mark.parametrize("kind", MOBILE)
async def test_our_lookout_reports_the_ball_and_leaves_the_base_where_it_was(tmp_path, kind):
    run = await scripted(tmp_path, f"{kind.replace('_', '-')}-lookout", body := body_of(f"{kind}:mock"))
    assert run.totals("outcome", "llm_calls") == ("success", 1)
    assert "Detected: ball" in run.summary["reason"]
    assert body.base.sense().pose == (0, 0, 0)


async def test_find_and_kick_moves_the_ball_on_every_one_of_twenty_seeds(tmp_path):
    starts = set()
    for seed in range(20):
        body = body_of("microduck:mock", seed=seed)
        starts.add(start := body.base.sense().ball)
        (folder := tmp_path / str(seed)).mkdir()
        assert (await scripted(folder, "find-and-kick", body)).summary["outcome"] == "success", seed
        assert math.dist(start, body.base.sense().ball) >= 0.3
    assert len(starts) == 20


SAY = ("say", {"text": "A ball."})
GAZE, SEE = ("gaze", {"direction": "left"}), ("observe", {})


@needs_samples
@pytest.mark.parametrize(
    ("name", "kind", "calls"),
    [
        ("microduck-lookout", "microduck", [GAZE, SEE, SAY]),
        ("open-duck-lookout", "open_duck", [GAZE, SEE, SAY]),
        ("toddlerbot-lookout", "toddlerbot", [("look", {"yaw_deg": 30}), SEE]),
        ("xlerobot-lookout", "xlerobot", [SEE]),
        ("alohamini-lookout", "alohamini", [SEE]),
        ("hello-world", "microduck", [("quack", {}), ("walk", {"vx": 0.1})]),
        ("find-and-kick", "microduck", [("search_scan", {}), ("walk_to", {}), ("kick", {})]),
    ],
)
async def test_existing_task_files_run_unchanged(tmp_path, name, kind, calls):
    task, link = find_duck(str(SAMPLES / "ducks" / f"{name}.duck")), InMemory(blind(body_of(f"{kind}:mock")))
    assert task.fit(link.server.verbs, link.server.body.datasheet) == []
    run, _ = await run_replies(tmp_path, [[FEASIBLE, *calls], [DONE]], link, task.text)
    assert run.summary["outcome"] == "success"
    assert [row["ok"] for row in run.rows("verb_end")] == [True] * len(calls)


async def stepped(tmp_path, spec, allow, calls):
    with SystemOne(lambda request: "escalate") as decider:
        async with loaded(url=decider.url) as stepper:
            replies, body = [[FEASIBLE], calls, [DONE]], blind(body_of(spec))
            run, _ = await run_replies(tmp_path, replies, body, duck_text(allow), context={"stepper": stepper})
    assert run.summary["outcome"] == "success"
    return run.rows("decision"), decider.requests


async def test_the_stepper_is_offered_five_gazes_and_quack_but_never_say(tmp_path):
    _, requests = await stepped(tmp_path, "microduck:mock", ["gaze", "say", "quack", "stop"], [SAY])
    offered = {label for request in requests for label in request["questions"]["next_verb"]["criteria"]}
    gazes = {f'gaze(direction="{way}")' for way in ("center", "left", "right", "up", "down")}
    assert offered == {*gazes, "quack", "stop", "escalate"}


async def test_a_body_with_only_numeric_verbs_costs_the_stepper_no_request(tmp_path):
    allow = ["move", "go_to", "search_scan", "approach_and", "stop"]
    rows, requests = await stepped(tmp_path, "rosbridge:mock", allow, [("move", {})])
    assert {row["gate"] for row in rows} == {"not_offered"}
    assert requests == []
