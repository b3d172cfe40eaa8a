"""Installs MCP's own npm tools and Claude Code into this Python environment, and runs the tests that use them.

python -m tests.interop     needs Node 22 or later; further arguments go to pytest
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
tools = Path(os.environ.setdefault("INTEROP_TOOLS", str(Path(sys.prefix) / "interop")))
node, npm = shutil.which("node"), shutil.which("npm")
if not (node and npm) or int(subprocess.check_output([node, "-p", "parseInt(process.versions.node)"])) < 22:
    sys.exit("The conformance suite and the Inspector need Node 22 or later on PATH, with npm.")
tools.mkdir(parents=True, exist_ok=True)
shutil.copy(HERE / "package.json", tools)
installed = subprocess.call(
    [npm, "install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=tools
)
sys.exit(installed or subprocess.call([sys.executable, "-m", "pytest", HERE, *sys.argv[1:]]))
