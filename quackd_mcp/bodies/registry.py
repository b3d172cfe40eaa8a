"""From a spec to a body."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

from quackd_mcp.bodies.seam import Body, Setup
from quackd_mcp.common.errors import QuackdError, UsageError, near_miss

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

ENTRY_POINTS = "quackd.bodies"

_MOBILE = ("microduck", "open_duck", "rosbridge", "xlerobot", "alohamini", "toddlerbot")
# Each module has `make(setup) -> Body`, and is imported only when named.
_BUILT_IN = {"lerobot": "arm.body"} | {kind: f"mobile.robots.{kind}" for kind in _MOBILE}
_SIMULATORS = ("mock", "sim2d", "mujoco")

Make = Callable[[Setup], Body]


def _plugins() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINTS)


def kinds() -> list[str]:
    """The built-in bodies, then the installed ones."""
    return [*_BUILT_IN, *sorted(_plugins().names - _BUILT_IN.keys())]


def is_kind(name: str) -> bool:
    """Whether `name` is in `kinds()`. A built-in name costs no scan of the installed packages."""
    return name in _BUILT_IN or name in _plugins().names


def make_body(setup: Setup) -> Body:
    kind = setup.spec.partition(":")[0]
    if kind in _BUILT_IN:
        make: Make = import_module(f"{__package__}.{_BUILT_IN[kind]}").make
        return make(setup)
    setup = replace(setup, spec=f"{kind}:{setup.backend or 'mock'}")
    body = _installed(kind)(setup)
    if not isinstance(body, Body):
        raise QuackdError(f"the entry point of '{kind}' gave a {type(body).__name__}, which is no Body")
    # A task file may choose these backends, and a task file never selects hardware.
    if body.hardware and setup.backend in _SIMULATORS:
        raise UsageError(f"{setup.spec} must be a simulator, but it is hardware; name its backend, as in {kind}:real")
    return body


def _installed(kind: str) -> Make:
    found = _plugins().select(name=kind)
    if not found:
        raise UsageError(f"unknown robot '{kind}'; {near_miss(kind, kinds())}")
    if len(targets := sorted({entry.value for entry in found})) > 1:
        raise UsageError(f"several packages provide the robot '{kind}' ({', '.join(targets)}); uninstall all but one")
    try:
        make: Make = found[kind].load()
    except Exception as error:
        raise QuackdError(f"the robot '{kind}' ({targets[0]}) did not load: {type(error).__name__}: {error}") from error
    return make
