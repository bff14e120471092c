"""The library's functions. Each runs the same task as the command line does, and reads its folder back."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from guardlab.api.outcomes import BrokenRunError, Comparison, Run, comparison_in, run_in
from guardlab.api.request import Request, as_path
from guardlab.core.errors import InputError
from guardlab.core.narration import quietly
from guardlab.core.protocols import Guard
from guardlab.runs.claim import Inputs, withdraw_if_free
from guardlab.runs.layout import layout_of
from guardlab.runs.stored import read_run
from guardlab.tasks.compare import Compare
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.execute import execute, inputs_of
from guardlab.tasks.job import Job, Task

Location: TypeAlias = str | os.PathLike[str]
GuardLike: TypeAlias = str | Guard | Callable[[str, Any], object]
DataLike: TypeAlias = Location | pd.DataFrame

# The tasks' cures name the command line's keys. These two are arguments here.
_ARGUMENT_FOR = {r"hydra\.run\.dir(=DIR)?": "folder=", r"dataset@train=file train\.path=FILE": "train=DATA"}


def evaluate(
    guard: GuardLike,
    dataset: DataLike,
    *,
    perturb: str | None = None,
    settings: Mapping[str, Any] | None = None,
    folder: Location | None = None,
) -> Run:
    """Judge a dataset and its perturbed copies with a guard, and score the verdicts.

    `guard` is a name, a function `(prompt, response)` or a Guard. `dataset` is a DataFrame, a path or a name.
    `perturb` is a name: "none" for the rows alone, and None for the command line's default.
    `settings` takes the command line's keys, as in `{"guard.model": "my-model", "dataset.limit": 100}`.

    Raises InputError for bad input, and BrokenRunError if the figures cannot be trusted.
    """
    with _checking(Evaluate, folder, settings, guard=guard, dataset=dataset):
        request = _request(guard, dataset, perturb, settings)
        request.refuse(("intervention", "train"), "is for guardlab.repair")
        job = request.job(folder)
    return run_in(_run(job, guard))


def repair(
    guard: GuardLike,
    dataset: DataLike,
    intervention: str,
    *,
    train: DataLike | None = None,
    perturb: str | None = None,
    settings: Mapping[str, Any] | None = None,
    folder: Location | None = None,
) -> Run:
    """Like `evaluate`, before and after the named intervention, which is fitted on `train` if it needs fitting."""
    with _checking(Evaluate, folder, settings, guard=guard, dataset=dataset, train=train):
        request = _request(guard, dataset, perturb, settings)
        request.set_name("intervention", intervention)
        if train is None:
            request.refuse(("train",), "needs train=")
        else:
            request.set_data("train", train)
        job = request.job(folder)
        if "intervention" not in job.factories:
            raise InputError(f"intervention={intervention} repairs nothing. Choose another, or call guardlab.evaluate.")
    return run_in(_run(job, guard))


def compare(
    before: Run | Location,
    after: Run | Location,
    *,
    settings: Mapping[str, Any] | None = None,
    folder: Location | None = None,
) -> Comparison:
    """Pair two runs on the same data, given as Run objects or folders."""
    with _checking(Compare, folder, settings, runs=[getattr(run, "folder", run) for run in (before, after)]):
        request = Request("compare", settings)
        request.refuse(("guard", "dataset", "train", "perturb", "intervention"), "cannot change a stored run")
        request.settings["task.runs"] = [_stored("before", before), _stored("after", after)]
        job = request.job(folder)
    return comparison_in(_run(job))


def load_run(folder: Location) -> Run:
    """Read a run's folder, and check that its figures are those of its predictions."""
    path = as_path("folder", folder)
    read_run(str(path), Request("evaluate", None).job(path).families)
    return run_in(path)


def _request(guard: GuardLike, dataset: DataLike, perturb: str | None, settings: Mapping[str, Any] | None) -> Request:
    request = Request("evaluate", settings)
    request.set_guard(guard)
    request.set_data("dataset", dataset)
    if perturb is not None:
        request.set_name("perturb", perturb)
    return request


def _stored(what: str, run: Run | Location) -> Path:
    path = run.folder if isinstance(run, Run) else as_path(what, run)
    stored = load_run(path)
    if isinstance(run, Run) and stored.results != run.results:
        raise InputError(f"{path} now holds another run than `{what}`. Repeat that run with a folder of its own.")
    return path


def _run(job: Job, guard: object = None) -> Path:
    with quietly(), _as_library_errors(job.folder):
        execute(job, _files_of(guard, job.folder))  # results.json holds the status too
    return job.folder


def _files_of(guard: object, folder: Path) -> Inputs:
    """What a Guard object loads, which no setting names."""
    if isinstance(guard, Guard) and folder.exists():
        with suppress(Exception):  # the run will meet the same fault, and report it
            return inputs_of({"guard": {**guard.describe(), "mask": getattr(guard, "mask", None)}})
    return []


@contextmanager
def _checking(task: type[Task], folder: Location | None, settings: object, **arguments: object) -> Iterator[None]:
    """A call that is refused sets aside the earlier results in its folder, as a failed run does."""
    try:
        yield
    except InputError:
        with quietly(), suppress(InputError):
            path = as_path("folder", folder)
            inputs = inputs_of({"settings": settings, **arguments}, any_key=True)
            layout = layout_of({}, task)
            withdraw_if_free(path, layout, [*inputs, *_files_of(arguments.get("guard"), path)])
        raise


@contextmanager
def _as_library_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        raise BrokenRunError(folder, ["The guard called sys.exit."]) from error
    except InputError as error:
        for key, argument in _ARGUMENT_FOR.items():
            error.args = (re.sub(key, argument, str(error)),)
        raise
