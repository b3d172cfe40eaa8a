"""Rounding the corners of a path in joint space, so that the arm can pass them without stopping."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

from quackd_mcp.bodies.arm.models.joints import Pose

BLEND_DEG = 1.0
# Points that lie within this share of the blend from a straight leg are dropped, so that a corner has room to turn in.
_STRAIGHT_SHARE = 0.1
_MOST_MERGED = 40
# The most that a rounded corner turns at each of its points, in radians.
_STEP_RAD = 0.06
# A turn this sharp (about 150 degrees) is a reversal. The arm must slow to nothing anyway, so it goes all the way.
_REVERSAL = 1.93
_SAME_DEG = 1e-6


def part_way(one: Pose, other: Pose, part: float) -> Pose:
    return tuple(a + (b - a) * part for a, b in zip(one, other, strict=True))


def heading(one: Pose, other: Pose) -> Pose:
    """The unit vector from one pose to another."""
    distance = math.dist(one, other)
    return tuple((b - a) / distance for a, b in zip(one, other, strict=True))


def blended(sections: Sequence[Sequence[Pose]], blend_deg: float = BLEND_DEG) -> tuple[list[Pose], list[int]]:
    """Short straight legs that pass within `blend_deg` of each corner, and the index at which each section ends.

    Each section begins with the pose at which the one before it ends.
    """
    corners, ends = [sections[0][0]], []
    for section in sections:
        corners += _corners(section, blend_deg * _STRAIGHT_SHARE)
        ends.append(len(corners) - 1)
    poses, middles = [corners[0]], [0]
    for index in range(1, len(corners)):
        last = index == len(corners) - 1
        curve = [corners[index]] if last else _curve(corners[index - 1], corners[index], corners[index + 1], blend_deg)
        # Two curves that each take half of a leg share a point.
        if len(curve) > 1 and math.dist(curve[0], poses[-1]) < _SAME_DEG / 100:
            poses.pop()
        middles.append(len(poses) + len(curve) // 2)
        poses += curve
    return poses, [middles[end] for end in ends]


def _corners(poses: Sequence[Pose], tolerance: float) -> list[Pose]:
    """The poses after the first, without repeats and without those that lie on the way to the next."""
    distinct = [poses[0]]
    for pose in poses[1:]:
        if math.dist(pose, distinct[-1]) > _SAME_DEG:
            distinct.append(pose)
    corners, start = [], 0
    for index in range(1, len(distinct)):
        run = distinct[start : index + 2]
        if index == len(distinct) - 1 or len(run) > _MOST_MERGED or not _straight(run, tolerance):
            corners.append(distinct[start := index])
    return corners


def _straight(poses: Sequence[Pose], tolerance: float) -> bool:
    along = list(accumulate(math.dist(*leg) for leg in pairwise(poses)))
    if math.dist(poses[0], poses[-1]) < along[-1] / 2:
        return False
    return all(
        math.dist(pose, part_way(poses[0], poses[-1], distance / along[-1])) <= tolerance
        for pose, distance in zip(poses[1:-1], along, strict=False)
    )


def _curve(before: Pose, corner: Pose, after: Pose, blend_deg: float) -> list[Pose]:
    """An odd number of points on a parabola, which stays inside the corner and so inside the joints' travel."""
    turn = math.dist(heading(before, corner), heading(corner, after))
    if not blend_deg or not _STEP_RAD / 2 < turn < _REVERSAL:
        return [corner]
    coming, going = math.dist(before, corner), math.dist(corner, after)
    reach = min(coming / 2, going / 2, 4 * blend_deg / turn)
    enter, leave = part_way(corner, before, reach / coming), part_way(corner, after, reach / going)
    # A parabola turns fastest at its middle, by this many radians for its whole length.
    steps = 2 * math.ceil(turn / math.sqrt(1 - turn**2 / 4) / _STEP_RAD / 2)
    parts = (step / steps for step in range(steps + 1))
    return [part_way(part_way(enter, corner, part), part_way(corner, leave, part), part) for part in parts]
