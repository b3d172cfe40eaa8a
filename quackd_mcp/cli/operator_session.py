"""Running a body's operator commands: through the server that has the robot, else on a body opened for the purpose."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from os.path import realpath
from typing import Any

from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Outcome, Setup
from quackd_mcp.cli.robots import resolve
from quackd_mcp.cli.terminal import say
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.common.text import printable
from quackd_mcp.console.client import RunningServer, running_servers

Arguments = dict[str, Any]


class OperatorSession:
    """A series of commands to one server. Call it with a command's name and arguments. Any stop ends the series."""

    def __init__(self, server: RunningServer) -> None:
        self.server = server
        self.status: dict[str, Any] = server.get("/status")
        self._stops: int = self.status["stops"]

    def __call__(self, name: str, arguments: Arguments | None = None) -> Outcome:
        said = self.server.command(name, arguments, self._stops)
        if said["gate"] == "stopped":
            raise QuackdError(said["summary"])
        return Outcome(said["ok"], said["summary"], said["data"])

    def halt_clients(self) -> list[RunningServer]:
        """Halt each server that has this robot or could take it, without ending the series. Returns those servers."""
        identity, running = self.status["identity"], running_servers(on_silence=say)
        servers = [server for server, status in running if status["identity"] == identity and status["serves_clients"]]
        for server in servers:
            server.post("/stop")
        self._stops += self.server in servers
        return servers

    def must(self, name: str, arguments: Arguments | None = None) -> Outcome:
        """The same, but a failure is raised."""
        outcome = self(name, arguments)
        if not outcome.ok:
            raise QuackdError(outcome.summary)
        return outcome


def _holders() -> list[RunningServer]:
    return [
        server
        for server, status in running_servers()
        if status["serves_clients"] and "connected" in status["commands"] and server.command("connected")["ok"]
    ]


def chosen(robot: str | None, options: RobotOptions) -> Setup:
    """The robot that `--robot` names or, without it, the one that a running server has."""
    if robot:
        return resolve(robot, options)
    servers = [server for server in _holders() if not options.address or _same_port(server, options.address)]
    if len(servers) != 1:
        why = f"{len(servers)} servers have an arm" if servers else "no running server has an arm"
        raise UsageError(f"{why}, so give --robot: a saved name, or lerobot:real with --address")
    return Setup(servers[0].robot, servers[0].name, RobotOptions(address=servers[0].address))


def _same_port(server: RunningServer, address: str) -> bool:
    return server.address is not None and realpath(server.address) == realpath(address)


def server_of(setup: Setup) -> RunningServer | None:
    address = setup.options.address
    ours = (s for s in _holders() if (_same_port(s, address) if address else s.name == setup.name))
    return next(ours, None)


@contextmanager
def reach(setup: Setup) -> Iterator[OperatorSession]:
    """With no server for the robot, this process becomes one for the operator alone, so that it too can be stopped."""
    if server := server_of(setup):
        yield OperatorSession(server)
        return
    from anyio.from_thread import start_blocking_portal

    from quackd_mcp.console.channel import OperatorChannel
    from quackd_mcp.executor import operator
    from quackd_mcp.executor.executor import Executor
    from quackd_mcp.executor.server_state import ServerState

    state = ServerState(make_body(setup))
    channel = OperatorChannel(Executor(state), serves_clients=False)
    try:
        channel.publish()
    except QuackdError as error:
        # Letting go still works.
        state.close(f"a fault ({error})", "it cannot be stopped")
    with start_blocking_portal() as portal:
        serving = portal.start_task_soon(channel.serve)
        try:
            yield OperatorSession(channel.listing)
        finally:
            if said := portal.call(operator.shut_down, state, False):
                print(printable(said), file=sys.stderr)
            channel.withdraw()
            serving.cancel()


def command(setup: Setup, name: str, arguments: Arguments | None = None) -> Outcome:
    with reach(setup) as run:
        return run(name, arguments)
