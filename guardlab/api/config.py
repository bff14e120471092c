"""The command line's overrides, given as a dict, applied to the config tree."""

import os
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np

from guardlab.api.config_files import Composer, Reference, groups
from guardlab.core.errors import InputError, require_choice, suggest


def compose(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str | None]]:
    """The resolved config, and the choice made for each top-level key."""
    values = {key: _native(value) for key, value in settings.items()}
    known = groups()
    choices = {key: values.pop(key) for key in settings if "@" in key or key.lstrip("+") in known}
    composer = Composer({place_of(key): choice for key, choice in choices.items()})
    for key in sorted(choices, key=place_of):  # a component before those inside it
        _require_slot(composer, key, choices[key])
    for key, value in values.items():
        if (place := place_of(key)) in composer.slots and not isinstance(value, dict):
            raise InputError(f"{key} takes a component. Choose one with '{composer.slots[place][0]}@{place}': NAME.")
        _assign(composer.tree, key.lstrip("+").split("."), 0, value, adding=key.startswith("+"))
    top = {place: choice for place, (_, choice) in composer.slots.items() if "." not in place}
    names = {place: choice for place, choice in top.items() if not isinstance(choice, list)}
    return _resolved(composer.tree, composer.tree, []), names


def place_of(key: str) -> str:
    """The dotted key that a setting changes: `train` for `dataset@train`."""
    return key.lstrip("+").rpartition("@")[2]


def _native(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {_native(key): _native(item) for key, item in value.items()}
    return [_native(item) for item in value] if isinstance(value, list | tuple) else value


def _require_slot(composer: Composer, key: str, choice: Any) -> None:
    group, place = key.lstrip("+").partition("@")[0], place_of(key)
    if place in composer.slots and composer.slots[place][0] == group:
        return
    if not key.startswith("+") or place in composer.slots or _find(composer.tree, place.split(".")) is not None:
        offered = [slot if slot == its else f"{its}@{slot}" for slot, (its, _) in composer.slots.items()]
        raise InputError(f"{key} is no place for a component. {suggest(key, offered)}")
    require_choice(f"The group in {key}", group, groups())
    composer.mount(group, place, choice)


def _assign(node: dict[Any, Any], path: list[Any], depth: int, value: Any, adding: bool) -> None:
    key, name = path[depth], ".".join(map(str, path[: depth + 1]))
    if key not in node and not adding:
        keys = [str(known) for known in node if not str(known).startswith("_")]
        raise InputError(f"{name} is not a key. {suggest(str(key), keys) if keys else 'This choice has none.'}")
    inner = node.get(key)
    if depth + 1 < len(path):
        if inner is None:  # such as dataset.where, whose keys are the user's own
            inner = node[key] = _Open()
        if not isinstance(inner, dict):
            cure = f"It stands for {inner.text}: set that." if isinstance(inner, Reference) else "Set it as a whole."
            raise InputError(f"{name} has no key {path[depth + 1]!r}. {cure}")
        _assign(inner, path, depth + 1, value, adding or isinstance(inner, _Open))
    elif isinstance(value, dict) and isinstance(inner, dict):
        for below, item in value.items():
            _assign(inner, [*path, below], depth + 1, item, adding or isinstance(inner, _Open))
    else:
        node[key] = value


class _Open(dict[Any, Any]):
    """A mapping that the settings made, and that therefore takes any key."""


def _find(tree: Any, path: list[str], default: Any = None) -> Any:
    for key in path:
        if not isinstance(tree, dict) or key not in tree:
            return default
        tree = tree[key]
    return tree


def _resolved(tree: dict[str, Any], value: Any, path: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _resolved(tree, item, [*path, key]) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolved(tree, item, [*path, str(index)]) for index, item in enumerate(value)]
    if not isinstance(value, Reference):
        return value
    if path[0] == "hydra":  # only the run's folder is of use
        return re.sub(r"\$\{now:([^}]*)\}", lambda match: datetime.now().strftime(match[1]), value.text)
    resolver, _, arguments = value.text.removeprefix("${").removesuffix("}").rpartition(":")
    key, _, other = arguments.partition(",")
    if resolver == "test_or_train":
        return other if path[0] == "train" else key
    levels_up = len(key) - len(key.lstrip("."))
    target = [*(path[:-levels_up] if levels_up else []), *key.lstrip(".").split(".")]
    found = _find(tree, target, other if resolver == "oc.select" else value)
    if found is value or resolver not in ("", "oc.select"):
        raise InputError(f"{'.'.join(path)} is {value.text}, which only the command line can resolve. Give it a value.")
    return _resolved(tree, found, target)
