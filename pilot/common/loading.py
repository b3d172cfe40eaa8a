"""A faster start-up."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause garbage collection while loading, then freeze what was loaded, so that no later scan delays a heartbeat."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
