import math
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quackd_mcp.bodies.arm.control.trajectory import RISE_S, PathSection, Trajectory, furthest

TICK_S = 0.016
poses = st.lists(st.tuples(st.floats(-40, 40), st.floats(-25, 25)), min_size=1, max_size=6)


def velocities(trajectory):
    samples = [trajectory.at(tick * TICK_S) for tick in range(-1, math.ceil(trajectory.duration_s / TICK_S) + 2)]
    return [tuple((b - a) / TICK_S for a, b in zip(*pair, strict=True)) for pair in pairwise(samples)]


@settings(max_examples=60)
@given(poses, st.floats(0, 6), st.floats(20, 90), st.sampled_from([0, 1, 5]))
def test_no_path_or_duration_makes_a_joint_pass_the_top_speed_or_acceleration(poses, duration_s, speed, blend_deg):
    trajectory = Trajectory([PathSection(poses, speed, duration_s)], blend_deg)
    quickest_s = Trajectory([PathSection(poses, speed)], blend_deg).duration_s
    assert trajectory.duration_s == pytest.approx(max(duration_s, quickest_s), rel=2e-3)
    assert trajectory.at(0) == pytest.approx(poses[0], abs=1e-5) and trajectory.at(1e3) == poses[-1]
    moving = velocities(trajectory)
    assert max(abs(each) for velocity in moving for each in velocity) <= speed + 1e-3
    # A bend is a series of small turns, and a tick can hold one more of them than the next.
    assert max(furthest(*pair) for pair in pairwise(moving)) / TICK_S <= 1.15 * speed / RISE_S


def test_a_ramp_starts_and_ends_gently():
    ramp = Trajectory([PathSection([(0,), (90,)], 90)])
    assert ramp.duration_s == pytest.approx(1.2)
    assert [ramp.at(time_s)[0] for time_s in (0.1, 0.6, 1.1)] == pytest.approx([2.25, 45, 87.75])


@pytest.mark.parametrize("points", [1, 30])
def test_a_corner_is_cut_by_the_blend_and_passed_without_stopping_however_finely_its_legs_are_given(points):
    along = [30 * step / points for step in range(points + 1)]
    trajectory = Trajectory([PathSection([*((x, 0) for x in along), *((30, y) for y in along)], 45)], 2)
    assert min(math.dist(pose, (30, 0)) for pose in trajectory.poses) == pytest.approx(2, abs=0.01)
    assert min(math.hypot(*velocity) for velocity in velocities(trajectory)[20:-20]) > 20


def test_a_reversal_goes_all_the_way_and_each_section_keeps_its_own_time():
    corners, seconds = [(0, 0), (30, 0), (0, 0), (0, 10), (0, 40)], [1, 2, 0.5, 3]
    trajectory = Trajectory([PathSection(leg, 90, each) for leg, each in zip(pairwise(corners), seconds, strict=True)])
    assert trajectory.ends_s == pytest.approx([1, 3, 3.5, 6.5])
    assert trajectory.at(1) == pytest.approx((30, 0))
