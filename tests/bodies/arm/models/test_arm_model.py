import math
import os
from pathlib import Path

import mujoco
import numpy as np
import pytest

from quackd_mcp.bodies.arm.backends.sim.mjcf import world_xml
from quackd_mcp.bodies.arm.models.catalogue import MODELS, SO100, SO101
from quackd_mcp.bodies.arm.planning.collision import in_collision
from quackd_mcp.bodies.arm.planning.kinematics import InverseKinematics, pitch_of
from quackd_mcp.bodies.arm.planning.obstacles import CollisionWorld
from tests.support.commands import needs_samples
from tests.support.sim import MAKERS_BODIES, MakersSo100, makers_model, makers_parts, makers_vertices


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
    assert math.dist(SO101.tool_position(np.radians([*degrees, 0])), published) < 5e-5


@needs_samples
def test_the_simulated_tool_follows_the_makers_and_the_boxes_enclose_its_meshes():
    theirs, their_data = makers_model()
    ours = mujoco.MjModel.from_xml_string(world_xml(SO101, []))
    our_data = mujoco.MjData(ours)
    assert ours.nmesh == 0
    for angles in np.random.default_rng(0).uniform(*theirs.jnt_range.T, (200, 6)):
        for model, data in ((theirs, their_data), (ours, our_data)):
            data.qpos[:] = angles
            mujoco.mj_kinematics(model, data)
        hand = our_data.body("gripper")
        assert math.dist(hand.xpos + hand.xmat.reshape(3, 3) @ SO101.tool, their_data.site("gripperframe").xpos) < 1e-5
        assert math.dist(SO101.tool_position(angles), their_data.site("gripperframe").xpos) < 1e-5

    for body, boxes in zip(MAKERS_BODIES, boxes_by_link(SO101, angles), strict=True):
        points = np.vstack([makers_vertices(theirs, their_data, geom) for geom in makers_parts(theirs, body)])
        assert furthest_outside(points, boxes) < 1e-4, body


def boxes_by_link(model, angles):
    placed = zip(model.links, model.link_frames(angles), strict=True)
    return [model.base, *([box.seen_from(frame) for box in link.boxes] for link, frame in placed)]


def furthest_outside(points, boxes):
    outside = [(abs((points - box.frame.origin) @ np.array(box.frame[1:]).T) - box.half).max(1) for box in boxes]
    return np.min(outside, axis=0).max()


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_mujoco_and_the_plain_reader_agree_on_the_file_and_the_solver_inverts_it(model):
    ours = mujoco.MjModel.from_xml_string(model.mjcf)
    data = mujoco.MjData(ours)
    for angles in np.random.default_rng(0).uniform(*ours.jnt_range.T, (100, 6)):
        data.qpos[:] = angles
        mujoco.mj_kinematics(ours, data)
        place = model.tool_position(angles)
        assert math.dist(place, data.site("tool").xpos) < 1e-9
        solver = InverseKinematics(model, np.radians(model.travel), *angles[4:], model.tool)
        found = [each for back in (False, True) for each in solver.solutions(place, [pitch_of(angles)], back)]
        assert min(math.dist(each, angles) for each in found) < 1e-5
    for pose in (model.folded[:5], model.home_deg):
        assert not in_collision(np.radians([*pose, 0]), CollisionWorld(model))


# Measured on the maker's URDF with `MakersSo100.tool`.
@pytest.mark.parametrize(
    ("degrees", "measured"),
    [
        ((0, 0, 0, 0, 0), (0.39283, 0.0, 0.22887)),
        ((0, 30, 0, 0, 0), (0.40444, 0.0, 0.05245)),
        ((0, 0, 0, 90, 0), (0.22444, 0.0, 0.07627)),
        ((20, -30, 40, 50, 60), (0.23303, -0.07796, 0.07121)),
        ((-100, -95, 85, -105, -170), (0.04216, -0.02675, 0.3078)),
    ],
)
def test_the_so100s_tool_is_where_it_was_measured_on_the_makers_model(degrees, measured):
    assert math.dist(SO100.tool_position(np.radians([*degrees, 0])), measured) < 5e-5


@pytest.mark.skipif("SO_ARM100" not in os.environ, reason="set SO_ARM100 to a clone of TheRobotStudio/SO-ARM100")
def test_the_so100_follows_the_makers_urdf_and_its_boxes_enclose_the_meshes():
    theirs = MakersSo100(Path(os.environ["SO_ARM100"]))
    ranges = np.radians([*SO100.travel[:5], (SO100.jaw_shut_deg, SO100.jaw_shut_deg + SO100.jaw_span_deg)])
    for angles in np.random.default_rng(0).uniform(*ranges.T, (1000, 6)):
        assert math.dist(SO100.tool_position(angles), theirs.tool(angles)) < 1e-5
        assert all(
            low <= angle <= high for angle, (low, high) in zip(theirs.data.qpos, theirs.model.jnt_range, strict=True)
        )
    for body, boxes in enumerate(boxes_by_link(SO100, angles), 1):
        assert furthest_outside(theirs.vertices(body), boxes) < 1e-4, body
