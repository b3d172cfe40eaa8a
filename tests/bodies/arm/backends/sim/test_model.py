import math

import mujoco
import numpy as np
import pytest

from quackd_mcp.bodies.arm.backends.sim.model import world_xml
from quackd_mcp.bodies.arm.models.geometry import HAND, TOOL, link_boxes, tool_position
from tests.support.commands import needs_samples
from tests.support.sim import MAKERS_BODIES, makers_model, makers_parts, makers_vertices


@pytest.mark.parametrize(
    ("degrees", "published"),
    [
        ((0, 0, 0, 0, 0), (0.39136, 0, 0.22647)),
        ((0, 30, 0, 0, 0), (0.40314, 0, 0.05069)),
        ((0, 0, 0, 90, 0), (0.22423, 0, 0.07514)),
        ((20, -30, 40, 50, 60), (0.23209, -0.07772, 0.06984)),
    ],
)
def test_the_tool_is_where_the_makers_figures_put_it(degrees, published):
    assert math.dist(tool_position(np.radians([*degrees, 0])), published) < 5e-5


@needs_samples
def test_the_simulated_tool_follows_the_makers_and_the_boxes_enclose_its_meshes():
    theirs, their_data = makers_model()
    ours = mujoco.MjModel.from_xml_string(world_xml([]))
    our_data = mujoco.MjData(ours)
    assert ours.nmesh == 0
    for angles in np.random.default_rng(0).uniform(*theirs.jnt_range.T, (200, 6)):
        for model, data in ((theirs, their_data), (ours, our_data)):
            data.qpos[:] = angles
            mujoco.mj_kinematics(model, data)
        hand = our_data.body(HAND + 1)
        assert math.dist(hand.xpos + hand.xmat.reshape(3, 3) @ TOOL, their_data.site("gripperframe").xpos) < 1e-5
        assert math.dist(tool_position(angles), their_data.site("gripperframe").xpos) < 1e-5

    for body, boxes in zip(MAKERS_BODIES, link_boxes(angles).values(), strict=True):
        points = np.vstack([makers_vertices(theirs, their_data, geom) for geom in makers_parts(theirs, body)])
        outside = [(abs((points - box.frame.origin) @ np.array(box.frame[1:]).T) - box.half).max(1) for box in boxes]
        assert np.min(outside, axis=0).max() < 1e-4, body
