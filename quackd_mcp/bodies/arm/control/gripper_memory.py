"""What is known of one gripper, kept from server to server for a real arm. Only a worker thread touches the file."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor

from pydantic import BaseModel, ConfigDict, Field

from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.store import Store

log = logging.getLogger(__name__)

# Jaws that stop further apart than this have something between them, or a bad calibration.
MOST_EMPTY = 8.0
_LOAD_S = 1.0


class SavedGrip(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    goal: float
    target: float
    """How far the jaw was asked to shut."""
    slack: bool
    """The held thing had given all the way to the goal."""


class SavedGripper(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    empty: float | None = Field(None, ge=0, le=MOST_EMPTY)
    """What it reads when shut on nothing. None until that has been seen."""
    grip: SavedGrip | None = None


class GripperMemory:
    def __init__(self, identity: str | None) -> None:
        """Servos with no identity are simulated: their bare jaws meet at 0, and nothing is saved."""
        self.known = SavedGripper(empty=None if identity else 0)
        self._store = Store(f"gripper-{identity}", SavedGripper) if identity else None
        self._worker = ThreadPoolExecutor(1, "gripper memory")
        self._loaded = False

    def load(self) -> None:
        """Call it once the port is ours, since the server that had the port may have saved something."""
        if self._store and not self._loaded:
            self._loaded = True
            try:
                self.known = self._worker.submit(self._store.read).result(_LOAD_S)
            except (QuackdError, TimeoutError) as error:
                log.warning("arm: the gripper's empty reading is not known: %s", str(error) or "the disk is slow")

    def keep_empty(self, reading: float) -> Future[str | None]:
        """It counts at once. The future gives the reason why it was not saved, or None."""
        self.known.empty = max(0, round(reading, 2))
        return self._worker.submit(self._save, "empty")

    def keep_grip(self, grip: SavedGrip | None) -> None:
        if grip != self.known.grip:
            self.known.grip = grip
            self._worker.submit(self._save, "grip")

    def close(self) -> None:
        """Wait until everything has been saved."""
        self._worker.shutdown()

    def _save(self, field: str) -> str | None:
        try:
            if self._store:
                with self._store.update() as saved:
                    setattr(saved, field, getattr(self.known, field))
        except QuackdError as error:
            log.warning("arm: %s", error)
            return str(error)
        return None
