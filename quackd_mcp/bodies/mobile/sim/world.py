"""A walled room with one robot in it, and a ball, a box and a person. Everything is a disc, and has no clock."""

import math
import random
from cmath import phase, rect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from quackd_mcp.bodies.mobile.base import LIFT, BaseCommand, BaseState, Head, Pose, SeenObject, Twist
from quackd_mcp.bodies.mobile.kind import MobileRobotSpec
from quackd_mcp.common.numbers import clamp, wrapped

HALF_ROOM_M = 2.0
RADII_M = {"ball": 0.035, "box": 0.12, "person": 0.15}
LABELS = tuple(RADII_M)
EYE_M = 0.12
HALF_VIEW = Head(45, math.degrees(math.atan(0.75)))
"""A 4:3 picture, 90 degrees wide."""

_REACH_M, _REACH_ANGLE = 0.3, math.radians(25)
_KICK_SPEED, _ROLLING_DRAG = 1.0, 0.6
# A foot sends the ball across the body, so a ball that lies against a wall does not come straight back.
_KICK_ANGLE = math.radians(20)
_TOPPLING_SPEED = 0.2
_HEAD_SPEED, _JOINT_SPEED, _LIFT_SPEED = 120, 150, 27
_PERCENT_A_SECOND = 100 / 3600
_SKILL_S = {"kick_left": 0.5, "kick_right": 0.5, "ground_pick": 2.8, "perk": 0.6, "droop": 0.6, "wiggle": 1.0}
_OTHER_SKILL_S = 2.0


def placed_things(seed: int | None) -> dict[str, complex]:
    """The box and the person stand in corners, where no ball can roll behind them: `go_to` steers round nothing."""
    if seed is None:
        return {"ball": 1.1 + 0.35j, "box": 1.86 - 1.88j, "person": -1.83 + 1.85j}
    draw = random.Random(seed)
    box, person = draw.sample([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j], 2)
    return {"ball": rect(draw.uniform(0.6, 1.2), draw.uniform(0, math.tau)), "box": 1.88 * box, "person": 1.85 * person}


@dataclass
class PlanarWorld:
    kind: MobileRobotSpec
    things: dict[str, complex]
    joints: dict[str, float]
    pose: Pose = field(default_factory=Pose)
    order: BaseCommand = field(default_factory=BaseCommand)
    twist: Twist = field(default_factory=Twist)
    posture: str = "standing"
    head: Head = field(default_factory=Head)
    head_goal: Head = field(default_factory=Head)
    rolling: complex = 0j
    """The ball's velocity."""
    battery: float = 100.0
    holding: bool = False
    touching: str | None = None
    doing: str | None = None
    left_s: float = 0.0

    @property
    def at(self) -> complex:
        return complex(self.pose.x, self.pose.y)

    @property
    def busy(self) -> bool:
        return bool(self.order != BaseCommand() or self.doing or self.rolling or self.head != self.head_goal)

    def halt(self) -> None:
        self.order, self.twist, self.head_goal, self.doing = BaseCommand(), Twist(), self.head, None

    def act(self, action: str, detail: Any) -> None:
        if action == "look":
            self.head_goal = detail
        elif action != "sound":
            self.doing = detail or "rise"
            self.left_s = _SKILL_S.get(self.doing, _OTHER_SKILL_S)

    def step(self, seconds: float) -> None:
        """Keep `seconds` short enough that the ball moves less than its radius."""
        self.battery = max(0.0, self.battery - seconds * _PERCENT_A_SECOND * self.kind.battery)
        self._drive(seconds)
        self._roll(seconds)
        turn = _HEAD_SPEED * seconds
        self.head = Head(*(_towards(now, goal, turn) for now, goal in zip(self.head, self.head_goal, strict=True)))
        for name, goal in self.order.joints.items():
            speed = _LIFT_SPEED if name == LIFT else _JOINT_SPEED
            self.joints[name] = _towards(self.joints[name], goal, speed * seconds)
        if self.doing:
            if self.left_s > 0 >= self.left_s - seconds:
                self._apply_skill(self.doing)
            self.left_s -= seconds
            # A kick lasts until the ball rests, so that its result gives the whole distance.
            if self.left_s <= 0 and not self.rolling:
                self.doing = None

    def _drive(self, seconds: float) -> None:
        self.twist = self.order.twist if self.posture == "standing" and self.battery else Twist()
        pose = self.pose.after(self.twist, seconds)
        if not (obstacle := self._obstacle(complex(pose.x, pose.y), self.kind.radius_m)):
            self.pose = pose
            return
        if self.kind.legged and math.hypot(self.twist.vx, self.twist.vy) >= _TOPPLING_SPEED:
            self.posture, self.holding = "fallen", False
        self.twist, self.touching = Twist(), obstacle

    def _obstacle(self, at: complex, radius: float) -> str | None:
        if max(abs(at.real), abs(at.imag)) > HALF_ROOM_M - radius:
            return "wall"
        return next((name for name in LABELS[1:] if abs(at - self.things[name]) < radius + RADII_M[name]), None)

    def _roll(self, seconds: float) -> None:
        apart = self.kind.radius_m + RADII_M["ball"]
        ball = self.things["ball"] + self.rolling * seconds
        if self.holding:
            ball = self.at + rect(apart, self.pose.heading)
        elif abs(ball - self.at) < apart:
            ball, self.rolling = self.at + rect(apart, phase(ball - self.at)), 0j
        if hit := self._obstacle(ball, RADII_M["ball"]):
            wall = 1 if abs(ball.real) > abs(ball.imag) else 1j
            normal = wall if hit == "wall" else rect(1, phase(ball - self.things[hit]))
            self.rolling = -(normal**2) * self.rolling.conjugate()
        else:
            self.things["ball"] = ball
        self.rolling = rect(max(0.0, abs(self.rolling) - _ROLLING_DRAG * seconds), phase(self.rolling))

    def _apply_skill(self, skill: str) -> None:
        ball = self._sighting("ball")
        in_reach = ball.gap_m < _REACH_M and abs(ball.bearing) < _REACH_ANGLE
        if skill.startswith("kick") and in_reach:
            across = _KICK_ANGLE if skill == "kick_right" else -_KICK_ANGLE
            self.holding, self.rolling = False, rect(_KICK_SPEED, self.pose.heading + ball.bearing + across)
        elif skill == "ground_pick":
            self.holding = in_reach
        toggled = "standing" if self.posture == "sitting" else "sitting"
        self.posture = {"rise": "standing", "kneel": "kneeling", "sit_toggle": toggled}.get(skill, self.posture)

    def _sighting(self, label: str) -> SeenObject:
        offset = self.things[label] - self.at
        gap = max(0.0, abs(offset) - self.kind.radius_m - RADII_M[label])
        return SeenObject(label, gap, wrapped(phase(offset) - self.pose.heading))

    def _seen(self) -> Iterator[SeenObject]:
        """Nearest first: what is in the camera's view, and not behind the box or the person."""
        covers: list[tuple[float, float]] = []
        for each in sorted(map(self._sighting, LABELS), key=lambda each: each.gap_m):
            away, radius = abs(self.things[each.label] - self.at), RADII_M[each.label]
            hidden = any(abs(wrapped(each.bearing - bearing)) < half for bearing, half in covers)
            across = math.degrees(wrapped(each.bearing - math.radians(self.head.yaw)))
            above = math.degrees(math.atan2(radius - EYE_M, away)) - self.head.pitch
            if not hidden and abs(across) <= HALF_VIEW.yaw and abs(above) <= HALF_VIEW.pitch:
                yield each
            if each.label != "ball":
                covers.append((each.bearing, math.atan2(radius, away)))

    def sense(self) -> BaseState:
        kind, ball = self.kind, self.things["ball"]
        return BaseState(
            self.pose,
            self.twist,
            posture=self.posture if kind.legged else None,
            doing=self.doing,
            head=self.head if kind.head else None,
            joints=dict(self.joints),
            battery=self.battery if kind.battery else None,
            holding=self.holding if kind.datasheet.manipulator == "beak" else None,
            seen=() if self.posture == "fallen" else tuple(self._seen()),
            ball=(ball.real, ball.imag),
            touching=self.touching,
            warnings=() if self.battery else ("the battery is flat",),
        )


def _towards(now: float, goal: float, most: float) -> float:
    return clamp(goal, now - most, now + most)
