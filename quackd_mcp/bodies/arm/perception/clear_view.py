"""Taking the empty hand out of the camera's view of something that it has just set down."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from anyio import to_thread

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.models.joints import GRIPPER, LIFT, PAN, ROLL, Angles
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import Target
from quackd_mcp.common.errors import QuackdError

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.perception.tabletop import TableView

LAG_S = 0.5
"""How long a stream's picture may trail the arm."""
_TURNS_DEG = (0, -20, 20, -40, 40)


async def step_aside(
    arm: Arm, scene: PlanningScene, view: "TableView", thing: Target, others: Sequence[Target]
) -> None:
    """Rise to the height of home, and turn as little as will do. With no clear way, nothing moves."""
    now = await arm.read()
    path = await to_thread.run_sync(_route_aside, scene, now, view, thing, others, abandon_on_cancel=True)
    if path:
        moved = await arm.follow([scene.pose(pose[:GRIPPER]) for pose in path[1:]])
        if failure := moved.failure or (await arm.dwell(LAG_S)).failure:
            raise QuackdError(f"let go of {thing.name}, but while moving aside to see it, {failure}")


def _route_aside(
    scene: PlanningScene, now: Snapshot, view: "TableView", thing: Target, others: Sequence[Target]
) -> list[Angles]:
    from quackd_mcp.bodies.arm.planning.grasps import avoiding

    planner, start = avoiding(scene.planner(now), [thing, *others], None), scene.start(now)
    for turn in _TURNS_DEG:
        end = scene.model.raised((start[PAN] + math.radians(turn), *start[LIFT:]))
        in_range = all(low <= angle <= high for angle, (low, high) in zip(end[:ROLL], planner.limits, strict=False))
        in_view = not view.hides(scene.model.boxes(end), thing.box)
        if in_range and in_view and isinstance(path := planner.route(start, end), list):
            return path
    return []
