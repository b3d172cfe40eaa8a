"""`quackd arm`."""

import sys
from contextlib import closing
from os.path import realpath
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from quackd_mcp.bodies.arm.backends.real.calibration import RECALIBRATE, load, locate, saved
from quackd_mcp.bodies.arm.commands.cli.selection import REAL, arm_alone, saving_for
from quackd_mcp.bodies.seam import Outcome, Setup
from quackd_mcp.cli.flags import NO_OPTIONS, RobotFlags
from quackd_mcp.cli.operator_session import OperatorSession, chosen, command, reach, server_of
from quackd_mcp.cli.terminal import agrees, say
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.console.client import listed_servers, running_servers

Robot = Annotated[
    str | None, Parameter(help="A saved name, or a spec such as lerobot:real. By default, a running server's arm.")
]

app = App(name="arm", help="Find, check, teach and park an arm.\n\nExample: `quackd arm check --robot arm-01`")

_ELSEWHERE = {
    "pose": ("teaching:pose", "Save, list or remove named poses."),
    "motion": ("teaching:motion", "Save, list or remove named motions."),
    "keep-out": ("teaching:keep_out", "Add, list or remove boxes that the arm must stay out of."),
    "align": ("teaching:align", "Measure the arm's offsets from the model, and the table's height."),
    "calibrate-camera": ("camera:calibrate_camera", "Measure where the camera's pixels lie on the table."),
}
for _name, (_target, _summary) in _ELSEWHERE.items():
    # A summary lets the list of commands import none, but it would hide the command's own longer help.
    app.command(f"{__package__}.{_target}", name=_name, help=None if _name in sys.argv[2:3] else _summary)


@app.command
def find() -> None:
    """List the USB serial ports, and LeRobot's calibrations. It opens no port and sends nothing.

    Example: `quackd arm find`
    """
    from serial.tools.list_ports import comports

    ports = sorted(port for port in comports() if port.vid is not None)
    for port in ports:
        say(f"{port.device}  {port.description}  USB {port.vid:04x}:{port.pid:04x}  {port.serial_number or ''}")
    if not ports:
        say("No USB serial port was found. Plug the arm in, or try `quackd arm virtual`.")
    elif len(ports) > 1:
        say("To tell which is the follower, unplug it and run this again.")
    say(f"Calibrations: {', '.join(saved()) or f'none; run `{RECALIBRATE}`'}")


@app.command
def check(*, robot: Robot = None, options: RobotFlags = NO_OPTIONS) -> int:
    """Read each servo's firmware, volts, heat and calibration. It writes nothing, and exits 1 on a problem.

    Example: `quackd arm check --robot lerobot:real --address /dev/ttyACM0`
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table

    outcome = _surveyed(chosen(robot or (REAL if options.address else None), options))
    found = outcome.data or {}
    if rows := found.get("servos"):
        table = Table(*rows[0], box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for row in rows:
            table.add_row(*map(str, row.values()))
        Console(markup=False, highlight=False).print(table)
    for kind in ("note", "problem"):
        for line in found.get(f"{kind}s", ()):
            say(f"{kind}: {line}")
    say(outcome.summary)
    return 0 if outcome.ok else 1


def _surveyed(setup: Setup) -> Outcome:
    """With no server it needs no body, so that an arm with no usable calibration can be checked too."""
    from quackd_mcp.bodies.arm.backends.real.inspection import survey_port
    from quackd_mcp.bodies.arm.backends.real.servos import NO_ADDRESS

    if setup.spec != REAL or server_of(setup):
        return command(setup, "check")
    if not setup.options.address:
        raise UsageError(NO_ADDRESS)
    return survey_port(setup.options.address, setup.options.calibration)


@app.command
def set_rest(*, robot: Robot = None, options: RobotFlags = NO_OPTIONS) -> None:
    """Save the arm's present pose as the one where it parks and goes limp. Fold it by hand first. Nothing moves.

    Example: `quackd arm set-rest --robot arm-01`
    """
    with saving_for(robot, options) as run:
        say(run.must("set-rest").summary)


@app.command
def calibrate_gripper(*, robot: Robot = None, options: RobotFlags = NO_OPTIONS) -> None:
    """Shut the gripper on nothing and save its reading, so that a thin thing can be felt. Empty the jaws first.

    Example: `quackd arm calibrate-gripper --robot arm-01`
    """
    with reach(chosen(robot, options)) as run:
        say(run.must("calibrate-gripper").summary)


@app.command
def park(*, robot: Robot = None, options: RobotFlags = NO_OPTIONS) -> None:
    """Move to the rest pose and go limp. Heat does not prevent it; another alarm or a held thing does.

    Example: `quackd arm park --robot arm-01`
    """
    with reach(arm_alone(robot, options)) as run:
        say(run.must("park").summary)


@app.command
def release(*, robot: Robot = None, yes: bool = False, options: RobotFlags = NO_OPTIONS) -> None:
    """Switch torque off where the arm is. Away from rest it will fall, so this asks you to support it first.

    Example: `quackd arm release --robot arm-01`

    Args:
        yes: You are supporting the arm already, so do not ask.
    """
    setup = arm_alone(robot or (REAL if options.address else None), options)
    if setup.spec == REAL and setup.options.address and not server_of(setup):
        try:
            load(locate(setup.options.calibration))
        except UsageError as error:
            _release_uncalibrated(setup.options.address, str(error), yes)
            return
    with reach(setup) as run:
        go_limp(run, yes=yes)


def _release_uncalibrated(address: str, problem: str, yes: bool) -> None:
    from quackd_mcp.bodies.arm.backends.real.bus import Bus
    from quackd_mcp.bodies.arm.backends.real.chain import ServoChain

    with closing(Bus(address)) as bus:
        bus.open()
        # A server that loaded the calibration earlier could take the port, and power the arm in the operator's hands.
        for server, status in running_servers(on_silence=say):
            if status["serves_clients"] and server.address and realpath(server.address) == realpath(address):
                server.post("/stop")
                say(f"Halted {server} until `quackd resume`.")
        _ask_for_support(f"the arm may fall, since its pose is unknown without a calibration ({problem})", yes)
        ServoChain(bus).release()
    say("the arm is limp")


def go_limp(run: OperatorSession, *, handled: bool = False, yes: bool = False) -> None:
    """`handled` says that a person will take hold of the arm even if it is at rest."""
    falls = _needs_support(outcome := run("release"))
    if falls or handled:
        # Or a client's next move would power the arm in the operator's hands.
        for server in run.halt_clients():
            say(f"Halted {server} until `quackd resume`.")
    if falls:
        _ask_for_support(outcome.summary, yes)
        outcome = run.must("release", {"supported": True})
    say(outcome.summary)


def _needs_support(outcome: Outcome) -> bool:
    if not outcome.ok and not (outcome.data or {}).get("needs_support"):
        raise QuackdError(outcome.summary)
    return not outcome.ok


def _ask_for_support(risk: str, yes: bool = False) -> None:
    say(f"Support the arm with a hand: {risk}")
    if not yes and not agrees("Are you holding it?"):
        raise QuackdError("torque was left on")


def by_hand(server: str) -> None:
    """Let go at rest, wait while a person poses the arm, and take hold where they leave it."""
    found = next((listed for listed in listed_servers() if listed.id == server), None)
    if found is None or "hold" not in found.get("/status")["commands"]:
        raise UsageError("--by-hand needs an arm that is served on this machine")
    run = OperatorSession(found)
    if _needs_support(outcome := run("release")) and not (parked := run("park")).ok:
        _ask_for_support(f"{outcome.summary} ({parked.summary})")
        run.must("release", {"supported": True})
    say("The arm is limp. Pose it by hand, clear of its fold, keep holding it, and press Enter.")
    if not sys.stdin.readline():
        raise QuackdError("nobody pressed Enter, so torque stays off")
    say(f"{run.must('hold').summary}. Let go now.")


@app.command
def virtual(
    *,
    folder: Path | None = None,
    fault: Literal["silent", "hot", "overvolt", "blocked", "object"] | None = None,
    scene: Path | None = None,
    seed: int | None = None,
    arm_model: str | None = None,
) -> None:
    """Run a simulated arm behind a serial port, to try lerobot:real with no arm. Not on Windows.

    Example: `quackd arm virtual --fault blocked`

    Args:
        folder: Where to put the port and its calibration file. By default, under the home folder.
        fault: A mute elbow, a hot shoulder, too high a supply, an obstacle at shoulder_pan 20, or a thing in the jaws.
        scene: A YAML file of what stands on the table, as for lerobot:mujoco. By default, two cubes and two pads.
        seed: Scatters the things that have no position.
        arm_model: so101, which is the default, or so100.
    """
    if sys.platform == "win32":
        raise UsageError("Windows has no pty; use --robot lerobot:mujoco")
    from quackd_mcp.bodies.arm.backends.sim.scene import read_scene
    from quackd_mcp.bodies.arm.backends.virtual.demo import serve
    from quackd_mcp.bodies.arm.models import catalogue

    model = catalogue.arm_model(arm_model)
    serve(model, read_scene(model, scene, seed), folder, fault, say)
