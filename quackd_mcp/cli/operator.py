"""`quackd stop`, `resume`, `approve` and `deny`."""

import json
from typing import Any

from quackd_mcp.cli.terminal import agrees, say, typed
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.folders import home
from quackd_mcp.console.client import RunningServer, running_servers, stop_all
from quackd_mcp.contract.verbs import ASK_PERSON


def stop() -> None:
    """Halt every server that this account runs. The halt stays until `quackd resume`.

    This is a software halt. The power switch is the emergency stop.

    Example: `quackd stop`
    """
    say("\n".join(stop_all()))


def resume() -> int:
    """Clear a halt and refill the operator's budget. Nothing moves. It asks first, at a terminal.

    A real robot stays halted when its server exits, so this also works with no server running.

    Example: `quackd resume`
    """
    from quackd_mcp.executor.latch_store import LATCHES, resume_stored

    running = running_servers(on_silence=say)
    servers = [(server, status) for server, status in running if status["halted"] or status["operator_budget"]]
    served = {status["identity"] for _, status in servers}
    unserved = [latch for latch in LATCHES.read().robots if latch.identity not in served]
    for latch in (latch for latch in unserved if latch.uncertain):
        say(f"{latch.name} has an open uncertain verdict. Its next assess_task will ask a person about that.")
    stored = [latch for latch in unserved if latch.halted or latch.budgets]
    if not servers and not stored:
        say("No robot is halted.")
        return 0
    for server, status in servers:
        say(_what_resume_clears(str(server), status["halted"], status.get("unread_halt")))
    for latch in stored:
        say(_what_resume_clears(f"{latch.name} (no server)", latch.halted, latch.unread_halt))
    if not agrees("Let clients move the robot again?"):
        return 1
    # With the count of stops, so that one which came while the question was open is not cleared unseen.
    answers = {
        server: server.post("/resume", {"stops": status["stops"], "halted": status["halted"]})
        for server, status in servers
    }
    for server, said in answers.items():
        say(f"{server}: {said['summary']}")
    resumed = [resume_stored(latch) for latch in stored]
    for latch, done in zip(stored, resumed, strict=True):
        say(f"{latch.name}: {'Its next server may move it.' if done else 'It was stopped again, and stays so.'}")
    return 0 if all(resumed) and all(said["ok"] for said in answers.values()) else 1


def _what_resume_clears(robot: str, halted: str | None, unread: str | None) -> str:
    warning = f". THE HALT WAS NOT READ BACK: {unread}" if unread else ""
    return f"{robot}: halted by {halted}{warning}" if halted else f"{robot}: its budget will be refilled"


def approve(question: str | None = None, /) -> int:
    """Show each call that waits for a person, and grant it on a yes or answer its question. It asks at a terminal.

    Example: `quackd approve`

    Args:
        question: The id of one waiting call. By default, each in turn.
    """
    granted = [_answer(server, asked, given) for server, asked in _waiting(question) if (given := _ask(server, asked))]
    return 0 if granted and all(granted) else 1


def deny(question: str | None = None, /) -> int:
    """Refuse the calls that wait for a person.

    Example: `quackd deny`

    Args:
        question: The id of one waiting call. By default, all of them.
    """
    denied = [_answer(server, asked, {"yes": False}) for server, asked in _waiting(question)]
    return 0 if all(denied) else 1


def _waiting(question: str | None) -> list[tuple[RunningServer, dict[str, Any]]]:
    # A frozen server is named, and does not keep the operator from the others.
    if not (running := running_servers(on_silence=say)):
        raise QuackdError(f"no running server answers under {home()}")
    waiting = [(server, asked) for server, status in running for asked in status["waiting"]]
    if chosen := [(server, asked) for server, asked in waiting if question in (None, asked["id"])]:
        return chosen
    raise QuackdError(f"no call{f' with the id {question}' if question else ''} is waiting for a person")


def _ask(server: RunningServer, asked: dict[str, Any]) -> dict[str, Any] | None:
    """The person's answer, or None to leave the question waiting."""
    heading = f"[{asked['id']}] {asked['client']} asks"
    # As JSON, a model's words stay on one line and cannot pose as the prompt.
    if asked["tool"] == ASK_PERSON:
        words = json.dumps(asked["arguments"]["question"], ensure_ascii=False)
        text = typed(f"{heading}, on {server}: {words}\nYour answer (Enter leaves it waiting):")
        return {"text": text} if text else None
    arguments = json.dumps(asked["arguments"], ensure_ascii=False)
    reasons = f"\n{json.dumps(asked['text'], ensure_ascii=False)}" if asked["tool"] == "assess_task" else ""
    return {"yes": True} if agrees(f"{heading} {server} for {asked['tool']} {arguments}{reasons}\nApprove?") else None


def _answer(server: RunningServer, asked: dict[str, Any], given: dict[str, Any]) -> bool:
    said = server.post("/answer", {"id": asked["id"], **given})
    say(said["summary"])
    return bool(said["ok"])
