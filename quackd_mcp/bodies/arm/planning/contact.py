"""Which loose things a path has to keep clear of, and by how much. Nothing here measures a path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import GRIPPER, HAND, Angles
from quackd_mcp.bodies.arm.planning.obstacles import LEAST_MARGIN_M, CollisionWorld, Obstacle
from quackd_mcp.bodies.arm.planning.targets import Target, shell
from quackd_mcp.common.geometry import Box, Frame, Vector, between, shifted

# Covers how far a servo strays from its path at top speed.
THING_MARGIN_M = 0.006
# A hand that starts beside a thing may come this much nearer as it leaves, because a joint move is an arc.
_GIVE_M, _GIVE_IN_THE_JAWS_M = 0.001, 0.0025
# The space between the fingers, around the tool point: back towards the wrist, on to the tips, and to either side.
_BEHIND_TOOL_M, PAST_TOOL_M, _BESIDE_TOOL_M = 0.05, 0.006, 0.006
_CLOSING_RAD = 1e-4


@dataclass(frozen=True)
class ContactRules:
    touch: frozenset[str] = frozenset()
    """The names of the things that the motion may touch."""
    close: bool = False
    """Whether it is careful work among things, as a grasp is, which keeps only the least margin."""
    by_hand: bool = False
    """Whether the hand, and what it holds, may touch anything."""
    letting_go: bool = False
    """Whether the motion begins by opening the jaw, so that what is held stays behind."""


def pieces(thing: Target) -> list[Box]:
    """Boxes that enclose it, and leave its inside free if it is hollow."""
    return [*(shell(thing.box, thing.round) if thing.hollow else [thing.box]), *thing.parts]


def between_jaws(model: ArmModel, pose: Angles, thing: Target) -> bool:
    gap_m = max(model.jaw_gap(pose[GRIPPER]), 0)
    low = shifted(model.tool, (-_BEHIND_TOOL_M, -_BESIDE_TOOL_M, 0))
    space = between(low, shifted(model.tool, (PAST_TOOL_M, _BESIDE_TOOL_M, gap_m))).seen_from(model.hand_frame(pose))
    return space.gap_to(thing.box) < 0 and any(space.gap_to(piece) < 0 for piece in pieces(thing))


def sections(
    path: Sequence[Angles], world: CollisionWorld, things: Sequence[Target], rules: ContactRules
) -> Iterator[tuple[int, int, CollisionWorld]]:
    """The path in parts, each with the indices of its first and last pose, and the world that it has to clear.

    The jaw may shut on a thing that is between the fingers. Once it has, that thing goes with the hand.
    """
    model, first, shutting = world.model, 0, set[str]()
    loose = [thing for thing in things if not thing.flat and thing.name not in rules.touch]

    # Careful work is slow and sets things down, and a jaw that moves alone leaves the arm where it has settled.
    jaw_alone = len(path) > 1 and all(pose[:GRIPPER] == path[0][:GRIPPER] for pose in path)
    sagging = world.sagging and not rules.close and not jaw_alone

    held = None if rules.letting_go else world.held

    def section(last: int) -> tuple[int, int, CollisionWorld]:
        ends = path[first], path[last]
        obstacles = (_obstacle(thing, world, ends, rules, thing.name in shutting) for thing in loose)
        return first, last, replace(world, obstacles=(*world.obstacles, *obstacles), sagging=sagging, held=held)

    for index in range(1, len(path) if loose else 0):
        before, after = path[index - 1], path[index]
        ends = (before, (*after[:GRIPPER], before[GRIPPER])) if after[GRIPPER] < before[GRIPPER] - _CLOSING_RAD else ()
        between_them = [thing for thing in loose if ends and all(between_jaws(model, end, thing) for end in ends)]
        if (names := {thing.name for thing in between_them}) != shutting:
            if index - 1 > first:
                yield section(index - 1)
            first, shutting = index - 1, names
        opening = model.hand_frame(after).z if between_them else (0, 0, 0)
        gripped = [it for it in between_them if model.jaw_gap(after[GRIPPER]) <= 2 * it.box.reach(opening)]
        if gripped and index < len(path) - 1:
            yield section(index)
            first, shutting, loose = index, set(), [thing for thing in loose if thing not in gripped]
    yield section(len(path) - 1)


def _obstacle(
    thing: Target, world: CollisionWorld, ends: Sequence[Angles], rules: ContactRules, shutting: bool
) -> Obstacle:
    in_the_jaws = any(between_jaws(world.model, end, thing) for end in ends)
    wide_m = max(THING_MARGIN_M + thing.error_m, world.table_margin_m)
    return Obstacle(
        f"'{thing.name}'",
        _steady(thing.box),
        LEAST_MARGIN_M if rules.close or in_the_jaws else wide_m,
        shape=thing.shape if thing.round and not thing.hollow and not thing.parts else "box",
        pieces=tuple(map(_steady, pieces(thing))) if thing.hollow or thing.parts else (),
        loose=True,
        give_m=(_GIVE_IN_THE_JAWS_M if in_the_jaws else _GIVE_M) + thing.error_m,
        rough=thing.unclear,
        touched_from=HAND if rules.by_hand else GRIPPER if shutting else None,
    )


def _steady(box: Box) -> Box:
    """Rounded to 0.1 mm, so that a thing that only trembles in the simulator does not cost a new collision model."""

    def tidy(vector: Vector) -> Vector:
        return round(vector[0], 4), round(vector[1], 4), round(vector[2], 4)

    return Box(Frame(*map(tidy, box.frame)), tidy(box.half))
