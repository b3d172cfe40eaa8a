"""A tool's JSON Schema in the form that every host and model provider reads, and arguments as they really send them."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain, repeat
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import from_json

Schema = Mapping[str, Any]

_NOT_TEXT = ("number", "integer", "boolean", "array", "object")


class _Plain(GenerateJsonSchema):
    """Shows an optional argument as its type alone.

    Claude Desktop drops `anyOf`, and some of its builds take `default: null` for a required argument.
    """

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        if schema.get("default") in (None, [], (), {}):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)


def input_schema(model: type[BaseModel]) -> dict[str, Any]:
    """The model's schema with no titles, which only repeat names, and no `$ref`, which some providers refuse."""
    schema = model.model_json_schema(schema_generator=_Plain)
    definitions = schema.pop("$defs", {})
    for described in (schema, *definitions.values()):
        described.pop("title", None)
    schema.pop("description", None)

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        named = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
        return {key: inline(value) for key, value in (named | node).items() if key != "$ref"}

    return dict(inline(schema))


@lru_cache(maxsize=256)
def cached_schema(model: type[BaseModel]) -> Schema:
    return input_schema(model)


def decoded(schema: Schema, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments with the habits of hosts and small models undone. It checks nothing, so validate the result.

    Text is read as JSON where the schema wants another type, a blank option is left out, and 20.0 is a whole number.
    """
    # Some hosts cannot offer a tool with no parameters, so they add one of their own.
    if schema.get("properties") == {} and len(arguments) == 1:
        return {}
    return _members(schema, arguments)


def _members(schema: Schema, given: Mapping[str, Any]) -> dict[str, Any]:
    properties, others = schema.get("properties", {}), schema.get("additionalProperties")
    options = properties.keys() - schema.get("required", ())
    members = {key: _value(properties.get(key, others), value) for key, value in given.items()}
    return {key: value for key, value in members.items() if not (key in options and _is_blank(value))}


def _value(schema: Any, value: Any) -> Any:
    wanted = schema.get("type") if isinstance(schema, dict) else None
    if isinstance(value, str) and wanted in _NOT_TEXT:
        with suppress(ValueError, TypeError):
            parsed = from_json(value, allow_inf_nan=False)
            # Text inside text would need a second decoding.
            value = value if isinstance(parsed, str) else parsed
    if wanted == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    if wanted == "object" and isinstance(value, dict):
        return _members(schema, value)
    if wanted == "array" and isinstance(value, list):
        return list(map(_value, chain(schema.get("prefixItems", ()), repeat(schema.get("items"))), value))
    return value


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
