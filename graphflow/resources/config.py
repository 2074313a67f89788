"""`AgentConfig` and `StepConfig`, and which config each graph of a flow runs with."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, ValidationError

from graphflow.errors import GraphflowError
from graphflow.events import Frozen
from graphflow.graph import hints
from graphflow.resources.binding import Binding, MissingResource

if TYPE_CHECKING:
    from graphflow.engine.activation import Activation, Provider
    from graphflow.graph.model import Graph


class ConfigError(GraphflowError, ValueError):
    """A config does not fit the flow."""


class AgentConfig(Frozen):
    """A flow's settings. They are recorded with each run, so that a resume sees the same values."""

    model_config = ConfigDict(protected_namespaces=())

    @classmethod
    def __graphflow_provide__(cls, binding: Binding) -> Provider:
        slot = binding.supplies.configs.slot_of(cls, binding.graph)
        return lambda activation: activation.run.configs[slot]


GivenConfig = AgentConfig | Path | Sequence[AgentConfig | Path] | None
"""Configs, matched by class, or files whose values are laid over them."""


class StepConfig(Frozen):
    """One step's settings: a field of the `AgentConfig`, injected by its type."""

    model_config = ConfigDict(protected_namespaces=())

    @classmethod
    def __graphflow_check__(cls, config: AgentConfig | None) -> tuple[str, str] | None:
        if config is None:
            return None
        fields, owner = _fields_of_type(config, cls), type(config).__name__
        if len(fields) > 1:
            message = f"takes {cls.__name__}, but {owner} has several such fields ({', '.join(fields)})."
            return message, "Give each a subclass of its own."
        if not fields:
            return f"takes {cls.__name__}, but {owner} has no such field.", f"Add a field of that type to {owner}."
        return None

    @classmethod
    def __graphflow_provide__(cls, binding: Binding) -> Provider:
        configs = binding.supplies.configs
        own = configs.own_slot(binding.graph)
        for slot in [own] if own else configs.slots:
            if fields := _fields_of_type(configs.slots[slot], cls):
                if fault := cls.__graphflow_check__(configs.slots[slot]):
                    raise ConfigError(f"{binding.node.source}  {binding.node.name} {' '.join(fault)}")
                return _field_provider(slot, fields[0])
        default = _default(cls, "Pass Runner(config=...) with a field of that type.")
        return lambda _: default


def _field_provider(slot: str, field: str) -> Callable[[Activation], Any]:
    return lambda activation: getattr(activation.run.configs[slot], field)


def _fields_of_type(config: AgentConfig, wanted: type) -> list[str]:
    """The fields declared as this very type or, if there are none, those that hold a subclass of it."""
    exact = [name for name, field in type(config).model_fields.items() if wanted in hints.members(field.annotation)]
    return exact or [name for name, value in config if isinstance(value, wanted)]


def _default(cls: Any, fix: str) -> Any:
    try:
        return cls()
    except ValidationError:
        raise MissingResource(fix) from None


class Configs:
    """A runner's configs. Each has a slot, named after its graph or its class, under which runs record it."""

    def __init__(self, graph: Graph, given: GivenConfig) -> None:
        if Configs not in graph.cache:
            graph.cache[Configs] = [each for each in graph.graphs() if each.config is not None]
        self._top = graph
        self._slots_of_graphs: dict[Graph, str] = {}
        self.slots: dict[str, AgentConfig] = {}
        for each in graph.cache[Configs]:
            self._slots_of_graphs[each] = self._add(each.name, each.config)
        self._declared = {slot: type(config) for slot, config in self.slots.items()}
        for config in _as_list(given):
            if isinstance(config, Path):
                self._adopt(config)
            elif not self._override(self.slots, config):
                if graph.config is not None and not _is_asked_for(graph, config):
                    raise _misfit(config, self._declared)
                self._declared[self._add(type(config).__name__, config)] = type(config)

    def own_slot(self, graph: Graph) -> str | None:
        return self._slots_of_graphs.get(graph)

    def main_slot(self, graph: Graph) -> str | None:
        """The config that a graph's nodes see when they ask for no particular class."""
        undeclared = (slot for slot in self.slots if slot not in self._slots_of_graphs.values())
        return self.own_slot(graph) or self.own_slot(self._top) or next(undeclared, None)

    def slot_of(self, cls: type[AgentConfig], graph: Graph) -> str:
        for slot in filter(None, (self.main_slot(graph), *self.slots)):
            if isinstance(self.slots[slot], cls):
                return slot
        slot = self._add(cls.__name__, _default(cls, f"Pass Runner(config={cls.__name__}(...))."))
        self._declared[slot] = cls
        return slot

    def for_run(self, given: GivenConfig) -> Mapping[str, AgentConfig]:
        """The runner's configs, with those of one run in their place."""
        if given is None:
            return self.slots
        slots = dict(self.slots)
        for config in _as_list(given):
            if isinstance(config, Path):
                slots |= _read(config, slots, self.main_slot(self._top))
            elif not self._override(slots, config):
                raise _misfit(config, self._declared)
        return slots

    def _adopt(self, file: Path) -> None:
        """A file may also hold the values of a config that nodes ask for, and that no graph has a default of."""
        held = {base for config in self.slots.values() for base in type(config).__mro__}
        asked = [each for each in _asked_for(self._top) if AgentConfig in getattr(each, "__mro__", ())[1:]]
        held.update(base for each in asked for base in each.__mro__[1:])
        lacking = {each.__name__: each for each in asked if each not in held}
        main = self.main_slot(self._top) or next(iter(lacking), None)
        self.slots |= _read(file, self.slots | lacking, main)
        self._declared |= lacking

    def _add(self, name: str, config: AgentConfig) -> str:
        slot = name
        while self.slots.setdefault(slot, config) is not config:
            slot += "'"
        return slot

    def _override(self, slots: dict[str, AgentConfig], config: AgentConfig) -> bool:
        """Put the config in the slots of the nearest class that it is an instance of."""
        for base in type(config).__mro__:
            if matching := [slot for slot, cls in self._declared.items() if cls is base]:
                slots.update(dict.fromkeys(matching, config))
                return True
        return False


def _as_list(given: GivenConfig) -> list[AgentConfig | Path]:
    configs = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for config in configs:
        if not isinstance(config, AgentConfig | Path):
            kind = type(config).__name__
            raise ConfigError(
                f"config= takes an instance of an AgentConfig, a file's Path, or a list of them, not {kind}"
            )
    return configs  # type: ignore[return-value]


def _read(file: Path, slots: Mapping[str, Any], main: str | None) -> dict[str, AgentConfig]:
    from graphflow.resources.config_values import overlay
    from graphflow.resources.files import read_mapping

    return overlay(slots, main, read_mapping(file), str(file)).configs


def _asked_for(graph: Graph) -> list[Any]:
    bodies = (body for each in graph.graphs() for node in each.nodes.values() for body in node.bodies)
    return list(dict.fromkeys(resource.type for body in bodies for resource in body.resources))


def _is_asked_for(graph: Graph, config: AgentConfig) -> bool:
    asked = set(_asked_for(graph)) - {AgentConfig}
    return any(asked & set(type(value).__mro__) for value in (config, *dict(config).values()))


def _misfit(config: AgentConfig, declared: Mapping[str, type]) -> ConfigError:
    known = ", ".join(dict.fromkeys(cls.__name__ for cls in declared.values())) or "no config"
    return ConfigError(f"nothing in this flow uses a {type(config).__name__}; it has {known}")
