"""LeRobot as the judge of our degrees. Set LEROBOT_PYTHON to a Python that has it, if this one does not."""

import json
import os
import random
import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.calibration import load
from quackd_mcp.bodies.arm.backends.real.servos import RealServos
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus
from quackd_mcp.bodies.arm.control.servos import ServoFault
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.models.joints import JOINTS
from tests.support.commands import SAMPLES, needs_samples

PYTHON = os.environ.get("LEROBOT_PYTHON") or (find_spec("lerobot") and sys.executable)
KEYS = [f"{name}.pos" for name in JOINTS]

pytestmark = [needs_samples, pytest.mark.skipif(not PYTHON, reason="LeRobot is not installed")]


def put(bus, ticks):
    for servo, position in zip(bus.servos, ticks, strict=True):
        servo.pinned[reg.POSITION] = position


@pytest.mark.parametrize(("name", "drive_mode"), [("arm-a", 0), ("arm-b", 0), ("arm-a", 1)])
def test_lerobots_degrees_and_ours_agree_within_a_tick_both_ways(tmp_path, name, drive_mode):
    file = tmp_path / "arm.json"
    text = (SAMPLES / "calibrations" / f"{name}.json").read_text()
    file.write_text(text.replace('"drive_mode": 0', f'"drive_mode": {drive_mode}'))
    calibration, chance = load(file), random.Random(1)
    cases = [
        (
            [chance.randint(motor.range_min, motor.range_max) for motor in calibration.motors],
            [chance.uniform(*ends) for ends in calibration.limits],
        )
        for _ in range(200)
    ]
    with (
        VirtualBus(tmp_path / "port", calibration) as bus,
        closing(RealServos(SO101, str(bus.path), calibration)) as ours,
    ):
        command = [PYTHON, "-P", Path(__file__).with_name("lerobot_follower.py"), bus.path, file]
        theirs = []
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as lerobot:
            for ticks, target in cases:
                put(bus, ticks)
                print(json.dumps(dict(zip(KEYS, target, strict=True))), file=lerobot.stdin, flush=True)
                seen = json.loads(lerobot.stdout.readline())
                theirs.append(([seen[key] for key in KEYS], [servo[reg.GOAL] for servo in bus.servos]))
            with pytest.raises(ServoFault, match="in use"):
                ours.open()
        ours.open()
        for (ticks, target), (position, goals) in zip(cases, theirs, strict=True):
            put(bus, ticks)
            ours.write(target, (90,) * 6)
            assert ours.read(0).position == pytest.approx(position, abs=1e-9)
            assert [servo[reg.GOAL] for servo in bus.servos] == pytest.approx(goals, abs=1)
