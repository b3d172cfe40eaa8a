"""Which arm a command means, when it must let go of one or save something for one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os.path import realpath

from quackd_mcp.bodies.seam import Setup
from quackd_mcp.cli.operator_session import OperatorSession, chosen, reach
from quackd_mcp.cli.robots import STORE, resolve
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.console.client import RunningServer, listed_servers, running_servers

REAL = "lerobot:real"


def arm_alone(robot: str | None, options: RobotOptions) -> Setup:
    """The arm without its camera, policy or scene, so that none of them can stand in the way by being missing."""
    setup = _despite_damage(robot, options) or chosen(robot, options)
    return replace(setup, options=replace(setup.options, camera=None, camera_url=(), policy=None, scene=None))


def _despite_damage(robot: str | None, options: RobotOptions) -> Setup | None:
    """If the saved robots cannot be read, a name can still be found among the running servers."""
    if not robot or ":" in robot:
        return None
    try:
        STORE.read()
    except QuackdError as damage:
        for server in listed_servers():
            if server.name == robot:
                return Setup(server.robot, robot, replace(options, address=options.address or server.address))
        if options.address:
            return replace(resolve(REAL, options), name=robot)
        raise UsageError(
            f"{damage}. To reach the arm without it, add --address PORT and, to move it, --calibration ID"
        ) from None
    return None


@contextmanager
def saving_for(robot: str | None, options: RobotOptions, *, whole: bool = False) -> Iterator[OperatorSession]:
    """A session with the arm, unless it seems to be served under another name that the change would not bind.

    `whole` keeps its camera and scene.
    """
    setup = (chosen if whole else arm_alone)(robot, options)
    with reach(setup) as run:
        if not run.status["serves_clients"]:
            ours = run.must("filed-under").summary
            for server, status in running_servers():
                if (
                    status["serves_clients"]
                    and "filed-under" in status["commands"]
                    and _may_mean(setup, server, by_spec=":" in (robot or ""))
                    and OperatorSession(server).must("filed-under").summary != ours
                ):
                    raise UsageError(
                        f"nothing was changed, because it would not bind {server.name}, which {server} is serving. "
                        "Name the arm as that server does, or restart the server if the arm has a new calibration"
                    )
        yield run


def _may_mean(setup: Setup, server: RunningServer, by_spec: bool) -> bool:
    if setup.options.address and server.address:
        return realpath(setup.options.address) == realpath(server.address)
    return by_spec and server.robot == setup.spec and not setup.options.address
