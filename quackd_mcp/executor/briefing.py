"""A task, written out for a model."""

from hashlib import sha256

from quackd_mcp.contract.duckfile import DuckFile
from quackd_mcp.contract.terms import Briefing, Contract

_PLAY = "This task is play. Be inventive within the allowed verbs; every limit still holds."


def briefing(file: DuckFile, contract: Contract, guide: str, notes: list[str], notices: list[str]) -> Briefing:
    duck = file.duck
    instructions = contract.policy.instructions if "manipulate" in contract.allow else []
    parts = [
        f"Task: {duck.description}",
        file.body,
        _listed("Success means", duck.success),
        _listed("Success is accepted only if these are true", duck.verify),
        _listed("Stop and declare failure when", contract.abort_when),
        _listed("manipulate takes only these instructions", instructions),
        f"Your manner: {duck.persona}" if duck.persona else "",
        _PLAY if duck.play else "",
    ]
    return Briefing(
        name=duck.name,
        goal=duck.description,
        success=duck.success,
        brief="\n\n".join(filter(None, parts)),
        digest=sha256((duck.model_dump_json() + file.body).encode()).hexdigest()[:16],
        contract=contract,
        notes=notes,
        notices=notices,
        guide=guide,
    )


def _listed(heading: str, lines: list[str]) -> str:
    return "\n- ".join([f"{heading}:", *lines]) if lines else ""
