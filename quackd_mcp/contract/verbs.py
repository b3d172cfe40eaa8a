"""The names and classes of tools."""

from collections.abc import Collection
from enum import StrEnum

from quackd_mcp.common.errors import near_miss
from quackd_mcp.common.text import clip


class VerbClass(StrEnum):
    BRAKE = "brake"
    READ = "read"
    INTENT = "intent"
    CONFIRM = "confirm"
    DANGEROUS = "dangerous"


ASK_PERSON = "ask_person"
MAX_ANSWER_CHARS = 1000
"""The longest answer that a person can give to `ask_person`."""
TASK_TOOL_NAMES = ("start_task", "assess_task", "declare_success", "declare_failure", "remember", ASK_PERSON)
GRIP, ARM_MOTION = "gripper", "move_joints"
"""Effects, each named after the verb that has it in its plainest form. Gating that verb gates the effect."""
ALIASES = {"get_frame": "observe", "walk_to": "go_to", "walk": "move"}


def canonical(verb: str) -> str:
    return ALIASES.get(verb, verb)


def unknown_tool(name: str, known: Collection[str]) -> str:
    return f"There is no tool '{clip(name, 64)}' here; {near_miss(name, known)}."
