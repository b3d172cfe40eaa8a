import socket

import pytest
from PIL import Image, ImageColor, ImageSequence

from pilot.cli.record import record
from quackd_mcp.cli.robots import add
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.rendering import gif


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a recording opened a connection"))


def chips(path):
    """Who each frame's caption credits, with repeats dropped."""
    told = []
    with Image.open(path) as film:
        for frame in ImageSequence.Iterator(film):
            seen = frame.convert("RGB").getpixel((55, frame.height - 47))
            who = min(
                gif._CHIPS,
                key=lambda name: sum(
                    (a - b) ** 2 for a, b in zip(ImageColor.getrgb(gif._CHIPS[name]), seen, strict=True)
                ),
            )
            told += [who] * (told[-1:] != [who])
    return told


def test_the_arms_gif_is_the_same_every_time_and_says_who_chose_each_call(tmp_path):
    assert [record("arm-stack", out=tmp_path / f"{name}.gif", speed=20) for name in "ab"] == [0, 0]
    assert (tmp_path / "a.gif").read_bytes() == (tmp_path / "b.gif").read_bytes()
    assert chips(tmp_path / "a.gif") == ["model", "program", "check", "program", "done"]


def test_a_planar_robot_is_filmed_in_motion(tmp_path):
    assert record("find-and-kick", seed=3, speed=20) == 0
    with Image.open(tmp_path / "find-and-kick.gif") as film:
        assert sum(frame.info["duration"] < 100 for frame in ImageSequence.Iterator(film)) >= 3


def test_a_run_that_fails_is_shown_failing(tmp_path):
    (scene := tmp_path / "bare.yaml").write_text("objects: []\n")
    assert record("arm-stack", scene=scene) == 1
    assert chips(tmp_path / "arm-stack.gif")[-1] == "failed"


def test_hardware_and_a_bad_destination_are_refused_before_the_run(tmp_path):
    add("duck", "microduck:real", options=RobotOptions(address=f"unix:{tmp_path}/duck.sock"))
    with pytest.raises(UsageError, match="not a simulator"):
        record("find-and-kick", robot="duck")
    with pytest.raises(UsageError, match="a folder that exists"):
        record("arm-stack", out=tmp_path / "absent" / "a.gif")
    assert not (tmp_path / "runs").exists()
