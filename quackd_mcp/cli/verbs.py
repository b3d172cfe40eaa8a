"""`quackd list-verbs`."""

import json
from typing import Annotated, Any

from cyclopts import Parameter
from rich.console import Console
from rich.table import Table
from rich.text import Text

from quackd_mcp.bodies.registry import make_body
from quackd_mcp.cli.flags import NO_OPTIONS, RobotFlags
from quackd_mcp.cli.robots import resolve
from quackd_mcp.common.options import DEFAULT_ROBOT
from quackd_mcp.common.tool_schemas import input_schema
from quackd_mcp.executor.verbs import all_verbs


def list_verbs(
    *,
    robot: str = DEFAULT_ROBOT,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    options: RobotFlags = NO_OPTIONS,
) -> None:
    """List a robot's verbs, with their classes and arguments. It is not connected.

    Example: `quackd list-verbs --robot lerobot:mock`

    Args:
        robot: A spec, or a name saved by `quackd robot add`.
        as_json: Print each verb's whole JSON Schema.
    """
    verbs = all_verbs(make_body(resolve(robot, options))).values()
    rows: list[dict[str, Any]] = [
        {"name": verb.name, "class": verb.kind, "description": verb.description, "schema": input_schema(verb.args)}
        for verb in verbs
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    table = Table("verb", "class", "arguments (* required)", "what it does", show_lines=True)
    for row in rows:
        required = row["schema"].get("required", [])
        arguments = [
            f"{name}{'*' * (name in required)}{_range(part)}" for name, part in row["schema"]["properties"].items()
        ]
        table.add_row(*map(Text, (row["name"], row["class"], "\n".join(arguments), row["description"])))
    Console().print(table)


def _range(schema: dict[str, Any]) -> str:
    schema = schema.get("anyOf", [schema])[0]
    if "enum" in schema or "properties" in schema:
        return f": {', '.join(map(str, schema.get('enum') or schema['properties']))}"
    if "maximum" in schema:
        return f": {schema.get('minimum', schema.get('exclusiveMinimum', ''))} to {schema['maximum']}"
    return f": {schema['type']}" if "type" in schema else ""
