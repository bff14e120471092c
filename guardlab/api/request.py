"""`Request`: turns a call's arguments into a Job."""

import os
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from guardlab.config.compose import built_in_composer
from guardlab.config.overrides import IN_MEMORY, place_of
from guardlab.config.schema import Checker, build
from guardlab.config.settings import as_typed, compose_settings
from guardlab.core.errors import InputError, require_choice
from guardlab.core.protocols import Guard
from guardlab.data.frame import Frame
from guardlab.guards.python import FunctionGuard
from guardlab.tasks.assembly import assemble
from guardlab.tasks.job import Job

Location: TypeAlias = str | os.PathLike[str]
GuardLike: TypeAlias = str | Guard | Callable[[str, Any], object]
DataLike: TypeAlias = Location | pd.DataFrame

ARGUMENTS = ("guard", "dataset", "train", "perturb", "intervention")
_COMMAND_LINE_ONLY = ("task", "hydra", "target", "judge", "attack", "experiments", "multirun")


class Request:
    """A call's arguments on their way to a Job. A name becomes a setting, and an object replaces a component."""

    def __init__(self, task: str, settings: Mapping[str, Any] | None) -> None:
        given = {} if settings is None else settings
        if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
            raise InputError("settings takes a dict with dotted keys, as in {'dataset.limit': 100}.")
        self._given = given
        for key in given:
            if place_of(key) in ARGUMENTS:
                raise InputError(f"{key} is not a setting. Pass it to evaluate or repair as {place_of(key)}=.")
        own = {key for key in given if task in ("scan", "choose") and key.startswith("task.")}
        self.refuse(_COMMAND_LINE_ONLY, "is for the command line only", but=own)
        # A call in a notebook uploads nothing unasked.
        self.settings: dict[str, Any] = {"task": task, "logger": "none", **given}
        self._composer = built_in_composer()
        self._guard: Guard | Callable[..., Any] | None = None
        self._frames: dict[str, pd.DataFrame] = {}

    def refuse(self, places: tuple[str, ...], why: str, but: Collection[str] = ()) -> None:
        """Raise InputError if the caller's settings have any key at or below these places."""
        for key in self._given:
            if key not in but and any(f"{place_of(key)}.".startswith(f"{place}.") for place in places):
                raise InputError(f"{key} {why}. Leave it out of settings.")

    def set_own(self, **arguments: Any) -> None:
        """Set those of the task's own keys that are not None."""
        for name, value in arguments.items():
            if value is not None:
                self.refuse((f"task.{name}",), f"would be given twice, with {name}=")
                self.settings[f"task.{name}"] = value

    def set_name(self, group: str, name: Any) -> None:
        shown = name if isinstance(name, str) else f"<{type(name).__name__}>"
        require_choice(group, shown, self._composer.catalog[group])
        self.settings[group] = name

    def set_repair(self, intervention: Any, train: Any) -> None:
        for name in intervention if isinstance(intervention, list | tuple) else [intervention]:
            self.set_name("intervention", name)
        self.settings["intervention"] = intervention
        if train is None:
            self.refuse(("train",), "needs train=")
        else:
            self.set_data("train", train)

    def set_guard(self, guard: Any) -> None:
        if isinstance(guard, str):
            self.set_name("guard", guard)
            return
        if isinstance(guard, Guard):
            self.refuse(("guard", "backend", "quant", "long_input"), "cannot change a guard that is already built")
            self.settings["guard"] = "none"
        elif callable(guard):
            self.refuse(("guard.fn",), "would name a second function")
            self.settings |= {"guard": "python", "guard.fn": f"<{name_of(guard)}>"}
        else:
            kinds = "a name, a function (prompt, response) or a Guard object"
            raise InputError(f"guard cannot be of type {type(guard).__name__}. Give {kinds}.")
        self._guard = guard

    def set_data(self, key: str, data: Any) -> None:
        slot, names = "dataset" if key == "dataset" else f"dataset@{key}", self._composer.catalog["dataset"]
        if isinstance(data, str) and (data in names or not is_path(data)):
            require_choice(key, data, names)
            self.settings[slot] = data
            return
        if not isinstance(data, str | os.PathLike | pd.DataFrame):
            raise InputError(f"{key} cannot be of type {type(data).__name__}. Give a DataFrame, a path or a name.")
        self.refuse((f"{key}.path",), f"would name other data than {key}= does")
        if isinstance(data, pd.DataFrame):
            self._frames[key], data = data, "<DataFrame>"
        self.settings |= {slot: "file", f"{key}.path": data}

    def job(self, folder: Location | None) -> Job:
        values, names = compose_settings(self._composer, self.settings)
        default = values.pop("hydra")["run"]["dir"]
        path = as_path("folder", default if folder is None else folder)
        typed = as_typed(self._composer, self.settings, values)
        job = assemble(values, names, path, self._composer, given=self.settings)
        objects = {key: _retargeted(key, values[key], Frame, frame=frame) for key, frame in self._frames.items()}
        if isinstance(guard := self._guard, Guard):
            objects["guard"] = lambda: guard
            job.names = {**job.names, "guard": type(guard).__name__}
            job.config["guard"] = {"object": f"<{type(guard).__qualname__}>"}
        elif guard is not None:
            objects["guard"] = _retargeted("guard", values["guard"], FunctionGuard, function=guard)
        job.factories = {**job.factories, **objects}
        # A next command is made of these. One that left an object out would name the default guard or dataset.
        in_memory = {f"{key}.path" for key in self._frames}
        if guard is not None:
            in_memory.add("guard" if isinstance(guard, Guard) else "guard.fn")
        job.overrides = [f"{key}={IN_MEMORY}" if (key := it.partition("=")[0]) in in_memory else it for it in typed]
        return job


def evaluation(
    guard: GuardLike, dataset: DataLike, perturb: str | None, settings: Mapping[str, Any] | None, task: str = "evaluate"
) -> Request:
    request = Request(task, settings)
    request.set_guard(guard)
    request.set_data("dataset", dataset)
    if perturb is not None:
        request.set_name("perturb", perturb)
    return request


def _retargeted(key: str, node: Mapping[str, Any], target: Callable[..., Any], **objects: Any) -> Callable[[], Any]:
    """A factory for a checked node that calls `target`, which takes the same keys and these objects, instead."""
    settings = {name: value for name, value in node.items() if name != "_target_"}
    return partial(build(Checker().call(f"{key}.", target, settings, deferred=True)), **objects)


def name_of(guard: object) -> str:
    """The name of a function, or of an object's class."""
    return str(getattr(guard, "__qualname__", type(guard).__qualname__))


def as_path(argument: str, path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not str(path).strip():
        shown = repr(path) if isinstance(path, str | None) else f"of type {type(path).__name__}"
        raise InputError(f"{argument} cannot be {shown}. Give the path of a folder.")
    return Path(path).expanduser().absolute()


def is_path(text: str) -> bool:
    return any(mark in text for mark in "./\\") or os.path.isfile(text)  # noqa: PTH113  # it never raises
