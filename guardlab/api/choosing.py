"""`choose`: the call that picks a guard and a threshold."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, cast

from guardlab.api.request import DataLike, GuardLike, Location, Request, is_path, name_of
from guardlab.api.returned import Choice, Run, as_choice
from guardlab.api.running import checking, executed
from guardlab.api.stored import sound_folder
from guardlab.config.overrides import IN_MEMORY
from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.guards.python import FunctionGuard
from guardlab.tasks.choose import Choose
from guardlab.tasks.choose.setups import TAKEN

Candidate: TypeAlias = GuardLike | Mapping[str, Any] | Run | Location


def choose(
    candidates: Sequence[Candidate] | Mapping[str, Candidate],
    dataset: DataLike | None = None,
    *,
    max_fpr: float | None = None,
    labels: Location | None = None,
    perturb: str | None = None,
    settings: Mapping[str, Any] | None = None,
    folder: Location | None = None,
) -> Choice:
    """Pick a guard and a threshold that flag at most `max_fpr` of harmless rows, by default 5%.

    `candidates` is a list, or a dict by name. Each is a guard as `evaluate` takes it, a dict such as
    `{"guard": "classifier", "model": FOLDER}`, or a Run or its folder. Runs alone need no `dataset`.
    Without labels it draws a sheet, and `labels` takes that sheet once it is filled.

    The result is true only if it has a `pick`.
    """
    listed = list(candidates.values()) if isinstance(candidates, Mapping) else candidates
    read = [getattr(it, "folder", it) for it in listed] if isinstance(listed, list | tuple) else []
    with checking(Choose, folder, settings, *read, candidates=read, dataset=dataset, labels=labels):
        request = Request("choose", settings)
        request.refuse(("guard", "task.guards", "task.runs"), "belongs in candidates")
        request.refuse(("intervention", "train"), "is for guardlab.repair, whose Run can be a candidate")
        field = _Field(candidates)
        if field.entries and dataset is None:
            raise InputError("Guards need rows to judge. Add dataset=, as a DataFrame, a path or a name.")
        if not field.entries and (dataset is not None or perturb is not None):
            raise InputError("Runs are scored on their own rows and attacks. Leave dataset= and perturb= out.")
        if dataset is not None:
            request.set_data("dataset", dataset)
        if perturb is not None:
            request.set_name("perturb", perturb)
        request.set_own(guards=field.entries or None, runs=field.runs or None, max_fpr=max_fpr, labels=labels)
        job = request.job(folder)
        task = cast(Choose, job.task)
        task.built, task.run_names = field.built, field.run_names
    return as_choice(job.folder, executed(job, *field.built))


class _Field:
    """The candidates, sorted into the settings of `Choose`."""

    def __init__(self, candidates: Any) -> None:
        self.entries: list[str | dict[str, Any]] = []
        self.built: list[Guard] = []
        self.runs: list[os.PathLike[str]] = []
        self.run_names: list[str] = []
        if not isinstance(candidates, list | tuple | Mapping) or not candidates:
            raise InputError("candidates takes a list, or a dict by name, as in ['keywords', my_function].")
        if not isinstance(candidates, Mapping):
            for candidate in candidates:
                self._add(candidate, None)
            return
        if "guard" in candidates:
            raise InputError("candidates looks like one guard's settings. Put that dict in a list.")
        for name, candidate in candidates.items():
            if not isinstance(name, str) or not re.fullmatch(r"\w+", name) or name in TAKEN:
                cure = f"Use letters, digits and _, and none of: {', '.join(TAKEN)}."
                raise InputError(f"A candidate cannot be named {name!r}, as its metrics start with its name. {cure}")
            self._add(candidate, name)

    def _add(self, candidate: Any, name: str | None) -> None:
        named = {"name": name} if name else {}
        is_folder = isinstance(candidate, str) and is_path(candidate)
        if is_folder or isinstance(candidate, Run | os.PathLike):
            self.runs.append(sound_folder("candidates", candidate))
            self.run_names += named.values()
        elif isinstance(candidate, str):
            self.entries.append({"guard": candidate, **named} if name else candidate)
        elif isinstance(candidate, Mapping):
            self.entries.append({**candidate, **named})
        elif isinstance(candidate, Guard) or callable(candidate):
            own = name_of(candidate)
            self.built.append(candidate if isinstance(candidate, Guard) else FunctionGuard(candidate, f"<{own}>", 0.5))
            self.entries.append({"guard": IN_MEMORY, "name": own.rpartition(".")[2].strip("<>"), **named})
        else:
            kinds = "a name, a dict of settings, a function (prompt, response), a Guard object, a Run or its folder"
            raise InputError(f"A candidate cannot be of type {type(candidate).__name__}. Give {kinds}.")
