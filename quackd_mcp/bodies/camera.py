"""What every robot with a camera shares: the `observe` verb, and JPEGs that every host accepts."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from io import BytesIO
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, runtime_checkable

from anyio import CapacityLimiter, to_thread

from quackd_mcp.bodies.seam import Body, Call, Outcome, Picture, Refused, Verb
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import VerbClass

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_SIZE = (640, 960)
# In base64 this is 140,000 characters, under the 150,000 at which Claude's apps cap a whole result.
MOST_BYTES = 105_000
STALE_S = 2.0
_FRESH_S = 1.0
_MOST_PIXELS = 40_000_000
# One thread, because a GL context belongs to the one that made it, and each that draws keeps megabytes of its own.
_PAINTER = ThreadPoolExecutor(1, "pictures")

T = TypeVar("T")

Detect = Callable[[], Awaitable[tuple[str, dict[str, Any]]]]
"""What is in view: in words for the summary, and as fields for the result's data."""
Sketch = Callable[[], "Image"]
"""One instant of a simulation, kept cheaply and drawn later on any thread."""


@dataclass(frozen=True)
class Shot:
    image: "Image"
    """At the camera's own size."""
    age_s: float


class Camera(ABC):
    name: str

    @abstractmethod
    async def shot(self) -> Shot:
        """The newest frame, however old. With none it raises `Refused`."""

    async def fresh(self) -> "Image":
        """A frame that is new enough to move by."""
        shot = await self.shot()
        if shot.age_s > _FRESH_S:
            raise Refused(f"the camera {self.name} has stalled: its last frame is {shot.age_s:.1f} s old")
        return shot.image

    @abstractmethod
    async def load(self) -> None:
        """Import what a frame will need. It opens no device."""

    async def close(self) -> None:  # noqa: B027
        """Let go of the device."""


@runtime_checkable
class Filmable(Protocol):
    """A simulated body that `quackd record` can make a GIF of."""

    def film(self, on_tick: Callable[[], None]) -> None:
        """Called before first use: run in virtual time, and call `on_tick`, from any thread, as `now()` moves on."""

    def sketch(self) -> Sketch:
        """The robot and its world as they stand, from a fixed eye."""


def jpeg(image: "Image") -> bytes:
    """`image` within `MOST_SIZE` and `MOST_BYTES`. It blocks."""
    small = image.convert("RGB")
    small.thumbnail(MOST_SIZE)
    # Detail gives way and size does not, so that a pixel means the same in every frame.
    for quality, blur in ((85, 1), (60, 1), (30, 1), (30, 2), (10, 4)):
        small.reduce(blur).resize(small.size).save(file := BytesIO(), "JPEG", quality=quality)
        if file.tell() <= MOST_BYTES:
            break
    return file.getvalue()


async def painted(work: Callable[[], T]) -> T:
    """Run `work` on the thread that makes pictures, so that no `stop` waits for it."""
    future = _PAINTER.submit(work)
    try:
        # A limiter of its own, or a queue of pictures could use up the threads that a stop waits on.
        return await to_thread.run_sync(future.result, abandon_on_cancel=True, limiter=CapacityLimiter(1))
    finally:
        future.cancel()


async def drawn(draw: Sketch) -> bytes:
    """Run `draw` and encode its image, on that thread."""
    return await painted(lambda: jpeg(draw()))


async def fitted(encoded: bytes, age_s: float, swapped: bool = False) -> Picture:
    """A robot's own JPEG or PNG, of any size, as a picture. If `swapped`, it came with red and blue exchanged."""

    def decode() -> "Image":
        from PIL.Image import DecompressionBombError, merge, open

        try:
            image = open(BytesIO(encoded), formats=("JPEG", "PNG"))
            if image.width * image.height > _MOST_PIXELS:
                raise QuackdError(f"the camera's frame, {image.width} by {image.height}, is over 40 megapixels")
            image.draft("RGB", MOST_SIZE)
            colored = image.convert("RGB")
            return merge("RGB", colored.split()[::-1]) if swapped else colored
        except (OSError, SyntaxError, ValueError, DecompressionBombError):
            raise QuackdError("the camera sent something that is not a whole JPEG or PNG") from None

    return Picture(await drawn(decode), age_s)


def observe_verb(body: Body, detect: Detect | None = None) -> Verb[Args]:
    async def observe(args: Args, call: Call) -> Outcome:
        try:
            picture = await body.picture()
        except QuackdError as error:
            return Outcome(False, f"no picture: {error}")
        age = f"{picture.age_s:.1f} s old"
        found = Outcome(True, f"a picture, {age}", {"age_s": round(picture.age_s, 2)}, picture)
        if picture.age_s > STALE_S:
            return replace(found, ok=False, summary=f"the camera has stalled: its last picture is {age}")
        if detect:
            words, fields = await detect()
            return replace(found, summary=f"{found.summary}; {words}", data={**(found.data or {}), **fields})
        return found

    shape = "{detections: [{label, distance_m, bearing_deg}]}" if detect else ""
    return Verb(
        "observe", "Take a picture with the camera.", Args, observe, VerbClass.READ, timeout_s=10, data_shape=shape
    )
