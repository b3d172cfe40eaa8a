"""From `--camera` and `--camera-url` to the cameras that they name."""

from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, ValidationError

from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.common.schema import Closed, explain

MOST_CAMERAS = 4
_STREAMS = ("http", "https", "rtsp", "rtsps")
_FORMS = "write opencv://INDEX, as in opencv://1?name=front, or an http, https or rtsp URL"
_OWN = "address and name, as in opencv://1?name=front or rtsp://HOST/live#name=top"


class CameraSettings(Closed):
    """The query of an opencv:// URL."""

    name: Annotated[str, Field(pattern=r"^[\w-]{1,40}$")] | None = None
    width: Annotated[int, Field(ge=16, le=8192)] | None = None
    height: Annotated[int, Field(ge=16, le=8192)] | None = None
    fps: Annotated[float, Field(gt=0, le=240)] | None = None
    fourcc: Annotated[str, Field(pattern=r"^[ -~]{4}$")] | None = None
    rotation: Literal["0", "90", "180", "270", "-90"] = "0"
    """Clockwise."""
    backend: Literal["any", "v4l2", "avfoundation", "dshow", "msmf"] = "any"
    fov: float | None = None
    """Accepted and unused: the calibration measures it."""


@dataclass(frozen=True)
class Source:
    opens: int | str
    """A device's index or path, or a URL. It may hold a password, so it is never shown."""
    name: str
    settings: CameraSettings
    stream: bool = False


def sources(options: RobotOptions) -> list[Source]:
    urls = [f"opencv://{options.camera}"] if options.camera is not None else []
    found = [_parsed(url.strip()) for url in (*urls, *options.camera_url)]
    if len(found) > MOST_CAMERAS:
        raise UsageError(f"{len(found)} cameras were given, and the most is {MOST_CAMERAS}")
    for index, source in enumerate(found):
        if any(other.opens == source.opens or other.name == source.name for other in found[:index]):
            raise UsageError(f"the camera {source.name} is given twice; each needs its own {_OWN}")
    return found


def _parsed(url: str) -> Source:
    try:
        parts = urlsplit(url)
        # A /, ? or # in a password ends the host early, and the password's start would then be shown as the port.
        cut_short = "@" in (parts.path or parts.query) + parts.fragment
        if parts.scheme in _STREAMS and parts.hostname and not cut_short:
            # Some cameras take their password in the path or the query, so only the host is ever named.
            host = f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
            named = dict(parse_qsl(parts.fragment)).get("name")
            return Source(url.partition("#")[0], named or host, CameraSettings(name=named), stream=True)
        device = parts.netloc + parts.path
        if parts.scheme == "opencv" and (device.startswith("/") or 0 <= int(device) < 100):
            settings = CameraSettings.model_validate(dict(parse_qsl(parts.query, keep_blank_values=True)))
            return Source(device if device.startswith("/") else int(device), settings.name or device, settings)
    except ValidationError as error:
        raise UsageError(f"--camera-url: {explain(error)}") from None
    except ValueError:
        pass
    raise UsageError(f"a camera cannot be understood: {_FORMS}. In a password, write / as %2F, ? as %3F and # as %23")
