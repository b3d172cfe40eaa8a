import pytest

from quackd_mcp.common.errors import UsageError
from quackd_mcp.contract.duckfile import parse_duck
from tests.support.chat import ASSESS, FAILURE, SUCCESS, news
from tests.support.commands import call, clear_to_move, on_asyncio
from tests.support.ducks import duck_text
from tests.support.programs import Table, run_code, verified_task
from tests.support.relay import host, plan
from tests.support.runs import PUPPET_VERBS, ChangingBody, go, run_replies

pytestmark = on_asyncio


async def test_a_plan_may_end_with_success_and_verify_decides_whether_it_is_sent(tmp_path):
    replies = [[ASSESS, go(1), SUCCESS], [go(2), SUCCESS]]
    run, requests = await run_replies(tmp_path, replies, Table(), verified_task('is_on("red cube", "green pad")'))
    assert "is false (cube is seen; cube is on table" in news(requests[1])
    assert [(row["by"], row["passed"]) for row in run.rows("check")] == [("task", False), ("task", True)]
    assert run.totals("outcome", "checked_by", "steps") == ("success", "task", 2)


async def test_verify_outranks_a_programs_own_check(tmp_path):
    code = 'go(to=1)\ncheck(distance("cube", "pad") == 0.5, "Weak.")\ndeclare_success("Done.")'
    run, told = await run_code(tmp_path, code, Table(), duck=verified_task('is_on("cube", "pad")'))
    assert "check passed: Weak" in told and "verify does not hold" in told
    assert run.totals("outcome", "checked_by") == ("failure", None)


@pytest.mark.parametrize(
    "expression",
    ['not is_on("ball", "pad")', 'not is_on("cube", "ghost")', 'position("cube")', 'not state()["absent"]'],
)
async def test_what_cannot_be_told_is_unknown_and_never_passes(tmp_path, expression):
    run, requests = await run_replies(tmp_path, [[SUCCESS], [FAILURE]], Table(), verified_task(expression), plans=False)
    assert [row["passed"] for row in run.rows("check")] == [None]
    assert "cannot be told" in news(requests[1]) and run.summary["outcome"] == "failure"


async def test_reads_for_checks_cost_no_step_and_trip_no_abort_rule(tmp_path):
    code = """
        for _ in range(4):
            try:
                position("ghost")
            except RuntimeError:
                distance("cube", [0, 0, 1])
        go(to=2)
        declare_success("Done.")
    """
    duck = verified_task(
        'is_on("cube", "pad")', budgets={"max_steps": 1}, abort_when=["Same verb fails 2 times in a row"]
    )
    run, _ = await run_code(tmp_path, code, Table(), duck=duck)
    assert run.totals("outcome", "steps") == ("success", 1)


async def test_the_relay_holds_a_hosts_success_to_verify_too():
    async with host(Table()) as client:
        await call(client, "start_task", duck=verified_task('is_on("cube", "pad")'))
        await clear_to_move(client)
        early = await call(client, "declare_success", reason="Done.")
        assert (early["gate"], early["state"]["task"]["name"]) == ("precondition", "test")
        done = await call(client, "run_plan", **plan(go(2), SUCCESS))
        assert done["ok"] and "task" not in done["state"]
        assert (await call(client, "declare_success", reason="No task binds this one."))["ok"]


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("go(to=1)", "may only read"),
        ('is_on(cube, "pad")', "names need quotes"),
        ('ison("a", "b")', "did you mean 'is_on'"),
        ('is_on("cube")', r"is_on\(a, b\)"),
        ("state().holding", r'write \["holding"]'),
        ('state()["holding"] == false', "write False"),
        ("1 < 2", "reads nothing"),
        ("the cube is on the pad", "not one Python expression"),
        ("(" * 240 + "state()" + ")" * 240, "not one Python expression"),
        ('is_on("cube", "pad")', "needs the verb locate, which verbs.allow lacks"),
    ],
)
def test_a_verify_that_could_not_work_is_refused_with_its_line(anyio_backend, expression, said):
    with pytest.raises(UsageError, match=rf"task.duck:\d+.*verify.*{said}"):
        parse_duck(duck_text(["go"], verify=[expression]), "task.duck")


def test_a_robot_that_cannot_locate_does_not_fit_and_any_format_takes_verify(anyio_backend):
    file = parse_duck(verified_task('all(is_on(name, "pad") for name in ["a", "b"])', duck=1), "task.duck")
    with pytest.raises(UsageError, match="locate, which this robot lacks"):
        file.fit(PUPPET_VERBS, ChangingBody.datasheet)
    assert parse_duck(verified_task('state()["holding"]', duck=0), "old.duck").duck.verify == ['state()["holding"]']
    assert "verify" not in parse_duck(verified_task(), "task.duck").duck.model_dump(), "or stored digests would change"
