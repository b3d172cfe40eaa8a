"""Local servers that speak each model API and enforce the rules that its maker documents.

Each takes a script that maps a request's body to a list of (tool, arguments) or to prose. `refused` lists the rule that
each refused request broke.
"""

import json
from hashlib import sha256

from pilot.models.api_model import ApiModel
from pilot.models.catalogue import choose
from tests.support.ducks import duck_text
from tests.support.runs import PUPPET_VERBS, ChangingBody, InMemory, run_task
from tests.support.system_one import SystemOne


async def run_on(api, spec, tmp_path, body=None, effort=None, duck=None):
    model = ApiModel(choose(spec, api.url, effort))
    async with model.running():
        await model.ready()
        duck = duck or duck_text(PUPPET_VERBS, budgets={"max_steps": 200, "max_llm_calls": 200})
        return await run_task(tmp_path / "runs", InMemory(body or ChangingBody()), model, duck)


class Refusal(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


class ModelApi(SystemOne):
    def __init__(self, script):
        def answer(request):
            try:
                return self.serve(self.paths[-1].partition("?")[0], request)
            except Refusal as refusal:
                self.refused.append(str(refusal))
                error = {"type": "invalid_request_error", "code": refusal.status, "message": str(refusal)}
                return refusal.status, {"type": "error", "error": error}, {}

        super().__init__(answer)
        self.replies, self.refused = script, []

    def calls_and_text(self, request):
        reply = self.replies(request)
        return ([], reply) if isinstance(reply, str) else (reply, "")


def without(key, value):
    if isinstance(value, dict):
        return {name: without(key, inner) for name, inner in value.items() if name != key}
    return [without(key, inner) for inner in value] if isinstance(value, list) else value


class Anthropic(ModelApi):
    """A thinking block is bound to the system prompt, the tools and every message before it. Cache markers may move."""

    @staticmethod
    def signature(request, messages):
        prefix = without("cache_control", [request["system"], request["tools"], messages])
        return sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()

    def serve(self, path, request):
        messages = request["messages"]
        for at, message in enumerate(messages):
            blocks = message["content"]
            if any(
                b["type"] == "thinking" and b["signature"] != self.signature(request, messages[:at]) for b in blocks
            ):
                raise Refusal("Invalid `signature` in `thinking` block. The block is bound to a different conversation")
            asked = [b["id"] for b in messages[at - 1]["content"] if b["type"] == "tool_use"] if at else []
            if asked != [block.get("tool_use_id") for block in blocks[: len(asked)]]:
                raise Refusal("`tool_use` ids were found without `tool_result` blocks immediately after")
        calls, _ = self.calls_and_text(request)
        blocks = [{"type": "thinking", "thinking": "Let me see.", "signature": self.signature(request, messages)}]
        blocks += [
            {"type": "tool_use", "id": f"toolu_{len(self.requests)}_{at}", "name": name, "input": given}
            for at, (name, given) in enumerate(calls)
        ]
        usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 20}
        message = {"id": "m", "type": "message", "role": "assistant", "model": request["model"], "usage": usage}
        if not request.get("stream"):
            return message | {"content": blocks, "stop_reason": "tool_use"}
        events = [{"type": "message_start", "message": message | {"content": []}}]
        for at, block in enumerate(blocks):
            if block["type"] == "thinking":
                start, delta = {"signature": ""}, {"type": "signature_delta", "signature": block["signature"]}
            else:
                start, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            events += [
                {"type": "content_block_start", "index": at, "content_block": block | start},
                {"type": "content_block_delta", "index": at, "delta": delta},
                {"type": "content_block_stop", "index": at},
            ]
        events.append({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage})
        events.append({"type": "message_stop"})
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return 200, stream, {"Content-Type": "text/event-stream"}


class Gemini(ModelApi):
    """The first call of each of the model's messages must come back with its thought signature."""

    def serve(self, path, request):
        for content in request["contents"]:
            calls = [part for part in content["parts"] if "functionCall" in part]
            if calls and calls[0].get("thoughtSignature") != "c2lnbmVk":
                raise Refusal("Function call is missing a thought_signature in functionCall parts.")
        parts = [{"functionCall": {"name": name, "args": given}} for name, given in self.calls_and_text(request)[0]]
        parts[0]["thoughtSignature"] = "c2lnbmVk"
        usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 20}
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m"}


class OpenAI(ModelApi):
    """Tools and reasoning go together only on Responses, where a call must come back with its reasoning item."""

    def serve(self, path, request):
        if not path.endswith("/responses"):
            raise Refusal("Function tools with reasoning_effort are not supported here. Use /v1/responses.")
        ids = {item.get("id") for item in request["input"]}
        for item in request["input"]:
            if item.get("type") == "function_call" and f"rs_{item['call_id'].split('_')[1]}" not in ids:
                raise Refusal("Item of type 'function_call' was provided without its required 'reasoning' item.")
        turn = len(self.requests)
        output = [{"type": "reasoning", "id": f"rs_{turn}", "summary": [], "encrypted_content": "c2VhbGVk"}]
        output += [
            {"type": "function_call", "id": f"fc_{turn}_{at}", "call_id": f"call_{turn}_{at}", "name": name}
            | {"arguments": json.dumps(given)}
            for at, (name, given) in enumerate(self.calls_and_text(request)[0])
        ]
        details = {"input_tokens_details": {"cached_tokens": 900}, "output_tokens_details": {"reasoning_tokens": 0}}
        usage = {"input_tokens": 1000, "output_tokens": 20, "total_tokens": 1020, **details}
        reply = {"id": f"resp_{turn}", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
        return reply | {"output": output, "usage": usage}


class Ollama(ModelApi):
    """The window is 4,096 tokens unless /api/chat asks for more. By default, what does not fit is dropped.

    `seen` holds each request as the model would see it. A token is four characters.
    """

    def __init__(self, script, trained=131_072, capabilities=("completion", "tools"), parameters=""):
        super().__init__(script)
        self.trained, self.seen = trained, []
        info = {"general.architecture": "llama", "llama.context_length": trained}
        self.shown = {"capabilities": capabilities, "model_info": info, "parameters": parameters}

    def tokens(self, request):
        pictures = sum(len(message.get("images", [])) for message in request["messages"])
        text = json.dumps([without("images", request["messages"]), request["tools"]])
        return len(text) // 4 + 768 * pictures

    def serve(self, path, request):
        if request["model"] == "not-pulled":
            raise Refusal("model 'not-pulled' not found", 404)
        if path == "/api/show":
            return self.shown
        if path != "/api/chat":
            raise Refusal("only /api/chat can set the window")
        if request.get("think") and "thinking" not in self.shown["capabilities"]:
            raise Refusal(f"{request['model']} does not support thinking")
        for keyword in ("minimum", "maximum", "default"):
            request = request | {"tools": without(keyword, request["tools"])}
        window = min(request.get("options", {}).get("num_ctx", 4096), self.trained)
        while self.tokens(request) > window:
            if request.get("truncate") is False or len(request["messages"]) < 3:
                raise Refusal("the prompt is longer than the context length currently available to the model")
            request = request | {"messages": [request["messages"][0], *request["messages"][2:]]}
        self.seen.append(request)
        calls, text = self.calls_and_text(request)
        tool_calls = [{"function": {"name": name, "arguments": given}} for name, given in calls]
        message = {"role": "assistant", "content": text, "tool_calls": tool_calls}
        return {"message": message, "done_reason": "stop", "prompt_eval_count": self.tokens(request), "eval_count": 20}
