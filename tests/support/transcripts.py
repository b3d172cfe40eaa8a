"""Made-up transcripts, for reports."""

import json

from pilot.cli.report import report

HOSTILE = '"><script>document.title="owned"</script>[red]\x1b[2J'


def start(**fields):
    decider = {"name": "kev", "model": "k", "url": None}
    return {"t": 0, "kind": "run_start", "format": 1, "duck": "grip", "model": "m", "decision_llm": decider, **fields}


def verb(t, name, source="agent", planned=False, summary="done"):
    common = {"name": name, "source": source, "planned": planned}
    ended = {"t": t + 1, "kind": "verb_end", **common, "ok": True, "summary": summary, "elapsed_s": 1}
    return [{"t": t, "kind": "verb_start", **common, "params": {}}, ended]


def shadow(kind, confidence, agree, gate="taken"):
    own = {"kind": "decision", "mode": "shadow", "turn": 1, "class": kind, "gate": gate, "latency_s": 9}
    beside = {"decision_choice": "a", "decision_confidence": confidence, "decision_gate": gate, "agree": agree}
    return [own, {"kind": "decision_shadow", "turn": 1, **beside}]


def end(t, outcome="success", reason="", **fields):
    return {"t": t, "kind": "run_end", "outcome": outcome, "reason": reason, **fields}


RUN = [
    start(),
    {"t": 0.5, "kind": "decision", "gate": "escalate", "latency_s": 0.5, "cost_usd": 0.001, "usage_estimated": True},
    {"t": 6.5, "kind": "llm", "latency_s": 6, "cost_usd": 0.05},
    {"t": 6.5, "kind": "assess", "source": "agent", "planned": False, "ok": True, "verdict": "feasible"},
    *verb(6.5, "gripper", planned=True, summary=HOSTILE),
    {"t": 8, "kind": "decision", "gate": "taken", "latency_s": 0.5, "cost_usd": 0.001},
    *verb(8, "stop", "decision"),
    end(10),
]


def write(folder, rows):
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / "transcript.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def reported(capsys, *folders, **flags):
    report(*folders, as_json=True, **flags)
    return json.loads(capsys.readouterr().out)


PROGRAM = [
    {"t": 1, "kind": "frame", "path": "frames/0001.jpg"},
    {"t": 2, "kind": "llm", "text": "The cube looks light.", "latency_s": 1, "cost_usd": 0.01},
    {"t": 2, "kind": "program", "code": f"pick()\ncheck(held, 'it is held')  # {HOSTILE}"},
    *(row | {"line": 1} for row in verb(2, "pick", "program")),
    {
        "t": 3,
        "kind": "check",
        "by": "program",
        "claim": "it is held",
        "passed": False,
        "line": 2,
        "readings": ["jaw 2"],
    },
    {"t": 3, "kind": "program_end", "ending": "broken", "line": 2, "why": "the check failed"},
]
