"""The controller's figures for one kind of servo, in degrees and seconds. A gripper's percent counts as a degree."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """The defaults suit the STS3215 at LeRobot's gains."""

    top_speed: float = 90.0
    # For a joint that was found past its limits.
    creep_speed: float = 10.0
    # Goals keep within this of a turning joint, so that a killed server leaves under 5 degrees of motion.
    max_lead: float = 4.5
    # The speed at which a 7.4 V servo trails by that much. It is used only to estimate how long a motion will take.
    sustained_speed: float = 54.0
    # If a joint does not turn, its goal goes on at this speed until it is `max_lag` ahead.
    pushing_speed: float = 30.0
    max_lag: float = 8.0
    # Dry friction can leave a joint this far from where it was sent.
    friction: float = 0.5
    # Gravity sag that a stop leaves in the goal. Without it the arm drops a little at every stop.
    max_sag: float = 2.5
    # The most that is added to a goal for an error that the model of sag does not explain.
    max_trim: float = 5.0
    # Growth in lag that means a stall: above a servo's backlash, and below what sets its overload alarm.
    stall_push: float = 3.0
    # The same for a limp shoulder or elbow, which does not move until it has taken up the arm's weight.
    lift_off_push: float = 6.0
    # Three encoder ticks.
    noise: float = 0.3
    backlash: float = 1.5
    arrival_tolerance: float = 3.0


STS3215_TUNING = Tuning()
