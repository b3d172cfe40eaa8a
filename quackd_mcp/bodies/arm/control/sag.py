"""How far gravity pulls each joint from its goal: worked out from the arm's model, and corrected from the readings."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from quackd_mcp.bodies.arm.control.joint_mapping import JointMapping
from quackd_mcp.bodies.arm.control.servos import Servos
from quackd_mcp.bodies.arm.models.joints import ELBOW, LIFT, WRIST, Pose
from quackd_mcp.common.numbers import clamp

BEARING = (LIFT, ELBOW, WRIST)
"""The joints that bear the arm's weight."""

_MOST_SCALE, _MOST_LOAD_KG = 2.0, 0.6
# Where the whole arm sags by less than this many degrees, or a kilogram by less than that, a reading says little.
_TELLING_DEG, _TELLING_DEG_PER_KG = 0.7, 3.0


class SagEstimate(NamedTuple):
    scale: float = 1.0
    """The arm's own sag, as a multiple of the model's."""
    load_kg: float = 0.0
    """What is held, as it would have to weigh to explain the rest."""


class SagModel:
    def __init__(self, servos: Servos, mapping: JointMapping) -> None:
        self._servos, self.mapping = servos, mapping
        self.estimate = SagEstimate()

    def lift(self, pose: Pose) -> dict[int, float]:
        """What must be added to each bearing joint's goal for it to settle at `pose`."""
        (scale, load_kg), (own, per_kg) = self.estimate, self._terms(pose)
        return {joint: scale * own[joint] + load_kg * per_kg[joint] for joint in BEARING}

    def settled(self, goal: Pose) -> Pose:
        """Where the arm comes to rest under `goal`, with nothing added to it."""
        pose = goal
        for _ in range(3):
            lift = self.lift(pose)
            pose = tuple(value - lift.get(joint, 0) for joint, value in enumerate(goal))
        return pose

    def learn(self, pose: Pose, short_by: Mapping[int, float], holding: bool) -> None:
        """Move the estimate, by least squares, towards one that adds `short_by` to these joints' goals.

        With something held the difference is put down to its weight, and otherwise to the servos.
        """
        (scale, load_kg), terms = self.estimate, self._terms(pose)[holding]
        weight = sum(terms[joint] ** 2 for joint in short_by) + (_TELLING_DEG_PER_KG if holding else _TELLING_DEG) ** 2
        change = sum(terms[joint] * short for joint, short in short_by.items()) / weight
        if holding:
            self.estimate = SagEstimate(scale, clamp(load_kg + change, 0, _MOST_LOAD_KG))
        else:
            self.estimate = SagEstimate(clamp(scale + change, 0, _MOST_SCALE), load_kg)

    def let_go(self) -> None:
        self.estimate = SagEstimate(self.estimate.scale)

    def _terms(self, pose: Pose) -> tuple[dict[int, float], dict[int, float]]:
        """In the arm's degrees: for its own weight, and for each kilogram at the tool."""
        own, per_kg = self.mapping.model.holding_torques([*map(math.radians, self.mapping.to_model(pose))])
        give = {joint: math.degrees(self.mapping.sign[joint] / self._servos.stiffness[joint]) for joint in BEARING}
        return {j: own[j] * give[j] for j in BEARING}, {j: per_kg[j] * give[j] for j in BEARING}
