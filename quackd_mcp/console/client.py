"""Finding this account's running servers, and calling their operator channel.

It uses the standard library's HTTP client, because `quackd stop` must not wait for imports.
"""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from typing import Any

from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.folders import home, homes
from quackd_mcp.common.robot_names import shown_name

SERVERS_FOLDER = "servers"
LISTING_VERSION = 1
SERVER_HEADER = "x-quackd-server"
AGE_HEADER = "x-age-s"
# Parking at the lowest --max-speed takes several minutes.
_COMMAND_S = 900


class Gone(QuackdError):
    """The server has exited."""


@dataclass(frozen=True)
class RunningServer:
    id: str
    pid: int
    port: int
    secret: str = field(repr=False)
    robot: str
    """Its spec."""
    name: str
    """What its stored data is filed under."""
    address: str | None

    @property
    def label(self) -> str:
        return shown_name(self.robot, self.name)

    def __str__(self) -> str:
        return f"{self.label} (pid {self.pid})"

    def get(self, path: str) -> Any:
        return json.loads(self.request("GET", path)[0])

    def post(self, path: str, body: Any = None, timeout_s: float = 5) -> dict[str, Any]:
        """An action's `ok`, `summary` and `data`."""
        return dict(json.loads(self.request("POST", path, body, timeout_s)[0]))

    def command(self, name: str, arguments: dict[str, Any] | None = None, stops: int | None = None) -> dict[str, Any]:
        """Run one of the body's commands, unless the count of `stops` has changed. It ends if this process dies."""
        return self.post("/command", {"name": name, "arguments": arguments or {}, "stops": stops}, _COMMAND_S)

    def request(self, method: str, path: str, body: Any = None, timeout_s: float = 5) -> tuple[bytes, float]:
        """The reply, and how many seconds old it was when it was sent."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=timeout_s)
        try:
            sent = None if body is None else json.dumps(body).encode()
            connection.request(method, path, sent, {"Authorization": f"Bearer {self.secret}"})
            response = connection.getresponse()
            # Another program may have the port by now, if the server was killed and is still listed.
            if response.getheader(SERVER_HEADER) != self.id:
                raise ConnectionRefusedError
            content = response.read()
        except ConnectionRefusedError:
            for each in homes():
                with suppress(OSError):
                    (each / SERVERS_FOLDER / f"{self.id}.json").unlink()
            raise Gone(f"{self} is no longer running") from None
        except (OSError, HTTPException) as error:
            raise QuackdError(f"{self} did not answer: {error}") from None
        finally:
            connection.close()
        if response.status >= 400:
            raise QuackdError(f"{self}: {json.loads(content)['summary']}")
        return content, float(response.getheader(AGE_HEADER, 0))


def listed_servers() -> list[RunningServer]:
    """Every server that is listed in the home. One that was killed raises `Gone` when it is called."""
    servers = []
    for path in sorted(path for each in homes() for path in (each / SERVERS_FOLDER).glob("*.json")):
        try:
            listing = json.loads(path.read_bytes())
            servers.append(RunningServer(**{name: listing[name] for name in RunningServer.__annotations__}))
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return servers


def running_servers(on_silence: Callable[[str], object] | None = None) -> list[tuple[RunningServer, dict[str, Any]]]:
    """Each live server with its `/status`. One that does not answer is an error, unless `on_silence` is to be told."""
    found = []
    for server in listed_servers():
        try:
            found.append((server, server.get("/status")))
        except Gone:
            continue
        except QuackdError as error:
            if on_silence is None:
                raise
            on_silence(str(error))
    return found


def stop_all() -> list[str]:
    """Halt every server, and say what each read back. Raises unless there was one, and all were seen to be still."""
    servers = listed_servers()
    # All at once, so that a frozen server cannot delay the others.
    with ThreadPoolExecutor(len(servers) or 1) as pool:
        halts = [halt for halt in pool.map(_stop, servers) if halt]
    lines = [line for _, line in halts]
    if not halts:
        raise QuackdError(f"NOTHING WAS STOPPED: no running server under {home()}. If a robot moves, cut its power")
    if not all(still for still, _ in halts):
        raise QuackdError("\n".join(["NOT EVERY HALT WAS READ BACK. If a robot moves, cut its power", *lines]))
    return lines


def _stop(server: RunningServer) -> tuple[bool, str] | None:
    try:
        said = server.post("/stop")
    except Gone:
        return None
    except QuackdError as error:
        return False, str(error)
    return said["ok"], f"Halted {server}. {said['summary']}"
