"""Argument types that several verbs share."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, Field, WithJsonSchema, WrapValidator, create_model, model_validator
from pydantic_core.core_schema import ValidatorFunctionWrapHandler

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.seam import STEP_S, Refused
from quackd_mcp.common.schema import Args, Invalid

A = TypeVar("A", bound=Args)

LONGEST_S, LONGEST_PATH_S = STEP_S, 120

Metres = Annotated[float, Field(ge=-10, le=10)]
Words = Annotated[str, Field(min_length=1, max_length=200)]
Duration = Annotated[
    Annotated[float, Field(ge=0.2, le=LONGEST_PATH_S)] | None,
    Field(
        description=f"For the whole move; over {LONGEST_S} only with via. Stretched if too short for the top speed. "
        "Leave it out for half the top speed."
    ),
]
Touch = Annotated[
    Annotated[list[Words], Field(max_length=20)] | None, Field(description="Things that this move may touch.")
]
VIA = f"passed on the way, in one smooth motion. It costs a step for each {STEP_S} s begun."


class Move(Args):
    """The arguments of a verb that has `via` and `duration_s`."""

    @model_validator(mode="after")
    def _long_only_as_a_path(self) -> Self:
        given = dict(self)
        if not given["via"] and (given["duration_s"] or 0) > LONGEST_S:
            raise Invalid(f"a move without via may take at most {LONGEST_S} s", "duration_s")
        return self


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
