"""The tools for programs and routines, as a model is shown them and as their arguments are read."""

from collections.abc import Mapping, Sequence
from textwrap import dedent
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from pilot.models.interface import ToolSpec
from pilot.programs.functions import Function, is_own
from quackd_mcp.common.schema import Args
from quackd_mcp.common.yamlfile import unfenced
from quackd_mcp.contract.results import State
from quackd_mcp.contract.routines import PYTHON_TYPES, Code, Description, Routine, RoutineName, RoutineParameter

RUN_PROGRAM, RESUME_PROGRAM, RUN_ROUTINE, SAVE_ROUTINE = "run_program", "resume_program", "run_routine", "save_routine"
PROGRAM_TOOL_NAMES = (RUN_PROGRAM, RESUME_PROGRAM, RUN_ROUTINE, SAVE_ROUTINE)

_OPENING = "Run a Python program. Each tool is a function, costs its usual step, and returns {ok, summary, state, data}"
_RULES = (
    "These cost no step. Reads are fresh, and raise RuntimeError for what they cannot tell.\n"
    "Start with assess_task(verdict, reason). A tool that fails or is refused raises RuntimeError, so one that returns "
    "did all that was asked; catch it only to try another way. End with declare_success(reason), which is sent only if "
    "a check has passed since the last motion: check each part of the goal that a reading can show, allowing a few "
    "degrees or millimetres. After a false check, an error, a surprise or no declaration, you get another turn and see "
    "what ran and printed.\n"
    "math is imported. There are no files, network, numpy or yield, and list.sort's key cannot call the robot."
)


class RunProgram(Args):
    code: Code


class ResumeProgram(Args):
    answer: Annotated[str | None, BeforeValidator(lambda given: None if given is None else str(given))] = None
    """An option may be a number, which a model then gives as one."""


class RunRoutine(Args):
    name: Annotated[str, Field(max_length=64)]
    arguments: dict[str, Any] = {}


class SaveRoutine(Args):
    name: RoutineName
    description: Description
    code: Code | None = None
    parameters: list[RoutineParameter] = []


def object_schema(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


_TEXT = {"type": "string"}
_PARAMETER = object_schema(
    {"name": _TEXT, "type": {**_TEXT, "enum": list(PYTHON_TYPES)}, "choices": {"type": "array", "items": _TEXT}}, "name"
)
RESUME_SPEC = ToolSpec(
    RESUME_PROGRAM,
    "Go on with a paused program, answering its question if it has one.",
    object_schema({"answer": _TEXT}),
)
RUN_ROUTINE_SCHEMA = object_schema({"name": _TEXT, "arguments": {"type": "object"}}, "name")
SAVE_SPEC = ToolSpec(
    SAVE_ROUTINE,
    "Keep a program for later tasks, with its own assess_task and checks. Have it read positions as it runs. "
    "Parameters are variables that it reads. Without code, the last program is kept.",
    object_schema(
        {"name": _TEXT, "description": _TEXT, "code": _TEXT, "parameters": {"type": "array", "items": _PARAMETER}},
        "name",
        "description",
    ),
)


def run_program_spec(functions: Mapping[str, Function], state: State | None, most_chars: int = 8000) -> ToolSpec:
    """The tools' stubs are left out if they do not fit, since the model has their schemas too."""
    tools, own = ([_stub(each) for each in functions.values() if is_own(each) is wanted] for wanted in (False, True))
    shape = [f"# state: {_state_shape(state)}"] if state else []
    description = "\n".join([f"{_OPENING}:", *tools, *shape, "Also:", *own, _RULES])
    if len(description) > most_chars:
        description = "\n".join([f"{_OPENING}. Give arguments by name. Also:", *own, _RULES])
    return ToolSpec(RUN_PROGRAM, description, object_schema({"code": _TEXT}, "code"))


def run_routine_spec(listing: Sequence[str]) -> ToolSpec:
    description = "\n- ".join(
        ["Run a saved program. It has its own verdict and checks, and may end the task.", *listing]
    )
    return ToolSpec(RUN_ROUTINE, description, RUN_ROUTINE_SCHEMA)


def plain_code(code: str) -> str:
    """Code as it is pasted from a chat or a page, made plain. Line numbers stay as they were."""
    return dedent(unfenced(code.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")))


def routine_line(routine: Routine) -> str:
    return f"{routine.signature}: {' '.join(routine.description.split())}"


def _stub(function: Function) -> str:
    return f"{function.signature()} {function.note}".rstrip()


def _state_shape(state: State) -> str:
    """The keys of this robot's state. It holds no value, so it is the same in every run."""
    sensed = state.model_dump(include={"reading", "holding", "battery_percent"}, exclude_none=True)
    shapes, first_with = list[str](), dict[tuple[str, ...], str]()
    for name, value in (sensed | (state.model_extra or {})).items():
        if isinstance(value, Mapping):
            same = first_with.setdefault(tuple(value), name)
            shapes.append(f"{name}: {{{', '.join(value)}}}" if same == name else f"{name}: as {same}")
        else:
            shapes.append(f"{name}: {'float' if type(value) is int else type(value).__name__}")
    return f"{{{', '.join(shapes)}}}"
