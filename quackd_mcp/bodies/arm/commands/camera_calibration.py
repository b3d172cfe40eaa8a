"""The robot's half of `quackd arm calibrate-camera`: carrying a cube to a spot, and taking its picture."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from anyio import to_thread

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.saved_camera import encoded
from quackd_mcp.bodies.arm.models.joints import LIFT, ROLL
from quackd_mcp.bodies.arm.perception.clear_view import LAG_S
from quackd_mcp.bodies.arm.perception.locator import CameraLocator
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import ObjectLocator, Target
from quackd_mcp.bodies.arm.verbs.pick_place import Pick, PickAndPlace, Place
from quackd_mcp.bodies.camera import Camera
from quackd_mcp.bodies.seam import Command, Outcome, Refused
from quackd_mcp.common.geometry import Box, upright

# How far the arm turns away from a spot.
_ASIDE_DEG = 60
# For a photo it also draws in, with the hand still well above the cube: its lift, elbow, wrist and roll.
_DRAWN_IN_DEG = (-70, 40, 85, 45)


class _OperatorCall:
    """The operator's command has no client to report to."""

    policy_s, limit_s, plan = 0.0, math.inf, None

    def progress(self, fraction: float, message: str) -> None:
        pass

    async def nested(self, verb: str, arguments: Mapping[str, Any]) -> Outcome:
        raise Refused(f"{verb} cannot run here")


class _ExpectedCube(ObjectLocator):
    """Knows only where the cube should be. An earlier calibration may be wrong by now, so the camera is not asked."""

    cube: Target | None = None

    async def survey(self) -> Sequence[Target]:
        return [self.cube] if self.cube else []


class CameraCalibrationCommands:
    def __init__(self, arm: Arm, scene: PlanningScene, locator: ObjectLocator, camera: Camera) -> None:
        self._arm, self._scene, self._locator, self._camera = arm, scene, locator, camera
        self._expected = _ExpectedCube()
        self._pick_place = PickAndPlace(arm, scene, self._expected if isinstance(locator, CameraLocator) else locator)
        self.commands = {
            "camera-lift": Command(self._lift, moves=True),
            "camera-put": Command(self._put, moves=True),
            "camera-frame": Command(self._frame),
        }

    async def _lift(self, given: Mapping[str, Any]) -> Outcome:
        """The cube faces the arm, and a pick keeps as near to the wrist's `roll` as it can."""
        if isinstance(self._locator, CameraLocator):
            # Every motion steers round what was last seen, and that includes the cube.
            self._locator.forget()
        (x, y), bearing = given["spot"], self._bearing_deg(given["spot"])
        if failure := await self._move(-bearing, *self._arm.model.home_deg[LIFT:ROLL], given["roll"]):
            return Outcome(False, failure)
        pick, half = Pick(x=x, y=y, yaw=bearing, size=given["size"]), given["size"] / 2
        box = Box(upright((x, y, self._scene.table()[0] + half), math.radians(bearing)), (half, half, half))
        self._expected.cube = Target("the cube", box, "the spot", error_m=given["error_m"])
        try:
            plan = await self._pick_place.plan_pick(pick)
        finally:
            self._expected.cube = None
        return await self._pick_place.pick(pick, plan, _OperatorCall())

    async def _put(self, given: Mapping[str, Any]) -> Outcome:
        """An `optional` spot is skipped if it cannot be reached, as when a keep-out box covers it."""
        place = Place(x=given["spot"][0], y=given["spot"][1])
        try:
            plan = await self._pick_place.plan_place(place)
        except Refused as why:
            return Outcome(given.get("optional", False), str(why), {"skipped": True})
        placed = await self._pick_place.place(place, plan, _OperatorCall())
        if not placed.ok:
            return placed
        pan = -self._bearing_deg(given["spot"])
        failure = await self._move(pan - math.copysign(_ASIDE_DEG, pan), *_DRAWN_IN_DEG)
        failure = failure or (await self._arm.dwell(LAG_S)).failure
        return Outcome(False, failure) if failure else placed

    async def _frame(self, given: Mapping[str, Any]) -> Outcome:
        """A whole frame, and all that the fit needs to know about the arm."""
        image, now = await self._camera.fresh(), await self._arm.read()
        self._arm.saved.require("profile")
        data = {
            "camera": self._camera.name,
            "jpeg": await to_thread.run_sync(encoded, image, abandon_on_cancel=True),
            "arm": self._arm.files.key,
            "model": self._arm.model.name,
            "angles": list(self._scene.angles(now.position)),
            "table_m": self._scene.table()[0],
        }
        return Outcome(True, f"a frame of {image.width} by {image.height}", data)

    def _bearing_deg(self, spot: Sequence[float]) -> float:
        return math.degrees(self._arm.model.bearing_of((spot[0], spot[1], 0)))

    async def _move(self, *degrees: float) -> str | None:
        pose = self._arm.mapping.from_model(degrees)
        return (await self._arm.follow(await self._scene.plan_route(self._arm, pose))).failure
