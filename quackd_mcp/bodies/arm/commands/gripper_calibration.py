"""`quackd arm calibrate-gripper`: bare jaws and a thin thing read alike, so only a person can say which it is."""

from collections.abc import Mapping
from typing import Any

from anyio import to_thread

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.gripper_memory import MOST_EMPTY
from quackd_mcp.bodies.arm.control.servos import GRIPPER
from quackd_mcp.bodies.seam import Command, Outcome, Refused

_AJAR = 20.0


def gripper_commands(arm: Arm) -> dict[str, Command]:
    async def calibrate(arguments: Mapping[str, Any]) -> Outcome:
        now = await arm.look()
        if now.holding and now.position[GRIPPER] > MOST_EMPTY:
            raise Refused("the gripper is holding something; empty it first")
        for to in (_AJAR, 0):
            if (moved := await arm.grip(to)).trouble:
                return Outcome(False, f"nothing was saved: {moved.trouble}")
        if (reading := moved.after.position[GRIPPER]) > MOST_EMPTY:
            return Outcome(
                False,
                f"the jaws stopped at {reading:.1f}, and bare jaws meet below {MOST_EMPTY:g}, so nothing was saved. "
                "Take out what is between them, or calibrate the arm with LeRobot again",
            )
        if trouble := await to_thread.run_sync(arm.gripper.keep_empty(reading).result, abandon_on_cancel=True):
            return Outcome(False, trouble)
        return Outcome(True, f"the empty gripper shuts to {reading:z.1f}", {"empty": arm.gripper.known.empty})

    return {"calibrate-gripper": Command(calibrate, moves=True)}
