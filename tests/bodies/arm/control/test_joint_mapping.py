import pytest

from quackd_mcp.bodies.arm.control.joint_mapping import JointMapping
from quackd_mcp.bodies.arm.models.catalogue import SO101

WIDE = ((-120, 120), (-105, 105), (-90, 90), (-100, 100), (-180, 180), (0, 100))


def test_signs_and_offsets_lead_to_the_model_and_back():
    frame = JointMapping(SO101, WIDE, 130, (1, -1, 1, 1, -1), (0, 4, -5, 0, 10))
    pose = (10, 20, 30, 40, 50, 50)
    assert frame.to_model(pose) == pytest.approx((10, -16, 25, 40, -40, 55))
    assert frame.from_model(frame.to_model(pose)) == pytest.approx(pose)


def test_travel_is_the_servos_limits_cut_to_the_aligned_models():
    frame = JointMapping(SO101, WIDE, 130, (1, -1, 1, 1, -1), (0, 4, -5, 0, 10))
    assert frame.travel == ((-110, 110), (-96, 104), (-90, 90), (-95, 95), (-152.7, 167.2), (0, 100))
