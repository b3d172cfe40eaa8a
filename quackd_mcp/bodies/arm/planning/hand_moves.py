"""The short moves that picking, placing and pushing share: up, aside, and the way in from above."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import GRIPPER, HAND, Angles
from quackd_mcp.bodies.arm.planning.obstacles import Collision
from quackd_mcp.bodies.arm.planning.planner import Path, Planner
from quackd_mcp.common.geometry import Box

_HIGHER_M = (0, 0.025, 0.06)
_EASING_RAD_PER_M = 3.5


@dataclass(frozen=True)
class GraspPlan:
    approach: Path
    descent: Path
    ascent: Path
    """After a place it begins with the jaw's opening."""
    thing: Box
    """In the frame of the hand after a pick, and in the base frame after a place."""
    dropped: bool = False
    """Whether it is let go above where it will rest, which is then known only roughly."""


def hand_boxes(model: ArmModel, pose: Angles) -> list[Box]:
    """The hand and the jaw, in the base frame."""
    return model.boxes(pose)[-sum(len(link.boxes) for link in model.links[HAND:]) :]


def with_jaw(path: Iterable[Angles], jaw: float) -> Path:
    return [(*pose[:GRIPPER], jaw) for pose in path]


def rise(planner: Planner, pose: Angles, by_m: float, eased: bool = False) -> Path | None:
    """Straight up. If `eased`, the hand tips outwards as it goes, which is quicker because the wrist turns less."""
    return planner.straight_by(pose, (0, 0, by_m), -_EASING_RAD_PER_M * by_m * eased)


def sideways(planner: Planner, pose: Angles, by_m: float, up_m: float = 0) -> Path | None:
    """In the direction that the jaw opens, as seen from above."""
    x, y, _ = planner.model.hand_frame(pose).direction((0, 0, by_m))
    return planner.straight_by(pose, (x, y, up_m))


def way_in(planner: Planner, start: Angles, end: Angles, least_m: float) -> tuple[Path, Path] | Collision | None:
    """A clear approach, and a straight descent of at least `least_m` to `end`. None if it is out of reach.

    The descent is slow, so it may pass close to things, and it is kept as short as a direct approach allows.
    """
    descents: list[Path] = []
    failure = None
    for more_m in _HIGHER_M:
        for line in filter(None, (rise(planner, end, least_m + more_m, eased) for eased in (not more_m, False))):
            if not (failure := planner.close.collision(line[::-1])):
                break
        else:
            break
        if not planner.collision([start, line[-1]]):
            return [start, line[-1]], line[::-1]
        descents.append(line[::-1])
    tries: Sequence[tuple[Planner, Path]] = [(each, line) for each in (planner, planner.close) for line in descents]
    for each, descent in tries:
        approach = each.route(start, descent[0])
        if isinstance(approach, list):
            return approach, descent
        failure = approach
    return failure
