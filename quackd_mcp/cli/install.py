"""The robot's side of `quackd install`: a server's entry that works from any folder and a bare environment."""

import os
import sys
from pathlib import Path
from typing import Any

from quackd_mcp.bodies.registry import make_body
from quackd_mcp.cli.chat_hosts import ChatHost
from quackd_mcp.cli.robots import anchored, resolve
from quackd_mcp.common.folders import home
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.contract.duckfile import find_duck
from quackd_mcp.executor.server_state import ServerState

# A host that is started from the desktop has none of the shell's variables. These say where calibrations are.
_FOLDERS = ("HF_HOME", "HF_LEROBOT_HOME", "HF_LEROBOT_CALIBRATION", "XDG_CACHE_HOME")
# Left from an earlier entry, these would send the host, a token or `quackd stop` to the wrong place.
_NEVER_KEPT = ("url", "headers", "type", "env", "QUACKD_HOME", "QUACKD_TOKEN")


def checked(robot: str, options: RobotOptions, duckfile: str | None) -> tuple[RobotOptions, str | None]:
    """The options and the task file with absolute paths. What a server would refuse is refused now; nothing opens."""
    ServerState(make_body(resolve(robot, options)), None if duckfile is None else find_duck(duckfile))
    files = [path for path in (Path(f"{duckfile}"), Path(f"{duckfile}.duck")) if duckfile and path.is_file()]
    return anchored(options), str(files[0].absolute()) if files else duckfile


def entry_for(host: ChatHost, words: list[str], old: Any = None) -> dict[str, Any]:
    """The entry that runs `quackd WORDS`. What the user added to an `old` one is kept."""
    old = old if isinstance(old, dict) else {}
    env = _kept(old["env"]) if isinstance(old.get("env"), dict) else {}
    env |= {name: str(Path(os.environ[name]).expanduser().absolute()) for name in _FOLDERS if os.environ.get(name)}
    if gl := os.environ.get("MUJOCO_GL"):
        env["MUJOCO_GL"] = gl
    if os.environ.get("QUACKD_HOME") or os.environ.get("XDG_DATA_HOME"):
        env["QUACKD_HOME"] = str(home())
    # -P keeps a project's own `pilot` folder, in the host's working directory, from being run in place of this one.
    launch = {"command": sys.executable, "args": ["-P", "-m", "pilot", *words]}
    return ({"type": "stdio"} if host.names_transport else {}) | _kept(old) | launch | ({"env": env} if env else {})


def _kept(given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in _NEVER_KEPT}
