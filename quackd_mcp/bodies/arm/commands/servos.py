"""The operator's commands for the servos: checking, parking, torque and the gripper's empty reading."""

from anyio import to_thread

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.gripper_memory import MOST_EMPTY
from quackd_mcp.bodies.arm.control.parking import Parking
from quackd_mcp.bodies.arm.models.joints import GRIPPER
from quackd_mcp.bodies.seam import Command, Outcome, Refused

_AJAR = 20.0


def servo_commands(arm: Arm, parking: Parking, hardware: bool) -> dict[str, Command]:
    async def connected(_: object) -> Outcome:
        """Tells the server that has the port from a host's spare copy, without making either open it."""
        ours = not hardware or arm.snapshot is not None
        return Outcome(ours, "this server has the arm" if ours else "this server has not reached the arm")

    return {
        "connected": Command(connected),
        "check": Command(lambda _: arm.on_thread(arm.servos.inspect)),
        "set-rest": Command(lambda _: parking.set_rest()),
        "park": Command(lambda _: parking.park(), moves=True),
        "release": Command(lambda given: parking.release(given.get("supported") is True), moves=True, lets_go=True),
        "hold": Command(lambda _: parking.hold(), moves=True),
        "calibrate-gripper": Command(lambda _: _calibrate_gripper(arm), moves=True),
    }


async def _calibrate_gripper(arm: Arm) -> Outcome:
    """Bare jaws and a thin thing read alike, so only a person can say that the gripper is empty."""
    now = await arm.read()
    if now.holding and now.position[GRIPPER] > MOST_EMPTY:
        raise Refused("the gripper is holding something; empty it first")
    for to in (_AJAR, 0):
        if (moved := await arm.grip(to)).failure:
            return Outcome(False, f"nothing was saved: {moved.failure}")
    if (reading := moved.after.position[GRIPPER]) > MOST_EMPTY:
        return Outcome(
            False,
            f"the jaws stopped at {reading:.1f}, and bare jaws meet below {MOST_EMPTY:g}, so nothing was saved. "
            "Take out what is between them, or calibrate the arm with LeRobot again",
        )
    if failure := await to_thread.run_sync(arm.gripper.keep_empty(reading).result, abandon_on_cancel=True):
        return Outcome(False, failure)
    return Outcome(True, f"the empty gripper shuts to {reading:z.1f}", {"empty": arm.gripper.known.empty})
