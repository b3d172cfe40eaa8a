"""Models for what people and language models write, with errors that say what would work."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from quackd_mcp.common.errors import near_miss
from quackd_mcp.common.text import clip

KeyPath = tuple[str | int, ...]


class Invalid(ValueError):
    """Raised by a validator that knows which key below it is at fault."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class Closed(BaseModel):
    """Finite numbers and no unknown keys."""

    # Built on first use, because a command pays at start-up for every model that it imports.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise Invalid(f"unknown key; {near_miss(str(key), known)}", key)
        return data


class Args(Closed):
    """A tool's arguments. Strict, so that `true` is never taken for an angle. `tool_schemas.decoded` reads text."""

    model_config = ConfigDict(strict=True)


def refuse_conflicting_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` for a user's JSON. Letting the last of two equal keys win could silently drop a rule."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"the key '{clip(key, 60)}' is given twice, with different values")
        found[key] = value
    return found


def problems(error: ValidationError) -> Iterator[tuple[KeyPath, str]]:
    """Each fault in `error`: where it is, and what is wrong with the value."""
    for found in error.errors(include_url=False):
        path, context, given = found["loc"], found.get("ctx", {}), found["input"]
        if isinstance(cause := context.get("error"), Invalid):
            yield path + cause.path, str(cause)
        elif cause is not None:
            yield path, str(cause)
        elif found["type"] == "missing":
            yield path, "required, but missing"
        elif found["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            yield path, "unknown key"
        elif found["type"] == "literal_error" and isinstance(given, str):
            options = [word.strip("'") for word in context["expected"].replace(" or ", ", ").split(", ")]
            yield path, f"'{clip(given, 60)}' is not valid; {near_miss(given, options)}"
        else:
            message = "should be a mapping of keys to values" if found["type"] == "model_type" else found["msg"]
            yield path, f"{message.removeprefix('Input ')} (got {clip(repr(given), 60)})"


def dotted(path: KeyPath) -> str:
    return ".".join(clip(str(part), 60) for part in path if part != "[key]")


def explain(error: ValidationError) -> str:
    """The first few faults, on one line."""
    return "; ".join(f"{dotted(path)}: {message}".removeprefix(": ") for path, message in islice(problems(error), 5))
