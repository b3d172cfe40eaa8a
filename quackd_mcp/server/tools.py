"""The tool list, and results in the form that MCP carries."""

import json
from base64 import b64encode
from typing import Any

from mcp import types

from quackd_mcp.bodies.seam import Verb
from quackd_mcp.common.tool_schemas import input_schema
from quackd_mcp.contract import wire
from quackd_mcp.contract.results import Result
from quackd_mcp.contract.verbs import VerbClass
from quackd_mcp.executor.gates import acts, needs_confirmation
from quackd_mcp.executor.results import Reply
from quackd_mcp.executor.server_state import ServerState
from quackd_mcp.executor.task_tools import TASK_TOOLS


def tool_list(server: ServerState) -> list[types.Tool]:
    harmless = types.ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
    task_tools = [
        types.Tool(
            name=name,
            description=tool.description,
            input_schema=input_schema(tool.args),
            annotations=harmless,
        )
        for name, tool in TASK_TOOLS.items()
    ]
    return [_verb_tool(server, server.verbs[name]) for name in server.base_contract.allow] + task_tools


def _verb_tool(server: ServerState, verb: Verb[Any]) -> types.Tool:
    schema = input_schema(verb.args)
    if verb.kind is VerbClass.BRAKE:
        # A host that checks arguments must not be able to hold back a stop.
        del schema["additionalProperties"]
    if verb.uses_policy and server.base_contract.policy.instructions and "instruction" in schema["properties"]:
        schema["properties"]["instruction"]["enum"] = server.base_contract.policy.instructions
    asks = needs_confirmation(server.base_contract, verb)
    gated = asks and verb.kind is not VerbClass.DANGEROUS
    always = verb.name in server.base_contract.confirm or not verb.effects_of
    warning = " A person must confirm it." if always else " A person must confirm some calls."
    return types.Tool(
        name=verb.name,
        description=verb.description + (warning if asks else ""),
        input_schema=schema,
        annotations=types.ToolAnnotations(
            read_only_hint=verb.kind is VerbClass.READ,
            destructive_hint=acts(verb) and verb.needs_verdict,
            idempotent_hint=not acts(verb),
            open_world_hint=False,
        ),
        _meta={wire.CLASS: (VerbClass.CONFIRM if gated else verb.kind).value}
        | ({wire.GRIPS: True} if verb.grips else {})
        | ({wire.DATA: verb.data_shape} if verb.data_shape else {}),
    )


def tool_result(reply: Reply) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=_text(reply.result))]
    if reply.picture:
        content.append(
            types.ImageContent(type="image", data=b64encode(reply.picture.jpeg).decode(), mime_type="image/jpeg")
        )
    return types.CallToolResult(content=content, structured_content=reply.result.wire(), is_error=not reply.result.ok)


def _text(result: Result) -> str:
    """Some hosts show a model only this, and others only the structured content, so both say everything."""
    state, data = result.state, result.data or {}
    lines = [f"[{result.gate}] {result.summary}" if result.gate else result.summary]
    if "brief" in data:
        lines += [data["brief"], data["guide"], f"Allowed: {', '.join(data['contract']['allow'])}"]
        lines += [f"Note from an earlier task: {note}" for note in data["notes"]]
    elif data and result.ok:
        lines.append(json.dumps(data, ensure_ascii=False))
    if state.reading not in result.summary:
        lines.append(f"Now: {state.reading}")
    lines += [f"Warning: {warning}" for warning in state.warnings if warning not in state.reading]
    if state.halted and result.gate != "halted":
        lines.append(f"Halted by {state.halted}.")
    for label, spent in (("Task", state.task), ("Operator's budget", state.operator_budget)):
        if spent:
            lines.append(
                f"{label}: step {spent.steps}/{spent.max_steps}, {spent.minutes:.1f}/{spent.max_minutes:g} min"
            )
    return "\n".join(lines)
