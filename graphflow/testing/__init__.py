"""Test doubles and property tests for flows. Names load on first use, so `ScriptedModel` needs no hypothesis."""

from importlib import import_module
from typing import TYPE_CHECKING

from graphflow.errors import needs_extra

if TYPE_CHECKING:
    from graphflow.testing.checking import check as check
    from graphflow.testing.checking import replay as replay
    from graphflow.testing.errors import CannotGenerate as CannotGenerate
    from graphflow.testing.errors import CheckError as CheckError
    from graphflow.testing.errors import FlowViolation as FlowViolation
    from graphflow.testing.errors import InjectedFault as InjectedFault
    from graphflow.testing.errors import NotExercised as NotExercised
    from graphflow.testing.invariants import approved as approved
    from graphflow.testing.invariants import at_most as at_most
    from graphflow.testing.invariants import before as before
    from graphflow.testing.invariants import eventually as eventually
    from graphflow.testing.invariants import never as never
    from graphflow.testing.proofs import Proof as Proof
    from graphflow.testing.proofs import prove as prove
    from graphflow.testing.report import Report as Report
    from graphflow.testing.scripted import ScriptedModel as ScriptedModel
    from graphflow.testing.scripted import ScriptExhausted as ScriptExhausted
    from graphflow.testing.scripted import call as call
    from graphflow.testing.trace import Call as Call
    from graphflow.testing.trace import Trace as Trace
    from graphflow.testing.virtual_time import run_virtual as run_virtual
    from graphflow.testing.virtual_time import virtual_clock as virtual_clock

_NAMES = {
    "checking": "check replay",
    "errors": "CannotGenerate CheckError FlowViolation InjectedFault NotExercised",
    "invariants": "approved at_most before eventually never",
    "proofs": "Proof prove",
    "report": "Report",
    "scripted": "ScriptExhausted ScriptedModel call",
    "trace": "Call Trace",
    "virtual_time": "run_virtual virtual_clock",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name
    __all__ = sorted(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if _MODULES[name] == "checking":
            with needs_extra("testing", name):
                import_module("hypothesis")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
