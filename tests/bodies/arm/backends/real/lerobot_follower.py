"""LeRobot's own SO-101 driver as a line-by-line service, to be run by a Python that has LeRobot 0.7.

Each line in is an action, or {} for none. Each line out is an observation taken before it.
"""

import json
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path

if not find_spec("torch"):
    # The follower needs torch only for a type alias.
    sys.modules["torch"] = module_from_spec(ModuleSpec("torch", None))
    sys.modules["torch"].Tensor = type("Tensor", (), {})

from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

file = Path(sys.argv[2])
robot = SO101Follower(SO101FollowerConfig(port=sys.argv[1], id=file.stem, calibration_dir=file.parent))
robot.connect(calibrate=False)
assert robot.is_calibrated
for line in sys.stdin:
    seen = robot.get_observation()
    if action := json.loads(line):
        robot.send_action(action)
        # The goals have landed once a later read is answered.
        robot.get_observation()
    print(json.dumps(seen), flush=True)
robot.disconnect()
