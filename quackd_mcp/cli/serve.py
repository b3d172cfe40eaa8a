"""`quackd serve-mcp`."""

import logging
import os
import sys
from typing import Annotated

import anyio
from cyclopts import Parameter, validators

from quackd_mcp.bodies.registry import make_body
from quackd_mcp.cli.flags import NO_OPTIONS, RobotFlags
from quackd_mcp.cli.robots import resolve
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.listen import Listen, Listener
from quackd_mcp.common.options import DEFAULT_ROBOT
from quackd_mcp.contract.duckfile import find_duck
from quackd_mcp.executor.server_state import ServerState
from quackd_mcp.server.process import ServerProcess
from quackd_mcp.server.rate import PER_SECOND

_STDIO = Listen()


def serve_mcp(
    *,
    robot: str = DEFAULT_ROBOT,
    duckfile: str | None = None,
    dry_run: bool = False,
    yes: bool = False,
    options: RobotFlags = NO_OPTIONS,
    listen: Annotated[Listen, Parameter(name="*", group="HTTP")] = _STDIO,
    max_rate: Annotated[float, Parameter(group="HTTP", validator=validators.Number(gte=20))] = PER_SECOND,
) -> None:
    """Serve one robot to MCP clients, over stdio or HTTP.

    Example: `quackd serve-mcp --robot lerobot:mujoco --http 127.0.0.1:8765`

    Args:
        robot: A spec such as lerobot:real, or a name saved by `quackd robot add`.
        duckfile: The operator's contract, which no client's task can widen.
        dry_run: Run every gate, and send no motion.
        yes: Grant every confirmation in advance. It never clears an uncertain verdict or a halt.
        max_rate: Requests a second for each token. stop is never limited.
    """
    logging.basicConfig(format="quackd: %(message)s", stream=sys.stderr)
    if listen.http is None and listen != _STDIO:
        raise UsageError("the HTTP flags need --http HOST:PORT")
    contract = None if duckfile is None else find_duck(duckfile)
    server = ServerState(make_body(resolve(robot, options)), contract, dry_run=dry_run, yes=yes)
    if server.body.setup.spec.startswith("lerobot:"):
        # The arm uses GL only when asked to. Otherwise importing MuJoCo starts processes that probe GLFW, and one of
        # them prints a traceback if the server ends meanwhile.
        os.environ.setdefault("MUJOCO_GL", "disable")
    for notice in server.notices:
        logging.warning("%s", notice)
    listener = Listener(listen) if listen.http is not None else None
    process = ServerProcess(server)
    if listener:
        _announce(server, listener)
    anyio.run(process.serve, listener, max_rate)


def _announce(server: ServerState, listener: Listener) -> None:
    from quackd_mcp.server.tokens import STORE

    logging.warning("serving %s at %s/mcp", server.body.setup.spec, listener.url)
    if not STORE.read().by_name:
        logging.warning("no client can connect until you run `quackd token add NAME`")
