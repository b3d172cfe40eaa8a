"""The relay's own tools, as a host is shown them and as their arguments are read."""

from typing import Annotated, Any

from mcp import types
from pydantic import Field

from pilot.models.interface import ToolSpec
from pilot.programs.tools import SAVE_SPEC, object_schema
from quackd_mcp.common.schema import Args
from quackd_mcp.common.text import clip

MAX_CALLS = 100
# Claude Code cuts a description at 2 KB.
MAX_DESCRIPTION_CHARS = 2000


class PlannedCall(Args):
    name: str
    arguments: dict[str, Any] = {}


class RunPlan(Args):
    calls: Annotated[list[PlannedCall], Field(min_length=1, max_length=MAX_CALLS)]


class HandOver(Args):
    goal: Annotated[str, Field(pattern=r"\S", max_length=4000)] | None = None


_MOVES = types.ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)
_SAVES = types.ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
_CALL = object_schema({"name": {"type": "string"}, "arguments": {"type": "object"}}, "name")
RUN_PLAN = types.Tool(
    name="run_plan",
    description="Run several of the robot's tools in order, assess_task too. Each passes every gate. The first "
    "refusal, failure or surprise drops the rest. Send declare_success afterwards, by itself.",
    input_schema=object_schema(
        {"calls": {"type": "array", "items": _CALL, "minItems": 1, "maxItems": MAX_CALLS}}, "calls"
    ),
    annotations=_MOVES,
)
HAND_OVER = types.Tool(
    name="hand_over",
    description="Let the stepper take the turns that are a plain choice, such as reading or gripping, until it hands "
    "back. It reports each one. It chooses no number, and moves nothing before your assess_task except by "
    "starting a routine that the operator approved.",
    input_schema=object_schema({"goal": {"type": "string", "description": "What to do. Not needed after start_task."}}),
    annotations=_MOVES,
)


def as_tool(spec: ToolSpec) -> types.Tool:
    return types.Tool(
        name=spec.name,
        description=clip(spec.description, MAX_DESCRIPTION_CHARS),
        input_schema=dict(spec.schema),
        annotations=_SAVES if spec is SAVE_SPEC else _MOVES,
    )
