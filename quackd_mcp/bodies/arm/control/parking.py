"""Parking, going limp and taking hold: what happens at an ending, and what only the operator may ask for."""

from collections.abc import Awaitable, Callable

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.servos import ServoFault
from quackd_mcp.bodies.arm.control.state import by_name, in_words
from quackd_mcp.bodies.arm.models.joints import ALL_JOINTS, GRIPPER, JOINTS, Pose, is_between
from quackd_mcp.bodies.seam import Outcome, Refused
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.numbers import clamp

NO_REST = "no rest pose is saved; fold the arm by hand and run `quackd arm set-rest`"
UNWATCHED = (
    "Nothing is watching its heat now. Run `quackd arm park`, or support the arm and run `quackd arm release` "
    "or switch it off"
)


def _alarm(now: Snapshot) -> str | None:
    """Why the arm may be neither driven to its rest nor believed to be there."""
    return now.health.refusal(now.telemetry, ALL_JOINTS, parking=True)


class Parking:
    def __init__(self, arm: Arm, hardware: bool, route_to: Callable[[Pose], Awaitable[list[Pose]]]) -> None:
        """`route_to` gives the targets by which a pose can be reached without a collision."""
        self._arm, self._hardware, self._route_to = arm, hardware, route_to

    async def set_rest(self) -> Outcome:
        now = await self._arm.read()
        if failure := now.telemetry.unfit or await self._arm.settle():
            raise Refused(failure)
        pose = (await self._arm.read()).position[:GRIPPER]
        await self._arm.files.change(self._arm.files.profile, lambda profile: setattr(profile, "rest", pose))
        summary = f"saved the rest pose: {in_words(pose, range(GRIPPER))}"
        if self._hardware and any(now.telemetry.torque):
            summary += ". Torque is on, so see that the arm lies on something here: it will go limp in this pose"
        return Outcome(True, summary, {"rest": by_name(pose)})

    async def park(self) -> Outcome:
        self._arm.saved.require("profile")
        now, rest = await self._arm.read(), self._arm.saved.rest
        if rest is None:
            raise Refused(NO_REST)
        if now.holding:
            raise Refused("the gripper is holding something, so it was not parked")
        if alarm := _alarm(now):
            raise Refused(alarm)
        if not self._at_rest(now):
            moved = await self._arm.follow(await self._route_to(rest), parking=True)
            if moved.failure:
                return Outcome(False, f"parking ended early, and the arm holds: {moved.failure}")
        return await self._go_limp("parked at rest, and limp")

    async def release(self, supported: bool = False) -> Outcome:
        """Away from rest it needs `supported`, which is a person's word that the arm cannot fall."""
        if not supported:
            try:
                now = await self._arm.read()
                risk = self._risk_of_falling(now)
            except ServoFault as fault:
                if not await self._arm.on_thread(self._arm.servos.reachable):
                    raise
                risk = f"the arm may fall, and it cannot be read: {fault}"
            if risk:
                return Outcome(False, risk, {"needs_support": True})
        return await self._go_limp("the arm is limp")

    async def hold(self) -> Outcome:
        """Take hold where a hand has put the arm, without moving it."""
        now = await self._arm.read(afresh=True)
        for name, value, (low, high) in zip(JOINTS[:GRIPPER], now.position, self._arm.mapping.limits, strict=False):
            if abs(clamp(value, low, high) - value) > self._arm.model.tuning.noise:
                raise Refused(
                    f"{name} reads {value:.1f}, outside its travel of {low:.1f} to {high:.1f}, so torque stays off. "
                    "Lift it inside that travel and start again"
                )
        moved = await self._arm.follow([])
        return Outcome(moved.ok, moved.failure or f"holding at {in_words(moved.after.position)}")

    async def finish(self) -> str | None:
        """Park after a normal ending. An arm that was only read, as in a dry run, is left as it was found."""
        last = self._arm.snapshot
        if not self._arm.motions or last is None or not any(last.telemetry.torque):
            return None
        try:
            if not self._hardware and not self._arm.saved.rest:
                return None
            return (await self.park()).summary
        except ServoFault as fault:
            # Nothing has moved since the last reading, so the servos that still answer can be let go.
            if last.still and not self._risk_of_falling(last):
                return (await self._go_limp("at rest, and limp")).summary
            return f"the arm holds where it is: {fault}"
        except QuackdError as error:
            return f"the arm holds where it is: {error}"

    async def close(self) -> str | None:
        try:
            if self._hardware and self._arm.snapshot and any((await self._arm.read(afresh=True)).telemetry.torque):
                return f"the arm is holding. {UNWATCHED}"
            return None
        except ServoFault as fault:
            return f"the arm may still be under torque: {fault}. {UNWATCHED}"
        finally:
            await self._arm.close()

    def at_rest(self) -> bool:
        return bool((now := self._arm.snapshot) and self._at_rest(now))

    def _at_rest(self, now: Snapshot) -> bool:
        """Between the saved pose and the nearest that the servos reach, give or take sag."""
        saved, reached = self._arm.saved.profile.rest, self._arm.saved.rest
        return bool(saved and reached and is_between(now.position, saved, reached, self._arm.model.tuning.max_trim))

    def _risk_of_falling(self, now: Snapshot) -> str | None:
        if not any(now.telemetry.torque):
            return None
        if alarm := _alarm(now):
            return f"the arm may fall, since {alarm}"
        if not self._at_rest(now):
            return "the arm is not at a saved rest pose, so it will fall"
        return "the gripper will drop what it holds" if now.holding else None

    async def _go_limp(self, summary: str) -> Outcome:
        try:
            await self._arm.on_thread(self._arm.servos.release)
            torque = (await self._arm.read(afresh=True)).telemetry.torque
        except ServoFault as fault:
            return Outcome(False, f"going limp could not be read back from every servo: {fault}")
        stuck = [name for name, on in zip(JOINTS, torque, strict=True) if on]
        return Outcome(not stuck, f"{', '.join(stuck)} is still under torque" if stuck else summary)
