"""What the servos say about themselves: what to warn of, and when not to move."""

from collections.abc import Collection
from dataclasses import dataclass

from quackd_mcp.bodies.arm.control.servos import Telemetry
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS

# Motion is refused well below 70 C, where a servo cuts its own torque and would drop the arm.
WARM_C, HOT_C = 55, 60
# A servo must cool by this much before its warning clears, so that the warning does not flicker.
COOLING_C = 3
_CURES = {"voltage": "Check the supply", "heat": "Let it cool", "encoder": "Its readings cannot be trusted"}


@dataclass(frozen=True)
class Health:
    heat_c: tuple[float, ...] = ()
    warm: frozenset[int] = frozenset()
    hot: frozenset[int] = frozenset()

    def after(self, telemetry: Telemetry) -> "Health":
        """Heat counts once two readings agree, because a servo now and then reports one wild figure."""
        sure = [min(pair) for pair in zip(self.heat_c or telemetry.heat_c, telemetry.heat_c, strict=True)]

        def over(limit: float, already: frozenset[int]) -> frozenset[int]:
            return frozenset(j for j, heat in enumerate(sure) if heat >= limit - COOLING_C * (j in already))

        return Health(telemetry.heat_c, over(WARM_C, self.warm), over(HOT_C, self.hot))

    def warnings(self, telemetry: Telemetry) -> tuple[str, ...]:
        said = [f"{JOINTS[joint]} is {'hot' if joint in self.hot else 'warm'}" for joint in sorted(self.warm)]
        said += [
            f"{name} has its {alarm} alarm set" for name, alarm in zip(JOINTS, telemetry.alarms, strict=True) if alarm
        ]
        if any(telemetry.torque):
            said += [f"{name} has lost torque" for name, on in zip(JOINTS, telemetry.torque, strict=True) if not on]
        if telemetry.unfit:
            said.append("the servos are unfit to drive")
        return tuple(said)

    def refusal(self, telemetry: Telemetry, loaded: Collection[int], *, parking: bool = False) -> str | None:
        """Why a motion that loads these joints must not run. Parking ignores heat, since it lets the arm cool."""
        if telemetry.unfit:
            return telemetry.unfit
        for joint in sorted(loaded):
            if joint in self.hot and not parking:
                return (
                    f"{JOINTS[joint]} is hot ({telemetry.heat_c[joint]:.0f} C; the limit is {HOT_C}). Let it cool "
                    f"below {HOT_C - COOLING_C} C; opening the gripper and parking still work"
                )
            if (alarm := telemetry.alarms[joint]) and not (parking and alarm == "heat"):
                cure = _CURES.get(alarm, "Open the gripper" if joint == GRIPPER else "Free the joint")
                return (
                    f"{JOINTS[joint]} has its {alarm} alarm set. {cure}; if it stays set, support the arm and cycle "
                    "the power"
                )
        return None
