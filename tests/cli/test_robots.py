from pathlib import Path

import pytest

from quackd_mcp.bodies.arm.backends.virtual.bus import example_calibration
from quackd_mcp.bodies.registry import make_body
from quackd_mcp.cli import robots
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.options import RobotOptions

NONE = RobotOptions()


def test_a_saved_robot_keeps_its_options_from_any_folder_and_flags_win(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("arm.json").write_text(example_calibration().model_dump_json())
    options = RobotOptions(address="no-such-port", calibration="arm.json", max_speed=40)
    robots.add("arm-01", "lerobot:real", options=options)
    assert "which is hardware" in capsys.readouterr().out
    setup = robots.resolve("arm-01", RobotOptions(max_speed=20))
    assert (setup.spec, setup.name) == ("lerobot:real", "arm-01")
    assert setup.options == RobotOptions(address="no-such-port", calibration=str(tmp_path / "arm.json"), max_speed=20)
    with pytest.raises(UsageError, match="did you mean 'arm-01'"):
        robots.resolve("arm01", NONE)
    robots.remove("arm-01")
    robots.list_robots()
    assert "No robots are saved" in capsys.readouterr().out


def test_a_simulators_name_never_becomes_hardware_by_surprise():
    robots.add("desk", robot="lerobot:mock")
    robots.add("desk", "lerobot:mock")
    with pytest.raises(UsageError, match="already lerobot:mock"):
        robots.add("desk", "lerobot:real")
    with pytest.raises(UsageError, match="kind of robot"):
        robots.add("lerobot", "lerobot:real")
    with pytest.raises(UsageError, match="this is lerobot:mock"):
        make_body(robots.resolve("desk", RobotOptions(address="no-such-port")))
    assert not make_body(robots.resolve("desk", NONE)).hardware


@pytest.mark.parametrize(
    ("name", "spec", "said"),
    [
        ("../up", "lerobot:mock", "cannot be a name"),
        ("lerobot:mujoco", "lerobot:real", "cannot be a name"),
        ("a", "lerobot", "with its backend"),
        ("a", "lerobot:mok", "did you mean 'mock'"),
    ],
)
def test_a_bad_name_or_spec_saves_nothing(name, spec, said):
    with pytest.raises(UsageError, match=said):
        robots.add(name, spec)
    assert not robots.STORE.read().by_name


def test_saved_cameras_are_kept_and_listed_without_their_passwords(capsys):
    cameras = RobotOptions(camera_url=("rtsp://me:p@ss@cam/1?key=k", "rtsp://cam/user=me&password=x"))
    with robots.STORE.update() as saved:
        saved.by_name["a"] = robots.SavedRobot(spec="lerobot:mock", options=cameras)
    robots.list_robots()
    shown = "a  lerobot:mock --camera-url=rtsp://***@cam/*** --camera-url=rtsp://cam/***\n"
    assert capsys.readouterr().out == shown
    assert robots.resolve("a", NONE).options == cameras
