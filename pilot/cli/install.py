"""`quackd install`."""

import json
import os
import re
import sys
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from pilot.cli import flags_file
from pilot.cli.decision import NO_DECIDER, StepperFlags, StepperOptions
from pilot.cli.target import PLAIN_SERVER, ServerFlags, ServerOptions, transport_for
from pilot.common.environment import DECISION_SETTINGS, load_env, setting
from pilot.common.secrets import Redactor, is_secret
from pilot.deciders.plugins import key_variable
from quackd_mcp.cli.chat_hosts import HostSettings, find_host
from quackd_mcp.cli.flags import NO_OPTIONS, RobotFlags
from quackd_mcp.cli.install import checked, entry_for
from quackd_mcp.cli.terminal import say
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.files import replace_text
from quackd_mcp.common.folders import folder, home
from quackd_mcp.common.options import DEFAULT_ROBOT, RobotOptions

_PRIVATE = "hosts"


def install(
    host: str,
    /,
    *,
    robot: str = DEFAULT_ROBOT,
    name: str = "quackd",
    settings: Path | None = None,
    show: Annotated[bool, Parameter(name="--print")] = False,
    no_relay: bool = False,
    decision: StepperFlags = NO_DECIDER,
    options: RobotFlags = NO_OPTIONS,
    server: ServerFlags = PLAIN_SERVER,
) -> None:
    """Add a robot to a chat host's settings, keeping a backup. The host then runs `quackd relay`.

    Example: `quackd install claude-desktop --robot lerobot:mujoco`

    Args:
        host: claude-desktop, claude-code, cursor or vscode.
        robot: A spec such as lerobot:real, a saved robot's name, or a server's URL with QUACKD_TOKEN.
        name: The entry's name in the host. Give a second robot another.
        settings: The file to edit, such as a project's or a profile's. By default, the host's file for this user.
        show: Show the entry, and change nothing.
        no_relay: Have the host run the server alone, with no programs or routines. Not with a URL or a decider.
    """
    load_env()
    chosen = find_host(host)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise UsageError("--name takes up to 64 letters, digits, hyphens and underscores")
    path = (settings or chosen.path()).expanduser().absolute()
    words, variables = _command(robot, decision, options, server, no_relay)
    words, flags = flags_file.split_private(words)
    stem = home() / _PRIVATE / f"{name}-{sha256(os.fsencode(path)).hexdigest()[:8]}"
    # Each private file's lines. Settings get synced and shared, so they only name the file.
    private = {
        stem.with_suffix(".flags"): flags,
        stem.with_suffix(".env"): [f"{key}={_quoted(value)}" for key, value in variables.items()],
    }
    if flags:
        words.append(f"{flags_file.FLAG}{stem}.flags")
    if variables:
        words.append(f"--env-file={stem}.env")
    elif not no_relay:
        # Otherwise the .env of whichever project the host has open could choose a decider, or its address.
        words.append(f"--env-file={os.devnull}")
    if show:
        print(Redactor()(json.dumps({chosen.key: {name: entry_for(chosen, words)}}, indent=2)))
        needs = (f" It needs {_names(lines)} in {file}, as NAME=value." for file, lines in private.items() if lines)
        print(f"This belongs in {path}.{''.join(needs)}", file=sys.stderr)
        return
    _save(HostSettings(chosen, path), name, words)
    for file, lines in private.items():
        if lines:
            folder(_PRIVATE)
            replace_text(file, "".join(f"{line}\n" for line in lines))
            say(f"Saved {_names(lines)} in {file}, which only this account can read.")
        else:
            file.unlink(missing_ok=True)
    where = "beside the robot " if "://" in robot else ""
    say(f"Quit {chosen.title} and start it again. Run `quackd console` {where}to watch, approve and stop.")


def _command(
    robot: str, decision: StepperOptions, options: RobotOptions, server: ServerOptions, no_relay: bool
) -> tuple[list[str], dict[str, str]]:
    """What the host will run, and the variables for it that are kept out of settings, which get synced and shared."""
    remote = transport_for(robot, options, server).remote
    flags, variables = [f"--robot={robot}"], []
    if remote:
        flags += [f"--ca={server.ca.absolute()}"] if server.ca else []
        variables.append("QUACKD_TOKEN")
    else:
        options, duckfile = checked(robot, options, server.duckfile)
        flags += [*options.argv(), *replace(server, duckfile=duckfile).argv()]
    if (stepper := decision.stepper()) and (decider := decision.decider()):
        if stepper.mode == "shadow":
            raise UsageError("a chat host has no shadow mode; use `quackd pilot` for that")
        entry = decider.entry
        if entry.needs_key and not setting(entry.key_env or ""):
            raise UsageError(f"{entry.name} needs {entry.key_env}, in the environment or in a .env file here")
        flags += decision.argv()
        variables += filter(None, [key_variable(entry), entry.model_env])
        variables += DECISION_SETTINGS
    if no_relay and (remote or stepper):
        raise UsageError("a URL or a decider needs the relay; leave out --no-relay")
    private = {variable: value for variable in variables if (value := setting(variable))}
    return ["serve-mcp" if no_relay else "relay", *flags], private


def _names(lines: list[str]) -> str:
    return ", ".join(dict.fromkeys(line.partition("=")[0] for line in lines))


def _quoted(value: str) -> str:
    """For a .env file, which has no escape for `${` but to make the `$` a default value."""
    return json.dumps(value, ensure_ascii=False).replace("${", "${:-$}{")


def _holds_secret(value: Any) -> bool:
    """Whether a host's entries may have a password, a token or a key written in them."""
    if isinstance(value, dict):
        return any(key == "headers" or is_secret(key) or _holds_secret(inner) for key, inner in value.items())
    if isinstance(value, list):
        return any(map(_holds_secret, value))
    return isinstance(value, str) and (
        is_secret(value.partition("=")[0].replace("-", "_")) or flags_file.may_hold_secret(value)
    )


def _save(settings: HostSettings, name: str, words: list[str]) -> None:
    entry = entry_for(settings.host, words, settings.servers.get(name))
    if entry == settings.servers.get(name):
        say(f"'{name}' is already in {settings.path}.")
        return
    backup = settings.save(name, entry, folder(_PRIVATE) if _holds_secret(settings.servers) else None)
    done = "Replaced" if name in settings.servers else "Added"
    say(Redactor()(f"{done} '{name}' in {settings.path}: quackd {' '.join(words)}"))
    if backup:
        say(f"The file as it was is in {backup}")
