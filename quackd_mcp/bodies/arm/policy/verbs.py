"""`pick` and `manipulate`, run by the policy that `--policy` names."""

import logging
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from pydantic import Field

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.policy.process import PolicyProcess, checkpoint_command
from quackd_mcp.bodies.arm.policy.segment import CameraInputs, Segment
from quackd_mcp.bodies.arm.policy.units import UnitConversion, settle_units, stated_units
from quackd_mcp.bodies.arm.policy.worker import PolicyInputs
from quackd_mcp.bodies.arm.verbs.arguments import Words
from quackd_mcp.bodies.arm.verbs.running import reporting
from quackd_mcp.bodies.camera import Camera
from quackd_mcp.bodies.seam import Call, Outcome, Reading, Refused, Verb
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.options import split_policy
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION, VerbClass

log = logging.getLogger(__name__)

# Degrees. Less than this is a servo's own play.
_MOVED = 2.0
_SETTLE_S = 0.3
_TIMEOUT_S = 120


class PolicyPick(Args):
    target: Words = Field("object", description="Given to the policy as its task, word for word.")
    max_s: Annotated[float, Field(ge=1, le=60)] = 20


class Manipulate(Args):
    instruction: Words = Field(description="One short subtask, in the words that the policy was trained on.")


class PolicyVerbs:
    def __init__(self, arm: Arm, given: str, cameras: Sequence[Camera], now: Callable[[], float]) -> None:
        self._arm, self._cameras, self._now = arm, cameras, now
        where, setting = split_policy(given)
        self._stated = stated_units(setting)
        self.process = PolicyProcess(checkpoint_command(where))
        both: dict[str, Any] = {"kind": VerbClass.CONFIRM, "timeout_s": _TIMEOUT_S, "grips": True, "uses_policy": True}
        both["effects"] = [ARM_MOTION]
        self.verbs: list[Verb[Any]] = [
            Verb(
                "pick",
                "Let the learned policy pick something up. Succeeds if the gripper is then holding something.",
                PolicyPick,
                self._pick,
                check=_empty_handed,
                **both,
            ),
            Verb(
                "manipulate",
                "Let the learned policy drive for one timed segment. Success means only that the arm followed it: "
                "judge the task from the camera.",
                Manipulate,
                self._manipulate,
                **both,
            ),
        ]

    async def load(self) -> None:
        """Early, so that the first call need not wait and the operator hears of a fault at once."""
        try:
            await self._fit()
        except QuackdError as error:
            log.warning("%s", error)

    async def _fit(self) -> tuple[CameraInputs, UnitConversion]:
        """Match the policy to this arm's cameras and units, or raise the reason why it must not drive."""
        needs = await self.process.needs()
        units = settle_units(needs.state, needs.action, self._stated)
        return _match_cameras(needs, self._cameras), UnitConversion(units, self._arm.servos)

    async def _pick(self, args: PolicyPick, call: Call) -> Outcome:
        ran = await self._segment(args.target, min(args.max_s, call.policy_s), call, until_held=True)
        if not ran.ok:
            return ran
        held = (await self._arm.read()).holding
        verdict = "the gripper is holding something, but cannot tell what" if held else "nothing is held"
        return Outcome(held, f"{verdict}; {ran.summary}", ran.data)

    async def _manipulate(self, args: Manipulate, call: Call) -> Outcome:
        ran = await self._segment(args.instruction, call.policy_s, call, until_held=False)
        if not ran.ok:
            return ran
        if ran.data and ran.data["travel_deg"] < _MOVED:
            return Outcome(False, f"the arm did not move; {ran.summary}", ran.data)
        return Outcome(True, f"{ran.summary}. That does not show that the instruction was carried out: look", ran.data)

    async def _segment(self, task: str, seconds: float, call: Call, until_held: bool) -> Outcome:
        call.progress(0, "loading the policy")
        try:
            cameras, conversion = await self._fit()
        except QuackdError as error:
            raise Refused(str(error)) from None
        progress = reporting(call, "the policy drives")
        segment = Segment(self._arm, self.process, cameras, conversion, self._now, progress, until_held)
        failure = await segment.run(task, seconds)
        failure = failure or (await self._arm.dwell(_SETTLE_S)).failure
        ran = f"the policy drove for {segment.took_s:.1f} s, and a joint moved up to {segment.travel:.0f} degrees"
        if not segment.actions:
            ran = f"the policy gave no action within {seconds:.1f} s"
        if segment.cut:
            ran += f" ({segment.cut} of {segment.actions} actions were cut to the arm's range)"
        if segment.refused:
            ran += f" ({segment.refused} failed a check, and the arm waited)"
        data = {
            "policy_s": round(segment.took_s, 2),
            "actions": segment.actions,
            "actions_cut": segment.cut,
            "actions_refused": segment.refused,
            "travel_deg": round(segment.travel, 1),
        }
        return Outcome(failure is None, f"{failure}; {ran}" if failure else ran, data)


def _empty_handed(args: PolicyPick, reading: Reading) -> str | None:
    return "something is held already; place it first" if reading.holding else None


def _match_cameras(needs: PolicyInputs, cameras: Sequence[Camera]) -> CameraInputs:
    """Cameras go by name, because a policy that is shown the wrong view still acts. One for one needs no name."""
    ours = {camera.name: camera for camera in cameras}
    if len(needs.cameras) == len(cameras) == 1:
        ours = dict.fromkeys(needs.cameras, cameras[0])
    if missing := [name for name in needs.cameras if name not in ours]:
        raise QuackdError(
            f"the policy was trained with the cameras {', '.join(needs.cameras)}, and this arm has "
            f"{', '.join(ours) or 'none'}; the operator can add --camera-url 'opencv://INDEX?name={missing[0]}'"
        )
    return {name: (ours[name], size) for name, size in needs.cameras.items()}
