"""A position servo as a DC motor under proportional control.

The defaults are the 7.4 V STS3215 at LeRobot's P gain, as Rhoban's BAM identified it on a test bench
(better-actuator-models 1.0.2, model m1).
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class ServoMotor:
    volts: float = 7.4
    gain: float = 16
    """The P register."""
    duty_per_rad: float = 0.166
    """For each unit of gain."""
    max_duty: float = 0.97
    torque_constant: float = 1.2116
    ohms: float = 2.6762
    dry_friction_nm: float = 0.0524
    viscous_friction: float = 0.0591
    armature_kg_m2: float = 0.0284

    @property
    def full_torque_nm(self) -> float:
        """At rest, with a duty cycle of 1."""
        return self.torque_constant * self.volts / self.ohms

    @property
    def stiffness(self) -> float:
        """In newton metres for each radian between the goal and the shaft."""
        return self.full_torque_nm * self.gain * self.duty_per_rad

    @property
    def damping(self) -> float:
        """From the back EMF, in newton metres for each radian a second."""
        return self.torque_constant**2 / self.ohms


STS3215_MOTOR = ServoMotor()
# LeRobot's setting. Half torque keeps the gripper from burning out.
GRIPPER_DUTY = 0.5
