"""The choice rule: which calls a decider can pick, read from each tool's published JSON Schema.

A verb is a choice when each parameter has a closed set of values, or can be left out because it is optional and
has no default value. A verb whose schema this module cannot read is not a choice, so only the model calls it.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

from pilot.common.calls import ToolCall
from pilot.deciders.interface import ESCALATE
from pilot.programs.tools import RUN_ROUTINE
from quackd_mcp.common.text import clip
from quackd_mcp.contract.results import State
from quackd_mcp.contract.routines import Routine
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES, VerbClass, canonical
from quackd_mcp.contract.wire import CLASS

if TYPE_CHECKING:
    from mcp.types import Tool

Schema = Mapping[str, Any]

MAX_CALLS = 254
"""The number of distinct calls that one verb may have. No decider takes more labels beside `escalate`."""
_MAX_DEPTH = 8
_LEFT_OUT = object()
_OFFERED_CLASSES = tuple(kind for kind in VerbClass if kind is not VerbClass.DANGEROUS)
_UNSUPPORTED_KEYWORDS = frozenset(
    ("anyOf", "oneOf", "allOf", "not", "if", "$ref", "patternProperties", "minProperties")
)


@dataclass(frozen=True)
class Choice:
    call: ToolCall
    kind: VerbClass
    description: str


class ChoiceSet:
    """Every choice among one server's tools, by label."""

    def __init__(self, tools: Iterable["Tool"]) -> None:
        found: list[Choice] = []
        self._defaults: dict[str, dict[str, Any]] = {}
        for tool in tools:
            kind = (tool.meta or {}).get(CLASS)
            if kind not in _OFFERED_CLASSES or tool.name in TASK_TOOL_NAMES or tool.name.casefold() == ESCALATE:
                continue
            for arguments in closed_arguments(tool.input_schema):
                call = ToolCall(tool.name, arguments, "decision")
                found.append(Choice(call, VerbClass(kind), _description(tool.description or tool.name, call)))
                self._defaults[tool.name] = _defaults(tool.input_schema)
        # Some servers cannot tell labels apart by case alone.
        spellings = Counter(str(choice.call).casefold() for choice in found)
        self._choices = {str(choice.call): choice for choice in found if spellings[str(choice.call).casefold()] == 1}

    def set_routines(self, routines: Iterable[Routine]) -> None:
        """Offer these routines with each combination of their arguments, at the floor of a confirmed verb."""
        self._choices = {label: choice for label, choice in self._choices.items() if choice.call.name != RUN_ROUTINE}
        for routine in routines:
            for arguments in routine.closed_arguments():
                call = ToolCall(RUN_ROUTINE, {"name": routine.name, "arguments": arguments}, "decision")
                given = str(ToolCall("", arguments))
                description = " ".join(f"A whole routine. {routine.description} {given}".split())
                self._choices[_routine_label(call)] = Choice(call, VerbClass.CONFIRM, description)

    def offer(self, state: State) -> dict[str, Choice]:
        """The choices that would pass the contract now, each with the class that sets its floor."""
        # A routine brings its own verdict, which must not overrule one that forbids motion.
        routines = [RUN_ROUTINE] * (not state.halted and state.verdict in (None, "feasible"))
        return {
            label: replace(choice, kind=VerbClass.CONFIRM) if choice.call.name in state.confirm else choice
            for label, choice in self._choices.items()
            if choice.call.name in (*state.callable, *routines)
        }

    def label(self, call: ToolCall) -> str | None:
        """The label of any caller's call, once its defaults are filled in, or None if the call is not a choice."""
        if call.name == RUN_ROUTINE:
            return label if (label := _routine_label(call)) in self._choices else None
        verb = canonical(call.name)
        given = {**self._defaults.get(verb, {}), **call.arguments}
        label = str(ToolCall(verb, {name: value for name, value in given.items() if value is not None}))
        return label if label in self._choices else None


def _routine_label(call: ToolCall) -> str:
    """Such as `routine sort(colour="red")`. Some servers take no braces in a label."""
    arguments = call.arguments.get("arguments")
    ordered = dict(sorted(arguments.items())) if isinstance(arguments, Mapping) else {}
    return f"routine {ToolCall(str(call.arguments.get('name')), ordered)}"


def limit_choices(offer: Mapping[str, Choice], max_labels: int) -> tuple[dict[str, Choice], list[str]]:
    """Drop whole verbs, those with most labels first, until `offer` fits. Return the rest and the dropped verbs."""
    label_counts = Counter(_group(choice) for choice in offer.values() if choice.kind is not VerbClass.BRAKE)
    kept, dropped = dict(offer), []
    for verb, _ in label_counts.most_common():
        if len(kept) > max_labels:
            kept = {label: choice for label, choice in kept.items() if _group(choice) != verb}
            dropped.append(verb)
    return kept, dropped


def _group(choice: Choice) -> str:
    call = choice.call
    return f"routine {call.arguments['name']}" if call.name == RUN_ROUTINE else call.name


def closed_arguments(schema: Schema) -> list[dict[str, Any]]:
    """Every combination of arguments that a tool takes, or an empty list if the tool is not a choice."""
    properties, required = schema.get("properties", {}), schema.get("required", [])
    if not (isinstance(properties, Mapping) and isinstance(required, list)) or _UNSUPPORTED_KEYWORDS & schema.keys():
        return []
    if schema.get("additionalProperties") or any(name not in properties for name in map(str, required)):
        return []
    values = {name: _values(inner, schema, name in required) for name, inner in properties.items()}
    if math.prod(map(len, values.values())) > MAX_CALLS:
        return []
    return [
        {name: value for name, value in zip(values, combination, strict=True) if value is not _LEFT_OUT}
        for combination in product(*values.values())
    ]


def _values(schema: Any, root: Schema, required: bool) -> list[Any]:
    """The values that one parameter can take, or an empty list if they are not a closed set."""
    branches = list(_branches(schema, root, _MAX_DEPTH))
    values = [value for branch in branches for value in branch or ()]
    omittable = not required and isinstance(schema, Mapping) and schema.get("default") is None
    if None in branches:
        return [_LEFT_OUT] if omittable else []
    unique = {repr(value): _LEFT_OUT if omittable and value is None else value for value in values}
    return list(unique.values())


def _branches(schema: Any, root: Schema, depth: int) -> Iterator[list[Any] | None]:
    """The values of each alternative in `schema`, or None for one that is open."""
    if not isinstance(schema, Mapping) or not depth:
        yield None
    elif "const" in schema:
        yield [schema["const"]]
    elif isinstance(schema.get("enum"), list):
        yield schema["enum"]
    elif "$ref" in schema:
        yield from _branches(_resolve(str(schema["$ref"]), root), root, depth - 1)
    elif isinstance(alternatives := schema.get("anyOf") or schema.get("oneOf"), list):
        for alternative in alternatives:
            yield from _branches(alternative, root, depth - 1)
    else:
        types = schema.get("type")
        for name in types if isinstance(types, list) else [types]:
            yield [True, False] if name == "boolean" else [None] if name == "null" else None


def _resolve(reference: str, root: Schema) -> Any:
    found: Any = {"#": root}
    for step in reference.split("/"):
        found = found.get(step) if isinstance(found, Mapping) else None
    return found


def _defaults(schema: Schema) -> dict[str, Any]:
    """Every parameter in the schema's order, which is the order in a label."""
    return {name: inner.get("default") for name, inner in schema.get("properties", {}).items()}


def _description(text: str, call: ToolCall) -> str:
    sentence = clip(" ".join(text.split()).partition(". ")[0].removesuffix("."), 140)
    given = str(call).removeprefix(call.name)
    return f"{sentence} {given}." if given else f"{sentence}."
