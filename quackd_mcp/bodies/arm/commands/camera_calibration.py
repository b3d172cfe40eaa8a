"""The robot's half of `quackd arm calibrate-camera`: carrying a cube to a spot, and saying where the camera sees it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from anyio import to_thread

from quackd_mcp.bodies.arm.control.saved_poses import HOME_DEG
from quackd_mcp.bodies.arm.perception.clear_view import LAG_S
from quackd_mcp.bodies.arm.perception.finder import CameraFinder
from quackd_mcp.bodies.arm.planning.kinematics import bearing_of
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import Finder
from quackd_mcp.bodies.arm.verbs.pick_place import Pick, PickAndPlace, Place
from quackd_mcp.bodies.camera import Camera
from quackd_mcp.bodies.seam import Command, Outcome, Refused

if TYPE_CHECKING:
    from PIL.Image import Image

# How far the arm turns away from a spot.
_ASIDE_DEG = 60


class _Unwatched:
    """The operator's command has no client to report to."""

    policy_s, limit_s, plan = 0.0, math.inf, None

    def progress(self, fraction: float, message: str) -> None:
        pass

    async def nested(self, verb: str, arguments: Mapping[str, Any]) -> Outcome:
        raise Refused(f"{verb} cannot run here")


class CameraCalibrationCommands:
    def __init__(self, space: PlanningScene, hands: PickAndPlace, camera: Camera) -> None:
        self._space, self._arm, self._camera, self._hands = space, space.arm, camera, hands
        self.commands = {
            "camera-lift": Command(self._lift, moves=True),
            "camera-put": Command(self._put, moves=True),
            "camera-spot": Command(self._spot),
        }

    async def _lift(self, given: Mapping[str, Any]) -> Outcome:
        """The cube faces the arm, and a pick keeps as near to the wrist's `roll` as it can."""
        x, y, bearing = given["x"], given["y"], math.degrees(bearing_of((given["x"], given["y"], 0)))
        if trouble := await self._hover(-bearing, given["roll"]):
            return Outcome(False, trouble)
        with self._blind():
            pick = Pick(x=x, y=y, yaw=bearing, size=given["size"])
            return await self._hands.pick(pick, await self._hands.plan_pick(pick), _Unwatched())

    async def _put(self, given: Mapping[str, Any]) -> Outcome:
        with self._blind():
            place = Place(x=given["x"], y=given["y"])
            placed = await self._hands.place(place, await self._hands.plan_place(place), _Unwatched())
        if not placed.ok:
            return placed
        pan = -math.degrees(bearing_of((given["x"], given["y"], 0)))
        trouble = await self._hover(pan - math.copysign(_ASIDE_DEG, pan), given["roll"])
        trouble = trouble or (await self._arm.dwell(LAG_S)).trouble
        return Outcome(False, trouble) if trouble else placed

    async def _spot(self, given: Mapping[str, Any]) -> Outcome:
        """With no `label`, only what the camera is."""
        image, label = await self._camera.fresh(), given.get("label")
        self._arm.saved.require("profile")
        table_m, _ = self._space.table()
        data = {"camera": self._camera.name, "size": image.size, "arm": self._arm.key, "table_m": table_m}
        pixels = await to_thread.run_sync(_pixels_of, label, image) if label else []
        if len(pixels) == 1:
            return Outcome(True, "seen at pixel {:.0f}, {:.0f}".format(*pixels[0]), {**data, "pixel": pixels[0]})
        several = f"the camera sees {len(pixels)} things that match '{label}'; take the others out of its view"
        return Outcome(not label, several if pixels else f"the camera does not see the whole of '{label}'", data)

    async def _hover(self, pan: float, roll: float) -> str | None:
        pose = self._arm.frame.from_model((pan, *HOME_DEG[1:-1], roll))
        return (await self._arm.follow(await self._space.find_way(pose))).trouble

    @contextmanager
    def _blind(self) -> Iterator[None]:
        """An earlier calibration may be wrong by now, so it must not steer the arm."""
        usual = self._space.finder
        self._space.finder = Finder() if isinstance(usual, CameraFinder) else usual
        try:
            yield
        finally:
            self._space.finder = usual


def _pixels_of(label: str, image: "Image") -> list[tuple[float, ...]]:
    from quackd_mcp.bodies.arm.perception import segmentation

    if label.startswith("marker"):
        return [
            tuple(at.mean(axis=0).tolist()) for number, at in segmentation.markers(image) if label == f"marker {number}"
        ]
    return [patch.centre for patch in segmentation.patches(image) if patch.colour == label]
