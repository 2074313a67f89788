"""Test doubles and property tests for flows. Names load on first use, so `ScriptedModel` needs no hypothesis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphflow.testing.scripted import ScriptedModel as ScriptedModel
    from graphflow.testing.scripted import ScriptExhausted as ScriptExhausted
    from graphflow.testing.scripted import call as call
    from graphflow.testing.virtual_time import run_virtual as run_virtual
    from graphflow.testing.virtual_time import virtual_clock as virtual_clock

_MODULES = {
    "ScriptExhausted": "scripted",
    "ScriptedModel": "scripted",
    "call": "scripted",
    "run_virtual": "virtual_time",
    "virtual_clock": "virtual_time",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
