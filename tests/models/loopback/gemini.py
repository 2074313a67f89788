"""Gemini's generateContent, with an API key and on Vertex. As on Vertex, calls have no ids."""

import base64
import json
import re

from google.genai import types

from tests.models.loopback.script import KEY, require, words

_FINISH = {"stop": "STOP", "length": "MAX_TOKENS", "blocked": "SAFETY", "malformed": "MALFORMED_FUNCTION_CALL"}
_USAGE = {"promptTokenCount": 10, "cachedContentTokenCount": 4, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
_SKIP = base64.urlsafe_b64decode("skip_thought_signature_validator")


class GeminiWire:
    def __init__(self, vertex):
        self.vertex = vertex
        self.signed = {}  # Each call that we made, to the signatures that it got.

    def check(self, request):
        prefix = r"/v1beta1/(projects/proj/locations/[\w-]+/)?publishers/google" if self.vertex else "/v1beta"
        method = r"(generateContent|streamGenerateContent\?alt=sse)"
        require(re.fullmatch(rf"{prefix}/models/[\w.-]+:{method}", request.path), "Not found.", 404)
        if "/projects/" in request.path:
            require(request.headers["authorization"] == f"Bearer {KEY}", "Invalid credentials.", 401)
        else:
            require(request.headers["x-goog-api-key"] == KEY, "API key not valid.", 401)
        old = "gemini-2" in request.path
        config = request.body.get("generationConfig", {})
        wants_json = config.get("responseMimeType") == "application/json"
        require(wants_json or "responseJsonSchema" not in config, "A schema needs a response mime type.")
        tools = {name for tool in request.body.get("tools", ()) for name in tool}
        require(not (old and tools and wants_json), "Function calling with JSON output is unsupported.")
        if "functionDeclarations" in tools and len(tools) > 1 and not self.vertex:
            enabled = request.body.get("toolConfig", {}).get("includeServerSideToolInvocations")
            require(enabled, "Built-in tools beside functions need include_server_side_tool_invocations.")
        contents = [types.Content.model_validate_json(json.dumps(each)) for each in request.body["contents"]]
        require(contents[-1].role == "user", "Requests must end with a user turn.")
        calls = []
        for before, content in zip([None, *contents], contents, strict=False):
            require(content.role in ("user", "model") and content.parts, "A content needs a role and parts.")
            results = [(p.function_response.id, p.function_response.name) for p in content.parts if p.function_response]
            require(results == calls, "Function response parts must match the function call parts before them.")
            calls = [(p.function_call.id, p.function_call.name) for p in content.parts if p.function_call]
            require(not calls or (before and before.role == "user"), "A function call must come after a user turn.")
            self._check_signatures(content.parts, old)

    def _check_signatures(self, parts, old):
        known = {None, _SKIP}.union(*self.signed.values())
        require(all(part.thought_signature in known for part in parts), "Thought signature is not valid.")
        first = next((part for part in parts if part.function_call), None)
        if first and not old:
            call = first.function_call
            # Stricter than Google, which would take the stand-in for a call of its own and lose the reasoning.
            wanted = self.signed.get((call.name, json.dumps(call.args or {}, sort_keys=True)), {_SKIP})
            require(first.thought_signature in wanted, "Function call is missing a thought_signature.")

    def _parts(self, say, split):
        parts = [{"text": piece, "thought": True} for piece in split(say.thought)]
        parts += [{"text": piece} for piece in split(say.text)]
        for index, (name, args) in enumerate(say.calls if say.finish != "malformed" else ()):
            parts.append({"functionCall": {"name": name, "args": args}})
            if index == 0:
                signature = b"\xff\xfe\xfb\x00" + name.encode()
                self.signed.setdefault((name, json.dumps(args, sort_keys=True)), set()).add(signature)
                parts[-1]["thoughtSignature"] = base64.b64encode(signature).decode()
        return parts

    def _last(self, say, parts):
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": _FINISH[say.finish]}
        return {"candidates": [candidate], "usageMetadata": _USAGE}

    def whole(self, say, body):
        return self._last(say, self._parts(say, lambda text: [text] if text else []))

    def events(self, say, body):
        chunks = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in self._parts(say, words)]
        return [*chunks, self._last(say, [{"text": ""}])]

    def error(self, fail):
        details = [{"@type": "type.googleapis.com/google.rpc.Help"}]
        if fail.retry_after is not None:
            details.append({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{fail.retry_after}s"})
        return {"error": {"code": fail.status, "message": fail.message, "details": details}}, {}
