"""`quackd setup`."""

import sys
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from pilot.cli.install import install
from pilot.client.child import ChildTransport
from pilot.client.robot import connect
from quackd_mcp.bodies.arm.commands.cli.setup_steps import ALIGNMENT, REST, SLOW, ArmSetup, arm_name
from quackd_mcp.bodies.arm.commands.cli.workbench import Workbench
from quackd_mcp.cli.chat_hosts import HOSTS, ChatHost, HostSettings, find_host
from quackd_mcp.cli.checklist import ChecklistStep, Declined, confirm, work_through
from quackd_mcp.cli.terminal import say, typed
from quackd_mcp.common.errors import QuackdError, UsageError

_FIRST_PICK = "First pick"
_TASK = """---
duck: 1
name: first-pick
description: Pick a cube up and put it back.
verbs: {allow: [pick, place, stop]}
success: [The cube was held and is back on the table.]
---
`quackd setup` runs this, with no model.
"""


def setup(*, robot: str | None = None, rehearse: bool = False) -> int:
    """Take a plugged-in arm to its first pick. It skips what is done, and asks before anything moves.

    Example: `quackd setup --rehearse`

    Args:
        robot: The name to save the arm under. By default, that of your only real arm, or arm-01.
        rehearse: Go through every step on a virtual arm, and change none of your settings. Not on Windows.
    """
    if not sys.stdin.isatty():
        raise UsageError("quackd setup asks questions, so run it at a terminal")
    again = " ".join(["quackd setup", *([f"--robot {robot}"] if robot else []), *(["--rehearse"] if rehearse else [])])
    with _rehearsal() if rehearse else nullcontext(Workbench()) as bench:
        arm = ArmSetup(arm_name(robot), bench)
        say(f"Setting up {arm.name}. Ctrl-C stops the arm and leaves, and `{again}` goes on from there.")
        picked = partial(_picked, arm)
        steps = [
            *arm.steps_before_first_pick(),
            ChecklistStep(_FIRST_PICK, picked, partial(_first_pick, arm), needs=(REST, "Gripper", ALIGNMENT)),
            arm.camera_step(after=_FIRST_PICK),
            ChecklistStep("Chat host", partial(_hosts_with, arm.name, bench), partial(_add_to_host, arm.name, bench)),
        ]
        left = work_through(steps)
        say("")
        if left:
            say(f"Not done: {', '.join(left)}. Run `{again}` to go on.")
        if _FIRST_PICK in left:
            return 1
        if rehearse:
            say("That was a rehearsal. With your arm plugged in, run `quackd setup`.")
        else:
            say(f"{arm.name} is ready. Ask your chat host to wave, or run:")
            say(f'  quackd pilot --goal "Wave" --robot {arm.name} --llm anthropic')
    return 0


def _rehearsal() -> AbstractContextManager[Workbench]:
    if sys.platform == "win32":
        raise UsageError("a rehearsal needs a pty, which Windows lacks; try `quackd pilot arm-pick-place` instead")
    from quackd_mcp.bodies.arm.commands.cli.rehearsal import rehearsal

    return rehearsal()


def _picked(arm: ArmSetup) -> str | None:
    return "the arm held a cube" if arm.progress.read().picked else None


def _first_pick(arm: ArmSetup) -> None:
    x, y = arm.ask_for_cube()
    confirm(f"The arm will pick it up, put it back and park, at {SLOW.max_speed:g} degrees a second. Start?")
    # The calls go through a real server and every one of its gates, as a model's will.
    calls: dict[str, dict[str, Any]] = {
        "start_task": {"duck": _TASK},
        "assess_task": {"verdict": "feasible", "reason": "The operator has put a 3 cm cube within reach."},
        "pick": {"x": x, "y": y},
        "place": {"x": x, "y": y},
        "declare_success": {"reason": "The pick and the place were both read back."},
    }

    async def failure() -> str | None:
        async with connect(ChildTransport(arm.name, SLOW.argv()), None) as robot:
            for name, arguments in calls.items():
                result = await robot.call(name, arguments)
                if not result.ok:
                    return result.summary
                if name not in ("start_task", "assess_task"):
                    say(result.summary.removesuffix(result.state.reading).rstrip("; "))
        return None

    if why := anyio.run(failure):
        say(why)
        arm.offer_to_park()
        raise QuackdError("the cube was not picked up and put back")
    with arm.progress.update() as progress:
        progress.picked = True


def _hosts_with(robot: str, bench: Workbench) -> str | None:
    found = []
    for host in HOSTS.values():
        try:
            entries = HostSettings(host, _settings(host, bench)).servers.values()
        except QuackdError:
            continue
        if any(isinstance(entry, dict) and f"--robot={robot}" in (entry.get("args") or ()) for entry in entries):
            found.append(host.title)
    return f"it is in {' and '.join(found)}" if found else None


def _settings(host: ChatHost, bench: Workbench) -> Path:
    return bench.host_settings / f"{host.title}.json" if bench.host_settings else host.path()


def _add_to_host(robot: str, bench: Workbench) -> None:
    say(f"A chat host can drive the arm: {', '.join(HOSTS)}.")
    if not (answer := typed("Type the one that you use, or press Enter for none:")):
        raise Declined
    host = find_host(answer)
    # The entry is named for the arm, so that a simulator's entry never comes to mean hardware.
    install(answer, robot=robot, name=f"quackd-{robot}"[:64], settings=_settings(host, bench))
