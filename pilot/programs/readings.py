"""The functions that only read: `state`, `things`, `position`, `distance` and `is_on`. None costs a step.

Each raises `RuntimeError` for what it cannot tell, so that `not is_on(a, b)` never passes because a camera saw nothing.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from pilot.client.robot import Robot, result_of
from quackd_mcp.common.text import clip
from quackd_mcp.contract import wire
from quackd_mcp.contract.results import Result, State
from quackd_mcp.contract.verify import LOCATE

TABLE = "table"
_KEPT_READINGS = 4


class Readings:
    def __init__(
        self,
        robot: Robot,
        on_state: Callable[[State], None] = lambda state: None,
        on_refusal: Callable[[Result], None] = lambda result: None,
    ) -> None:
        """`on_state` sees the state that comes with every reading, and `on_refusal` any that fails. Both may raise."""
        self._robot, self._on_state, self._on_refusal = robot, on_state, on_refusal
        self._recent: deque[str] = deque(maxlen=_KEPT_READINGS)

    def take_recent(self) -> list[str]:
        """What the last few readings showed, in words."""
        recent = list(dict.fromkeys(self._recent))
        self._recent.clear()
        return recent

    async def read_state(self) -> State:
        self._on_state(state := await self._robot.state())
        return state

    async def state(self) -> dict[str, Any]:
        state = await self.read_state()
        if state.fault:
            raise RuntimeError(f"the robot cannot be read: {state.fault}")
        self._recent.append(state.reading)
        return state.model_dump(mode="json", exclude_none=True)

    async def things(self) -> list[dict[str, Any]]:
        return list((await self._locate())["things"])

    async def position(self, name: str) -> dict[str, float]:
        return dict((await self._seen(name))["position"])

    async def distance(self, a: Any, b: Any) -> float:
        return math.dist(await self._point(a), await self._point(b))

    async def is_on(self, a: str, b: str) -> bool:
        thing = await self._seen(a)
        if (support := thing.get("on")) is None:
            raise RuntimeError(f"what {thing.get('target', a)} rests on cannot be told")
        self._recent.append(f"{thing.get('target', a)} is on {support}")
        if b in (support, TABLE):
            return bool(b == support)
        # Only the server knows that "green pad" and green_pad are one thing.
        return bool((await self._locate(target=b)).get("target") == support)

    async def _point(self, given: Any) -> list[float]:
        place = await self.position(given) if isinstance(given, str) else given
        point = [place.get(axis) for axis in "xyz"] if isinstance(place, Mapping) else place
        if not (isinstance(point, list) and len(point) == 3 and all(isinstance(v, int | float) for v in point)):
            raise TypeError(f"distance takes names, {{x, y, z}} or [x, y, z], not {clip(repr(given), 60)}")
        return point

    async def _seen(self, name: str) -> Mapping[str, Any]:
        """The server also answers for a hidden thing, with where it was last seen or was meant to be put."""
        thing = await self._locate(target=name)
        if thing.get("seen") is False:
            raise RuntimeError(f"{thing.get('target', name)} is out of sight; move the arm out of the camera's way")
        return thing

    async def _locate(self, **arguments: str) -> Mapping[str, Any]:
        if not all(isinstance(name, str) and name.strip() for name in arguments.values()):
            raise TypeError("a thing is given by its name, as text")
        result = result_of(await self._robot.send(LOCATE, arguments, meta={wire.FREE_READ: True}))
        self._on_state(result.state)
        if not result.ok or result.data is None:
            self._on_refusal(result)
            raise RuntimeError(result.summary)
        self._recent.append(clip(result.summary, 300))
        return result.data
