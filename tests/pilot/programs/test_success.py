"""A success is declared, and said to be checked, only when the checks really hold."""

from dataclasses import replace

import anyio
import pytest

from quackd_mcp.contract.duckfile import parse_duck
from tests.support.chat import ASSESS, FAILURE, SUCCESS, news
from tests.support.commands import call, clear_to_move, on_asyncio
from tests.support.ducks import duck_text
from tests.support.programs import Table, program, run_code, verified_task
from tests.support.relay import host, plan
from tests.support.runs import PUPPET_VERBS, ChangingBody, InMemory, go, run_replies

pytestmark = on_asyncio
CHECKED = 'go(to=1)\ncheck(state()["at"] == [1], "It is there.")\n'


class Hidden(Table):
    """The camera cannot see the cube or the pad named in `hidden`, and takes it to be where it was left."""

    hidden = "cube"

    async def _locate(self, args, call):
        found = await super()._locate(args, call)
        return replace(found, data=found.data | {"seen": False}) if args.target.endswith(self.hidden) else found


@pytest.mark.parametrize("expression", ['is_on("cube", "pad")', 'distance("cube", [0, 0, 0]) < 0.01'])
async def test_a_thing_that_is_only_remembered_proves_nothing(tmp_path, expression):
    run, requests = await run_replies(
        tmp_path, [[ASSESS, go(2), SUCCESS], [FAILURE]], Hidden(), verified_task(expression)
    )
    assert [row["passed"] for row in run.rows("check")] == [None]
    assert "out of sight" in news(requests[1])


async def test_a_thing_in_sight_may_rest_on_one_that_is_hidden(tmp_path):
    (body := Hidden()).hidden = "pad"
    run, _ = await run_replies(tmp_path, [[ASSESS, go(2), SUCCESS]], body, verified_task('is_on("cube", "green pad")'))
    assert run.totals("outcome", "checked_by") == ("success", "task")


@pytest.mark.parametrize(
    "check",
    [
        'check("It is at 2.", state()["at"] == [2])',
        'check([at == 2 for at in state()["at"]], "It is at 2.")',
        'check("It is at 2.", "Sure.")',
        'check(1 + 1 == 2, "Sure.")',
        'check(claim="Sure.", condition=not False)',
    ],
)
async def test_a_check_that_could_not_have_failed_does_not_pass(tmp_path, check):
    run, _ = await run_code(tmp_path, f'go(to=1)\n{check}\ndeclare_success("Done.")')
    assert run.summary["outcome"] == "failure" and not any(row["passed"] for row in run.rows("check"))


@pytest.mark.parametrize("between", [[], [ASSESS]])
async def test_a_program_that_was_left_paused_vouches_for_nothing(tmp_path, between):
    run, _ = await run_code(
        tmp_path, CHECKED + 'go(to=choose("Next?", [2, 3]))', None, *[between] * len(between), [SUCCESS]
    )
    assert run.totals("outcome", "checked_by") == ("success", "model")


async def test_a_surprise_after_a_check_voids_it(tmp_path):
    def replies(request):
        asked.append(request)
        body.events = {1: {"warnings": ["elbow is hot"]}} if len(asked) > 1 else {}
        return [program(CHECKED)] if len(asked) == 1 else [SUCCESS]

    body, asked = ChangingBody(), []
    run, _ = await run_replies(tmp_path, replies, body)
    assert run.totals("outcome", "checked_by") == ("success", "model")


async def test_a_motion_that_was_cancelled_voids_the_check_before_it():
    async with host(body := ChangingBody()) as client:
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, *program(CHECKED + 'go(to=2, how="slowly")'))
            await body.began.wait()
            group.cancel_scope.cancel()
        while (result := await call(client, "run_plan", **plan(("look", {}), SUCCESS))).get("gate") == "busy":
            pass
    assert [each["name"] for each in result["data"]["not_run"]] == ["declare_success"]


async def test_a_task_cannot_shed_the_operators_verify(tmp_path):
    server = InMemory(Table(), duckfile=parse_duck(verified_task('is_on("cube", "pad")'), "operator"))
    replies = [[ASSESS, go(1)], [SUCCESS], [go(2)], [SUCCESS]]
    run, _ = await run_replies(tmp_path, replies, server, duck_text(PUPPET_VERBS, verify=['not state()["holding"]']))
    assert [row["passed"] for row in run.rows("check")] == [False, True, True, True]


async def test_the_relay_moves_nothing_between_verify_and_the_success():
    class Slow(Table):
        async def _locate(self, args, call):
            found = await super()._locate(args, call)
            self.began.set()
            await self.arrive.wait()
            return found

    async with host(body := Slow()) as client:
        await call(client, "start_task", duck=verified_task('is_on("cube", "table")'))
        await clear_to_move(client)
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, *SUCCESS)
            await body.began.wait()
            moved = await call(client, "go", to=2)
            body.arrive.set()
    assert (moved.get("gate"), body.sent) == ("busy", [])
