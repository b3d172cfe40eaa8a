"""Whether the jaws hold something, judged from the jaw's reading and its goal. Figures are in the gripper's 0 to 100.

The push is how far the jaw is kept from its goal. A soft thing that gives lowers the push, and so does one that falls
out. They differ in what happens next: a free jaw runs to its goal, and follows each new goal at once.
"""

from math import inf

from quackd_mcp.bodies.arm.control.gripper_memory import GripperMemory, SavedGrip

# The push that holds a thing. It stays under 4.3, where LeRobot's settings set off the gripper's overload alarm.
SQUEEZE = 2.5
# The least push that shows a thing, and the least distance from the empty reading: about 2 mm at the fingertips.
FELT = SQUEEZE / 2
# Bare jaws can meet this far before the calibrated end.
_USUAL_EMPTY = 4.0
# With less push than _LOOSE the grip is tightened. With less than _SLACK (four encoder ticks) the jaw is at its goal.
_LOOSE, _SLACK = 2.0, 0.3
# If the push drops from _FALL_FROM to _SLACK within _FALL_S seconds, the thing has fallen out.
_FALL_FROM, _FALL_S = 0.9, 0.15
# How long a jaw is given to answer a new goal, and how many in a row it must follow to count as free.
_ANSWER_S, _FREE_AFTER = 0.15, 2

_THIN = (
    "it may be only the bare jaws, since this gripper has not been seen to shut on nothing; "
    "the operator can run `quackd arm calibrate-gripper`"
)
_GAVE = "it has given way and can no longer be felt; shut the gripper again to be sure"


class GraspDetector:
    def __init__(self, memory: GripperMemory) -> None:
        self.held = False
        self.target = 0.0
        """How far the jaw was last asked to shut. Tightening never passes it."""
        self._memory = memory
        self._met = False
        """The jaw has met something, and has not been opened or gone limp since."""
        self._position = self._goal = self._now_s = 0.0
        self._pushed_s = self._tightened_s = -inf
        self._followed = 0

    @property
    def shut(self) -> bool:
        """The jaws are too close together for anything to be felt between them."""
        return self._position <= (self._memory.known.empty or 0) + FELT

    @property
    def doubt(self) -> str | None:
        """Why a gripper that counts as holding may be empty."""
        if not self.held:
            return None
        if self._memory.known.empty is None and self._position <= _USUAL_EMPTY:
            return _THIN
        return _GAVE if self._push < _SLACK else None

    @property
    def loose(self) -> bool:
        """Something is held, and the jaw has room to take up what it has given."""
        return self.held and self._push < _LOOSE and self._goal > self.target + _SLACK

    @property
    def settled(self) -> bool:
        return not self.loose and self._now_s - self._tightened_s >= _ANSWER_S

    def observe(self, position: float, goal: float, now_s: float) -> None:
        self._position, self._goal, self._now_s = position, goal, now_s
        fell = self._push < _SLACK and now_s - self._pushed_s < _FALL_S
        self.held = self._met and not self.shut and not fell and (self.held or self._push >= FELT)
        if self._push >= _FALL_FROM:
            self._pushed_s = now_s
        grip = SavedGrip(goal=goal, target=self.target, slack=self._push < _SLACK) if self.held else None
        self._memory.keep_grip(grip)

    def squeeze(self, goal: float) -> float:
        """The jaw has met something on its way to `goal`. Returns the goal at which to stop."""
        if not self.held:
            goal, self._followed = max(goal, self._position - SQUEEZE), 0
        self._met = True
        self.observe(self._position, goal, self._now_s)
        return goal

    def tightened(self) -> float | None:
        """The goal that restores the squeeze, if one is due. Call it only while the jaw is still."""
        since_s = self._now_s - self._tightened_s
        if not self.loose or since_s < _ANSWER_S:
            return None
        self._followed = self._followed + 1 if self._push < FELT and since_s < 2 * _ANSWER_S else 0
        if self._followed >= _FREE_AFTER:
            self.held = False
            return None
        self._tightened_s = self._now_s
        self.observe(self._position, max(self.target, self._position - SQUEEZE), self._now_s)
        return self._goal

    def let_go(self) -> None:
        self._met = self.held = False

    def take_over(self, position: float, goal: float) -> float | None:
        """The goal to keep, if an earlier program left the jaw gripping."""
        saved, push = self._memory.known.grip, position - goal
        self._position, self.target = position, goal
        if saved and abs(saved.goal - goal) <= SQUEEZE and (push >= _SLACK or saved.slack):
            self.held, self.target = True, saved.target
        elif push < SQUEEZE * 0.75:
            return None
        return self.squeeze(max(goal, position - SQUEEZE))

    def learn_empty(self) -> None:
        """After a full shut, keep the lowest reading. One that could be a thin thing is never the first to be kept."""
        empty = self._memory.known.empty
        if self.target <= _SLACK and max(self._position, 0) <= (FELT if empty is None else empty - _SLACK):
            self._memory.keep_empty(self._position)

    @property
    def _push(self) -> float:
        return self._position - self._goal
