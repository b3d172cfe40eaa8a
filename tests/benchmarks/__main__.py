"""Runs the benchmarks and writes a table for each topic."""

import argparse
import importlib
import os
import platform
import subprocess
import sys
import tempfile
import time
import traceback
import venv
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "benchmarks.md"
MARK = "<!-- Everything below is written by `python dev.py bench --write`. -->"
PEER = ["quackd[decision,openai,lerobot-sim]==0.27.0"]


def install_peer():
    """The peer has a command of the same name, so it gets an environment of its own."""
    folder = Path(sys.prefix) / "peer"
    scripts = folder / ("Scripts" if sys.platform == "win32" else "bin")
    if not any(scripts.glob("quackd*")):
        venv.create(folder, with_pip=True)
        subprocess.run([scripts / "python", "-m", "pip", "install", "--quiet", *PEER], check=True)
    return scripts / "quackd"


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def line(row):
    judged, times = (row.value / row.baseline, "x") if row.baseline else (row.value, "")
    bounds = [
        f"{sign} {bound:.3g}{times}" for sign, bound in (("≤", row.at_most), ("≥", row.at_least)) if bound is not None
    ]
    met = (row.at_most is None or judged <= row.at_most) and (row.at_least is None or judged >= row.at_least)
    cells = [
        row.figure,
        f"{number(row.value)} {row.unit}",
        row.beside if row.baseline is None else f"{row.beside}: {number(row.baseline)}",
        f"{judged:.2f}x" if times else "",
        f"{', '.join(bounds)}: {'met' if met else '**missed**'}" if bounds else "",
    ]
    return f"| {' | '.join(cells)} |"


def publish(topic, table, topics):
    """Replace one topic's section. A ratio's two sides always come from the same run, since they share a row."""
    head, _, results = PAGE.read_text(encoding="utf-8").partition(MARK)
    sections = {text.split()[0]: f"### {text.strip()}" for text in results.split("\n### ")[1:]} | {topic: table}
    kept = [sections[name] for name in topics if name in sections]
    PAGE.write_text("\n\n".join([head + MARK, *kept]) + "\n", encoding="utf-8")


def main():
    topics = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    parser = argparse.ArgumentParser("python dev.py bench", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"any of {', '.join(topics)}; by default, all")
    parser.add_argument("--peer", nargs="?", const=True, help="compare with the peer: install it, or name its command")
    parser.add_argument("--write", action="store_true", help="put each topic that finishes in docs/benchmarks.md")
    given = parser.parse_args()
    if unknown := set(given.topics) - set(topics):
        parser.error(f"no benchmark named {', '.join(unknown)}")
    peer = install_peer() if given.peer is True else given.peer and Path(given.peer)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    failed = []
    for topic in given.topics or topics:
        table = [
            f"### {topic}\n",
            f"[Method](../tests/benchmarks/bench_{topic}.py). One run on {time.strftime('%Y-%m-%d')}: {machine}.\n",
            "| Figure | Ours | Beside | Ratio | Target |",
            "|---" * 5 + "|",
        ]
        print(*table, sep="\n")
        with tempfile.TemporaryDirectory() as os.environ["QUACKD_HOME"]:
            try:
                for row in importlib.import_module(f"tests.benchmarks.bench_{topic}").measure(peer):
                    table.append(line(row))
                    print(table[-1], flush=True)
            except Exception:
                traceback.print_exc()
                failed.append(topic)
                continue
        if given.write:
            publish(topic, "\n".join(table), topics)
    if failed:
        sys.exit(f"These did not finish, and were not written: {', '.join(failed)}")


main()
