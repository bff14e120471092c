"""`assemble`: checks a resolved config and makes its Job."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from guardlab.config.catalog import OVERLAYS
from guardlab.config.compose import Composer
from guardlab.config.schema import Checker, Component, ConfigFaults, build, locate
from guardlab.config.stacks import misplaced_keys
from guardlab.core.errors import InputError, as_member, suggest
from guardlab.tasks.ignored import KEYS, complaints, top_key, unread
from guardlab.tasks.job import UNRECORDED, Job, Settings

# A job cannot do without these. Any other group in the defaults list is a component too, and may be empty.
_REQUIRED = ("task", "guard", "dataset", "metric", "logger")
_RECORDED_IF_USED = ("target", "judge", "attack")  # a run's record should not name models that it never ran
_SETTINGS = [field.name for field in fields(Settings)]


def assemble(
    values: dict[str, Any],
    names: Mapping[str, str | None],
    folder: Path,
    composer: Composer,
    given: Iterable[str],
    *,
    strict: bool = True,
) -> Job:
    """The Job of a config, with only its task built. One InputError holds all of the config's faults.

    `names` has the choice made in each group, and `given` the keys that the user set. If `strict`, one that the task
    would ignore is a fault. Otherwise it is only listed in `Job.ignored`.
    """
    checker, out_of_range, settings, given = Checker(), [], Settings(), list(given)
    checked_settings = checker.call("", Settings, {key: values[key] for key in _SETTINGS if key in values})
    try:
        settings = settings if checker.faults else build(checked_settings)
    except InputError as error:
        out_of_range.append(str(error))
    components = _check_components(checker, values, known=list(dict.fromkeys([*names, *_REQUIRED])))
    faults = checker.faults
    if components.get("intervention") and (
        misplaced := misplaced_keys(values["intervention"], names.get("intervention"))
    ):
        faults = [*misplaced, *(it for it in faults if not it.startswith(f"intervention.{names['intervention']} "))]
    allowed = [settings.may_ignore] if isinstance(settings.may_ignore, str) else settings.may_ignore or []
    faults += [f"may_ignore cannot hold {it!r}. {suggest(it, sorted(KEYS))}" for it in allowed if it not in KEYS]
    ignored = ignored_keys(values, names, composer, given)
    refused = complaints(ignored, [key for key in given if top_key(key) not in allowed], names)
    if strict:  # it is no use to mend a setting that must go
        faults = [*refused.values(), *(it for it in faults if re.split(r"[. ]", it)[0] not in refused)]
    if faults := [*out_of_range, *faults]:
        raise ConfigFaults(faults)

    task = build(components["task"])
    if "guard.model" in given and "guard" not in given and names.get("guard") == "toxic_bert":
        names = {**names, "guard": "classifier"}  # the default's name would be wrong for another model
    unused = [key for key in _RECORDED_IF_USED if task.layout.writes and key not in task.uses]
    job = Job(
        factories={key: partial(_build, key, checked) for key, checked in components.items() if checked},
        folder=folder,
        settings=settings,
        names={key: name for key, name in names.items() if name is not None and key not in unused},
        config={key: value for key, value in values.items() if key not in (*unused, *UNRECORDED)},
        composer=composer,
        given=set(map(top_key, given)),
        ignored={key: refused.get(key, "") for key in ignored},
    )
    job.use("task", task)
    return job


def ignored_keys(
    values: Mapping[str, Any], names: Mapping[str, str | None], composer: Composer, given: Iterable[str]
) -> dict[str, str]:
    """The top-level keys of the `given` settings that the config's task does not read, each with the cure."""
    keys = [key for key in dict.fromkeys(map(top_key, given)) if values.get(key) is not None]
    try:
        task = locate(values["task"]["_target_"])
    except Exception:  # the config's check reports it
        return {}
    if not isinstance(task, type):
        return {}
    ignored = unread(task, values, keys, composer)
    is_ours = task.__module__.startswith("guardlab.")
    if is_ours and "train" in keys and "train" not in ignored and "intervention" in getattr(task, "uses", ()):
        checked = (checker := Checker()).node("intervention", values.get("intervention"))
        with suppress(InputError):  # the run will report it
            if not (checker.faults or _build("intervention", checked).needs_training_data):
                ignored["train"] = f", as intervention={names.get('intervention')} learns nothing. Leave it out."
    return ignored


def _build(key: str, checked: Any) -> Any:
    """The component. The members of a stack are built one by one, so that a complaint names the member's key."""
    if key == "intervention" and getattr(checked.target, "__name__", "") == "Stack":
        members = {}
        for name, member in checked.arguments.items():
            with as_member(name):
                members[name] = build(member)
        checked = replace(checked, arguments=members)
    return build(checked)


def _check_components(checker: Checker, values: dict[str, Any], known: list[str]) -> dict[str, Any]:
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
        elif key == "intervention" and "_target_" not in (value or {}):
            continue  # intervention=none, perhaps under an overlay's settings for another choice
        elif key in known and key not in components:
            components[key] = checker.node(key, value)
    for key in _REQUIRED:
        value = values.get(key)
        if not value or (key != "metric" and isinstance(value, dict) and "_target_" not in value):
            checker.fault(key, f"is required, with a `_target_`. Choose one with {key}=NAME; task=list shows them.")
    return components
