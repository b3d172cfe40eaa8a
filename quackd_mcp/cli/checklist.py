"""Taking a person through steps at a terminal. What is done is read from what is saved, so they may leave."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from quackd_mcp.cli.terminal import agrees, say
from quackd_mcp.common.errors import QuackdError, leaves


class Declined(QuackdError):
    """The person chose not to do a step now."""


@dataclass(frozen=True)
class ChecklistStep:
    title: str
    done: Callable[[], str | None]
    """What shows that it is done, or None."""
    do: Callable[[], None]
    required: bool = False
    """No later step can be done without it."""
    needs: tuple[str, ...] = ()
    """The titles of other steps that must be done first."""


def confirm(question: str) -> None:
    if not agrees(question):
        raise Declined


def work_through(steps: Sequence[ChecklistStep]) -> list[str]:
    """Do each step that is not done, and return the titles of those that are left."""
    left: list[str] = []
    for number, step in enumerate(steps, 1):
        heading = f"\n[{number}/{len(steps)}] {step.title}"
        if evidence := step.done():
            say(f"{heading}: done, {evidence}")
        elif missing := [title for title in step.needs if title in left]:
            say(f"{heading}: skipped, because it comes after {' and '.join(missing)}")
            left.append(step.title)
        else:
            say(heading)
            if _attempt(step):
                continue
            if step.required:
                return [*left, *(each.title for each in steps[number - 1 :])]
            left.append(step.title)
    return left


def _attempt(step: ChecklistStep) -> bool:
    while True:
        try:
            step.do()
        except Declined:
            say("Skipped.")
            return False
        except (QuackdError, OSError, ExceptionGroup) as raised:
            if not isinstance(error := leaves(raised)[0], QuackdError | OSError):
                raise
            say(f"That did not work: {error}")
            if not agrees("Try this step again?"):
                return False
        else:
            return True
