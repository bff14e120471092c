"""From a resolved config to a Job, however the config was composed."""

from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, cast

from guardlab.core.errors import InputError, suggest
from guardlab.tasks.config_tree import OVERLAYS
from guardlab.tasks.job import ConfigFaults, Job, Settings
from guardlab.tasks.schema import Checker, Component, build

# A job cannot do without these. Any other group in the defaults list is a component too, and may be empty.
_REQUIRED = ("task", "guard", "dataset", "metric", "logger")
_ATTACK_ONLY = ("target", "judge", "attack")
_SETTINGS = [field.name for field in fields(Settings)]


def assemble(values: dict[str, Any], names: dict[str, str | None], folder: Path) -> Job:
    """Check the whole config, raising one InputError for all its faults. `names` holds each group's choice."""
    checker = Checker()
    settings = _settings(checker, values)
    components = _components(checker, values, known=list(dict.fromkeys([*names, *_REQUIRED])))
    if checker.faults or settings is None:
        raise ConfigFaults(checker.faults)
    if not getattr(components["task"].target, "attacks", False):  # its record should not name models that it never ran
        for key in _ATTACK_ONLY:
            values.pop(key, None)
            names.pop(key, None)
    return Job(
        factories={key: partial(build, checked) for key, checked in components.items() if checked},
        folder=folder,
        settings=settings,
        names={key: name for key, name in names.items() if name is not None},
        config=values,
    )


def _settings(checker: Checker, values: dict[str, Any]) -> Settings | None:
    checked = checker.call("", Settings, {key: values[key] for key in _SETTINGS if key in values})
    if checker.faults:
        return None
    try:
        return cast(Settings, build(checked))
    except InputError as error:
        checker.fault(*str(error).split(" ", 1))
        return None


def _components(checker: Checker, values: dict[str, Any], known: list[str]) -> dict[str, Any]:
    components = {"task": checker.node("task", values.get("task"))}
    if isinstance(task := components["task"], Component) and not getattr(task.target, "needs_folder", True):
        return components
    for key, value in values.items():
        if key in OVERLAYS:
            checker.fault(key, "holds a file that changes nothing. Make its first line `# @package _global_`.")
        elif key not in (*known, *_SETTINGS):
            checker.fault(key, f"is not a key. {suggest(key, [*known, *OVERLAYS, *_SETTINGS])}")
        elif key in known and not isinstance(value, dict | None):
            checker.fault(key, f"cannot be {value!r}. It takes a component: choose one with GROUP@{key}=NAME.")
        elif key == "metric" and value and all(isinstance(v, dict) and [*v] == ["_target_"] for v in value.values()):
            # With no keys to check, a mistake elsewhere need not wait for the families to import pandas.
            components[key] = Component(partial(_check_and_build, key, value), {})
        elif key == "intervention" and "_target_" not in (value or {}):
            continue  # intervention=none, perhaps under an overlay's settings for another choice
        elif key in known:
            components[key] = checker.node(key, value)
    for key in _REQUIRED:
        value = values.get(key)
        if not value or (key != "metric" and isinstance(value, dict) and "_target_" not in value):
            checker.fault(key, f"is required, with a `_target_`. Choose one with {key}=NAME; task=list shows them.")
    return components


def _check_and_build(key: str, value: Any) -> Any:
    checker = Checker()
    checked = checker.node(key, value)
    if checker.faults:
        raise ConfigFaults(checker.faults)
    return build(checked)
