"""What a store offers for an application's named JSON documents, such as its config profiles."""

from typing import Any, Protocol


class Documents(Protocol):
    """Documents are named within an application and a `kind`, such as "profile"."""

    async def put(self, app: str, kind: str, name: str, value: Any) -> None:
        """Create or replace a document. A value that JSON would not give back equal is a `StoreError`."""

    async def get(self, app: str, kind: str, name: str) -> Any | None:
        """A fresh copy of the document, or None if there is none."""

    async def list(self, app: str, kind: str) -> dict[str, Any]:
        """Every document of the kind, in order of name."""

    async def delete(self, app: str, kind: str, name: str) -> bool:
        """False if there was no such document."""
