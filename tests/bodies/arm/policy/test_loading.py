"""The checks on a checkpoint, with no torch. test_checkpoint.py repeats the main ones with LeRobot's own classes."""

from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace as Bag

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quackd_mcp.bodies.arm.backends.real.calibration import Calibration
from quackd_mcp.bodies.arm.backends.real.servos import RealServos
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.models.joints import JOINTS
from quackd_mcp.bodies.arm.policy.features import joint_statistics, trained_cameras
from quackd_mcp.bodies.arm.policy.units import UnitConversion, Units, settle_units, stated_units
from quackd_mcp.bodies.arm.policy.weights import watch_loads
from quackd_mcp.cli.robots import anchored
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.options import RobotOptions


class Module:
    """The part of torch.nn.Module that loading uses. Its head and its embedding are tied."""

    def state_dict(self):
        addresses = {"layer": 1, "embedding": 2, "head": 2}
        return {name: Bag(data_ptr=lambda at=at: at, numel=lambda: 4) for name, at in addresses.items()}

    def named_modules(self):
        return [("", self)]

    def load_state_dict(self, names):
        if "misshapen" in names:
            raise RuntimeError("size mismatch")
        own = self.state_dict().keys()
        return Bag(missing_keys=own - names, unexpected_keys=names - own)


def load(*shards):
    model = Module()
    with watch_loads(Module) as loads, suppress(RuntimeError):
        Module().load_state_dict({"layer", "head", "a backbone that is loaded while the model is built"})
        for shard in shards:
            model.load_state_dict(shard)
    loads.check(model)


@pytest.mark.parametrize(
    ("shards", "said"),
    [
        ([], "none of its weights"),
        ([{"other"}], "none of its weights"),
        ([{"head"}], "lack 1 of 3 tensors, such as layer"),
        ([{"layer", "head", "lora"}], "no place for, such as lora"),
        ([{"misshapen"}], "size mismatch"),
    ],
)
def test_weights_must_load_whole_whatever_the_loader_swallows(shards, said):
    load({"layer"}, {"head"})
    with pytest.raises(QuackdError, match=said):
        load(*shards)


def cameras(declared, renames, recorded):
    key = "observation.images.{}".format
    config = Bag(image_features={key(name): Bag(shape=(3, 48, 64)) for name in declared.split()})
    steps = [
        Bag(rename_map={key(old): key(new) for old, new in renames.items()}),
        Bag(norm_map={}, stats={key(name): {} for name in recorded.split()}),
    ]
    return {name: size for name, (_, size) in trained_cameras(config, steps).items()}


@pytest.mark.parametrize(
    ("declared", "renames", "recorded", "needed"),
    [
        ("one wrist", {"top": "one"}, "one wrist", "top wrist"),
        ("one wrist three", {"top": "one"}, "top wrist", "top wrist"),
        ("one two three", {}, "one two", "one two"),
        ("one two", {"top": "one", "absent": "two", "spare": "nine"}, "one nine", "top"),
        ("one two", {"one": "two"}, "one", "one"),
        ("one two empty_camera_0", {"top": "one"}, "", "top two"),
    ],
)
def test_every_camera_that_a_policy_was_trained_with_is_required_and_no_other(declared, renames, recorded, needed):
    assert cameras(declared, renames, recorded) == dict.fromkeys(needed.split())


def test_frames_take_the_training_datas_size_and_two_cameras_cannot_share_a_name():
    assert cameras("top", {}, "top") == {"top": (64, 48)}
    with pytest.raises(QuackdError, match="both be named wrist"):
        cameras("left.wrist right.wrist", {}, "")


def test_a_feature_that_is_scaled_needs_its_statistics():
    step = Bag(features={"action": Bag(type="ACTION")}, norm_map={}, stats={"so100.buffer.action": {"mean": [1]}})
    assert joint_statistics([step], "action") == {}
    step.norm_map = {"ACTION": "MEAN_STD"}
    with pytest.raises(QuackdError, match="no statistics to scale action"):
        joint_statistics([step], "action")


def reaching(*extents):
    return {"min": [-extent for extent in extents] + [0], "max": [1] * 5 + [100], "std": [500] * 6, "count": [9000]}


INSIDE = reaching(60, 99, 99, 70, 50)


@pytest.mark.parametrize(
    ("state", "action", "units"),
    [
        (reaching(60, 103.4, 96, 70, 50), {}, "degrees"),
        (reaching(60, 100, 100, 70, 170), {}, "degrees"),
        (INSIDE, reaching(60, 100, 100, 70, 50), "normalized"),
        (INSIDE, reaching(60, 100, 99, 70, 50), None),
        (INSIDE, reaching(60, 120, 99, 70, 50), None),
        ({"mean": [0] * 6, "std": [90] * 6}, {}, None),
        ({}, {}, None),
    ],
)
def test_units_are_proven_or_stated_and_never_guessed(state, action, units):
    for stated in (None, *Units):
        if (units or stated) and stated in (None, units or stated):
            assert settle_units(state, action, stated) == (units or stated)
        else:
            with pytest.raises(QuackdError, match=f"shows {units}" if units else "does not show its units"):
                settle_units(state, action, stated)


def test_other_units_are_refused_whatever_is_stated():
    for state, said in ((reaching(60, 190, 170, 70, 50), "old calibration"), (reaching(1, 1.7, 1.6, 1, 3), "radians")):
        with pytest.raises(QuackdError, match=said):
            settle_units(state, {}, Units.DEGREES)
    assert stated_units("units=Degrees") is Units.DEGREES
    with pytest.raises(UsageError, match="units=normalized"):
        stated_units("unit=percent")


def test_a_saved_policy_keeps_its_units_when_its_path_becomes_absolute():
    assert anchored(RobotOptions(policy=".?units=degrees")).policy == f"{Path.cwd()}?units=degrees"
    assert anchored(RobotOptions(policy="owner/name?units=degrees")).policy == "owner/name?units=degrees"


@settings(max_examples=50, derandomize=True)
@given(st.integers(600, 1500), st.integers(2500, 3400), st.integers(0, 1), st.integers(0, 4095))
def test_conversion_agrees_with_lerobots_arithmetic_on_ticks(low, high, drive_mode, ticks):
    motor = {"drive_mode": drive_mode, "homing_offset": 0, "range_min": low, "range_max": high}
    calibration = Calibration.model_validate({name: motor | {"id": id} for id, name in enumerate(JOINTS, 1)})
    conversion = UnitConversion(Units.NORMALIZED, RealServos(SO101, "never opened", calibration))
    bounded = min(high, max(low, ticks))
    expected = ((bounded - low) / (high - low) * 200 - 100) * (-1 if drive_mode else 1)
    seen = conversion.to_policy((calibration.value(0, ticks),) * 5 + (30,))
    assert seen == pytest.approx((expected,) * 5 + (30,), abs=1e-6)
    assert calibration.ticks(0, conversion.to_arm(seen)[0]) == bounded
