"""The library's settings: the command line's keys, with Python's own values.

Hydra composes the choices. The values are set afterwards, so they never pass through its grammar.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

import numpy as np
from omegaconf import DictConfig, OmegaConf

from guardlab.config.compose import Composer, as_input_errors, choices_of, resolved, without_hydra
from guardlab.config.overrides import IN_MEMORY, escaped, override_value, place_of, quote_override
from guardlab.config.stacks import wrong_level
from guardlab.core.errors import InputError, require_choice, suggest

Tree = dict[Any, Any]


def compose_settings(composer: Composer, settings: Mapping[str, Any]) -> tuple[Tree, dict[str, str | None]]:
    """The resolved config, of whose `hydra` only `run` is kept, and the choice made for each top-level key."""
    values = {key: _native(value) for key, value in settings.items()}
    choices = {key: values.pop(key) for key in settings if _is_choice(composer, key)}
    with as_input_errors():
        config = composer.compose(_as_overrides(composer, choices))
        tree, declared, slots = _unresolved(config), _unresolved(config), _slots(config)
        for key, value in values.items():
            if (place := place_of(key)) in slots and not isinstance(value, dict):
                raise InputError(f"{key} takes a component. Choose one with '{slots[place]}@{place}': NAME.")
            if fault := wrong_level(key, declared.get("intervention"), choices_of(config.hydra).get("intervention")):
                raise InputError(fault)
            _assign(tree, None if key.startswith("+") else declared, "", key.lstrip("+").split("."), escaped(value))
        return resolved(OmegaConf.create(tree, flags={"allow_objects": True})), choices_of(config.hydra)


def as_typed(composer: Composer, settings: Mapping[str, Any], config: Tree) -> list[str]:
    """The overrides that give this config on the command line. If none are found, each value is IN_MEMORY."""
    values = {key: _native(value) for key, value in settings.items()}
    choices = _as_overrides(composer, {key: values.pop(key) for key in settings if _is_choice(composer, key)})
    choices = [it.replace("'", "") for it in choices]
    for force in ("", "++"):  # only the command line needs telling that a key is new, as under dataset.where
        keys = {key: f"{force}{key.lstrip('+')}" if force and key.count(".") > 1 else key for key in values}
        with suppress(InputError, TypeError), as_input_errors():
            words = [*choices, *(f"{keys[key]}={override_value(value)}" for key, value in values.items())]
            if resolved(without_hydra(composer.compose([*map(quote_override, words)]))) == config:
                return words
    return [*choices, *(f"{key}={IN_MEMORY}" for key in values)]


def _is_choice(composer: Composer, key: str) -> bool:
    return "@" in key or key.lstrip("+") in composer.catalog


def _native(value: Any) -> Any:
    """The value with NumPy's types, paths and tuples as those that a config holds."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {_native(key): _native(item) for key, item in value.items()}
    return [_native(item) for item in value] if isinstance(value, list | tuple) else value


def _as_overrides(composer: Composer, choices: Mapping[str, Any]) -> list[str]:
    """An override for each choice, once it is known to name a config and a place that can hold one."""
    overrides: list[str] = []
    for key in sorted(choices, key=lambda it: ("@" in it, place_of(it))):  # a component before those inside it
        group, place, choice = key.lstrip("+").partition("@")[0], place_of(key), choices[key]
        is_new = "@" in key and _is_new_slot(key, composer.compose(overrides))
        require_choice(f"The group in {key}", group, composer.catalog)
        if choice is None:
            overrides += [] if is_new else [f"~{_mount(group, place)}"]
            continue
        names = choice if group in ("metric", "intervention") and isinstance(choice, list) else [choice]
        for name in names:
            require_choice(place, name, composer.catalog[group])
        overrides.append(f"{'+' * is_new}{_mount(group, place)}={names if names is choice else repr(choice)}")
    return overrides


def _is_new_slot(key: str, config: DictConfig) -> bool:
    """Whether `+GROUP@PLACE` adds a slot. Raises InputError if the key neither adds one nor names one."""
    group, place, slots = key.lstrip("+").partition("@")[0], place_of(key), _slots(config)
    if slots.get(place) == group:
        return False
    if not key.startswith("+") or place in slots or OmegaConf.select(config, place) is not None:
        offered = [_mount(its, slot) for slot, its in slots.items()]
        raise InputError(f"{key} is no place for a component. {suggest(key, offered)}")
    return True


def _slots(config: DictConfig) -> dict[str, str]:
    """The group of each place that takes a component, as "train": "dataset"."""
    mounts = (mount for mount in reversed(list(config.hydra.runtime.choices)) if not mount.startswith("hydra/"))
    return {place_of(mount): mount.partition("@")[0] for mount in mounts}


def _mount(group: str, place: str) -> str:
    return group if group == place else f"{group}@{place}"


def _unresolved(config: DictConfig) -> Tree:
    tree = cast(Tree, OmegaConf.to_container(config))
    return tree | {"hydra": {"run": tree["hydra"]["run"]}}


def _assign(node: Tree, declared: Tree | None, prefix: str, path: list[Any], value: Any) -> None:
    """Set a value, merging a dict into a dict. `declared` is the node as the files have it, or None if any key goes."""
    key, *below = path
    name = f"{prefix}{key}"
    if key not in node and declared is not None:
        keys = [str(known) for known in node if not str(known).startswith("_")]
        raise InputError(f"{name} is not a key. {suggest(str(key), keys) if keys else 'This choice has none.'}")
    inner = node.get(key)
    declared = declared[key] if declared and isinstance(declared.get(key), dict) else None
    if below:
        if inner is None:  # such as dataset.where, whose keys are the user's own
            inner = node[key] = {}
        if not isinstance(inner, dict):
            cure = f"It stands for {inner}: set that." if str(inner).startswith("${") else "Set it as a whole."
            raise InputError(f"{name} has no key {below[0]!r}. {cure}")
        _assign(inner, declared, f"{name}.", below, value)
    elif isinstance(value, dict) and isinstance(inner, dict):
        for its_key, item in value.items():
            _assign(inner, declared, f"{name}.", [its_key], item)
    else:
        node[key] = value
