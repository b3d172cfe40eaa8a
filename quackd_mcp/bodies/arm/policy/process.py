"""The server's side of the pipe to a policy's process."""

import pickle
import re
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from anyio import to_thread

from quackd_mcp.bodies.arm.policy.worker import Actions, PolicyInputs, PolicyObservation
from quackd_mcp.bodies.extras import need
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.text import clip

# No segment is longer, so a later answer could never be used, and every later call would wait behind it.
HUNG_S = 60.0
_ENDED = "its process ended"
_WEIGHTS = (
    ["model.safetensors"],
    ["model.safetensors.index.json"],
    ["adapter_model.safetensors", "adapter_config.json"],
)


def checkpoint_command(given: str) -> list[str]:
    """What starts the policy that `--policy` names."""
    folder = Path(given).expanduser()
    if folder.exists():
        # lerobot-train puts the model one level down in each checkpoint.
        found = next((path for path in (folder, folder / "pretrained_model") if (path / "config.json").is_file()), None)
        if found is None:
            raise UsageError(f"--policy {given}: no config.json is there; give a checkpoint's pretrained_model folder")
        if not any(all((found / name).is_file() for name in names) for names in _WEIGHTS):
            raise UsageError(
                f"--policy {given}: it has no weights. It needs model.safetensors, or for an adapter "
                "adapter_model.safetensors and adapter_config.json"
            )
        given = str(found)
    elif not re.fullmatch(r"\w[\w.-]*/[\w.-]+", given):
        raise UsageError(f"--policy {given}: no such folder, and not a Hugging Face id such as OWNER/NAME")
    need("lerobot", "lerobot", "--policy needs LeRobot and Python 3.12 or later")
    return [sys.executable, "-P", "-m", f"{__package__}.checkpoint", given]


class PolicyProcess:
    """Every wait is on a thread that a cancel abandons. A process that fails is started again by the next call."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None
        self._needs: PolicyInputs | None = None
        self._closed, self._silence = False, _ENDED
        # An abandoned exchange keeps this until it ends, so that its answer is never taken for the next one's.
        self._one_exchange = threading.Lock()

    async def needs(self) -> PolicyInputs:
        """Load the policy, if that is still to do."""
        return await to_thread.run_sync(self._load, abandon_on_cancel=True)

    async def act(self, seen: PolicyObservation) -> Actions:
        return await to_thread.run_sync(self._act, seen, abandon_on_cancel=True)

    def close(self) -> None:
        self._closed = True
        self._end(_ENDED)

    def _end(self, why: str) -> None:
        self._silence = why
        if process := self._process:
            process.kill()

    def _load(self) -> PolicyInputs:
        with self._one_exchange:
            if self._needs is None:
                self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                self._needs = self._exchange(None, "did not load")
            return self._needs

    def _act(self, seen: PolicyObservation) -> Actions:
        with self._one_exchange:
            watchdog = threading.Timer(HUNG_S, self._end, [f"it gave no answer in {HUNG_S:g} s, so it was ended"])
            watchdog.daemon = True
            watchdog.start()
            try:
                return list(self._exchange(seen, "failed"))
            finally:
                watchdog.cancel()

    def _exchange(self, request: PolicyObservation | None, failure: str) -> Any:
        process, reply = self._process, None
        assert process and process.stdin and process.stdout
        if not self._closed:
            with suppress(OSError, EOFError, ValueError, pickle.UnpicklingError):
                if request:
                    pickle.dump(request, process.stdin)
                    process.stdin.flush()
                reply = pickle.load(process.stdout)
        if isinstance(reply, PolicyInputs | list):
            return reply
        why, self._needs, self._silence = reply or self._silence, None, _ENDED
        with suppress(OSError), process:
            process.kill()
        raise QuackdError(f"the policy {failure}: {clip(' '.join(why.split()), 400)}")
