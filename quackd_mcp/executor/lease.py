"""Who controls the robot. Pure: every function is given the time."""

from dataclasses import dataclass, field, replace

HEARTBEAT_LAPSE_S = 0.5
IDLE_LAPSE_S = 30.0


@dataclass(frozen=True)
class Client:
    id: str
    name: str
    """What the journal and other clients call it."""
    token: str | None = None
    """The digest of the token that let it in."""
    heartbeats: bool = False
    read_only: bool = False
    time_left_s: float = field(default=float("inf"), compare=False)
    """How long it can wait for the call that it is making."""


OPERATOR = Client("operator", "the operator")


@dataclass(frozen=True)
class Lease:
    client: Client | None = None
    """The last to take it, even after it has lapsed."""
    seen_at: float = 0.0

    @property
    def lapses_at(self) -> float:
        return self.seen_at + (HEARTBEAT_LAPSE_S if self.client and self.client.heartbeats else IDLE_LAPSE_S)

    def holder(self, now: float, moving: bool) -> Client | None:
        """A motion keeps the lease until it has ended, so that two controllers never overlap."""
        return self.client if moving or now < self.lapses_at else None

    def taken_by(self, client: Client) -> bool:
        return self.client is not None and self.client.id == client.id

    def heard(self, client: Client, now: float) -> "Lease":
        """A late heartbeat revives a lease that nobody else took. A chat host must move to get it back."""
        alive = client.heartbeats or now < self.lapses_at
        return replace(self, seen_at=now) if alive and self.taken_by(client) else self

    def released(self, client: Client) -> "Lease":
        return Lease() if self.taken_by(client) else self
