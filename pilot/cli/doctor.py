"""`quackd doctor`."""

import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

import anyio

from pilot.cli.decision import NO_DECIDER, DeciderFlags
from pilot.cli.target import PLAIN_SERVER, ServerFlags, transport_for
from pilot.common.environment import load_env, setting
from pilot.common.secrets import Redactor
from pilot.deciders.catalogue import CATALOGUE, DeciderEntry
from pilot.deciders.decider import Decider
from pilot.deciders.interface import Question
from pilot.deciders.plugins import error_cause, installed_plugins, with_module_settings
from pilot.models.catalogue import PROVIDERS
from pilot.records.grid import grid
from quackd_mcp import __version__
from quackd_mcp.cli.flags import NO_OPTIONS, RobotFlags
from quackd_mcp.cli.terminal import say
from quackd_mcp.common.errors import QuackdError, leaves
from quackd_mcp.common.folders import home
from quackd_mcp.common.options import DEFAULT_ROBOT

if TYPE_CHECKING:
    from pilot.client.transports import Transport

# A server may load its weights at the first question.
_DECIDER_TIMEOUT_S = 30
_QUESTION = Question("choice", "Is the lamp on or off?", {"on": "Lit.", "off": "Dark."})
_RENDER = """
import mujoco
model = mujoco.MjModel.from_xml_string("<mujoco/>")
with mujoco.Renderer(model, 16, 16) as renderer:
    renderer.render()
"""


def doctor(
    *,
    robot: str = DEFAULT_ROBOT,
    decision: DeciderFlags = NO_DECIDER,
    options: RobotFlags = NO_OPTIONS,
    server: ServerFlags = PLAIN_SERVER,
) -> int:
    """Check this machine's deciders, providers, robot and GL. It contacts only what you name, and moves nothing.

    Exits 1 if the robot, or a decider that you named, does not answer.

    Example: `quackd doctor --decision-llm von`

    Args:
        robot: A spec, a saved robot's name or a server's URL, to be read once.
    """
    load_env()
    decider, transport = decision.decider(_DECIDER_TIMEOUT_S), transport_for(robot, options, server)
    say(f"quackd-mcp {__version__}, Python {platform.python_version()} on {platform.system()}, data in {home()}")
    grid(("decider", "state", "model", "where"), _deciders())
    grid(("provider", "state", "model"), _providers())
    findings = anyio.run(_check_all, transport, decider)
    for ok, finding in findings:
        say(Redactor()(f"{'ok  ' if ok else 'FAIL'} {finding}"))
    say(_gl())
    return 0 if all(ok for ok, _ in findings) else 1


def _deciders() -> Iterator[tuple[str, ...]]:
    for entry in CATALOGUE.values():
        yield _decider(entry)
    for entry in installed_plugins().values():
        try:
            yield _decider(with_module_settings(entry))
        except (Exception, SystemExit) as error:
            yield entry.name, Redactor()(f"does not import: {error_cause(error)}"), "", ""


def _decider(entry: DeciderEntry) -> tuple[str, ...]:
    if entry.name == "laya" and find_spec("laya") is None:
        state = 'needs pip install ".[laya]"'
    elif entry.needs_key:
        state = _key((str(entry.key_env),))
    else:
        state = "needs its server" if entry.kind == "server" else "ready"
    where = entry.url or ("--decision-url" if entry.kind == "server" else "in this process")
    return entry.name, state, entry.model or "you name it", Redactor()(where)


def _providers() -> Iterator[tuple[str, ...]]:
    for provider in PROVIDERS.values():
        state = _key(provider.keys) if provider.priced_as else "needs its server"
        yield provider.name, state, provider.model or "you name it"
    yield "fake", "ready", "a script for each bundled task"


def _key(variables: tuple[str, ...]) -> str:
    return next((f"{name} is set" for name in variables if setting(name)), f"needs {variables[0]}")


async def _check_all(transport: "Transport", decider: Decider | None) -> list[tuple[bool, str]]:
    return [await _check_robot(transport), *([await _check_decider(decider)] if decider else [])]


async def _check_robot(transport: "Transport") -> tuple[bool, str]:
    from pilot.client.robot import connect

    try:
        async with connect(transport, None) as robot:
            state = await robot.state()
    except (QuackdError, BaseExceptionGroup) as raised:
        if not isinstance(error := leaves(raised)[0], QuackdError):
            raise
        return False, f"robot {transport.name}: {error}"
    kind = "hardware" if robot.info.hardware else "simulated"
    halted = [f"halted by {state.halted}"] if state.halted else []
    said = "; ".join([state.fault or state.reading, *state.warnings, *halted])
    return not state.fault, f"robot {transport.name} ({kind}, {len(robot.tools)} tools): {said}"


async def _check_decider(decider: Decider) -> tuple[bool, str]:
    entry = decider.entry
    if entry.kind == "learned":
        return True, "decider learned: built in; `quackd learned list` shows what it knows"
    async with decider:
        try:
            await decider.load()
        except QuackdError as error:
            return False, f"decider {entry.name}: {error}"
        result = await decider.ask({"now": "The lamp is lit."}, {"lamp": _QUESTION})
    if fault := result.fault():
        advice = f"\n     To start it, {entry.install}" if "cannot reach" in fault and entry.url else ""
        return False, f"decider {entry.name}: {fault}{advice}"
    slow = "; a stepper's turn is several times that, so raise --decision-timeout" if result.latency_s > 0.3 else ""
    return True, f"decider {entry.name}: answered one small question in {result.latency_s:.2f} s{slow}"


def _gl() -> str:
    """In a process of its own, because a missing display can abort the one that asks."""
    try:
        works = not subprocess.run([sys.executable, "-P", "-c", _RENDER], capture_output=True, timeout=30).returncode
    except subprocess.TimeoutExpired:
        works = False
    backend = f"MUJOCO_GL={os.environ['MUJOCO_GL']}" if setting("MUJOCO_GL") else "the default backend"
    if works:
        return f"ok   GL: MuJoCo renders with {backend}"
    return f"note GL: MuJoCo cannot render with {backend}. The simulator runs without it; try MUJOCO_GL=egl or osmesa"
