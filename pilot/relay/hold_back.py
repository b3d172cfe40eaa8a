"""Holding back a motion that the model wrote before it could have read a refusal.

A host runs every call of one reply, even after one is refused. "Move over the pad, then open the gripper" would then
drop the thing wherever the arm is. MCP does not say which reply a call came from, so only the timing tells.
"""

from dataclasses import dataclass

# A host sends a reply's next call within milliseconds. A hosted model needs longer than this to write a new reply.
READ_S = 0.5


@dataclass
class HoldBack:
    """It is given the time, and sees only the host's own calls. A program reads each result itself."""

    read_s: float = READ_S
    _unread: str | None = None
    """The tool whose refusal the model cannot have read yet."""
    _answered_at: float = float("-inf")

    def arrived(self, tool: str, moves: bool, now: float) -> str | None:
        """Why this call must not run."""
        if now - self._answered_at >= self.read_s:
            self._unread = None
        if not (moves and self._unread):
            return None
        return (
            f"{tool} was NOT RUN: {self._unread} was refused or did not finish, and this call came before you could "
            "have read that. Read that result, then send this again if it is still right. "
            "If this repeats, call assess_task first."
        )

    def answered(self, tool: str, went_wrong: bool, now: float) -> None:
        """The wait runs from the last answer of any kind, so a slow read in between does not end it."""
        self._answered_at = now
        if went_wrong:
            self._unread = self._unread or tool
        elif tool == "assess_task":
            # A new verdict starts afresh. Without this way out, a very fast model would be held back for ever.
            self._unread = None
