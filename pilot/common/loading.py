"""Starting quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Loading makes objects that last. Collecting among them would slow it, and later hold up a heartbeat."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
