"""`quackd robot`, and from `--robot` to the setup of a body."""

import re
from dataclasses import asdict, replace
from pathlib import Path

from cyclopts import App
from pydantic import BaseModel

from quackd_mcp.bodies.registry import is_kind, kinds, make_body
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.cli.flags import NO_OPTIONS, RobotFlags
from quackd_mcp.cli.terminal import say
from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.options import RobotOptions, split_policy
from quackd_mcp.common.redact import redact_url
from quackd_mcp.common.robot_names import filed_name
from quackd_mcp.common.store import Store

app = App(name="robot", help="Save robots under names, for `--robot NAME`.\n\nExample: `quackd robot list`")


class SavedRobot(BaseModel, defer_build=True):
    spec: str
    options: RobotOptions = NO_OPTIONS


class Robots(BaseModel, defer_build=True):
    by_name: dict[str, SavedRobot] = {}


STORE = Store("robots", Robots)


def resolve(robot: str, options: RobotOptions) -> Setup:
    """A spec as it stands, or a saved robot with the flags that were given over its own."""
    if ":" in robot:
        return Setup(robot, filed_name(robot), options)
    known = STORE.read().by_name
    if saved := known.get(robot):
        given = {name: value for name, value in asdict(options).items() if value not in (None, ())}
        return Setup(saved.spec, robot, replace(saved.options, **given))
    if not is_kind(robot):
        raise UsageError(f"unknown robot '{robot}'; {near_miss(robot, [*known, *kinds()])}")
    return Setup(robot, robot, options)


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise UsageError(f"'{name}' cannot be a name: use up to 64 lower-case letters, digits, hyphens and underscores")
    if is_kind(name):
        raise UsageError(f"'{name}' is a kind of robot, so it cannot be a name too")


@app.command
def add(name: str, spec: str | None = None, /, *, robot: str | None = None, options: RobotFlags = NO_OPTIONS) -> None:
    """Save a spec and its options under a name. Nothing is opened.

    Example: `quackd robot add arm-01 lerobot:real --address /dev/ttyACM0 --calibration my_follower`

    Args:
        name: Lower-case letters, digits, hyphens and underscores.
        spec: A body and its backend, such as lerobot:real.
        robot: The spec, as other commands take it.
    """
    check_name(name)
    if bool(spec) == bool(robot) or ":" not in (spec := spec or robot or ""):
        raise UsageError(f"give one spec with its backend, such as `quackd robot add {name} lerobot:mujoco`")
    saved = SavedRobot(spec=spec, options=anchored(options))
    hardware = make_body(Setup(spec, name, saved.options)).hardware
    with STORE.update() as robots:
        # Host settings and scripts that name a simulator must never come to move hardware unasked.
        if (old := robots.by_name.setdefault(name, saved)) != saved:
            raise UsageError(f"'{name}' is already {_shown(old)}; run `quackd robot remove {name}` first")
    say(f"Saved {name}, {'which is hardware' if hardware else 'a simulator'}. Use it with --robot {name}")


@app.command(name="list")
def list_robots() -> None:
    """List the saved robots.

    Example: `quackd robot list`
    """
    known = STORE.read().by_name
    for name, saved in known.items():
        say(f"{name:<{max(map(len, known))}}  {_shown(saved)}")
    if not known:
        say("No robots are saved. Save one with `quackd robot add NAME SPEC`.")


@app.command
def remove(name: str, /) -> None:
    """Forget a saved robot. Its notes and poses are kept.

    Example: `quackd robot remove arm-01`
    """
    with STORE.update() as robots:
        if not robots.by_name.pop(name, None):
            hint = near_miss(name, robots.by_name) if robots.by_name else "none is saved"
            raise UsageError(f"no robot named '{name}'; {hint}")
    say(f"Removed {name}.")


def anchored(options: RobotOptions) -> RobotOptions:
    """With absolute paths, because a chat host starts its servers in another folder."""

    def anchor(text: str | None) -> str | None:
        return str(Path(text).absolute()) if text and Path(text).exists() else text

    checkpoint, setting = split_policy(options.policy or "")
    return replace(
        options,
        address=anchor(options.address) if options.address and "/" in options.address else options.address,
        calibration=anchor(options.calibration) if Path(options.calibration or "").is_file() else options.calibration,
        policy=f"{anchor(checkpoint)}?{setting}" if setting else anchor(options.policy),
        scene=options.scene and options.scene.absolute(),
    )


def _shown(saved: SavedRobot) -> str:
    return " ".join(map(redact_url, [saved.spec, *saved.options.argv()]))
