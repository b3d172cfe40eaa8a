"""Keeping a gripped thing from creeping through the jaws.

MuJoCo's contacts leave out centripetal acceleration, so a firmly held thing drifts outwards by about a millimetre in
every move, and would drop after twenty. Drift that slow is undone. A real slip is quicker, and is left alone.
"""

import math

import mujoco
import numpy as np

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import GRIPPER, HAND

_MOST_M_PER_S, _MOST_RAD_PER_S = 0.005, 0.1


class CreepCorrection:
    def __init__(self, arm: ArmModel, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._model, self._data = model, data
        self._hand, self._jaw = (data.body(arm.links[link].name) for link in (HAND, GRIPPER))
        self._grips: dict[int, np.ndarray] = {}
        """For each body that both fingers touch, its position and quaternion in the frame of the hand."""

    def apply(self, stepped_s: float) -> None:
        pairs = np.sort(self._model.geom_bodyid[self._data.contact.geom], axis=1)
        touched = [set(pairs[pairs[:, 0] == finger.id, 1].tolist()) for finger in (self._hand, self._jaw)]
        self._grips = {body: self._steadied(body, stepped_s) for body in touched[0] & touched[1]}

    def _steadied(self, body: int, stepped_s: float) -> np.ndarray:
        hand, thing, grip, back = self._hand, self._data.body(body), np.empty(7), np.empty(7)
        mujoco.mju_negPose(back[:3], back[3:], hand.xpos, hand.xquat)
        mujoco.mju_mulPose(grip[:3], grip[3:], back[:3], back[3:], thing.xpos, thing.xquat)
        if (was := self._grips.get(body)) is None:
            return grip
        turn = np.empty(3)
        mujoco.mju_subQuat(turn, was[3:], grip[3:])
        # The hand's z is the direction of the squeeze, in which the thing has to stay free.
        drift = np.array([*(was[:2] - grip[:2]), 0])
        if math.hypot(*drift) > _MOST_M_PER_S * stepped_s or math.hypot(*turn) > _MOST_RAD_PER_S * stepped_s:
            return grip
        place = self._data.joint(self._model.body_jntadr[body]).qpos
        place[:3] += hand.xmat.reshape(3, 3) @ drift
        mujoco.mju_quatIntegrate(place[3:], turn, 1)
        return was
