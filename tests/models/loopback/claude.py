"""Anthropic's Messages API, direct and on Vertex."""

import itertools
import json
import re

from anthropic.types.message_create_params import MessageCreateParamsStreaming

from tests.models.loopback.script import KEY, halves, objects, require, words

_FINISH = {"stop": "end_turn", "length": "max_tokens", "blocked": "refusal", "malformed": "tool_use"}
_USAGE = {"input_tokens": 5, "cache_creation_input_tokens": 1, "cache_read_input_tokens": 4, "output_tokens": 5}
_ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


class ClaudeWire:
    def __init__(self, vertex):
        self.vertex = vertex
        self.numbers = itertools.count()
        self.thoughts = []
        self.thought_before = {}  # A call's id, to the thinking block that led to it.

    def check(self, request):
        body = dict(request.body)
        if self.vertex:
            path = r"/projects/proj/locations/[\w-]+/publishers/anthropic/models/[\w@%-]+:(rawPredict|streamRawPredict)"
            require(re.fullmatch(path, request.path), "Not found.", 404)
            require(request.headers["authorization"] == f"Bearer {KEY}", "Invalid credentials.", 401)
            require(body.pop("anthropic_version", None) and "model" not in body, "Not a Vertex request.")
        else:
            require(request.path == "/v1/messages", "Not found.", 404)
            keys = (request.headers["x-api-key"], request.headers["authorization"])
            require(KEY in keys or f"Bearer {KEY}" in keys, "invalid x-api-key", 401)
        require(body.keys() <= MessageCreateParamsStreaming.__annotations__.keys(), "Extra inputs are not permitted.")
        require(body["max_tokens"] > body.get("thinking", {}).get("budget_tokens", 0), "max_tokens is too low.")
        for schema in objects(body.get("output_config", {}).get("format", {}).get("schema")):
            require(schema.get("additionalProperties") is False, "additionalProperties must be false.")
        for tool in body.get("tools", ()):
            require("type" in tool or tool["input_schema"].get("type") == "object", "input_schema must be an object.")
        last = body["messages"][-1]
        paused = last["content"] and last["content"][-1]["type"] == "server_tool_use"
        require(last["role"] == "user" or paused, "The conversation must end with a user message.")
        calls, seen = [], set()
        for message in body["messages"]:
            blocks = message["content"]
            require(blocks, "Messages must have non-empty content.")
            results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            leading = all(block["type"] == "tool_result" for block in blocks[: len(results)])
            require(leading and sorted(results) == sorted(calls), "Each tool_use needs a tool_result right after it.")
            calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
            for call in calls:
                require(re.fullmatch(r"[\w-]+", call, re.ASCII) and call not in seen, "tool_use ids must be unique.")
                require(self.thought_before.get(call, blocks[0]) == blocks[0], "Expected a thinking block first.")
                seen.add(call)
            for block in blocks:
                require(block["type"] != "text" or block["text"].strip(), "Text blocks must not be blank.")
                require(block["type"] != "thinking" or block in self.thoughts, "Invalid signature in thinking block.")

    def whole(self, say, body):
        blocks = []
        if say.thought:
            blocks.append({"type": "thinking", "thinking": say.thought, "signature": f"sig+/{next(self.numbers)}=="})
            self.thoughts.append(blocks[0])
        if say.text:
            blocks.append({"type": "text", "text": say.text})
        for name, args in say.calls:
            given = '{"cut": ' if say.finish == "malformed" else args
            blocks.append({"type": "tool_use", "id": f"toolu_{next(self.numbers)}", "name": name, "input": given})
            if say.thought:
                self.thought_before[blocks[-1]["id"]] = blocks[0]
        reason = "tool_use" if say.calls and say.finish == "stop" else _FINISH[say.finish]
        return message(blocks, reason)

    def events(self, say, body):
        return events(self.whole(say, body))

    def error(self, fail):
        error = {"type": _ERRORS.get(fail.status, "api_error"), "message": fail.message}
        headers = {} if fail.retry_after is None else {"retry-after": str(fail.retry_after)}
        return {"type": "error", "error": error}, headers


def message(blocks, reason="end_turn"):
    fields = {"content": blocks, "stop_reason": reason, "usage": _USAGE}
    return {"type": "message", "id": "msg_1", "role": "assistant", "model": "claude", **fields}


def events(whole):
    start = whole | {"content": [], "stop_reason": None, "usage": _USAGE | {"output_tokens": 1}}
    stream = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(whole["content"]):
        deltas = []
        for name in ("text", "thinking", "signature"):
            if name in block:
                deltas += [{"type": f"{name}_delta", name: word} for word in words(block[name])]
                block = block | {name: ""}
        if "input" in block:
            text = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(text * (text != "{}"))]
            block = block | {"input": {}}
        stream.append({"type": "content_block_start", "index": index, "content_block": block})
        stream += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        stream.append({"type": "content_block_stop", "index": index})
    delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    usage = {"output_tokens": 5, "input_tokens": None}
    return [*stream, {"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]
