"""What `quackd setup` finds around it: serial ports, cameras, and a person's hands."""

from os.path import realpath
from pathlib import Path

from quackd_mcp.cli.terminal import typed
from quackd_mcp.common.errors import UsageError

Spot = tuple[float, float]


class Workbench:
    """The real one, where the person does by hand what they were just told to. A rehearsal does it for them."""

    host_settings: Path | None = None
    """The folder for chat hosts' settings, in place of their own."""

    def ports(self) -> dict[str, str]:
        """Each USB serial port and its description. On Linux it is the path that outlives a replugging."""
        from serial.tools.list_ports import comports

        stable = {realpath(link): str(link) for link in Path("/dev/serial/by-id").glob("*")}
        usb = sorted(port for port in comports() if port.vid is not None)
        return {stable.get(port.device, port.device): port.description for port in usb}

    def other_port(self) -> str:
        return typed("Type the arm's port, such as /dev/ttyACM0 or COM5, or press Enter to leave it for now:")

    def camera_url(self, answer: str) -> str:
        """The URL of the camera that the person typed."""
        if not answer.isdecimal() and "://" not in answer:
            raise UsageError("a camera is a number, counting from 0, or an http or rtsp URL")
        return f"opencv://{answer}" if answer.isdecimal() else answer

    def fold_arm(self) -> None:
        pass

    def pose_for_alignment(self, number: int) -> None:
        """Pose 0 points straight ahead, and the rest touch the table."""

    def put_cube(self, spot: Spot) -> None:
        pass
