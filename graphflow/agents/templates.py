"""Instruction templates: `{var}`, `{artifact.var}` and `{var?}`. All other braces stay as they are."""

from __future__ import annotations

import json
import re

from graphflow.agents.context import InvocationContext
from graphflow.agents.errors import AgentError

# A state key may have one of ADK's prefixes, and an artifact is named like a file.
_NAME = r"(?:artifact\.[\w][\w./:-]*|(?:(?:app|user|temp):)?[^\W\d]\w*)\??"
_PLACE = re.compile(rf"\{{\{{({_NAME})\}}\}}|\{{({_NAME})\}}")


def is_constant(template: str) -> bool:
    return _PLACE.search(template) is None


def expand(template: str, context: InvocationContext) -> str:
    """One pass over the template, so that a value which holds braces is never expanded itself."""
    return _PLACE.sub(lambda found: f"{{{found[1]}}}" if found[1] else _value(found[2], context), template)


def _value(place: str, context: InvocationContext) -> str:
    key = place.removesuffix("?")
    problem = f"the instruction of {context.agent_name} has {{{place}}}, but"
    if key.startswith("artifact."):
        name = key.removeprefix("artifact.")
        content = context.get_artifact(name)
        if isinstance(content, bytes):
            raise AgentError(f"{problem} the artifact {name!r} is binary; only text can go in an instruction")
        if content is not None:
            return content
        missing = f"the session has no artifact {name!r}"
    elif key in context.state:
        value = context.state[key]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    else:
        missing = f"the state has no key {key!r}"
    if key == place:
        raise AgentError(f"{problem} {missing}; write {{{key}?}} if it may be missing, or {{{{{key}}}}} for the text")
    return ""
