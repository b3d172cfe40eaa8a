"""Parking, going limp and taking hold: what happens at an ending, and what only the operator may ask for."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from quackd_mcp.bodies.arm.control.arm import ALL, Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.drive import MOST_TRIM, NOISE
from quackd_mcp.bodies.arm.control.servos import GRIPPER, JOINTS, Pose, ServoFault, clamp
from quackd_mcp.bodies.arm.control.state import by_name, in_words
from quackd_mcp.bodies.seam import Command, Outcome, Refused
from quackd_mcp.common.errors import QuackdError

Arguments = Mapping[str, Any]

NO_REST = "no rest pose is saved; fold the arm by hand and run `quackd arm set-rest`"
UNWATCHED = (
    "Nothing is watching its heat now. Run `quackd arm park`, or support the arm and run `quackd arm release` "
    "or switch it off"
)


async def _directly(pose: Pose) -> list[Pose]:
    return [pose]


def _distrusted(now: Snapshot) -> str | None:
    """Why the arm may be neither driven to its rest nor believed to be there."""
    return now.health.objection(now.seen, ALL, parking=True)


class Parking:
    def __init__(self, arm: Arm, hardware: bool) -> None:
        self._arm, self._hardware = arm, hardware
        self.way_to: Callable[[Pose], Awaitable[list[Pose]]] = _directly
        """The targets by which to reach the rest pose."""
        self.commands = {
            "connected": Command(self.connected),
            "check": Command(self.check),
            "set-rest": Command(self.set_rest),
            "park": Command(self.park, moves=True),
            "release": Command(self.release, moves=True, lets_go=True),
            "hold": Command(self.hold, moves=True),
        }

    async def connected(self, arguments: Arguments) -> Outcome:
        """Tells the server that has the port from a host's spare copy, without making either open it."""
        ours = not self._hardware or self._arm.snapshot is not None
        return Outcome(ours, "this server has the arm" if ours else "this server has not reached the arm")

    async def check(self, arguments: Arguments) -> Outcome:
        return await self._arm.on_thread(self._arm.servos.inspect)

    async def set_rest(self, arguments: Arguments) -> Outcome:
        now = await self._arm.look()
        if trouble := now.seen.unfit or await self._arm.settle():
            raise Refused(trouble)
        pose = (await self._arm.look()).position[:GRIPPER]
        await self._arm.files.change(self._arm.files.profile, lambda profile: setattr(profile, "rest", pose))
        summary = f"saved the rest pose: {in_words(pose, range(GRIPPER))}"
        if self._hardware and any(now.seen.torque):
            summary += ". Torque is on, so see that the arm lies on something here: it will go limp in this pose"
        return Outcome(True, summary, {"rest": by_name(pose)})

    async def park(self, arguments: Arguments) -> Outcome:
        self._arm.saved.require("profile")
        now, rest = await self._arm.look(), self._arm.saved.rest
        if rest is None:
            raise Refused(NO_REST)
        if now.holding:
            raise Refused("the gripper is holding something, so it was not parked")
        if alarm := _distrusted(now):
            raise Refused(alarm)
        if not self._at_rest(now):
            moved = await self._arm.follow(await self.way_to(rest), parking=True)
            if moved.trouble:
                return Outcome(False, f"parking ended early, and the arm holds: {moved.trouble}")
        return await self._go_limp("parked at rest, and limp")

    async def release(self, arguments: Arguments) -> Outcome:
        """Away from rest it needs `supported`, which is a person's word that the arm cannot fall."""
        if arguments.get("supported") is not True:
            try:
                now = await self._arm.look()
                risk = self._risk_of_falling(now)
            except ServoFault as fault:
                if not await self._arm.on_thread(self._arm.servos.reachable):
                    raise
                risk = f"the arm may fall, and it cannot be read: {fault}"
            if risk:
                return Outcome(False, risk, {"needs_support": True})
        return await self._go_limp("the arm is limp")

    async def hold(self, arguments: Arguments) -> Outcome:
        """Take hold where a hand has put the arm, without moving it."""
        now = await self._arm.look(afresh=True)
        for name, value, (low, high) in zip(JOINTS[:GRIPPER], now.position, self._arm.frame.limits, strict=False):
            if abs(clamp(value, low, high) - value) > NOISE:
                raise Refused(
                    f"{name} reads {value:.1f}, outside its travel of {low:.1f} to {high:.1f}, so torque stays off. "
                    "Lift it inside that travel and start again"
                )
        moved = await self._arm.follow([])
        return Outcome(moved.ok, moved.trouble or f"holding at {in_words(moved.after.position)}")

    async def finish(self) -> str | None:
        """Park after a normal ending. An arm that was only read, as in a dry run, is left as it was found."""
        last = self._arm.snapshot
        if not self._arm.driven or last is None or not any(last.seen.torque):
            return None
        try:
            if not self._hardware and not self._arm.saved.rest:
                return None
            return (await self.park({})).summary
        except ServoFault as fault:
            # Nothing has moved since the last reading, so the servos that still answer can be let go.
            if last.still and not self._risk_of_falling(last):
                return (await self._go_limp("at rest, and limp")).summary
            return f"the arm holds where it is: {fault}"
        except QuackdError as error:
            return f"the arm holds where it is: {error}"

    async def close(self) -> str | None:
        try:
            if self._hardware and self._arm.snapshot and any((await self._arm.look(afresh=True)).seen.torque):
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
        if saved is None or reached is None:
            return False
        spans = zip(now.position, saved, reached, strict=False)
        return all(min(ends) - MOST_TRIM <= value <= max(ends) + MOST_TRIM for value, *ends in spans)

    def _risk_of_falling(self, now: Snapshot) -> str | None:
        if not any(now.seen.torque):
            return None
        if alarm := _distrusted(now):
            return f"the arm may fall, since {alarm}"
        if not self._at_rest(now):
            return "the arm is not at a saved rest pose, so it will fall"
        return "the gripper will drop what it holds" if now.holding else None

    async def _go_limp(self, summary: str) -> Outcome:
        try:
            await self._arm.on_thread(self._arm.servos.release)
            torque = (await self._arm.look(afresh=True)).seen.torque
        except ServoFault as fault:
            return Outcome(False, f"going limp could not be read back from every servo: {fault}")
        stuck = [name for name, on in zip(JOINTS, torque, strict=True) if on]
        return Outcome(not stuck, f"{', '.join(stuck)} is still under torque" if stuck else summary)
