"""What a chat host's model is told about the robot.

Claude Desktop and claude.ai show their model no `instructions`, so the tools' descriptions say it all again.
"""

from collections.abc import Iterator
from itertools import groupby

from mcp import types

from quackd_mcp.common.tool_schemas import Schema
from quackd_mcp.executor.gates import acts
from quackd_mcp.executor.server_state import ServerState

# Claude Code cuts instructions and descriptions at 2 KB, and the relay adds a line to both.
MAX_BYTES = 1880

_RULES = (
    "Call assess_task once for each task, before its first motion: feasible if the datasheet allows what is asked, "
    "else infeasible, or uncertain to ask a person. A feasible verdict returns what earlier tasks saved. Every result "
    "has the state as read back, so do not read it again. Claim only what results show. A refusal names its gate and "
    "what would work. stop always works. End with declare_success or declare_failure."
)


def instructions(server: ServerState) -> str:
    contract, task = server.base_contract, server.latches.operator_task
    dry_run = " This is a dry run: nothing will move." if server.dry_run else ""
    parts = [
        f"You drive {_kind(server)}, {server.body.setup.spec}.{dry_run}",
        _RULES,
        server.body.guide_for(contract.allow),
        f"Datasheet: {contract.datasheet.describe()}",
        f"The operator's task: {task.duck.description}" if task else "",
    ]
    return _clipped("\n".join(filter(None, parts)))


def for_chat_hosts(server: ServerState, tools: list[types.Tool]) -> list[types.Tool]:
    """The tools, with descriptions that are enough to drive by."""
    return [tool.model_copy(update={"description": _clipped(_description(server, tool))}) for tool in tools]


def _description(server: ServerState, tool: types.Tool) -> str:
    if tool.name == "assess_task":
        return f"Start here. {instructions(server)}"
    sentences = [tool.description or "", *_ranges(tool.input_schema)]
    if (verb := server.verbs.get(tool.name)) and acts(verb) and verb.needs_verdict:
        sentences.append(f"It moves {_kind(server)}: read and call assess_task first.")
    return " ".join(sentences)


def _ranges(schema: Schema) -> Iterator[str]:
    """The ranges inside an argument, such as each joint's. Some hosts drop `minimum` and `maximum` from a schema."""
    for name, argument in schema.get("properties", {}).items():
        spans = {
            member: f"{inner['minimum']:g} to {inner['maximum']:g}"
            for member, inner in argument.get("properties", {}).items()
            if "minimum" in inner and "maximum" in inner
        }
        if spans:
            alike = groupby(spans, spans.get)
            yield f"Ranges in {name}: {'; '.join(' '.join([', '.join(names), str(span)]) for span, names in alike)}."


def _kind(server: ServerState) -> str:
    return "a REAL robot" if server.body.hardware else "a simulated robot"


def _clipped(text: str) -> str:
    return text.encode()[:MAX_BYTES].decode(errors="ignore")
