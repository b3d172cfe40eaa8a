"""Whole commands, from spawn to exit: the median of 11 runs, taking turns. `stop` halts a real server."""

import os
import subprocess
import time
from pathlib import Path
from statistics import median

from quackd_mcp.contract.bundled import bundled
from tests.benchmarks.rows import Row
from tests.support.commands import QUACKD
from tests.support.remote import http_server


def milliseconds(command):
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return (time.perf_counter() - began) * 1000


def many_tasks(count):
    folder = Path(os.environ["QUACKD_HOME"]) / f"tasks-{count}"
    folder.mkdir()
    texts = [path.read_bytes() for path in bundled().values()]
    for number in range(count):
        (folder / f"{number}.duck").write_bytes(texts[number % len(texts)])
    return folder


def measure(peer):
    commands = {words: [*QUACKD, *words.split()] for words in ("--help", "validate arm-wave", "stop")}
    commands |= {"peer": [peer, "--help"]} if peer else {}
    with http_server():
        runs = [{name: milliseconds(command) for name, command in commands.items()} for _ in range(11)]
    medians = {name: median(run[name] for run in runs) for name in commands}
    theirs = medians.pop("peer", None)
    for words, ms in medians.items():
        # validate has no target: importing pydantic alone takes longer, and nobody feels the difference.
        target = None if words.startswith("validate") else 1 / 3
        yield Row(f"`quackd {words}`", ms, "ms", *(("peer's `--help`", theirs, target) if theirs else ()))
    few, many = (milliseconds([*QUACKD, "validate", many_tasks(count)]) for count in (250, 2500))
    yield Row("`validate`, 2,500 files", many, "ms", "250 files", few, at_most=10)
