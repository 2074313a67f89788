"""Reads YAML without guessing types.

YAML takes `no` and `on` for booleans, `1.10` for 1.1, `010` for 8 and `12:30` for 750. Here a bare word stays as it was
written, and whoever knows what it is for (a config's field, a translation) decides what it means.
"""

from __future__ import annotations

from typing import Any

import yaml

from graphflow.resources.json_text import read_float

MAX_VALUES = 200_000


class Bare(str):
    """A value that was written without quotes."""

    def guess(self) -> Any:
        """What it would be in JSON's terms, for a place that has no type to go by."""
        from pydantic_core import from_json

        if self.lower() in ("", "~", "null"):
            return None
        try:
            value = from_json(self.lower(), allow_inf_nan=False)
        except ValueError:
            return str(self)
        return read_float(str(self)) if isinstance(value, float) else value


def load_yaml(text: str) -> Any:
    """Dicts, lists, `str` and `Bare`. Raises `ValueError`, which names the line but never quotes it."""
    try:
        roots = [root for root in yaml.compose_all(text, yaml.BaseLoader) if root.value != ""]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        fix = 'Indent with spaces, and put quotes round a text that has ": " in it or begins with a sign such as %.'
        raise ValueError(f"line {mark.line + 1 if mark else 1}: {error.problem}. {fix}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error).splitlines()[0]) from None
    if len(roots) > 1:
        raise _fault(roots[1], "a second document begins here; remove the --- above it")
    return _Reading().value(roots[0]) if roots else {}


class _Reading:
    """Counts values, since aliases can make a few lines stand for billions."""

    values = 0

    def value(self, node: yaml.Node) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values")
        if node.tag.startswith("!") or "python/" in node.tag:
            raise _fault(node, f"the tag {node.tag} is not supported; put quotes round a text that begins with !")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else Bare(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item) for item in node.value]
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault(key, "a key must be a text; put quotes round a text that begins with { or [")
            if key.value in own:
                raise _fault(key, f"the key {key.value!r} is given twice")
            value = self.value(item)
            if key.value != "<<":
                own[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _fault(key, "<< takes keys and their values")
                merged = source | merged
        return merged | own


def _fault(node: yaml.Node, problem: str) -> ValueError:
    return ValueError(f"line {node.start_mark.line + 1}: {problem}")
