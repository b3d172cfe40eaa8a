import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from quackd_mcp.bodies.arm.backends.real.calibration import load, locate
from quackd_mcp.bodies.arm.backends.virtual.bus import example_calibration
from quackd_mcp.bodies.arm.models.joints import JOINTS
from quackd_mcp.common.errors import UsageError

TEXT = example_calibration().model_dump_json(indent=4)


@pytest.fixture(autouse=True)
def no_lerobot_settings(monkeypatch, tmp_path):
    for name in ("HF_LEROBOT_CALIBRATION", "HF_LEROBOT_HOME", "HF_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def save(path, text=TEXT):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def changed(joint, key, value):
    data = json.loads(TEXT)
    data[joint][key] = value
    return json.dumps(data)


@pytest.mark.parametrize("folder", ["so_follower", "so101_follower"])
@pytest.mark.parametrize(
    ("variable", "below"),
    [
        ("XDG_CACHE_HOME", "huggingface/lerobot/calibration"),
        ("HF_HOME", "lerobot/calibration"),
        ("HF_LEROBOT_HOME", "calibration"),
        ("HF_LEROBOT_CALIBRATION", ""),
    ],
)
def test_an_id_is_found_where_lerobot_keeps_it(tmp_path, monkeypatch, folder, variable, below):
    monkeypatch.setenv(variable, str(tmp_path / "mes données"))
    path = save(tmp_path / "mes données" / below / "robots" / folder / "arm.v2.json")
    assert locate("arm.v2") == locate(None) == locate(str(path)) == path


def test_among_several_none_is_guessed_and_the_newer_folder_wins(tmp_path):
    robots = tmp_path / "huggingface/lerobot/calibration/robots"
    with pytest.raises(UsageError, match="lerobot-calibrate"):
        locate("left")
    for name in ("so101_follower/left", "so_follower/left", "so_follower/right"):
        save(robots / f"{name}.json")
    assert locate("left").parent.name == "so_follower"
    with pytest.raises(UsageError, match="one of left, right"):
        locate(None)
    with pytest.raises(UsageError, match="did you mean 'left'"):
        locate("lefft")
    for odd in ("~nobody-here/left.json", "x" * 300):
        with pytest.raises(UsageError, match="calibration"):
            locate(odd)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert load(save(tmp_path / "a.json", "\ufeff" + TEXT.replace("\n", "\r\n"))) == example_calibration()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (json.dumps({"homing_offset": [0] * 6, "motor_names": JOINTS}), "old list format.*lerobot-calibrate"),
        (changed("elbow_flex", "homing_offset", 2073), "elbow_flex.homing_offset.*2047.*2073"),
        (changed("gripper", "range_max", 2030), "gripper.*never swept"),
        (changed("gripper", "range_max", 2500.5), "gripper.range_max"),
        (changed("gripper", "id", 1), "gripper.id: 1 is also shoulder_pan's"),
        (TEXT.replace("wrist_roll", "wrist_rol"), "did you mean 'wrist_roll'"),
        (TEXT.replace('"id": 2,', '"id": 2, "id": 7,'), "'id' is given twice"),
        (TEXT[:200], "not valid JSON.*line"),
        ("[" * 50_000, "not valid JSON"),
        (" " * 70_000, "limit of 64 KiB"),
    ],
    ids=lambda value: value[:20].strip(),
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, said):
    with pytest.raises(UsageError, match=said):
        load(save(tmp_path / "a.json", text))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(JOINTS),
    st.sampled_from(["id", "drive_mode", "homing_offset", "range_min", "range_max"]),
    st.integers(-5000, 5000) | st.floats() | st.text(max_size=3) | st.none() | st.lists(st.integers(), max_size=2),
)
def test_any_file_that_loads_converts_ticks_both_ways(tmp_path, joint, key, value):
    with suppress(UsageError):
        calibration, index = load(save(tmp_path / "a.json", changed(joint, key, value))), JOINTS.index(joint)
        assert all(calibration.ticks(index, calibration.value(index, ticks)) == ticks for ticks in (0, 1777, 4095))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, len(TEXT)), st.integers(0, 40), st.binary(max_size=8) | st.sampled_from([b"9" * 5000, b"[]"]))
def test_damaged_bytes_load_or_are_refused_by_the_files_name(tmp_path, at, cut, inserted):
    (path := tmp_path / "a.json").write_bytes(TEXT.encode()[:at] + inserted + TEXT.encode()[at + cut :])
    try:
        assert all(low < high for low, high in load(path).limits)
    except UsageError as error:
        assert "a.json" in str(error)
