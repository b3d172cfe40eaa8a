"""A motion's steps, from the transcript of a run."""

import json
from collections.abc import Iterator
from pathlib import Path

from quackd_mcp.bodies.arm.control.saved_poses import MOST_STEPS, Step
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.files import read_text
from quackd_mcp.contract.transcript import FORMAT, TRANSCRIPT, Json, RunStartRow, VerbEndRow, VerbStartRow, parse_row

_MOST_BYTES = 64 * 1024 * 1024
_ARM_MOVES = ("move_joints", "move_to", "go_to_pose")
# Where one of these ended says nothing of the way that it went.
_UNREPEATABLE = ("pick", "place", "push", "manipulate", "perform")


def recorded_steps(run: Path, first: int = 1, last: int | None = None) -> list[Step]:
    """The run's successful moves, each to where the arm was read afterwards. `first` and `last` count those moves."""
    path = run / TRANSCRIPT if run.is_dir() else run
    moves = list(_moves(path))
    if not moves:
        raise UsageError(f"{path}: the run made no successful move of an SO-101")
    last = len(moves) if last is None else last
    if not 1 <= first <= last <= len(moves):
        raise UsageError(f"{path}: the run's moves are numbered 1 to {len(moves)}")
    if last - first >= MOST_STEPS:
        raise UsageError(f"{path}: a motion has at most {MOST_STEPS} moves; choose some with --first and --last")
    steps = []
    for number, (name, step) in enumerate(moves[first - 1 : last], first):
        if step is None:
            raise UsageError(f"{path}: move {number} is a {name}, which cannot be replayed; use --first and --last")
        steps.append(step)
    return steps


def _moves(path: Path) -> Iterator[tuple[str, Step | None]]:
    text = read_text(path, _MOST_BYTES)
    params: Json = {}
    # A run that was killed can leave its last line unfinished.
    for number, line in enumerate(lines := text.split("\n"), 1):
        try:
            match parse_row(json.loads(line)) if line.strip() else None:
                case RunStartRow() as row if (version := getattr(row, "format", None)) != FORMAT:
                    raise UsageError(f"{path}: has format {version}, and this release reads {FORMAT}")
                case VerbStartRow() as row:
                    params = row.params
                case VerbEndRow() as row if row.ok:
                    if (step := _step(row.name, params, row.state or {})) or row.name in _UNREPEATABLE:
                        yield row.name, step
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            if number < len(lines):
                raise UsageError(f"{path}:{number}: not a row from a run of an SO-101") from None


def _step(name: str, params: Json, state: Json) -> Step | None:
    if name == "gripper" or (name == "place" and not any(value is not None for value in params.values())):
        return Step(gripper=100 if params.get("open", True) else 0, duration_s=0)
    if name not in _ARM_MOVES:
        return None
    joints = [state["joints"][joint] for joint in JOINTS[:GRIPPER]]
    via = params.get("via") or []
    named = [*via, params["positions"]] if name == "move_joints" else []
    return Step(
        joints=joints,
        gripper=next((each["gripper"] for each in reversed(named) if "gripper" in each), None),
        duration_s=params.get("duration_s"),
        via=[[each.get(joint) for joint in JOINTS] for each in named[:-1]] or None,
        tool_via=via if via and name == "move_to" else None,
        touch=params.get("touch") or None,
    )
