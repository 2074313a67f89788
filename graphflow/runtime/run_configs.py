"""A run's configs, as its first record holds them and as a resume gets them back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from graphflow.engine.store import Store
from graphflow.resources.config import AgentConfig, Configs


def recorded_configs(store: Store, configs: Mapping[str, AgentConfig]) -> Mapping[str, Any]:
    if store.keeps_objects:
        return configs
    from graphflow.resources.config_records import record_config

    return {slot: record_config(config) for slot, config in configs.items()}


def restored_configs(store: Store, recorded: Mapping[str, Any], live: Configs) -> Mapping[str, AgentConfig]:
    """`live` gives the secrets, and the configs of flows that were added since."""
    slots = live.slots
    if store.keeps_objects:
        return {**slots, **recorded}
    from graphflow.resources.config_records import restore_config

    return {slot: restore_config(recorded[slot], each) if slot in recorded else each for slot, each in slots.items()}
