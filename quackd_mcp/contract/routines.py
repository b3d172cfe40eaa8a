"""Saved programs. The pilot and the relay run them, and the console only shows them."""

import json
import keyword
import re
from collections.abc import Collection, Mapping
from hashlib import sha256
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.schema import Closed, Invalid
from quackd_mcp.common.store import Store
from quackd_mcp.common.text import clip
from quackd_mcp.common.tool_schemas import decoded
from quackd_mcp.contract.fields import distinct, shaped

MAX_CODE_CHARS = 20_000
MAX_ROUTINES = 100
"""For each kind of robot. Every one is listed to the model."""
MAX_CHOICES = 64
"""A routine with more combinations of arguments than this is no choice for the stepper."""

Code = Annotated[str, Field(pattern=r"\S", max_length=MAX_CODE_CHARS)]
RoutineName = Annotated[str, shaped(r"[a-z0-9][a-z0-9_-]{0,63}", "up to 64 lower-case letters, digits, - and _")]
Description = Annotated[str, Field(pattern=r"\S", max_length=300)]
PYTHON_TYPES: dict[str, type] = {"string": str, "number": float, "integer": int, "boolean": bool}


class RoutineParameter(Closed):
    """A variable that the routine's code reads."""

    name: Annotated[str, shaped(r"[a-z][a-z0-9_]{0,31}", "a Python name in lower case")]
    type: Literal["string", "number", "integer", "boolean"] = "string"
    choices: Annotated[list[Annotated[str, Field(max_length=100)]], Field(max_length=MAX_CHOICES), distinct()] = []
    """The only values that a string may take, if it is limited."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if keyword.iskeyword(self.name):
            raise Invalid(f"'{self.name}' is a word of Python's own", "name")
        if self.choices and self.type != "string":
            raise Invalid("only a string takes choices", "choices")
        return self

    @property
    def values(self) -> list[Any]:
        """Every value that it can take, or none if they are not a closed set."""
        return [True, False] if self.type == "boolean" else list(self.choices)

    def accepts(self, value: object) -> bool:
        types = (int, float) if self.type == "number" else (PYTHON_TYPES[self.type],)
        return type(value) in types and (not self.choices or value in self.choices)

    def __str__(self) -> str:
        return f"{self.name}: {' | '.join(map(json.dumps, self.choices)) or self.type}"


class Routine(Closed):
    name: RoutineName
    robot: str
    """The kind of robot, such as `lerobot`. A routine serves its simulators and its hardware alike."""
    description: Description
    code: Code
    parameters: Annotated[list[RoutineParameter], Field(max_length=8)] = []
    task_digest: str | None = None
    """The digest of the task that it was saved from."""
    approval: str | None = None
    """The `digest` that the operator approved."""

    @model_validator(mode="after")
    def _distinct_parameters(self) -> Self:
        if len({parameter.name for parameter in self.parameters}) < len(self.parameters):
            raise Invalid("two have the same name", "parameters")
        return self

    @property
    def digest(self) -> str:
        parameters = [(each.name, each.type, each.choices) for each in self.parameters]
        approved = [self.name, self.robot, self.description, self.code, parameters, self.task_digest]
        return sha256(json.dumps(approved).encode()).hexdigest()

    @property
    def approved(self) -> bool:
        return self.approval == self.digest

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"

    def calls(self, tools: Collection[str]) -> set[str]:
        """Those of `tools` that its code calls by name."""
        return set(re.findall(r"(?<![\w.])(\w+)\(", self.code)).intersection(tools)

    def closed_arguments(self) -> list[dict[str, Any]]:
        """Every combination of its arguments, or none if one is open or there are too many."""
        values = {parameter.name: parameter.values for parameter in self.parameters}
        if prod(map(len, values.values())) > MAX_CHOICES:
            return []
        return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]

    def inputs(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments, with those that came as text decoded, or a `UsageError`."""
        known = [parameter.name for parameter in self.parameters]
        for name in arguments:
            if name not in known:
                raise UsageError(f"{self.name} has no parameter '{clip(name, 40)}'; {near_miss(name, known)}")
        types = {parameter.name: {"type": parameter.type} for parameter in self.parameters}
        inputs = decoded({"properties": types, "required": known}, arguments)
        for parameter in self.parameters:
            if not parameter.accepts(given := inputs.get(parameter.name)):
                got = "nothing" if given is None else clip(repr(given), 60)
                raise UsageError(f"{self.name} needs {parameter}, and was given {got}")
        return inputs


class SavedRoutines(BaseModel, defer_build=True):
    routines: list[Routine] = []
    """Oldest first."""

    def for_robot(self, spec: str) -> list[Routine]:
        return [routine for routine in self.routines if routine.robot == kind_of(spec)]

    def find(self, name: str, spec: str | None = None) -> Routine:
        known = self.routines if spec is None else self.for_robot(spec)
        found = [routine for routine in known if routine.name == name]
        if len(found) > 1:
            raise UsageError(f"{' and '.join(each.robot for each in found)} each have a '{name}'; give --robot")
        if not found:
            hint = near_miss(name, [routine.name for routine in known]) if known else "none has been saved"
            raise UsageError(f"no routine '{clip(name, 64)}'{f' for {kind_of(spec)}' if spec else ''}; {hint}")
        return found[0]

    def put(self, routine: Routine) -> Routine | None:
        """Add a routine, and return the one that it replaces. An approval lasts only if nothing has changed."""
        own = self.for_robot(routine.robot)
        old = next((each for each in own if each.name == routine.name), None)
        if old is None and len(own) >= MAX_ROUTINES:
            raise UsageError(f"{routine.robot} has {MAX_ROUTINES} routines; `quackd routine remove` makes room")
        if old is None or old.digest != routine.digest or routine.approved:
            self.routines = [*(each for each in self.routines if each is not old), routine]
        return old


ROUTINES = Store("routines", SavedRoutines)


def set_approval(digest: object, approved: bool) -> bool:
    """The digest is that of the routine as it was shown. False means that it has changed since, or is gone."""
    with ROUTINES.update() as saved:
        routine = next((each for each in saved.routines if each.digest == digest), None)
        if routine:
            changed = routine.model_copy(update={"approval": routine.digest if approved else None})
            saved.routines[saved.routines.index(routine)] = changed
    return routine is not None


def kind_of(spec: str) -> str:
    return spec.partition(":")[0]
