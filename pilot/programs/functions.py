"""The functions that a program may call: their signatures, for the type checker, the prompt and each call."""

import ast
import keyword
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pilot.programs.messages import FunctionCall
from quackd_mcp.contract.verbs import ASK_PERSON
from quackd_mcp.contract.verify import LOCATE, LOCATING_FUNCTIONS

Schema = Mapping[str, Any]

_HEADER = """\
import math as math
from typing import Any, Literal, Sequence, TypedDict
class Result(TypedDict):
    ok: bool
    gate: str | None
    summary: str
    state: dict[str, Any]
    data: dict[str, Any]
class Position(TypedDict):
    x: float
    y: float
    z: float
"""
# The sandbox has these builtins, but its type checker does not know them.
_UNDECLARED = "filter format getattr hasattr issubclass map setattr ImportError ModuleNotFoundError UnboundLocalError"
_SCALARS = {"string": "str", "number": "float", "integer": "int", "boolean": "bool", "null": "None"}
_MAX_SCHEMA_DEPTH = 4


@dataclass(frozen=True)
class Function:
    name: str
    parameters: Mapping[str, Schema] = field(default_factory=dict)
    required: Sequence[str] = ()
    returns: str = "Result"
    """Its type, for the checker."""
    note: str = ""
    """What the prompt says after its signature."""

    @property
    def positional(self) -> list[str]:
        """Only these may be given without their names, so that a new parameter never changes an old program."""
        main = [name for name in self.parameters if name == "target" or len(self.parameters) == 1]
        return list(self.required) or main

    def bind(self, call: FunctionCall) -> dict[str, Any]:
        """The call's arguments by name, or a `TypeError`."""
        given = dict(zip(self.positional, call.args, strict=False))
        if len(call.args) > len(self.positional) or given.keys() & call.kwargs.keys():
            raise TypeError(f"too many arguments for {self.signature()}; give the others by name")
        return given | call.kwargs

    def signature(self) -> str:
        shown = [name if name in self.required else f"{name}=" for name in self.positional]
        return f"{self.name}({', '.join([*shown, *['...'] * (len(self.parameters) > len(shown))])})"


def _own(name: str, returns: str, note: str = "", /, **parameters: str) -> Function:
    schemas = {parameter: {"type": kind} for parameter, kind in parameters.items()}
    return Function(name, schemas, list(parameters), returns, note)


_THING = "{target, position: {x, y, z}, size: [x, y, z], yaw, on, hollow?}"
OWN_FUNCTIONS = {
    function.name: function
    for function in (
        _own("state", "dict[str, Any]", "-> state"),
        _own("things", "list[dict[str, Any]]", f"-> [{_THING}]  # all on the table, pads too"),
        _own("position", "Position", "-> {x, y, z}  # its centre, in metres", name="string"),
        _own("distance", "float", "-> float  # between centres; names or positions", a="any", b="any"),
        _own("is_on", "bool", '-> bool  # a rests directly on or in b, or on "table"', a="string", b="string"),
        _own("wait", "None", seconds="number"),
        _own("now", "float", "-> float  # seconds"),
        _own("check", "None", " # ends the program if false", condition="any", claim="string"),
        _own("choose", "Any", "-> one option  # a judgment that code cannot make", question="string", options="any"),
    )
}


def tool_function(name: str, schema: Schema, data_shape: str = "") -> Function:
    parameters = schema.get("properties") or {}
    required = [parameter for parameter in parameters if parameter in schema.get("required", ())]
    if name == ASK_PERSON:
        return Function(name, parameters, required, "str", "-> str")
    return Function(name, parameters, required, note=f" # data: {data_shape}" if data_shape else "")


def program_functions(tools: Iterable[Function]) -> dict[str, Function]:
    """The tools that Python can name, and those of the program's own functions that they make possible."""
    usable = {tool.name: tool for tool in tools if all(map(_is_name, (tool.name, *tool.parameters)))}
    missing: Collection[str] = () if LOCATE in usable else LOCATING_FUNCTIONS
    return usable | {name: own for name, own in OWN_FUNCTIONS.items() if name not in missing and name not in usable}


def is_own(function: Function) -> bool:
    return OWN_FUNCTIONS.get(function.name) is function


def stubs(functions: Iterable[Function], inputs: Collection[str]) -> str:
    """What the type checker is told."""
    lines = [_HEADER, *(f"{name}: Any" for name in (*_UNDECLARED.split(), *inputs))]
    for function in functions:
        declared = {
            name: f"{name}: {_annotation(schema, lines)}{'' if name in function.required else ' = ...'}"
            for name, schema in function.parameters.items()
        }
        first = [declared.pop(name) for name in function.positional]
        parameters = ", ".join([*first, *["*"] * bool(declared), *declared.values()])
        lines.append(f"def {function.name}({parameters}) -> {function.returns}: ...")
    return "\n".join(lines)


def declared_keys(declared: str, name: str) -> list[str]:
    """The keys of the dict type that `stubs` gave this name."""
    line = next(line for line in declared.split("\n") if line.startswith(f"{name} = "))
    fields = next(node for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Dict))
    return [ast.literal_eval(key) for key in fields.keys if key]


def _annotation(schema: Any, lines: list[str], depth: int = 0) -> str:
    """The Python type of a JSON Schema. The definitions that it needs are added to `lines`."""
    if not isinstance(schema, Mapping) or depth > _MAX_SCHEMA_DEPTH:
        return "Any"
    kind, values, keys = schema.get("type"), schema.get("enum"), schema.get("properties")
    if isinstance(values, list) and values and all(isinstance(value, str) for value in values):
        return f"Literal[{', '.join(map(repr, values))}]"
    if isinstance(alternatives := schema.get("anyOf"), list):
        return " | ".join(_annotation(each, lines, depth + 1) for each in alternatives) or "Any"
    if kind == "array":
        return f"Sequence[{_annotation(schema.get('items'), lines, depth + 1)}]"
    if isinstance(keys, Mapping) and schema.get("additionalProperties") is False:
        fields = ", ".join(f"{key!r}: {_annotation(inner, lines, depth + 1)}" for key, inner in keys.items())
        name = f"Keys{len(lines)}"
        lines.append(f"{name} = TypedDict({name!r}, {{{fields}}}, total=False)")
        return name
    return _SCALARS.get(str(kind), "Any")


def _is_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)
