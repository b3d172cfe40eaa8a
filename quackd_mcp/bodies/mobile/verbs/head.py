"""Gaze, sounds and gestures. None of them needs a verdict."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from quackd_mcp.bodies.mobile.base import Base, BaseState, Head
from quackd_mcp.bodies.mobile.verbs.driving import upright
from quackd_mcp.bodies.mobile.verbs.legs import skill
from quackd_mcp.bodies.seam import Call, Outcome, Refused, Verb
from quackd_mcp.common.numbers import clamp
from quackd_mcp.common.schema import Args

_DIRECTIONS = {"center": (0, 0), "left": (45, 0), "right": (-45, 0), "up": (0, 25), "down": (0, -25)}
# A walking policy holds the head, and only roughly.
_NEAR_ENOUGH_DEG = 10


class Gaze(Args):
    direction: Literal["center", "left", "right", "up", "down"] = "center"


class TurnHead(Args):
    yaw_deg: Annotated[float, Field(ge=-90, le=90, description="Positive is left.")] = 0
    pitch_deg: Annotated[float, Field(ge=-45, le=45, description="Positive is up.")] = 0


class Say(Args):
    text: Annotated[str, Field(min_length=1, max_length=200)]


class Quack(Args):
    text: Annotated[str, Field(max_length=200)] | None = None


class Express(Args):
    gesture: Literal["perk", "droop", "wiggle"] = "wiggle"


async def aim(base: Base, goal: Head, call: Call) -> Outcome:
    if base.sense().head is None:
        raise Refused("This robot does not report where its head points, so a gaze cannot be checked.")

    def there(sense: BaseState) -> bool:
        return sense.head is not None and math.dist(sense.head, goal) < 0.01

    await base.act("look", goal)
    await base.until(there, 1.5, call, "turning the head")
    head = base.sense().head or Head()
    said = f"the head is at yaw {round(head.yaw)}, pitch {round(head.pitch)}"
    if math.dist(head, goal) > _NEAR_ENOUGH_DEG:
        return Outcome(False, f"{said}, short of yaw {goal.yaw:g}, pitch {goal.pitch:g}")
    return Outcome(True, said)


def gaze_verb(base: Base, most_yaw: float, most_pitch: float | None = None) -> Verb[Any]:
    """With `most_pitch`, it takes a `pitch_deg` too."""

    def angle(most: float, about: str) -> Any:
        return Annotated[float, Field(ge=-most, le=most)] | None, Field(None, description=about)

    angles = {"bearing_deg": angle(most_yaw, "Overrides the direction's yaw. Positive is left.")}
    if most_pitch:
        angles["pitch_deg"] = angle(most_pitch, "Overrides the direction's pitch. Positive is up.")

    async def gaze(args: Any, call: Call) -> Outcome:
        yaw, pitch = _DIRECTIONS[args.direction]
        given = args.model_dump(exclude_none=True)
        goal = Head(given.get("bearing_deg", clamp(yaw, -most_yaw, most_yaw)), given.get("pitch_deg", pitch))
        return await aim(base, goal, call)

    model = create_model("Gaze", __base__=Gaze, **angles)
    return Verb("gaze", "Turn the head, and the camera with it.", model, gaze, check=upright, needs_verdict=False)


def look_verb(base: Base) -> Verb[TurnHead]:
    async def look(args: TurnHead, call: Call) -> Outcome:
        return await aim(base, Head(args.yaw_deg, args.pitch_deg), call)

    return Verb("look", "Turn the head, and the camera with it.", TurnHead, look, check=upright, needs_verdict=False)


def voice_verbs(base: Base) -> list[Verb[Any]]:
    async def play(args: Say | Quack, call: Call) -> Outcome:
        sound = {"?": "inquire", "!": "greet"}.get((args.text or "").rstrip()[-1:], "chirp")
        await base.act("sound", sound)
        return Outcome(True, f"the robot accepted the sound '{sound}'; it cannot speak words", {"sound": sound})

    say = "Put a sentence on the record, and play a duck sound for it."
    return [
        Verb("say", say, Say, play, timeout_s=5, needs_verdict=False),
        Verb("quack", "Quack once.", Quack, play, timeout_s=5, needs_verdict=False),
    ]


def express_verb(base: Base) -> Verb[Express]:
    async def express(args: Express, call: Call) -> Outcome:
        return await skill(base, args.gesture, call)

    return Verb("express", "Make a gesture with the antennas.", Express, express, check=upright, needs_verdict=False)
