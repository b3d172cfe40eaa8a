"""The real Claude Code, with a scratch account, against a stand-in for its model on a port of the test's own."""

import json
import os
import subprocess
import time
from base64 import b64decode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread

from PIL import Image

from tests.interop.tools import CLAUDE_CODE, TOOLS, needs_tools
from tests.support.commands import quackd
from tests.support.watching import journal

pytestmark = needs_tools

PREFIX = "mcp__quackd__"
PROGRAM = """
pick(target="cube")
place(target="green_pad")
check(distance("cube", "green_pad") < 0.025, "the cube is on the green pad")
observe()
"""
REPLIES = [
    [("assess_task", {"verdict": "feasible", "reason": "A light cube."})],
    [("move_to", {"x": 2, "y": 0, "z": 0.1}), ("gripper", {"open": False})],
    [("run_program", {"code": PROGRAM})],
]
THINKING_S = 1


def events(calls):
    """One streamed reply of the Messages API."""
    message = {"id": "msg", "type": "message", "role": "assistant", "model": "stand-in", "content": []}
    yield "message_start", {"message": message | {"usage": {"input_tokens": 1, "output_tokens": 1}}}
    blocks = [
        (
            {"type": "tool_use", "id": f"toolu_{name}", "name": PREFIX + name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for name, arguments in calls
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."})]
    for index, (block, delta) in enumerate(blocks):
        yield "content_block_start", {"index": index, "content_block": block}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    yield (
        "message_delta",
        {"delta": {"stop_reason": "tool_use" if calls else "end_turn"}, "usage": {"output_tokens": 1}},
    )
    yield "message_stop", {}


@contextmanager
def stand_in_model():
    """Yields its address, and the requests that offered the robot's tools."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request, calls = json.loads(self.rfile.read(int(self.headers["content-length"]))), []
            if any(tool["name"].startswith(PREFIX) for tool in request.get("tools", [])):
                calls = [*REPLIES, []][min(len(requests), len(REPLIES))]
                requests.append(request)
                time.sleep(THINKING_S)
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            for kind, data in events(calls):
                self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def results_in(request):
    parts = [
        part for message in request["messages"] if isinstance(message["content"], list) for part in message["content"]
    ]
    return {part["tool_use_id"].removeprefix("toolu_"): part for part in parts if part["type"] == "tool_result"}


def test_claude_code_starts_our_entry_runs_a_program_and_sees_a_picture(tmp_path, home):
    (config := tmp_path / "config").mkdir()
    # Built from nothing, so that no key or setting of the developer's reaches it.
    env = {name: os.environ[name] for name in ("PATH", "MUJOCO_GL") if name in os.environ}
    env |= {"HOME": str(tmp_path), "CLAUDE_CONFIG_DIR": str(config)}
    installed = quackd("install", "claude-code", env=env | {"QUACKD_HOME": str(home)}, cwd=tmp_path)
    assert installed.returncode == 0, installed.stderr
    with stand_in_model() as (url, requests):
        env |= {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "stand-in",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        # On a busy machine its first turn would otherwise begin before any server is ready.
        env["CLAUDE_CODE_MCP_STARTUP_WAIT_MS"] = "30000"
        # Any other request goes to the stand-in too, which serves none.
        env |= {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"}
        words = ["--print", "Put the cube on the green pad.", "--tools", "", "--allowedTools", "mcp__quackd"]
        options = {"env": env, "cwd": tmp_path, "input": "", "capture_output": True, "text": True, "timeout": 110}
        done = subprocess.run(["node", f"{TOOLS}/{CLAUDE_CODE}", *words], **options)
    assert (done.returncode, len(requests)) == (0, len(REPLIES) + 1), done.stdout + done.stderr

    offered = {tool["name"].removeprefix(PREFIX): tool["description"] for tool in requests[0]["tools"]}
    assert "payload_kg" in offered["assess_task"] and "view_halt" not in offered
    assert not [name for name, description in offered.items() if "truncated" in description]
    results = results_in(requests[-1])
    assert "NOT RUN" in json.dumps(results["gripper"])
    assert not results["run_program"].get("is_error"), results["run_program"]
    (picture,) = (part for part in results["run_program"]["content"] if part["type"] == "image")
    assert Image.open(BytesIO(b64decode(picture["source"]["data"]))).width >= 320
    motions = [(row["client"], row["tool"]) for row in journal() if row["kind"] == "motion"]
    assert motions == [("claude-code (stdio)", "pick"), ("claude-code (stdio)", "place")]
    # It ends its servers with a signal, which must reach ours as one.
    assert [row["orderly"] for row in journal() if row["kind"] == "exit"] == [False]
