"""Paths to places: straight lines, ways round things, and the nearest place that would work instead."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import GRIPPER, ROLL, Angles, Ranges
from quackd_mcp.bodies.arm.planning.collision import first_collision, in_collision
from quackd_mcp.bodies.arm.planning.contact import ContactRules, sections
from quackd_mcp.bodies.arm.planning.detours import way_round
from quackd_mcp.bodies.arm.planning.kinematics import InverseKinematics, pitch_of
from quackd_mcp.bodies.arm.planning.nearest import nearest
from quackd_mcp.bodies.arm.planning.obstacles import Collision, CollisionWorld
from quackd_mcp.bodies.arm.planning.targets import Target
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.geometry import Box, Vector, Z, in_metres, shifted
from quackd_mcp.common.numbers import wrapped

Path = list[Angles]
"""Poses joined by straight legs, the start first."""

_LINE_STEP_M, _LINE_STEP_RAD = 0.005, math.radians(5)
# A joint that turns further than this in one step of a line is flipping to another posture.
_FLIP_RAD = math.radians(20)
_PITCH_STEP, _OTHER_PITCH, _MOST_TRIES = math.radians(2), math.radians(11), 8
_MOST_WAYS_ROUND = 2
_NEAR_ENOUGH_M = 0.001
_SEARCH_MM = (5, 10, 15, 20, 30, 45, 60, 80, 110, 150, 200, 280)
_ROOT_2 = math.sqrt(2)
_BY_WAY_OF = "go there by way of another place, such as a higher one or home"


@dataclass(frozen=True)
class Goal:
    position: Vector
    pitch: float
    roll: float
    any_pitch: bool = True
    """Whether `pitch` is only a preference."""
    straight: bool = False

    @property
    def pitches(self) -> list[float]:
        steps = round(math.pi / _PITCH_STEP) if self.any_pitch else 1
        return [self.pitch, *(self.pitch + side * n * _PITCH_STEP for n in range(1, steps) for side in (-1, 1))]


@dataclass(frozen=True)
class Planner:
    limits: Ranges
    world: CollisionWorld
    things: Sequence[Target] = ()
    """The loose things, apart from what is held."""
    rules: ContactRules = field(default_factory=ContactRules)

    @property
    def model(self) -> ArmModel:
        return self.world.model

    def solver(self, roll: float, jaw: float, point: Vector | None = None) -> InverseKinematics:
        """Inverse kinematics for a point of the hand, by default the tool point."""
        return InverseKinematics(self.model, self.limits, roll, jaw, point or self.model.tool)

    def touching(self, *things: Target) -> "Planner":
        return replace(self, rules=replace(self.rules, touch=self.rules.touch | {thing.name for thing in things}))

    def holding(self, held: Box | None) -> "Planner":
        return replace(self, world=replace(self.world, held=held))

    @property
    def close(self) -> "Planner":
        """For careful work among things."""
        return replace(self, rules=replace(self.rules, close=True))

    def collision(self, path: Sequence[Angles], *, proven_end: bool = False) -> Collision | None:
        legs = len(path) - 1
        for first, last, world in sections(path, self.world, self.things, self.rules):
            if found := first_collision(path[first : last + 1], world, proven_end=proven_end and last == legs):
                return replace(found, along=(first + found.along * (last - first)) / legs)
        return None

    def blocked(self, pose: Angles) -> bool:
        """Whether anything is inside its margin there."""
        return any(in_collision(pose, world) for *_, world in sections([pose], self.world, self.things, self.rules))

    def move_to(self, start: Angles, goal: Goal) -> Path:
        """A clear path to `goal`, or a `Refused` that says where the tool could go instead.

        Unless the goal is `straight`, a path of more than two poses is a way round something.
        """
        found = self._attempt(start, goal)
        if isinstance(found, list):
            return found
        if any(not self.blocked(end) for end in islice(self._ends(start, goal), _MOST_TRIES)):
            instead = "leave out straight to go round" if goal.straight else _BY_WAY_OF
            raise Refused(f"{found}. The place itself is clear, so {instead}")
        why = found or f"{in_metres(goal.position)} is out of reach"
        if not goal.any_pitch and isinstance(free := self._attempt(start, replace(goal, any_pitch=True)), list):
            why += f" at that pitch, though pitch={math.degrees(pitch_of(free[-1])):.1f} would work"
        advice = self._advice(start, goal, "The")
        if not advice and not goal.any_pitch:
            advice = self._advice(start, replace(goal, any_pitch=True), "With no pitch given, the")
        raise Refused(why + advice)

    def line(self, start: Angles, end: Angles, any_pitch: bool = True) -> Path | None:
        """The tool in a straight line, its pitch changing evenly or, if allowed, as nearly so as it can."""
        here, pitch, turn = self.model.tool_position(start), pitch_of(start), wrapped(pitch_of(end) - pitch_of(start))
        way, rolled = shifted(self.model.tool_position(end), here, -1), end[ROLL] - start[ROLL]
        steps = math.ceil(max(math.hypot(*way) / _LINE_STEP_M, max(abs(turn), abs(rolled)) / _LINE_STEP_RAD, 1))
        path = [start]
        for part in (step / steps for step in range(1, steps)):
            goal = Goal(shifted(here, way, part), pitch + turn * part, start[ROLL] + rolled * part, any_pitch)
            pose = next((pose for pose in self._solutions(start, goal) if _continuous(pose, path[-1])), None)
            if pose is None:
                return None
            path.append(pose)
        return [*path, end] if _continuous(end, path[-1]) else None

    def straight_by(self, start: Angles, way: Vector, pitch_by: float = 0) -> Path | None:
        """A line that changes the pitch by as nearly `pitch_by` as it can. It is not checked for collisions."""
        goal = Goal(shifted(self.model.tool_position(start), way), pitch_of(start) + pitch_by, start[ROLL])
        end = next(self._solutions(start, goal), None)
        return self.line(start, end) if end else None

    def route(self, start: Angles, end: Angles, *, proven_end: bool = False) -> Path | Collision:
        """Straight there if that is clear, else a clear way round, else what is in the straight way."""

        def clear(path: Sequence[Angles]) -> bool:
            return not self.collision(path, proven_end=proven_end and tuple(path[-1]) == tuple(end))

        if not (direct := self.collision([start, end], proven_end=proven_end)):
            return [start, end]
        if not proven_end and self.blocked(end):
            return direct
        return way_round(self, start, end, clear) or direct

    def _solutions(self, start: Angles, goal: Goal) -> Iterator[Angles]:
        solver, pitches = self.solver(goal.roll, start[GRIPPER]), goal.pitches
        return chain.from_iterable(solver.solutions(goal.position, pitches, back) for back in (False, True))

    def _ends(self, start: Angles, goal: Goal) -> Iterator[Angles]:
        """Poses that reach the goal and differ enough to be worth trying, the preferred first."""
        given: list[Angles] = []
        for end in self._solutions(start, goal):
            if all(math.dist(end, other) > 2 * _OTHER_PITCH for other in given):
                given.append(end)
                yield end
        # At the very edge of reach, the pitches that work can all lie between two that were tried.
        edge = None if given else self._nearest(start, goal)
        if edge and math.dist(self.model.tool_position(edge), goal.position) <= _NEAR_ENOUGH_M:
            yield edge

    def _attempt(self, start: Angles, goal: Goal) -> Path | str:
        """A path, or what is wrong with the preferred one. That is empty if the goal is out of reach."""
        failure, tried_round = "", 0
        for end in islice(self._ends(start, goal), _MOST_TRIES):
            path = self.line(start, end, goal.any_pitch) if goal.straight else [start, end]
            collision = self.collision(path) if path else "a straight line there leaves the arm's reach"
            if path and not collision:
                return path
            # Going round to the preferred pose comes before a direct move to a pose with another pitch.
            if not goal.straight and tried_round < _MOST_WAYS_ROUND and not self.blocked(end):
                tried_round += 1
                if isinstance(detour := self.route(start, end), list):
                    return detour
            failure = failure or (collision.advised if isinstance(collision, Collision) else str(collision))
        return failure

    def _nearest(self, start: Angles, goal: Goal) -> Angles | None:
        floor_m = self.world.table_m + self.world.table_margin_m + self.model.finger_overhang_m
        solver = self.solver(goal.roll, start[GRIPPER])
        return nearest(solver, goal.position, None if goal.any_pitch else goal.pitch, floor_m)

    def _clear_goals(self, start: Angles, goal: Goal) -> Iterator[Goal]:
        """Goals in whole millimetres where the arm is clear of everything, from the nearest outwards."""
        if (edge := self._nearest(start, goal)) is None:
            return
        seed = self.model.tool_position(edge)
        x, y = math.cos(self.model.bearing_of(seed)), math.sin(self.model.bearing_of(seed))
        ways = (Z, (x, y, 0), (-x, -y, 0), (y, -x, 0), (-y, x, 0), (-x / _ROOT_2, -y / _ROOT_2, 1 / _ROOT_2))
        for place in chain([seed], (shifted(seed, way, mm / 1000) for mm in _SEARCH_MM for way in ways)):
            other = replace(goal, position=(round(place[0], 3), round(place[1], 3), round(place[2], 3)), straight=False)
            end = next(self._ends(start, other) if place == seed else self._solutions(start, other), None)
            if end and not self.blocked(end):
                yield other

    def _advice(self, start: Angles, goal: Goal, lead: str) -> str:
        tried = []
        for other in islice(self._clear_goals(start, goal), 3):
            if isinstance(self._attempt(start, other), list):
                return f". {lead} nearest reachable position is {in_metres(other.position)}"
            tried.append(other.position)
        if tried:
            return f". {lead} nearest reachable position is {in_metres(tried[0])}, but not directly; {_BY_WAY_OF}"
        return ""


def _continuous(pose: Angles, last: Angles) -> bool:
    return max(abs(a - b) for a, b in zip(pose, last, strict=True)) <= _FLIP_RAD
