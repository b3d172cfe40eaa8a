"""Whether a program's `check` has passed, and whether it could have failed."""

import ast


def passes(condition: object) -> bool | None:
    """None means that it cannot be told. A list must be true throughout, since Python takes `[False]` for true."""
    if condition is None:
        return None
    return bool(condition) and (not isinstance(condition, list) or all(condition))


def is_constant(call: str) -> bool:
    """Whether the condition in the text of a call to `check` names no variable and no function."""
    try:
        parsed = ast.parse(f"({call})", mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return False
    if not isinstance(parsed, ast.Call):
        return False
    given = [*parsed.args[:1], *(each.value for each in parsed.keywords if each.arg == "condition")]
    return bool(given) and not any(isinstance(node, ast.Name) for node in ast.walk(given[0]))
