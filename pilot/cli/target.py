"""From `--robot` and the server's flags to a transport."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from cyclopts import Parameter

from pilot.cli import flags_file
from pilot.common.loading import gc_paused
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.options import DEFAULT_ROBOT, RobotOptions

if TYPE_CHECKING:
    from pilot.client.transports import Transport
    from quackd_mcp.contract.duckfile import DuckFile

T = TypeVar("T")

_SIMULATORS = ("mock", "mujoco")


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    duckfile: str | None = None
    """The operator's contract: a ceiling on every task."""
    dry_run: bool = False
    """Check every call against the gates, and move nothing."""
    yes: bool = False
    """Grant every confirmation in advance. Not with a URL."""
    ca: Path | None = None
    """The certificate to trust for an https robot."""

    def argv(self) -> list[str]:
        # An empty one is passed on too, for the server to refuse, since leaving it out would lift the ceiling.
        ceiling = self.duckfile is not None and f"--duckfile={self.duckfile}"
        given = [ceiling, self.dry_run and "--dry-run", self.yes and "--yes"]
        return [flag for flag in given if flag]


ServerFlags = Annotated[ServerOptions, Parameter(name="*", group="Robot")]
PLAIN_SERVER = ServerOptions()


def transport_for(robot: str, options: RobotOptions, server: ServerOptions) -> "Transport":
    from pilot.client.child import ChildTransport

    flags = [*options.argv(), *server.argv()]
    if "://" not in robot:
        if server.ca:
            raise UsageError("--ca is for a robot at an https URL")
        return ChildTransport(robot, *flags_file.for_child(flags))
    if flags:
        named = ", ".join(flag.partition("=")[0] for flag in flags)
        raise UsageError(f"{named} cannot be used with a URL; only the operator sets that, on `quackd serve-mcp`")
    from pilot.client.transports import HttpTransport

    return HttpTransport(robot, server.ca)


def run_with_server(transport: "Transport", load: Callable[[], Callable[[], Awaitable[T]]]) -> T:
    """Run what `load` returns. `load` does the slow imports, while a child server is already starting."""
    import anyio

    from pilot.client.child import ChildTransport

    async def main() -> T:
        async with transport.start_early() if isinstance(transport, ChildTransport) else nullcontext():
            with gc_paused():
                work = load()
            return await work()

    return anyio.run(main)


def with_scene_of(task: "DuckFile | None", robot: str, options: RobotOptions) -> RobotOptions:
    """A simulator with physics gets the task's own scene, unless `--scene` names another."""
    wanted = options.scene is None and robot.endswith(":mujoco")
    return replace(options, scene=task.scene) if task and wanted else options


def simulator_for(named: str | None) -> str:
    """The simulator of the robot that a task names. It always has a backend, so it is never a saved robot's name."""
    body, _, backend = (named or DEFAULT_ROBOT).partition(":")
    if backend in _SIMULATORS:
        return f"{body}:{backend}"
    return DEFAULT_ROBOT if DEFAULT_ROBOT.startswith(f"{body}:") else f"{body}:mock"
