"""A policy's process with no LeRobot behind it. Its task is its script, and its arguments name its cameras."""

import json
import os
import sys
import threading
from pathlib import Path

from quackd_mcp.bodies.arm.policy.worker import PolicyInputs, serve


class Scripted:
    def __init__(self):
        print("libraries print while they load")
        self.needs = PolicyInputs(dict.fromkeys(sys.argv[1:], (32, 24)), state={}, action={})

    def act(self, seen):
        assert {name: image.size for name, image in seen.images.items()} == self.needs.cameras
        if seen.task == "hang":
            Path(os.environ["QUACKD_HOME"], "thinking").touch()
            threading.Event().wait()
        if seen.task == "die":
            os._exit(1)
        script = json.loads(seen.task)
        chunk = script if seen.first else script.pop("then", script)
        changes = {int(joint): value for joint, value in chunk.items() if joint != "then"}
        return [tuple(changes.get(joint, round(value)) for joint, value in enumerate(seen.position))] * 10


serve(Scripted)
