"""A relay in memory, before a real server in memory, and a host with the habits of real ones."""

import json
from contextlib import asynccontextmanager, nullcontext

import anyio
from mcp import Client, MCPError
from mcp.client.extension import advertise
from mcp.server.apps import APP_MIME_TYPE, EXTENSION_ID

from pilot.client.robot import connect
from pilot.relay.hold_back import READ_S, HoldBack
from pilot.relay.host_calls import HostCalls, elicit
from pilot.relay.server import Relay
from tests.support.runs import InMemory

SHOWS_APPS = {"extensions": [advertise(EXTENSION_ID, {"mimeTypes": [APP_MIME_TYPE]})]}


def plan(*steps):
    return {"calls": [{"name": name, "arguments": arguments} for name, arguments in steps]}


@asynccontextmanager
async def host(body, stepper=None, read_s=0, **options):
    """A test reads each result at once, so by default nothing is held back."""
    upstream = connect(body if isinstance(body, InMemory) else InMemory(body), elicit, heartbeats=False)
    async with stepper or nullcontext(), upstream as robot, anyio.create_task_group() as group:
        relay = Relay(robot, stepper, HostCalls(group), HoldBack(read_s))
        await relay.load()
        async with Client(relay.server(), **options) as client:
            yield client
        group.cancel_scope.cancel()


class WorstHost:
    """Has every habit that real hosts are reported to have, all at once.

    It ignores `instructions`, drops `anyOf`, takes `default: null` for required, sends each value as text, fills unset
    options with blanks, gives a dummy to a tool with no parameters, runs all of a reply's calls whatever their results,
    and shows its model only `structuredContent` when that is there.
    """

    def __init__(self, client, tools):
        self._client, self.tools = client, {tool.name: tool for tool in tools}

    async def reply(self, *calls):
        """Run one reply of a model that took its time. Returns what the model is shown of each call."""
        await anyio.sleep(READ_S)
        return [await self._call(name, arguments) for name, arguments in calls]

    async def _call(self, name, arguments):
        properties = self.tools[name].input_schema["properties"] if name in self.tools else {}
        for key, schema in properties.items():
            assert "type" in schema, f"the model is not told the type of {name}'s {key}"
            assert key in arguments or schema.get("default", "") is not None, f"{name}'s {key} is taken for required"
        sent = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
        sent = dict.fromkeys(properties or ["random_string"], "") | sent
        try:
            result = await self._client.call_tool(name, sent)
        except MCPError as error:
            return {"error": error.message}
        return result.structured_content or {part.type: part for part in result.content}


@asynccontextmanager
async def worst_host(body=None):
    async with host(body or InMemory(), read_s=READ_S, mode="legacy") as client:
        yield WorstHost(client, (await client.list_tools()).tools)
