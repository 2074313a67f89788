"""Schemas for Anthropic and OpenAI, which take JSON Schema and can each enforce only a part of it."""

from __future__ import annotations

import copy
import graphlib
from collections.abc import Iterator
from typing import Any

from google.genai import types
from pydantic import TypeAdapter, ValidationError

JsonSchema = dict[str, Any]

_OTHER_KEYS = "additionalProperties"
_SHAPES = {"type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"}
_STRICT_KEYWORDS = {
    *("$defs", "$ref", "type", "title", "description", "anyOf", "enum", "const"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}


def json_schema(given: Any) -> JsonSchema | None:
    """A schema in any form that google-genai takes: a type, its own `Schema`, or a dict of that or of JSON Schema."""
    if given is None:
        return None
    if not isinstance(given, types.Schema | dict):
        return TypeAdapter(given).json_schema()
    try:
        schema = types.Schema.model_validate(given).model_dump(mode="json", by_alias=True, exclude_none=True)
    except ValidationError:
        return dict(given)
    # `Schema.json_schema` leaves references dangling, and makes a nullable enum one that refuses null.
    for node in _nodes(schema):
        node.pop("propertyOrdering", None)
        if "defs" in node:
            node["$defs"] = node.pop("defs")
        if "ref" in node:
            node["$ref"] = node.pop("ref").replace("#/defs/", "#/$defs/")
        if (kind := node.pop("type", "").lower()) not in ("", "type_unspecified"):
            node["type"] = kind
        if node.pop("nullable", False):
            inner = node.copy()
            node.clear()
            node["anyOf"] = [inner, {"type": "null"}]
            if "$defs" in inner:
                node["$defs"] = inner.pop("$defs")
    return schema


def _nodes(schema: Any) -> Iterator[JsonSchema]:
    """The schema and those inside it. `true`, which allows anything, comes as an empty one."""
    if not isinstance(schema, dict):
        yield {}
        return
    yield schema
    for key, value in schema.items():
        if key == "items" or (key == _OTHER_KEYS and isinstance(value, dict)):
            yield from _nodes(value)
        elif key in ("properties", "$defs", "anyOf", "oneOf", "allOf"):
            for inner in value.values() if isinstance(value, dict) else value:
                yield from _nodes(inner)


def _is(node: JsonSchema, kind: str) -> bool:
    declared = node.get("type")
    return kind in declared if isinstance(declared, list) else declared == kind


def is_closed(schema: JsonSchema) -> bool:
    """Whether every value has a type and every object lists its keys; `dict[str, int]`, a tuple or `Any` does not."""
    return all(
        not _SHAPES.isdisjoint(node)
        and "definitions" not in node
        and not (_is(node, "object") and ("properties" not in node or node.get(_OTHER_KEYS, False) is not False))
        and not (_is(node, "array") and ("items" not in node or "prefixItems" in node))
        for node in _nodes(schema)
    )


def is_recursive(schema: JsonSchema) -> bool:
    named = {"#": schema} | {f"#/$defs/{name}": inner for name, inner in schema.get("$defs", {}).items()}
    uses = {name: {node["$ref"] for node in _nodes(inner) if "$ref" in node} for name, inner in named.items()}
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError:
        return True
    return False


def strict(schema: JsonSchema) -> JsonSchema | None:
    """The schema for OpenAI's strict mode, or None if that mode would refuse it or change its meaning."""
    if schema.get("type") != "object" or not is_closed(schema):
        return None
    schema = copy.deepcopy(schema)
    for node in _nodes(schema):
        if not node.keys() <= _STRICT_KEYWORDS or ("$ref" in node and len(node) > 1):
            return None
        if _is(node, "object"):
            if node["properties"].keys() != set(node.get("required", ())):
                return None
            node[_OTHER_KEYS] = False
    return schema
