"""From a call's arguments to a job. A name becomes a setting; an object takes the place of a component."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from guardlab.api.config import compose, place_of
from guardlab.api.config_files import names_in
from guardlab.api.frame import Frame
from guardlab.core.errors import InputError, require_choice
from guardlab.core.protocols import Guard
from guardlab.guards.python import FunctionGuard
from guardlab.tasks.assembly import assemble
from guardlab.tasks.job import Job
from guardlab.tasks.schema import Checker, build

_ARGUMENTS = ("guard", "dataset", "train", "perturb", "intervention")
_COMMAND_LINE_ONLY = ("task", "hydra", "target", "judge", "attack", "experiments", "multirun")


class Request:
    def __init__(self, task: str, settings: Mapping[str, Any] | None) -> None:
        given = {} if settings is None else settings
        if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
            raise InputError("settings takes a dict with dotted keys, as in {'dataset.limit': 100}.")
        self._given = given
        for key in given:
            if place_of(key) in _ARGUMENTS:
                raise InputError(f"{key} is not a setting. Pass it to evaluate or repair as {place_of(key)}=.")
        self.refuse(_COMMAND_LINE_ONLY, "is for the command line only")
        # A call in a notebook uploads nothing unasked.
        self.settings: dict[str, Any] = {"task": task, "logger": "none", **given}
        self._guard: Guard | Callable[..., Any] | None = None
        self._frames: dict[str, pd.DataFrame] = {}

    def refuse(self, places: tuple[str, ...], why: str) -> None:
        for key in self._given:
            if any(f"{place_of(key)}.".startswith(f"{place}.") for place in places):
                raise InputError(f"{key} {why}. Leave it out of settings.")

    def set_name(self, key: str, name: Any) -> None:
        require_choice(key, name if isinstance(name, str) else f"<{type(name).__name__}>", names_in(key))
        self.settings[key] = name

    def set_guard(self, guard: Any) -> None:
        if isinstance(guard, str):
            self.set_name("guard", guard)
            return
        if isinstance(guard, Guard):
            self.refuse(("guard", "backend", "quant", "long_input"), "cannot change a guard that is already built")
            self.settings["guard"] = "none"
        elif callable(guard):
            self.refuse(("guard.fn",), "would name a second function")
            named = guard if hasattr(guard, "__qualname__") else type(guard)
            self.settings |= {"guard": "python", "guard.fn": f"<{named.__qualname__}>"}
        else:
            kinds = "a name, a function (prompt, response) or a Guard object"
            raise InputError(f"guard cannot be of type {type(guard).__name__}. Give {kinds}.")
        self._guard = guard

    def set_data(self, key: str, data: Any) -> None:
        choice = "dataset" if key == "dataset" else f"dataset@{key}"
        if isinstance(data, str) and (data in names_in("dataset") or not _is_path(data)):
            require_choice(key, data, names_in("dataset"))
            self.settings[choice] = data
            return
        if not isinstance(data, str | os.PathLike | pd.DataFrame):
            raise InputError(f"{key} cannot be of type {type(data).__name__}. Give a DataFrame, a path or a name.")
        self.refuse((f"{key}.path",), f"would name other data than {key}= does")
        if isinstance(data, pd.DataFrame):
            self._frames[key], data = data, "<DataFrame>"
        self.settings |= {choice: "file", f"{key}.path": data}

    def job(self, folder: Any) -> Job:
        values, names = compose(self.settings)
        default = values.pop("hydra")["run"]["dir"]
        job = assemble(values, names, as_path("folder", default if folder is None else folder))
        job.given = {place_of(key).partition(".")[0] for key in self.settings}
        objects: dict[str, Callable[[], Any]] = {
            key: _checked(key, Frame, values[key], frame=frame) for key, frame in self._frames.items()
        }
        if isinstance(guard := self._guard, Guard):
            objects["guard"] = lambda: guard
            job.names = {**job.names, "guard": type(guard).__name__}
            job.config["guard"] = {"object": f"<{type(guard).__qualname__}>"}
        elif guard is not None:
            objects["guard"] = _checked("guard", FunctionGuard, values["guard"], function=guard)
        job.factories = {**job.factories, **objects}
        return job


def as_path(what: str, path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not str(path).strip():
        raise InputError(f"{what} cannot be {path!r:.40}. Give the path of a folder.")
    return Path(path).expanduser().absolute()


def _checked(key: str, target: Callable[..., Any], node: Mapping[str, Any], **objects: Any) -> Callable[[], Any]:
    """`target` in place of the node's own, whose keys it shares and which have passed the check."""
    settings = {name: value for name, value in node.items() if name != "_target_"}
    return partial(build(Checker().call(f"{key}.", target, settings, deferred=True)), **objects)


def _is_path(text: str) -> bool:
    return any(mark in text for mark in "./\\") or os.path.isfile(text)  # noqa: PTH113  # it never raises
