"""Programs for tests, on the puppet."""

from textwrap import dedent

from quackd_mcp.bodies.seam import Outcome, Refused, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.routines import ROUTINES, Routine
from quackd_mcp.contract.verbs import VerbClass
from tests.support.chat import FAILURE, news
from tests.support.ducks import duck_text
from tests.support.runs import PUPPET_VERBS, ChangingBody, run_replies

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


class Locate(Args):
    target: str


class Table(ChangingBody):
    """The cube is on the pad after a move to 2, and what the ball rests on cannot be seen."""

    def __init__(self):
        super().__init__()
        self.verbs.append(Verb("locate", "", Locate, self._locate, VerbClass.READ))

    async def _locate(self, args, call):
        name = args.target.split()[-1]
        supports = {"cube": "pad" if 2 in self.sent else "table", "pad": "table", "ball": None}
        if name not in supports:
            raise Refused(f"nothing is called {name}")
        position = {"x": 0.3 * (name == "pad"), "y": 0.4 * (name == "pad"), "z": 0}
        return Outcome(True, f"{name} is seen", {"target": name, "position": position, "on": supports[name]})


def verified_task(*verify, **header):
    return duck_text([*PUPPET_VERBS, "locate"], verify=list(verify), **header)
