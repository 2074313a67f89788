"""The HTTP side of a loopback server: plays the script, with a wire format's checks and replies."""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from google.oauth2.credentials import Credentials

from graphflow import models
from tests.models.loopback.claude import ClaudeWire
from tests.models.loopback.gemini import GeminiWire
from tests.models.loopback.openai import OpenAIWire
from tests.models.loopback.script import KEY, Cut, Drop, Fail, Raw, Refused, Say, Stall

_KINDS = {
    "gemini": (GeminiWire, "Gemini", "gemini-3.5-flash", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    "gemini-vertex": (GeminiWire, "Gemini", "gemini-3.5-flash", "GOOGLE_API_KEY", "GOOGLE_VERTEX_BASE_URL"),
    "claude": (ClaudeWire, "Claude", "claude-sonnet-5", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "claude-vertex": (ClaudeWire, "Claude", "claude-haiku-4-5@20251001", None, None),
    "openai": (OpenAIWire, "OpenAICompatible", "openai/org/local", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
}
KINDS = tuple(_KINDS)


@dataclass
class Request:
    path: str
    headers: Message
    body: dict
    port: int


class Loopback:
    """Answers each request that passes the checks with the script's next step; a `str` is a `Say`."""

    def __init__(self, kind, script=()):
        wire, self._provider, self.model, *self._variables = _KINDS[kind]
        self.kind = kind
        self.vertex = kind.endswith("-vertex")
        self.wire = wire(self.vertex)
        self.script = deque(script)
        self.requests = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.loopback = self
        self.url = f"http://127.0.0.1:{self._http.server_port}" + ("/v1" if kind == "openai" else "")

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def llm(self, model=None, **options):
        """The real provider, pointed here. It always has a key or token, so no SDK looks for default credentials."""
        login = {"project": "proj", "location": "europe-west1", "credentials": Credentials(KEY)}
        options = {"base_url": self.url, **(login if self.vertex else {"api_key": KEY}), **options}
        return getattr(models, self._provider)(model or self.model, **options)

    @property
    def env(self):
        key, url = self._variables
        assert key, "Claude on Vertex takes no key: use llm()"
        return {key: KEY, url: self.url, "GOOGLE_GENAI_USE_ENTERPRISE": str(self.vertex).lower()}

    @property
    def body(self):
        """The body of the last request."""
        return self.requests[-1].body


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        server = self.server.loopback
        wire = server.wire
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request(self.path, self.headers, body, self.client_address[1])
        server.requests.append(request)
        try:
            wire.check(request)
            step = server.script.popleft() if server.script else Fail(400, "The loopback script ran out.")
        except Refused as refusal:
            step = Fail(refusal.status, str(refusal))
        streams = body.get("stream") or "alt=sse" in self.path
        match Say(step) if isinstance(step, str) else step:
            case Say() as say:
                self._send(wire.events(say, body) if streams else wire.whole(say, body))
            case Fail(midstream=True) if streams:
                self._send([*_first_half(wire.events(Say("It began well enough"), body)), wire.error(step)[0]])
            case Fail():
                error, headers = wire.error(step)
                self._send(error, step.status, headers | step.headers)
            case Cut(say, clean):
                reply = wire.events(say, body) if streams else json.dumps(wire.whole(say, body)).encode()
                self._send(_first_half(reply), end=clean)
                self.close_connection = not clean
            case Stall(left):
                with suppress(ConnectionError):  # A client that hangs up at the first text breaks the later writes.
                    if streams:
                        self._send(_first_half(wire.events(Say("It began well enough"), body)), end=False)
                    self.rfile.read(1)
                left.set()
                self.close_connection = True
            case Raw(reply, status):
                self._send(reply, status)
            case Drop():
                self.close_connection = True

    def _send(self, reply, status=200, headers=None, end=True):
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if isinstance(reply, list) else "application/json")
        self.send_header("transfer-encoding", "chunked")
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in map(_event, reply) if isinstance(reply, list) else [reply]:
            data = chunk if isinstance(chunk, bytes) else json.dumps(chunk).encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        if end:
            self.wfile.write(b"0\r\n\r\n")


def _first_half(reply):
    return reply[: len(reply) // 2]


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()
