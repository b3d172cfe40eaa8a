"""`quackd setup`, as a person meets it, with the real driver on a virtual bus."""

import json
import os
import pty
import re
import select
import signal
import subprocess
from functools import partial
from io import StringIO
from types import SimpleNamespace

import pytest

from pilot.cli import setup as command
from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.calibration import load
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.bodies.arm.commands.cli.workbench import Workbench
from quackd_mcp.cli import robots
from quackd_mcp.common.errors import UsageError
from tests.support.commands import QUACKD

CTRL_C = "\x03"
WAITING = re.compile(r"(\[y/N\]|\[red\]|none:|now:|file:) $|press Enter\.\r\n$")


def reply_to(prompt, answers):
    """The answer under a phrase of the prompt; else yes to a question, and Enter to the rest."""
    return next((answer for phrase, answer in answers.items() if phrase in prompt), "y" if "[y/N]" in prompt else "")


def interrupt(process, terminal):
    """Python misses a signal that comes between `input`'s prompt and its read, so press again if nothing happens."""
    while process.poll() is None:
        process.send_signal(signal.SIGINT)
        if select.select([terminal], [], [], 10)[0]:
            return


def rehearse(answers):
    """The exit code, and all that was shown."""
    ours, theirs = pty.openpty()
    # A suite that was started in the background ignores Ctrl-C, and its children would too.
    hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen([*QUACKD, "setup", "--rehearse"], preexec_fn=hear_ctrl_c, **streams)
    shown = unanswered = ""
    with process, os.fdopen(ours, "r+b", buffering=0) as terminal, os.fdopen(theirs, "rb"):
        try:
            while (ready := select.select([terminal], [], [], 0.05)[0]) or process.poll() is None:
                unanswered += (more := terminal.read(4096).decode() if ready else "")
                shown += more
                if WAITING.search(unanswered):
                    answer, unanswered = reply_to(unanswered.strip().splitlines()[-1], answers), ""
                    interrupt(process, terminal) if answer == CTRL_C else terminal.write(f"{answer}\n".encode())
        finally:
            process.kill()
    return process.returncode, shown


def test_a_rehearsal_is_left_and_resumed_and_touches_nothing_of_the_users(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(user := tmp_path / "user"))
    code, first = rehearse({"8 poses": CTRL_C})
    assert code == 130 and "Traceback" not in first
    assert "the empty gripper shuts to" in first and "parked at rest, and limp" in first

    code, second = rehearse({"pick it up": "n", "you use": "Cursor"})
    assert re.findall(r"\] ([\w ]+): done", second) == ["Port", "Calibration", "Rest pose", "Gripper"]
    offsets = re.search(r"shoulder_pan ([-+\d.]+),.* wrist_roll ([-+\d.]+\d)", second.partition("aligned.")[2])
    assert list(map(float, offsets.groups())) == pytest.approx([1.5, 3], abs=0.2), "the virtual arm's zero errors"
    assert code == 1 and "Not done: First pick, Camera." in second
    assert "--robot=arm-01" in (home / "rehearsal/home/host-settings/Cursor.json").read_text()
    assert not robots.STORE.read().by_name and not (user / ".cursor").exists()


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A follower on a virtual bus, and a person who answers from `desk.answers`. A callable answer may act first."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HF_LEROBOT_CALIBRATION", str(tmp_path))
    (folder := tmp_path / "robots" / "so_follower").mkdir(parents=True)
    other = json.loads(example_calibration().model_dump_json())
    other["gripper"]["homing_offset"] += 9
    (folder / "another.json").write_text(json.dumps(other))
    (folder / "mine.json").write_text(example_calibration().model_dump_json())

    def person(prompt):
        print(prompt)
        answer = reply_to(prompt, desk.answers)
        return answer() if callable(answer) else answer

    monkeypatch.setattr("builtins.input", person)
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr(Workbench, "ports", lambda _: dict(desk.ports))
    with VirtualBus(tmp_path / "follower", example_calibration()) as bus:
        answers = {"Start?": "n", "again?": "n"}
        desk = SimpleNamespace(bus=bus, folder=folder, ports={str(bus.path): "CH343"}, answers=answers)
        yield desk


def saved_options():
    return robots.STORE.read().by_name["arm-01"].options


def test_the_follower_is_told_by_unplugging_and_nothing_is_written_to_it_without_a_yes(desk, tmp_path, capsys):
    follower = dict(desk.ports)
    desk.ports = {str(tmp_path / "leader"): "CH343"} | follower
    desk.answers |= {
        "unplugged?": lambda: desk.ports.popitem() and "y",
        "Is it in?": lambda: desk.ports.update(follower) or "y",
    }
    assert command.setup() == 1
    assert (saved_options().address, saved_options().calibration) == (
        str(desk.bus.path),
        str(desk.folder / "mine.json"),
    )
    assert not desk.bus.writes
    shown = capsys.readouterr().out
    assert "leader" not in shown and "Not done: Gripper, Alignment, First pick, Camera, Chat host." in shown


def test_an_arm_with_no_calibration_is_given_lerobots_command_and_then_found(desk, capsys):
    (mine := desk.folder / "mine.json").rename(away := desk.folder / "away")
    desk.answers["has finished"] = lambda: away.rename(mine) and ""
    command.setup()
    assert f"--robot.port={desk.bus.path} --robot.id=arm-01" in capsys.readouterr().out
    assert saved_options().calibration == str(mine)


def test_an_arm_whose_port_the_leader_has_taken_is_found_again_and_keeps_what_was_done(desk, tmp_path, capsys):
    command.setup()
    desk.bus.unplug()
    leader = VirtualBus(desk.bus.path, load(desk.folder / "another.json"))
    desk.bus.path = tmp_path / "elsewhere"
    desk.bus.plug()
    desk.ports = {str(desk.bus.path): "CH343"}
    capsys.readouterr()
    with leader:
        command.setup()
    assert saved_options().address == str(desk.bus.path) and "Rest pose: done" in capsys.readouterr().out


def test_a_problem_in_the_check_holds_back_every_later_step(desk, capsys):
    desk.bus.servos[1][reg.HEAT] = 70
    desk.answers["Start?"] = "y"
    assert command.setup() == 1
    shown = capsys.readouterr().out
    assert "shoulder_lift is hot" in shown and "[4/9]" not in shown and not desk.bus.writes


def test_a_simulators_name_never_comes_to_mean_hardware(desk):
    robots.add("arm-01", "lerobot:mock")
    with pytest.raises(UsageError, match="no real arm"):
        command.setup()


def test_a_pipe_cannot_answer(monkeypatch):
    monkeypatch.setattr("sys.stdin", StringIO("y\n" * 20))
    with pytest.raises(UsageError, match="at a terminal"):
        command.setup(rehearse=True)
