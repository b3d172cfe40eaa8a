"""The arm's steps of `quackd setup`. Each runs the code of the command that does the same by itself."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import anyio
from pydantic import BaseModel

from quackd_mcp.bodies.arm.backends.real import calibration as calibrations
from quackd_mcp.bodies.arm.backends.real import diagnosis
from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.bus import Bus
from quackd_mcp.bodies.arm.backends.real.chain import LEROBOT_IDS
from quackd_mcp.bodies.arm.backends.real.inspection import matching_calibrations
from quackd_mcp.bodies.arm.backends.real.servos import make
from quackd_mcp.bodies.arm.commands.cli import app, camera, teaching
from quackd_mcp.bodies.arm.commands.cli.selection import REAL, arm_alone
from quackd_mcp.bodies.arm.commands.cli.workbench import Spot, Workbench
from quackd_mcp.bodies.arm.control.gripper_memory import GripperMemory
from quackd_mcp.bodies.arm.control.operator_data import OperatorData, OperatorFiles
from quackd_mcp.bodies.arm.control.servos import Servos
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.bodies.webcam import mosaic
from quackd_mcp.bodies.webcam.capture import Webcam
from quackd_mcp.bodies.webcam.sources import sources
from quackd_mcp.cli import robots
from quackd_mcp.cli.checklist import ChecklistStep, Declined, confirm
from quackd_mcp.cli.operator_session import reach, server_of
from quackd_mcp.cli.terminal import agrees, say, typed
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.folders import folder
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.common.store import Store

SLOW = RobotOptions(max_speed=30)
"""For an arm that has not yet shown that it moves as planned."""
REST, ALIGNMENT = "Rest pose", "Alignment"
_FIRST_NAME = "arm-01"
_BEFORE_POWER = """Before the arm is powered, see that:
  - its base is clamped, and nothing and nobody is within 0.5 m of it
  - the power supply is the one that its servos are rated for, since the 7.4 V and 12 V servos look alike
  - you can reach the power switch, which is the emergency stop"""


class SetupProgress(BaseModel, defer_build=True):
    """What nothing else that is saved can show."""

    picked: bool = False


def arm_name(given: str | None) -> str:
    """The saved name to set up: the given one, else that of the only real arm, else a new one."""
    known = robots.STORE.read().by_name
    arms = [name for name, saved in known.items() if saved.spec == REAL]
    if given is None and len(arms) > 1:
        raise UsageError(f"give --robot: one of {', '.join(arms)}, or a new name for another arm")
    name = given or next(iter(arms), _FIRST_NAME)
    robots.check_name(name)
    if name in known and name not in arms:
        raise UsageError(f"'{name}' is saved as {known[name].spec}, which is no real arm; give --robot another name")
    return name


class ArmSetup:
    def __init__(self, name: str, bench: Workbench) -> None:
        self.name, self._bench = name, bench
        saved = robots.STORE.read().by_name.get(name)
        self._options = saved.options if saved else RobotOptions()

    def steps_before_first_pick(self) -> list[ChecklistStep]:
        return [
            ChecklistStep("Port", self._port_done, self._choose_port, required=True),
            ChecklistStep("Calibration", self._calibration_done, self._choose_calibration, required=True),
            # Heat, voltage and cables change from day to day, and reading them writes nothing.
            ChecklistStep("Check", lambda: None, self._check, required=True),
            ChecklistStep(REST, lambda: "it is saved" if self._saved().rest else None, self._set_rest),
            ChecklistStep("Gripper", self._gripper_done, self._calibrate_gripper, needs=(REST,)),
            ChecklistStep(ALIGNMENT, self._alignment_done, self._align),
        ]

    def camera_step(self, after: str) -> ChecklistStep:
        return ChecklistStep("Camera", self._camera_done, self._calibrate_camera, needs=(after,))

    @property
    def progress(self) -> Store[SetupProgress]:
        """Filed under the calibration like the rest, so that an arm that is calibrated again starts again."""
        return Store(f"setup-{self._servos().identity}", SetupProgress)

    def ask_for_cube(self) -> Spot:
        """Where the person is asked to put a cube for the first pick."""
        ahead_cm = 18
        say(f"Put a cube of about 3 cm on the table, {ahead_cm} cm straight ahead of the axis that the arm turns on.")
        say("Turn one of its faces to the arm, leave the arm folded, and clear everything else away.")
        self._bench.put_cube(spot := (round(self._servos().model.pan_axis_x + ahead_cm / 100, 3), 0.0))
        return spot

    def offer_to_park(self) -> None:
        if agrees("Shall the arm move to its rest pose and go limp?"):
            app.park(robot=self.name, options=SLOW)

    def _servos(self) -> Servos:
        """Not opened."""
        return make(self._options)

    def _saved(self) -> OperatorData:
        return OperatorFiles(self.name, self._servos()).current

    def _save(self, **changes: Any) -> None:
        self._options = replace(self._options, **changes)
        with robots.STORE.update() as saved:
            saved.by_name[self.name] = robots.SavedRobot(spec=REAL, options=robots.anchored(self._options))

    def _port_done(self) -> str | None:
        """That the port exists is not enough, since a replugged leader arm may have taken its name."""
        return self._options.address if self._calibration_done() else None

    def _choose_port(self) -> None:
        if self._options.address:
            say(f"{self.name} was at {self._options.address}, but no servos with its calibration answer there.")
        say(_BEFORE_POWER)
        confirm("Is that so, with the follower arm plugged in and switched on?")
        ports = self._bench.ports()
        if len(ports) > 1:
            say(f"There are {len(ports)} USB serial ports. To tell which is the follower's, unplug its USB cable.")
            if agrees("Is it unplugged?"):
                others = self._bench.ports()
                confirm("Plug it in again. Is it in?")
                ports = {port: about for port, about in self._bench.ports().items() if port not in others}
        if not ports:
            say("No USB serial port was found for it. Check the cable: some carry only power.")
        found = next((port for port, about in ports.items() if agrees(f"Is the follower at {port} ({about})?")), None)
        if not (address := found or self._bench.other_port()):
            raise Declined
        self._memories(address)
        # It is saved once the servos are known to be this arm's.
        self._options = replace(self._options, address=address)

    def _memories(self, address: str) -> dict[int, bytes]:
        """The registers of LeRobot's six servos. Nothing is written."""
        with closing(Bus(address)) as bus:
            replies = bus.read(0, reg.ALARMS.end, LEROBOT_IDS, linger=True)
        if problem := diagnosis.missing_servos(replies, LEROBOT_IDS, first_contact=True):
            raise QuackdError(problem)
        return replies.memories

    def _calibration_done(self) -> str | None:
        saved = robots.STORE.read().by_name.get(self.name)
        if saved is None or not saved.options.address or saved.options.address != self._options.address:
            return None
        try:
            path = calibrations.locate(self._options.calibration)
            calibration = calibrations.load(path)
            # A server that has the port keeps it to itself, and the next step checks the arm through that server.
            served = server_of(robots.resolve(self.name, RobotOptions()))
            differs = not served and calibration.differences(self._memories(self._options.address or ""))
        except QuackdError:
            return None
        return None if differs else path.stem

    def _choose_calibration(self) -> None:
        address = self._options.address or ""
        memories = self._memories(address)
        chosen = next(iter(matching_calibrations(memories)), None)
        if chosen is None:
            command = calibrations.RECALIBRATE.replace("PORT", address).replace("NAME", self.name)
            say("No follower that LeRobot calibrated here matches. If this is not the leader, run in another terminal:")
            say(f"\n  {command}\n")
            given = typed("Press Enter when it has finished, or type the path of this arm's calibration file:")
            memories = self._memories(address)
            chosen = given.strip("'\"") or next(iter(matching_calibrations(memories)), None)
        if chosen is None:
            raise QuackdError("no calibration matches these servos")
        path = calibrations.locate(chosen)
        if problem := diagnosis.mismatch(calibrations.load(path).differences(memories)):
            raise QuackdError(problem)
        say(f"The servos match {path}")
        model = self._options.arm_model
        if self._options.calibration not in (None, chosen, str(path)):
            say(f"{self.name} has had the calibration {self._options.calibration}, so this may be another arm.")
            confirm(f"Make {self.name} mean this one?")
            model = None
        self._save(calibration=str(path), arm_model=model or self._ask_model())
        say(f"Saved as {self.name}. Other commands take it as --robot {self.name}")

    def _ask_model(self) -> str:
        if agrees("Is it an SO-101? The older SO-100 has other link lengths."):
            return "so101"
        confirm("Is it an SO-100?")
        return "so100"

    def _check(self) -> None:
        if app.check(robot=self.name):
            raise QuackdError("mend each problem above")

    def _set_rest(self) -> None:
        say("The arm parks in its rest pose and goes limp there. Fold it by hand until it lies on itself, and let go.")
        self._bench.fold_arm()
        confirm("Is it folded?")
        app.set_rest(robot=self.name)

    def _gripper_done(self) -> str | None:
        with closing(GripperMemory(self._servos().identity)) as memory:
            memory.load()
        return None if memory.known.empty is None else f"it shuts to {memory.known.empty:z.1f}"

    def _calibrate_gripper(self) -> None:
        say("To feel a thin thing, the gripper must know how far it shuts on nothing. Empty it, and stand clear.")
        confirm("The arm will switch on, open and shut its jaws, and park. Start?")
        with reach(arm_alone(self.name, SLOW)) as run:
            for command in ("calibrate-gripper", "park"):
                say(run.must(command).summary)

    def _alignment_done(self) -> str | None:
        table_m = self._saved().profile.table_m
        return None if table_m is None else f"the table is at z={table_m:zg}"

    def _align(self) -> None:
        say("To reach the table without hitting it, the arm must know the table's height and its own zero errors.")
        confirm("You will hold the limp arm in 8 poses, which takes about three minutes. Start?")
        try:
            teaching.align_by_hand(self.name, RobotOptions(), before_pose=self._bench.pose_for_alignment)
        finally:
            self._bench.fold_arm()

    def _camera_done(self) -> str | None:
        found, measured = sources(self._options), self._saved().measured
        return "it is calibrated" if found and measured and measured.camera == found[0].name else None

    def _calibrate_camera(self) -> None:
        say("With a camera that looks at the table, a model can name what to pick. Without one, it needs positions.")
        if not (sources(self._options) and self._shows_the_table(self._options)):
            while True:
                if not (answer := typed("Type the camera's number (the first is 0) or URL, or press Enter for none:")):
                    raise Declined
                urls = (self._bench.camera_url(answer),)
                if self._shows_the_table(RobotOptions(camera_url=urls)):
                    break
            # The first camera is the one that finds things. Any others stay.
            others = self._options.camera_url[self._options.camera is None :]
            self._save(camera=None, camera_url=(*urls, *(url for url in others if url not in urls)))
        colour = typed("What colour is your cube? [red]") or "red"
        x_cm, y_cm = self._servos().model.calibration_spots_cm[0]
        self._bench.put_cube((x_cm / 100, y_cm / 100))
        camera.calibrate_camera(robot=self.name, marker=colour)

    def _shows_the_table(self, options: RobotOptions) -> bool:
        if (jpeg := _picture_from(Webcam(sources(options)[0]))) is None:
            return False
        (file := folder("setup") / f"{self.name}.jpg").write_bytes(jpeg)
        say(f"The camera's picture is in {file}")
        return agrees("Does it show the arm and the table in front of it, from a camera that is fixed in place?")


def _picture_from(webcam: Webcam) -> bytes | None:
    """The camera stays open between tries, so that macOS goes on asking for its permission."""
    try:
        while True:
            try:
                return anyio.run(mosaic.picture, [webcam]).jpeg
            except Refused as why:
                say(str(why))
                if not agrees("Try this camera again?"):
                    return None
    finally:
        anyio.run(webcam.close)
