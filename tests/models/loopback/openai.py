"""OpenAI's Chat Completions API, with the `reasoning_content` of compatible servers."""

import itertools
import json

from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from tests.models.loopback.script import KEY, halves, objects, require, words

_FINISH = {"stop": "stop", "length": "length", "blocked": "content_filter", "malformed": "tool_calls"}
_USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4}}


class OpenAIWire:
    def __init__(self, vertex):
        self.needs_key = True
        self.numbers = itertools.count()
        self.thought_before = {}  # A call's id, to the reasoning that led to it.

    def check(self, request):
        body = request.body
        require(request.path == "/v1/chat/completions", "Not found.", 404)
        require(not self.needs_key or request.headers["authorization"] == f"Bearer {KEY}", "Incorrect API key.", 401)
        require(body.keys() <= {*CompletionCreateParamsStreaming.__annotations__, "top_k"}, "Unrecognized argument.")
        require(body.get("tools") != [] and ("tools" in body or "tool_choice" not in body), "tools is empty.")
        named = body.get("response_format", {}).get("json_schema", {})
        for schema in objects(named["schema"]) if named.get("strict") else ():
            require(schema.get("additionalProperties") is False, "additionalProperties must be false.")
            require(set(schema.get("required", ())) == set(schema["properties"]), "Every key must be required.")
        waiting = []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "A tool message must answer a preceding tool call.")
                require(isinstance(message["content"], str), "A tool message holds text.")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, "tool_calls must be followed by a tool message for each.")
            require(message.get("content") is not None or message.get("tool_calls"), "content is null.")
            for call in message.get("tool_calls", ()):
                require(0 < len(call["id"] or "") <= 40 and call["id"] not in waiting, "Invalid tool call id.")
                require(isinstance(call["function"]["arguments"], str), "arguments must be a string.")
                thought = self.thought_before.get(call["id"])
                require(not thought or message.get("reasoning_content") == thought, "Missing reasoning_content.")
                waiting.append(call["id"])
        require(not waiting, "tool_calls must be followed by a tool message for each.")

    def whole(self, say, body):
        message = {"role": "assistant", "content": say.text or None, "reasoning_content": say.thought or None}
        for name, args in say.calls:
            function = {"name": name, "arguments": '{"cut": ' if say.finish == "malformed" else json.dumps(args)}
            call = {"id": f"call_{next(self.numbers)}", "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
            self.thought_before[call["id"]] = say.thought
        reason = "tool_calls" if say.calls and say.finish == "stop" else _FINISH[say.finish]
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return {"id": "c", "object": "chat.completion", "model": body["model"], "choices": [choice], "usage": _USAGE}

    def events(self, say, body):
        [choice] = self.whole(say, body)["choices"]
        calls = list(enumerate(choice["message"].get("tool_calls", ())))
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": word} for word in words(say.thought)]
        deltas += [{"content": word} for word in words(say.text)]
        for index, call in calls:
            deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        for half in (0, 1):  # The arguments of parallel calls may be interleaved.
            for index, call in calls:
                function = {"arguments": halves(call["function"]["arguments"])[half]}
                deltas.append({"tool_calls": [{"index": index, "function": function}]})
        usage = [{"choices": [], "usage": _USAGE}] if body.get("stream_options", {}).get("include_usage") else []
        return [*map(chunk, deltas), chunk({}, choice["finish_reason"]), *usage, "[DONE]"]

    def error(self, fail):
        headers = {} if fail.retry_after is None else {"retry-after": str(fail.retry_after)}
        return {"error": {"message": fail.message, "type": "server_error", "code": None}}, headers


def chunk(delta, reason=None):
    return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
