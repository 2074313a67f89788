"""`VertexCodeExecutor`: runs a model's code in a sandbox of Google Cloud's Agent Runtime."""

from __future__ import annotations

import json
import logging
import os
import threading
from importlib import import_module
from typing import Any

from graphflow.agents.code.base import BaseCodeExecutor, CodeResult
from graphflow.agents.context import InvocationContext
from graphflow.agents.errors import AgentError
from graphflow.errors import needs_extra
from graphflow.graph.policy import require_positive

_SPARE_SECONDS = 300


class VertexCodeExecutor(BaseCodeExecutor):
    """Each block gets a sandbox of its own, which is deleted afterwards, so no session sees another's files.

    Sandboxes are made under `runtime` (`projects/.../reasoningEngines/ID`); without one, an empty runtime is created
    on first use and kept in that attribute. `client` is an `agentplatform.Client` to use in place of a new one.
    """

    def __init__(
        self,
        runtime: str | None = None,
        *,
        project: str | None = None,
        location: str | None = None,
        timeout: float = 300.0,
        client: Any = None,
    ) -> None:
        require_positive("timeout", timeout, whole=False)
        self.runtime, self.timeout = runtime, timeout
        self._project, self._location, self._client = project, location, client
        self._lock = threading.Lock()

    def execute_code(self, invocation_context: InvocationContext, code: str) -> CodeResult:
        with self._lock:
            client = self._client = self._client or self._connect()
            self.runtime = self.runtime or client.runtimes.create().api_resource.name
        # The time to live ends a sandbox that a crash leaves behind.
        config = {"ttl": f"{round(self.timeout) + _SPARE_SECONDS}s"}
        spec: dict[str, Any] = {"code_execution_environment": {}}
        sandbox = client.sandboxes.create(name=self.runtime, spec=spec, config=config).response.name
        try:
            limit = {"http_options": {"timeout": round(self.timeout * 1000)}}
            return _read(client.sandboxes.execute_code(name=sandbox, input_data={"code": code}, config=limit).outputs)
        finally:
            try:
                client.sandboxes.delete(name=sandbox)
            except Exception as error:
                logging.getLogger("graphflow").warning("The sandbox %s is left to expire: %s", sandbox, error)

    def _connect(self) -> Any:
        path = (self.runtime or "").split("/")
        named = dict(zip(path[::2], path[1::2], strict=False))
        project = self._project or named.get("projects") or os.environ.get("GOOGLE_CLOUD_PROJECT")
        if not project:
            raise AgentError("VertexCodeExecutor needs a project: set GOOGLE_CLOUD_PROJECT, or pass project=.")
        location = self._location or named.get("locations") or os.environ.get("GOOGLE_CLOUD_LOCATION", "global")
        with needs_extra("vertex", "VertexCodeExecutor"):
            sdk = import_module("agentplatform")
        # Models can be called at the location "global", but a sandbox is in a region.
        location = "us-central1" if location == "global" else location
        return sdk.Client(project=project, location=location, http_options={"timeout": round(self.timeout * 1000)})


def _read(chunks: Any) -> CodeResult:
    """A chunk with a `file_name` is a file, and a JSON one without it holds what was printed."""
    stdout = stderr = ""
    files = {}
    for chunk in chunks or ():
        if name := ((chunk.metadata and chunk.metadata.attributes) or {}).get("file_name"):
            files[name.decode()] = chunk.data or b""
        elif chunk.mime_type == "application/json":
            printed = json.loads(chunk.data)
            stdout += printed.get("msg_out") or ""
            stderr += printed.get("msg_err") or ""
    return CodeResult(stdout, stderr, files)
