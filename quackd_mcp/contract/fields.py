"""The kinds of value that a task file's header is made of."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from quackd_mcp.common.schema import Closed, Invalid
from quackd_mcp.common.text import clip
from quackd_mcp.contract.verbs import canonical


class Section(Closed):
    """A part of a file that people write. A key left empty is the same as a key left out, and keywords ignore case."""

    @model_validator(mode="before")
    @classmethod
    def _as_people_write(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        types = {field.alias or name: field.annotation for name, field in cls.model_fields.items()}
        kept = {key: value for key, value in data.items() if value is not None or key not in types}
        return {key: _as_keyword(value, _keywords(types.get(key))) for key, value in kept.items()}


def _keywords(annotation: Any) -> set[str]:
    """The words of each `Literal` in a type."""
    if get_origin(annotation) is Literal:
        return {word for word in get_args(annotation) if isinstance(word, str)}
    return {word for inner in get_args(annotation) for word in _keywords(inner)}


def _as_keyword(value: Any, keywords: set[str]) -> Any:
    if keywords and isinstance(value, list):
        return [_as_keyword(item, keywords) for item in value]
    return value.strip().lower() if isinstance(value, str) and value.strip().lower() in keywords else value


def shaped(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"'{clip(text, 70)}' should be {rule}")
        return text

    return AfterValidator(check)


def distinct(key: Callable[[str], str] = str) -> AfterValidator:
    """Refuse a list that names one thing twice, and return it under those names."""

    def check(items: list[str]) -> list[str]:
        seen: dict[str, str] = {}
        for index, item in enumerate(items):
            if key(item) in seen:
                raise Invalid(f"'{item}' is already listed as '{seen[key(item)]}'", index)
            seen[key(item)] = item
        return list(seen)

    return AfterValidator(check)


def _sentence(given: Any) -> Any:
    # YAML reads `- Say this: done` as a mapping, but only a sentence can have been meant.
    if isinstance(given, dict) and len(given) == 1:
        ((before, after),) = given.items()
        if isinstance(after, str | None):
            return f"{before}: {after or ''}".strip()
    return given.strip() if isinstance(given, str) else given


def _sentences(given: Any) -> Any:
    if isinstance(given, list):
        return [item for item in given if item is not None]
    return [given] if isinstance(given, str) else given


Slug = Annotated[str, shaped(r"[a-z0-9][a-z0-9-]{0,63}", "up to 64 lower-case letters, digits and hyphens")]
VerbName = Annotated[str, shaped(r"[a-z0-9][a-z0-9_-]{0,63}", "one verb's name, in lower case, such as move_joints")]
Verbs = Annotated[list[VerbName], Field(max_length=100), distinct(canonical)]
Spec = Annotated[str, shaped(r"[a-z][a-z0-9_]*(:[a-z][a-z0-9_]*)?", "body or body:backend, such as lerobot:mock")]
Sentence = Annotated[str, Field(min_length=1), BeforeValidator(_sentence)]
Sentences = Annotated[list[Sentence], BeforeValidator(_sentences)]
