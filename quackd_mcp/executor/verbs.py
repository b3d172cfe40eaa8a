"""The two verbs that every body has."""

from typing import Any

from quackd_mcp.bodies.seam import Body, Call, Outcome, Reading, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import VerbClass


def reported(reading: Reading) -> Outcome:
    return Outcome(reading.fault is None, reading.fault or reading.summary)


def all_verbs(body: Body) -> dict[str, Verb[Any]]:
    async def report_state(args: Args, call: Call) -> Outcome:
        return reported(await body.read())

    async def stop(args: Args, call: Call) -> Outcome:
        body.halt()
        return await body.settle()

    verbs = [
        Verb(
            "report_state", "Read the robot's state. Every other result has it too.", Args, report_state, VerbClass.READ
        ),
        *body.verbs,
        Verb("stop", "End any motion at once and hold position. Always allowed.", Args, stop, VerbClass.BRAKE),
    ]
    return {verb.name: verb for verb in verbs}
