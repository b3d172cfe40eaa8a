"""Programs for tests, on the puppet."""

from textwrap import dedent

from quackd_mcp.contract.routines import ROUTINES, Routine
from tests.support.chat import FAILURE, news
from tests.support.runs import run_replies

VERDICT = 'assess_task("feasible", "A test.")\n'
DONE = '\ncheck(state()["reading"], "It reads.")\ndeclare_success("Done.")'


def program(code, verdict=VERDICT):
    """The verdict is line 1, so the code begins on line 2."""
    return ("run_program", {"code": verdict + dedent(code).strip()})


async def run_code(tmp_path, code, body=None, *later, **options):
    """Returns the run's records, and what the model was told of the program, if it was asked again."""
    run, requests = await run_replies(tmp_path, [[program(code)], *later, [FAILURE]], body, **options)
    return run, news(requests[1]) if requests[1:] else None


def keep(name, code, *, approved=True, robot="puppet", description="A routine.", **fields):
    routine = Routine(name=name, robot=robot, description=description, code=VERDICT + code, **fields)
    with ROUTINES.update() as saved:
        saved.put(routine.model_copy(update={"approval": routine.digest}) if approved else routine)
