"""Asking a decider whether a call only reads, so that the person need not be asked about it."""

from pilot.checks.findings import Finding, look_for
from pilot.common.calls import ToolCall
from pilot.deciders.interface import Question
from pilot.deciders.request_group import RequestGroup
from pilot.tools.routing import one_line

_EFFECTS = {
    "reads": "It only reads or looks something up, and changes nothing.",
    "changes": "It writes, sends, starts or changes something.",
    "destroys": "It deletes or overwrites something, spends money, or runs unknown code.",
}


async def only_reads(requests: RequestGroup, call: ToolCall, description: str) -> Finding:
    # The call is never cut to fit, since the part left out could be the part that writes.
    state = {"call": str(call), "tool": one_line(description)}
    question = Question("choice", "What does this tool call do?", _EFFECTS)
    return await look_for("reads", requests, state, "effect", question)
