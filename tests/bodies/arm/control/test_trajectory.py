from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quackd_mcp.bodies.arm.control.trajectory import Trajectory

poses = st.lists(st.tuples(st.floats(-160, 160), st.floats(-100, 100)), min_size=1, max_size=5)


@settings(max_examples=60)
@given(poses, st.floats(0, 12), st.floats(1, 90))
def test_no_path_or_duration_makes_a_joint_pass_the_top_speed(poses, duration_s, speed):
    ramp = Trajectory(poses, duration_s, speed)
    step_s = ramp.duration_s / 100
    samples = [ramp.at(step * step_s) for step in range(102)]
    assert ramp.duration_s >= duration_s
    assert samples[0] == pytest.approx(poses[0], abs=1e-6) and samples[-1] == poses[-1]
    for before, after in pairwise(samples):
        assert max(abs(a - b) for a, b in zip(before, after, strict=True)) <= speed * step_s + 1e-6


def test_a_ramp_starts_and_ends_gently():
    ramp = Trajectory([(0,), (90,)], 0, 90)
    assert ramp.duration_s == pytest.approx(1.2)
    assert [ramp.at(time_s)[0] for time_s in (0.1, 0.6, 1.1)] == pytest.approx([2.25, 45, 87.75])
