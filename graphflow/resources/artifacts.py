"""Artifacts: named, versioned text or bytes of a session, kept beside the journal.

The `artifacts` space maps a name to its versions, each with its number, the hash of its content, and its kind.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from graphflow.engine.activation import Activation, Provider
from graphflow.errors import GraphflowError
from graphflow.resources.binding import Binding

MAX_ARTIFACT_BYTES = 256 * 2**20


class ArtifactError(GraphflowError, ValueError):
    """Something cannot be stored as an artifact."""


class ArtifactView(Mapping[str, str | bytes]):
    """Each artifact's latest content, by name."""

    def __init__(self, index: Mapping[str, Any], read: Callable[[str], bytes]) -> None:
        self._index = index
        self._read = read

    def __getitem__(self, name: str) -> str | bytes:
        content = self.load(name)
        if content is None:
            raise KeyError(name)
        return content

    def __contains__(self, name: object) -> bool:
        return name in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)

    def versions(self, name: str) -> list[dict[str, Any]]:
        """Oldest first. Each has `version` (from 0), `hash`, `size`, `text` and `mime_type`."""
        return list(self._index.get(name, ()))

    def load(self, name: str, version: int | None = None) -> str | bytes | None:
        """A version's content, by default the latest's; None if there is no such artifact or version."""
        found = [each for each in self.versions(name) if version in (None, each["version"])]
        if not found:
            return None
        content = self._read(found[-1]["hash"])
        return content.decode() if found[-1]["text"] else content


class Artifacts(ArtifactView):
    """A node's view of the session's artifacts. What it saves is committed with its other writes."""

    def __init__(self, activation: Activation) -> None:
        self._activation = activation
        self._state = activation.state("artifacts")
        super().__init__(self._state, activation.get_blob)

    @classmethod
    def __graphflow_provide__(cls, binding: Binding) -> Provider:
        return cls

    def save(self, name: str, content: str | bytes, mime_type: str | None = None) -> None:
        """Add a version."""
        if not isinstance(name, str) or not name:
            raise ArtifactError(f"an artifact's name must be a text, not {name!r}")
        if not isinstance(content, str | bytes | bytearray):
            raise ArtifactError(f"the artifact {name!r} must be text or bytes, not {type(content).__name__}")
        data = content.encode() if isinstance(content, str) else bytes(content)
        if len(data) > MAX_ARTIFACT_BYTES:
            raise ArtifactError(f"the artifact {name!r} is larger than {MAX_ARTIFACT_BYTES // 2**20} MiB")
        digest = self._activation.put_blob(data)
        entry = {"hash": digest, "size": len(data), "text": isinstance(content, str), "mime_type": mime_type}
        self._state.update(name, lambda versions: [*versions, {"version": len(versions), **entry}], [])
