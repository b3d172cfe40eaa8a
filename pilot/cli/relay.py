"""`quackd relay`."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from pilot.cli.decision import NO_DECIDER, StepperFlags
from pilot.cli.target import PLAIN_SERVER, ServerFlags, run_with_server, transport_for
from pilot.common.environment import load_env
from quackd_mcp.cli.flags import NO_OPTIONS, RobotFlags
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.options import DEFAULT_ROBOT


def relay(
    *,
    robot: str = DEFAULT_ROBOT,
    env_file: Path | None = None,
    decision: StepperFlags = NO_DECIDER,
    options: RobotFlags = NO_OPTIONS,
    server: ServerFlags = PLAIN_SERVER,
) -> None:
    """Serve a robot to a chat host over stdio, adding programs, routines, plans and, with a decider, a stepper.

    Example: `quackd relay --robot https://lab.local:8765/mcp --decision-llm learned`

    Args:
        robot: A spec such as lerobot:real, a saved robot's name, or a server's URL with QUACKD_TOKEN.
        env_file: Read keys and settings from this file, not ./.env.
    """
    load_env(env_file)
    stepper = decision.stepper()
    if stepper and stepper.mode == "shadow":
        raise UsageError("the relay never sees the host's model, so it has no shadow mode; use `quackd pilot` for that")
    transport = transport_for(robot, options, server)

    def load() -> Callable[[], Awaitable[None]]:
        from pilot.relay.server import serve

        return partial(serve, transport, stepper)

    run_with_server(transport, load)
