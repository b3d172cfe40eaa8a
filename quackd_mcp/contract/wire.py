"""What this product adds to MCP: `_meta` keys and resource addresses."""

# On a tool.
CLASS = "quackd/class"
"""A verb's `VerbClass`. The task tools, such as `assess_task`, have none."""
GRIPS = "quackd/grips"
"""True on a verb that is meant to change what is held."""
DATA = "quackd/data"
"""The keys of a verb's `data`, in a few characters, for a model that writes a program before it has seen a result."""

# On a request.
CLIENT = "quackd/client"
"""A random id that tells apart the clients which share a token."""
HEARTBEAT = "quackd/heartbeat"
"""True on every request of a client that promises to read `HEARTBEAT_URI` each `HEARTBEAT_S`."""
HOST = "quackd/host"
"""The name of the chat host that a relay speaks for. Over stdio the journal and the console show it."""
CALL_ID = "quackd/call-id"
"""A unique id for a call. Sent again, it gets the first call's result, and nothing runs twice."""
STOPS = "quackd/stops"
"""The state's `stops` when the client decided on this call. If there has been a stop since, nothing moves."""
TIME_LEFT = "quackd/time-left-s"
"""How many more seconds the client can wait for this call. The motion is ended by then."""
FREE_READ = "quackd/free-read"
"""True on a read that is made for a check. It passes the same gates, but costs no step and counts as no failure."""
PROGRAM = "quackd/program"
"""On a call that a program made: its `code` and the call's `line`. The server only shows them to the operator."""

# On a result.
RESULT = "quackd/result"
"""What `structuredContent` would hold, on a result of the relay's that has a picture."""

HEARTBEAT_S = 0.1

CONFIRM_FIELD = "confirm"
"""The one field of the form that the server elicits. A yes is `accept` with this set to true."""

ROBOT_URI = "quackd://datasheet"
"""JSON: a `RobotInfo`."""
CONTRACT_URI = "quackd://contract"
"""JSON: the `Contract` that binds this client now."""
STATE_URI = "quackd://state"
"""JSON: a `State`. Reading it is no step, and no allowlist covers it."""
CAMERA_URI = "quackd://camera"
"""The newest JPEG, with `age_s` in its `_meta`. Listed only where there is a camera."""
HEARTBEAT_URI = "quackd://heartbeat"
"""Empty. Reading it keeps this client's lease."""
