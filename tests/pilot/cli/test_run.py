"""`quackd pilot` as a process, with its server as another."""

import json
import os
import pty
import select
import signal
import subprocess
from contextlib import chdir

import psutil
import pytest

from pilot.cli.main import main
from pilot.cli.target import simulator_for
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.contract.duckfile import bundled_duck
from tests.support.chat import ASSESS, FAILURE, SHUT, SUCCESS, ChatServer, in_turn, move, news
from tests.support.commands import QUACKD, quackd
from tests.support.ducks import duck_text
from tests.support.programs import program
from tests.support.runs import runs_in
from tests.support.system_one import SystemOne, in_order
from tests.support.watching import calls

MOCK = ("--robot", "lerobot:mock")
GRIP_CHECK = ("report_state", "gripper(open=false)", "report_state", "gripper(open=true)", "stop")


def test_the_grip_check_runs_on_the_default_arm_with_no_key_and_says_that_it_is_scripted(tmp_path):
    done = quackd("pilot", "arm-grip-check", "--run-name", "../first try", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "a script stands in for the model" in done.stderr
    (run,) = runs_in(tmp_path / "runs")
    assert run.folder.name.endswith("-arm-grip-check-first-try")
    assert run.totals("outcome", "robot", "steps", "llm_calls", "format") == ("success", "lerobot:mujoco", 5, 1, 1)
    assert run.screen == done.stderr + done.stdout


def test_with_a_right_decider_the_grip_check_takes_two_model_calls_and_no_key_leaks(tmp_path):
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbf# keys\r\nexport QUACKD_LLM_API_KEY="sk-test-0123456789"\r\n')
    children = []

    def model(request):
        children.extend(child.environ() for child in psutil.Process().children(recursive=True))
        return [ASSESS] if len(llm.requests) == 1 else [("declare_success", {"reason": "key sk-test-0123456789"})]

    with ChatServer(model) as llm, SystemOne(in_order(*GRIP_CHECK)) as decider:
        stepper = ("--decision-llm", "local", "--decision-url", decider.url, "--decision-timeout", "30")
        done = quackd("run", "arm-grip-check", *MOCK, *llm.flags, *stepper, "--price", "in=2,out=10", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (run,) = runs_in(tmp_path / "runs")
    assert (len(llm.requests), run.summary["llm_calls"], run.summary["decision"]["taken"]) == (2, 2, 5)
    assert [row["source"] for row in run.rows("verb_start")] == ["decision"] * 5
    assert "   stepper gripper(open=false)" in done.stderr
    assert "gripper(open=true)" not in decider.requests[0]["questions"]["next_verb"]["criteria"], "no verdict yet"
    assert "- gripper(open=false): ok" in news(llm.requests[1])
    assert (news(llm.requests[1]).count("the stepper chose"), run.summary["steps"]) == (1, 5)
    usage = run.summary["usage"]
    assert run.summary["cost_usd"] == pytest.approx((2 * usage["input_tokens"] + 10 * usage["output_tokens"]) / 1e6)
    assert llm.headers[0]["Authorization"] == "Bearer sk-test-0123456789"
    assert "sk-test" not in done.stdout + done.stderr + "".join(file.read_text() for file in run.folder.iterdir())
    assert len(children) >= 2
    assert "sk-test" not in json.dumps(children)


def test_with_plans_a_six_move_wave_takes_two_model_calls_in_each_repeat(tmp_path, home):
    wave = [ASSESS, *(move(shoulder_pan=pan) for pan in (30, -30, 30, -30, 30, 0))]
    with ChatServer(lambda request: wave if len(request["messages"]) == 2 else [SUCCESS]) as llm:
        done = quackd("pilot", "--goal", "Wave.", *MOCK, *llm.flags, "--repeat", 3, "--no-log", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert [run.totals("steps", "llm_calls") for run in runs_in(tmp_path / "runs")] == [(6, 2)] * 3
    assert [row["ok"] for row in calls("move_joints")] == [True] * 18
    assert len(list((home / "journal").glob("*.jsonl"))) == 1, "one server for all three"
    assert done.stdout.endswith("3 of 3 runs succeeded\n")


LONG_MOVE = 'try:\n    move_joints({"shoulder_pan": 80}, duration_s=12)\nfinally:\n    move_joints({"shoulder_pan": 0})'


@pytest.mark.parametrize("reply", [[ASSESS, move(12, shoulder_pan=80), move(shoulder_pan=0)], [program(LONG_MOVE)]])
def test_ctrl_c_in_a_move_stops_the_arm_and_leaves_whole_records(tmp_path, reply):
    with ChatServer(in_turn(reply)) as llm:
        command = [*QUACKD, "pilot", "arm-wave", *llm.flags]
        with subprocess.Popen(
            command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c
        ) as pilot:
            next(line for line in pilot.stderr if "move_joints(positions" in line)
            pilot.send_signal(signal.SIGINT)
            assert "Traceback" not in pilot.stderr.read()
    assert pilot.returncode == 130
    (run,) = runs_in(tmp_path / "runs")
    assert (run.summary["outcome"], run.rows()[-1]["kind"]) == ("aborted", "run_end")
    assert [row["outcome"] for row in run.rows("verb_end")] == ["aborted"]
    assert run.summary["final_state"]["joints"]["shoulder_pan"] < 70
    assert [row["ok"] for row in calls("stop")] == [True]


def hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_a_confirmation_is_put_to_the_person_and_a_yes_typed_ahead_does_not_count(tmp_path):
    (tmp_path / "gated.duck").write_text(duck_text(["gripper"], confirm=["gripper"]))
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    with ChatServer(in_turn([ASSESS, SHUT], [SHUT], [FAILURE])) as llm:
        command = [*QUACKD, "pilot", "gated.duck", *MOCK, *llm.flags]
        with subprocess.Popen(command, cwd=tmp_path, stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL) as pilot:
            for answer in (b"n\n", b"yes\n"):
                shown = b""
                while b"[y/N]" not in shown:
                    assert select.select([ours], [], [], 60)[0], shown
                    shown += os.read(ours, 4096)
                assert b'Allow gripper with {"open": false}' in shown
                os.write(ours, answer)
    os.close(ours)
    os.close(theirs)
    assert pilot.returncode == 1
    assert [row["gate"] for row in runs_in(tmp_path / "runs")[0].rows("verb_end")] == ["confirm", None]


def test_a_server_that_cannot_start_is_bad_usage(tmp_path):
    done = quackd("pilot", "arm-wave", "--robot", "lerobt:mock", cwd=tmp_path)
    assert done.returncode == 2
    assert "did you mean 'lerobot'" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "runs").exists()


def test_hardware_needs_a_named_model_and_can_be_posed_by_hand(tmp_path):
    with VirtualBus(tmp_path / "port", example_calibration()) as bus:
        (tmp_path / "arm.json").write_text(bus.calibration.model_dump_json())
        arm = ("--robot", "lerobot:real", "--address", bus.path, "--calibration", "arm.json")
        unnamed = quackd("pilot", "lerobot-lookout", *arm, cwd=tmp_path)
        posed = quackd("pilot", "lerobot-lookout", *arm, "--llm", "fake", "--by-hand", cwd=tmp_path, input="\n")
    assert (unnamed.returncode, "so name its model" in unnamed.stderr) == (2, True), unnamed.stderr
    assert (posed.returncode, "The arm is limp" in posed.stdout) == (0, True), posed.stderr
    assert "torque on" in runs_in(tmp_path / "runs")[0].summary["reason"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "give a task file"),
        ("arm-wave --goal wave", "not both"),
        ("arm-wav", "did you mean 'arm-wave'"),
        ("--goal wave", "no script for a goal"),
        ("changed/arm-wave.duck", "differs from the bundled one"),
        ("arm-wave --llm antropic", "did you mean 'anthropic'"),
        ("arm-wave --llm anthropic", "needs ANTHROPIC_API_KEY"),
        ("arm-wave --llm local:m", "needs --base-url"),
        ("arm-wave --llm local:m --base-url robot.invalid:8080", "is no address"),
        ("arm-wave --price 3", "in=0.042,out=0"),
        ("arm-wave --robot https://robot.invalid --yes", "--yes cannot be used with a URL"),
        ("arm-wave --robot https://robot.invalid --duckfile=", "--duckfile cannot be used with a URL"),
        ("arm-wave --robot https://robot.invalid", "needs QUACKD_TOKEN"),
        ("arm-wave --ca ca.pem", "https URL"),
    ],
)
def test_a_mistake_is_named_before_anything_connects(tmp_path, monkeypatch, capsys, words, said):
    (tmp_path / "changed").mkdir()
    (tmp_path / "changed/arm-wave.duck").write_text(bundled_duck("arm-wave").text + "\nThen bow.")
    monkeypatch.setattr("sys.argv", ["quackd", "pilot", *words.split()])
    with chdir(tmp_path):
        assert main() == 2
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("named", "chosen"),
    [
        (None, "lerobot:mujoco"),
        ("lerobot:mock", "lerobot:mock"),
        ("lerobot:real", "lerobot:mujoco"),
        ("lerobot", "lerobot:mujoco"),
        ("xlerobot:zmq", "xlerobot:mock"),
        ("my_saved_arm", "my_saved_arm:mock"),
    ],
)
def test_a_task_file_can_choose_only_a_simulator(named, chosen):
    assert simulator_for(named) == chosen
