"""The policy's side of the pipe. It has a process of its own, so that torch never holds the server's interpreter.

It sends its `Needs` once it has loaded, then answers each `Seen` with a list of actions. A str is an error.
"""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from quackd_mcp.common.errors import QuackdError

if TYPE_CHECKING:
    from PIL.Image import Image

    from quackd_mcp.bodies.arm.policy.units import Statistics

Actions = list[tuple[float, ...]]


@dataclass(frozen=True)
class PolicyInputs:
    cameras: Mapping[str, tuple[int, int] | None]
    """The names that it was trained with, and each one's width and height where they are known."""
    state: "Statistics"
    action: "Statistics"


@dataclass(frozen=True)
class PolicyObservation:
    task: str
    position: tuple[float, ...]
    images: Mapping[str, "Image"]
    first: bool
    """Whether a segment starts here, so that nothing is carried over."""


class PolicyModel(Protocol):
    needs: PolicyInputs

    def act(self, seen: PolicyObservation) -> Actions: ...


def serve(load: Callable[[], PolicyModel]) -> None:
    """Answer until the server closes the pipe."""
    # Ctrl-C is the server's to handle, and whatever a library prints must stay out of the pipe.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    try:
        model = load()
        replies.write(pickle.dumps(model.needs))
        while True:
            replies.write(pickle.dumps(model.act(pickle.load(sys.stdin.buffer))))
    except (EOFError, BrokenPipeError):
        pass
    except QuackdError as error:
        replies.write(pickle.dumps(str(error)))
    except Exception as error:
        replies.write(pickle.dumps(f"{type(error).__name__}: {error}"))
