"""Resources and prompts."""

from base64 import b64encode

from mcp import MCPError, types

from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.text import clip
from quackd_mcp.contract import wire
from quackd_mcp.contract.bundled import bundled
from quackd_mcp.contract.datasheet import RobotInfo
from quackd_mcp.contract.duckfile import DuckFile, bundled_duck
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.lease import Client
from quackd_mcp.executor.server_state import ServerState

_JSON = "application/json"


def resource_list(server: ServerState) -> list[types.Resource]:
    listed = [
        (wire.ROBOT_URI, "What this robot is and can do.", _JSON),
        (wire.CONTRACT_URI, "The verbs, confirmations and budgets that bind you now.", _JSON),
        (wire.STATE_URI, "The robot's state now.", _JSON),
    ]
    if server.body.has_camera:
        listed.append((wire.CAMERA_URI, "The newest camera frame.", "image/jpeg"))
    return [
        types.Resource(uri=uri, name=uri.rpartition("/")[2], description=description, mime_type=kind)
        for uri, description, kind in listed
    ]


async def resource(
    executor: Executor, client: Client, uri: str
) -> types.TextResourceContents | types.BlobResourceContents:
    server = executor.server
    server.heard(client)
    body, contract = server.body, server.client_state(client).contract
    match uri:
        case wire.HEARTBEAT_URI:
            text = "{}"
        case wire.STATE_URI:
            text = (await executor.state(client)).model_dump_json(exclude_none=True)
        case wire.CONTRACT_URI:
            text = contract.model_dump_json()
        case wire.ROBOT_URI:
            text = RobotInfo(
                robot=body.setup.spec,
                hardware=body.hardware,
                dry_run=server.dry_run,
                camera=body.has_camera,
                server=server.id,
                guide=body.guide_for(contract.allow),
                datasheet=contract.datasheet,
            ).model_dump_json(exclude_none=True)
        case wire.CAMERA_URI if body.has_camera:
            return await _frame(server)
        case _:
            raise MCPError(types.INVALID_PARAMS, "No such resource.", {"uri": clip(uri, 200)})
    return types.TextResourceContents(uri=uri, mime_type=_JSON, text=text)


async def _frame(server: ServerState) -> types.BlobResourceContents:
    try:
        picture = await server.body.picture()
    except QuackdError as error:
        raise MCPError(types.INTERNAL_ERROR, str(error)) from None
    blob = b64encode(picture.jpeg).decode()
    return types.BlobResourceContents(
        uri=wire.CAMERA_URI, mime_type="image/jpeg", blob=blob, _meta={"age_s": picture.age_s}
    )


def _runnable(server: ServerState) -> dict[str, DuckFile]:
    """The bundled tasks that are written for this kind of body, and that the operator's contract leaves room for."""
    kind = server.body.setup.spec.partition(":")[0]
    files = {name: bundled_duck(name) for name in bundled()}
    return {
        name: file
        for name, file in files.items()
        if all(spec.partition(":")[0] == kind for spec in file.duck.robots.values())
        and not any(file.duck.misfits(server.base_contract.allow, server.base_contract.datasheet))
    }


def prompt_list(server: ServerState) -> list[types.Prompt]:
    return [types.Prompt(name=name, description=file.duck.description) for name, file in _runnable(server).items()]


def prompt(server: ServerState, name: str) -> types.GetPromptResult:
    file = _runnable(server).get(name)
    if file is None:
        raise MCPError(types.INVALID_PARAMS, "No such prompt for this robot.")
    text = f'Call start_task with duck="{name}", then carry out this task and declare how it ended.\n\n{file.body}'
    message = types.PromptMessage(role="user", content=types.TextContent(type="text", text=text))
    return types.GetPromptResult(description=file.duck.description, messages=[message])
