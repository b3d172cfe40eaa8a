"""Whether a call to another server's tool may run. The user's rules decide first, then triage, then the person."""

import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from pilot.common.calls import ToolCall
from pilot.runtime import elicitation
from quackd_mcp.common.errors import UsageError, near_miss

Ruling = Literal["denied", "never", "allowed", "always", "nobody", "triaged", "yes", "no"]
Ask = Callable[[str], Awaitable[str]]

GRANTS: tuple[Ruling, ...] = ("allowed", "always", "triaged", "yes")
REFUSALS: dict[Ruling, str] = {
    "denied": "The user's rules deny this tool.",
    "never": "The person said never to this tool.",
    "nobody": "Nobody is at the terminal to agree, and no --allow-tool rule covers this tool.",
    "no": "The person said no to this call.",
}
_ANSWERS: dict[str, Ruling] = {"y": "yes", "yes": "yes", "always": "always", "never": "never"}


def safe_name(name: str, keep: str = "") -> str:
    """Replace each character that some provider refuses in a tool's name, except those in `keep`."""
    return re.sub(rf"[^A-Za-z0-9_{re.escape(keep)}-]|^(?=[0-9-])", "_", name)


def _pattern(rule: str) -> str:
    """A rule may spell a server or a tool as its own file does, such as `my.notes`."""
    return safe_name(rule.removeprefix("mcp__"), keep="*?[]!")


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Hosts write the same rules with `mcp__` in front, and a server's bare name for all of its tools."""
    return any(fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}__*") for pattern in map(_pattern, patterns))


@dataclass
class Permission:
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    ask: Ask | None = field(default_factory=lambda: elicitation.answers if elicitation.at_the_terminal() else None)
    _remembered: dict[str, Ruling] = field(default_factory=dict)

    def denies(self, name: str) -> bool:
        return matches(name, self.deny)

    def check_rules(self, tools: Collection[str], unavailable: Collection[str]) -> list[str]:
        """Return a notice for each rule that matches no tool. A misspelt deny rule is unsafe, so it raises."""
        notices = []
        for rule in (*self.deny, *self.allow):
            if any(matches(name, [rule]) for name in tools) or _pattern(rule).split("__")[0] in unavailable:
                continue
            if rule in self.deny and "*" not in rule:
                raise UsageError(f"the deny rule '{rule}' matches no tool; {near_miss(rule, tools)}")
            notices.append(f"the rule '{rule}' matches no tool; tools are named SERVER__TOOL")
        return notices

    async def decide(self, call: ToolCall, only_reads: Callable[[], Awaitable[bool]]) -> Ruling:
        """Rule on a call. `only_reads` is consulted only when the person would otherwise be asked."""
        if self.denies(call.name):
            return "denied"
        if call.name in self._remembered:
            return self._remembered[call.name]
        if matches(call.name, self.allow):
            return "allowed"
        if self.ask is None:
            return "nobody"
        if await only_reads():
            return "triaged"
        ruling = _ANSWERS.get(await self.ask(f"Let the model call {call}? [y/N/always/never]"), "no")
        if ruling in ("always", "never"):
            self._remembered[call.name] = ruling
        return ruling
