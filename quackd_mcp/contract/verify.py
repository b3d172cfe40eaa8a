"""A task's `verify` expressions. This reads only their syntax: the pilot and the relay evaluate them."""

import ast
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from quackd_mcp.common.errors import near_miss

LOCATE = "locate"
LOCATING_FUNCTIONS = {"things": (), "position": ("name",), "distance": ("a", "b"), "is_on": ("a", "b")}
"""The functions that need the verb `locate`, with their parameters."""
READING_FUNCTIONS = {"state": (), **LOCATING_FUNCTIONS}
_BUILTINS = "abs all any bool enumerate float int len list math max min range round set sorted str sum tuple zip"
_YAML_CONSTANTS = {"true": "True", "false": "False", "null": "None"}


def _names(tree: ast.AST, context: type[ast.expr_context]) -> list[str]:
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, context)]


def _parsed(expression: str) -> ast.AST:
    try:
        return ast.parse(expression, mode="eval")
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else "it cannot be read"
        raise ValueError(f'not one Python expression, such as is_on("cube", "green pad"): {cause}') from None


def _only_reads(expression: str) -> str:
    tree = _parsed(expression)
    own = {*_names(tree, ast.Store), *(node.arg for node in ast.walk(tree) if isinstance(node, ast.arg))}
    used = [name for name in _names(tree, ast.Load) if name not in own]
    for name in used:
        if name in _YAML_CONSTANTS:
            raise ValueError(f"this is Python, so write {_YAML_CONSTANTS[name]} for {name}")
        if name not in READING_FUNCTIONS and name not in _BUILTINS.split():
            hint = near_miss(name, READING_FUNCTIONS)
            raise ValueError(f"'{name}' is not known here: verify may only read, and names need quotes; {hint}")
    if READING_FUNCTIONS.keys().isdisjoint(used):
        raise ValueError(f"it reads nothing, so it proves nothing; call one of {', '.join(READING_FUNCTIONS)}")
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        name = call.func.id if isinstance(call.func, ast.Name) else ""
        if name in READING_FUNCTIONS and len(call.args) + len(call.keywords) != len(READING_FUNCTIONS[name]):
            raise ValueError(f"{name} is called as {name}({', '.join(READING_FUNCTIONS[name])})")
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Call(ast.Name("state" | "position" as name)), key) if not hasattr(dict, key):
                raise ValueError(f'{name} gives a dict, so write ["{key}"] for .{key}')
    return expression


def needs_locate(expression: str) -> bool:
    return not LOCATING_FUNCTIONS.keys().isdisjoint(_names(_parsed(expression), ast.Load))


def _text(given: object) -> object:
    if isinstance(given, dict):
        raise ValueError("put single quotes round an expression that holds ': '")
    return given.strip() if isinstance(given, str) else given


Expression = Annotated[str, Field(max_length=500), BeforeValidator(_text), AfterValidator(_only_reads)]
Expressions = Annotated[
    list[Expression], Field(max_length=20), BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]
