"""What the page is sent: an entry for each server, and for each halted robot that has none. The worst comes first."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from quackd_mcp.console.client import RunningServer
from quackd_mcp.console.conditions import Condition, Observed, conditions, stored_conditions
from quackd_mcp.console.status import ServerStatus, WaitingCall
from quackd_mcp.contract.verbs import ASK_PERSON
from quackd_mcp.executor.latch_store import SavedLatch

Entry = dict[str, Any]
Servers = Mapping[RunningServer, Observed]


def entries(servers: Servers, latches: Sequence[SavedLatch]) -> list[Entry]:
    owners = {server: _owner(server, servers) for server in servers}
    labels = Counter(server.label for server in set(owners.values()))
    found = []
    for server, seen in servers.items():
        owner = owners[server]
        name = str(owner) if labels[owner.label] > 1 else owner.label
        together = [server, *(each for each in servers if each != server and owners[each] == server)]
        resumable = {each: servers[each].status for each in together if _can_resume(servers[each])}
        # Its owner's button resumes a spare too, so a spare has a card of its own only for trouble of its own.
        covered = owner != server and _can_resume(seen) and _can_resume(servers[owner])
        entry = _entry(server.id, name if owner == server else f"{name} (spare)", conditions(seen)) | _panels(seen)
        resume = [_resumption(each, status) for each, status in resumable.items() if status]
        found.append(entry | {"resume": resume if server in resumable and not covered else [], "covered": covered})
    served = {seen.status.identity for seen in servers.values() if seen.status}
    for latch in latches:
        if latch.halted and latch.identity not in served:
            entry = _entry(latch_id(latch), latch.name, stored_conditions(latch))
            found.append(entry | {"stored": latch.identity, "resume": [{"path": f"stored/{entry['id']}", "body": {}}]})
    return sorted(found, key=lambda entry: (-entry["severity"], entry.get("covered", False), entry["name"]))


def latch_id(latch: SavedLatch) -> str:
    """It changes with the latch, so that a resume covers only what was shown."""
    return hashlib.sha256(latch.model_dump_json().encode()).hexdigest()[:16]


def _owner(server: RunningServer, servers: Servers) -> RunningServer:
    """The server that is in use for the same robot, if this one is a chat host's spare. Else itself."""
    own = servers[server].status
    if own is None or own.in_use or not own.serves_clients:
        return server
    for other, seen in servers.items():
        if seen.status and seen.status.in_use and (other.name, seen.status.identity) == (server.name, own.identity):
            return other
    return server


def _can_resume(seen: Observed) -> bool:
    status = seen.status
    return bool(status and status.halted and not (status.closed or seen.server_silent))


def _resumption(server: RunningServer, status: ServerStatus) -> Entry:
    return {"path": f"{server.id}/resume", "body": {"stops": status.stops, "halted": status.halted}}


def _entry(identifier: str, name: str, found: list[Condition]) -> Entry:
    shown = [{"tone": each.severity.name.lower(), "title": each.title, "detail": each.detail} for each in found]
    return {"id": identifier, "name": name, "severity": found[0].severity, "conditions": shown, "questions": []}


def _panels(seen: Observed) -> Entry:
    status, state, readings = seen.status, seen.state, None
    if state:
        readings = state.model_dump(
            include={"holding", "battery_percent", *(state.model_extra or ())}, exclude_none=True
        )
    return {
        "status": status and status.model_dump(mode="json", exclude={"waiting"}),
        "readings": readings,
        "silent": seen.server_silent,
        "fault": seen.fault,
        "questions": [_question(asked, status.uncertain) for asked in status.waiting] if status else [],
    }


def _question(asked: WaitingCall, uncertain: list[str]) -> Entry:
    """A model's sentences are shown once, as paragraphs, and the rest of its arguments as they came."""
    words, rest = [], dict(asked.arguments)
    if asked.tool == ASK_PERSON:
        words = [rest.pop("question")]
    elif asked.tool == "assess_task":
        words = list(dict.fromkeys([*uncertain, rest.pop("reason")]))
        del rest["verdict"]
    # As text, because a browser would round long numbers.
    arguments = json.dumps(rest, indent=2, ensure_ascii=False) if rest else ""
    return asked.model_dump(include={"id", "client", "tool", "expires_in_s"}) | {"words": words, "arguments": arguments}
