import math

import numpy as np
import pytest

from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.planning.alignment import TOUCHES, aligned
from quackd_mcp.common.errors import QuackdError
from tests.support.sim import touching

OFFSETS = np.array([3, -5, 4, -3, 20])
AHEAD = tuple(np.subtract((0, 0, 0, 0, 2.8), OFFSETS))
STRAIGHT = (1,) * 5


def readings(table_m, noise_deg=0.0, seed=0):
    dice = np.random.default_rng(seed)
    return [tuple(touching(*touch, table_m) - OFFSETS + dice.normal(0, noise_deg, 5)) for touch in TOUCHES]


def worst_height_error(offsets, table_m, true_table_m):
    poses = [touching(x, 0.03, pitch, true_table_m + 0.02) for x, pitch in [(0.17, 90), (0.25, 90), (0.33, 60)]]
    heights = [
        (SO101.tool_position(np.radians([*pose, 0])), SO101.tool_position(np.radians([*(pose - OFFSETS + offsets), 0])))
        for pose in poses
    ]
    return max(abs(true[2] - true_table_m - (believed[2] - table_m)) for true, believed in heights)


@pytest.mark.parametrize("seed", range(5))
def test_shaky_touches_bring_the_height_over_the_table_within_the_margin(seed):
    found = aligned(SO101, AHEAD, readings(-0.008, 0.25, seed), STRAIGHT)
    assert (found.offset_deg[0], found.offset_deg[4]) == pytest.approx((3, 20), abs=0.1)
    assert worst_height_error(np.zeros(5), 0, -0.008) > 0.005
    assert worst_height_error(found.offset_deg, found.table_m, -0.008) < 0.003


def test_a_reversed_joint_is_refused_until_it_is_named():
    flipped = [(pan, lift, -elbow, wrist, roll) for pan, lift, elbow, wrist, roll in readings(0)]
    with pytest.raises(QuackdError, match="--reversed"):
        aligned(SO101, AHEAD, flipped, STRAIGHT)
    assert math.isclose(aligned(SO101, AHEAD, flipped, (1, 1, -1, 1, 1)).misfit_m, 0, abs_tol=0.002)


def test_a_touch_in_the_air_and_touches_in_one_spot_are_refused():
    touches = readings(0)
    with pytest.raises(QuackdError, match="touch 5 is"):
        aligned(SO101, AHEAD, [*touches[:4], readings(0.025)[4], *touches[5:]], STRAIGHT)
    with pytest.raises(QuackdError, match="too much alike"):
        aligned(SO101, AHEAD, touches[:1] * 7, STRAIGHT)
