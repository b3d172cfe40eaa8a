"""The npm tools, in the folder that INTEROP_TOOLS names. `python -m tests.interop` installs them."""

import os
import subprocess
from pathlib import Path

import pytest

TOOLS = os.environ.get("INTEROP_TOOLS")
needs_tools = pytest.mark.skipif(not TOOLS, reason="run `python -m tests.interop`, or set INTEROP_TOOLS")

CLAUDE_CODE = "node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs"
CONFORMANCE = "node_modules/@modelcontextprotocol/conformance/dist/index.js"
INSPECTOR = "node_modules/@modelcontextprotocol/inspector/clients/launcher/build/index.js"
MCPB = "node_modules/@anthropic-ai/mcpb/dist/cli/cli.js"


def node(*arguments, input=""):
    # The Inspector keeps a catalogue in the home folder.
    scratch = dict.fromkeys(["HOME", "USERPROFILE"], str(Path(os.environ["QUACKD_HOME"]).parent))
    options = {"cwd": TOOLS, "env": os.environ | scratch, "capture_output": True, "encoding": "utf-8", "timeout": 100}
    return subprocess.run(["node", *map(str, arguments)], input=input, **options)
