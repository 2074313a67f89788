"""How the JSON Schema for a form differs from pydantic's own."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema


class FormSchema(GenerateJsonSchema):
    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        """One field of a type that JSON Schema cannot describe does not cost the whole form."""
        return {}

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """An amount is one field, and not a choice between a number and a text. As a text it loses no digit."""
        return {"type": "string", "format": "decimal"}
