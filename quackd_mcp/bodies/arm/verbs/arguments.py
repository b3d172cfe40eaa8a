"""Argument types that several verbs share."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, WithJsonSchema, WrapValidator, create_model
from pydantic_core.core_schema import ValidatorFunctionWrapHandler

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.schema import Args

A = TypeVar("A", bound=Args)

LONGEST_S = 12

Metres = Annotated[float, Field(ge=-10, le=10)]
Words = Annotated[str, Field(min_length=1, max_length=200)]
Duration = Annotated[
    Annotated[float, Field(ge=0.2, le=LONGEST_S)] | None,
    Field(description="Stretched if too short for the top speed. Leave it out for half the top speed."),
]


def within(arm: Arm, joint: int) -> Any:
    """An angle in the joint's travel. The tool list has the travel at the start, and aligning the arm can shift it."""

    def validate(value: Any, usual: ValidatorFunctionWrapHandler) -> Any:
        low, high = arm.mapping.travel[joint]
        if type(value) in (int, float) and (value < low or value > high):
            raise ValueError(f"{str(value)[:20]} is outside this arm's range, {low:g} to {high:g}")
        return usual(value)

    low, high = arm.mapping.travel[joint]
    return Annotated[
        float, WrapValidator(validate), WithJsonSchema({"type": "number", "minimum": low, "maximum": high})
    ]


def one_of(model: type[A], field: str, names: Iterable[str], find: Callable[[str], object]) -> type[A]:
    """`model` with `field` published as an enum of `names`. It accepts whatever `find` does not refuse at the time."""

    def validate(name: str) -> str:
        try:
            find(name)
        except Refused as refusal:
            raise ValueError(str(refusal)) from None
        return name

    named = Annotated[str, AfterValidator(validate), WithJsonSchema({"type": "string", "enum": list(names)})]
    fields: dict[str, Any] = {field: (named, ...)}
    return create_model(model.__name__, __base__=model, **fields)
