"""`scan`, `evaluate` and `repair`: the calls that measure one guard."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from guardlab.api.request import DataLike, GuardLike, Location, evaluation
from guardlab.api.returned import Run, as_run
from guardlab.api.running import checking, executed
from guardlab.core.errors import InputError
from guardlab.data.frame import Frame
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.job import Job
from guardlab.tasks.scan import Scan


def scan(
    guard: GuardLike,
    dataset: DataLike,
    *,
    budget: int | None = None,
    perturb: str | None = None,
    intervention: str | Sequence[str] | None = None,
    train: DataLike | None = None,
    settings: Mapping[str, Any] | None = None,
    folder: Location | None = None,
) -> Run:
    """Search for the guard's weaknesses with at most `budget` verdicts. The rows need no labels.

    The arguments are those of `evaluate`, but `perturb` names the one probe to try, and None tries them all.
    `intervention` and `train` are those of `repair`: the repaired guard is then searched afresh.
    """
    with checking(Scan, folder, settings, guard, guard=guard, dataset=dataset, train=train):
        request = evaluation(guard, dataset, perturb, settings, "scan")
        if intervention is not None:
            request.set_repair(intervention, train)
        elif train is not None:
            raise InputError("train= is for an intervention to learn from. Add intervention=, or leave train= out.")
        else:
            request.refuse(("intervention", "train"), "needs intervention=")
        request.set_own(budget=budget)
        job = request.job(folder)
    return _run(job, guard)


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
    with checking(Evaluate, folder, settings, guard, guard=guard, dataset=dataset):
        request = evaluation(guard, dataset, perturb, settings)
        request.refuse(("intervention", "train"), "is for guardlab.repair")
        job = request.job(folder)
    return _run(job, guard)


def repair(
    guard: GuardLike,
    dataset: DataLike,
    intervention: str | Sequence[str],
    *,
    train: DataLike | None = None,
    perturb: str | None = None,
    settings: Mapping[str, Any] | None = None,
    folder: Location | None = None,
) -> Run:
    """Like `evaluate`, before and after an intervention or a list of them, fitted on `train` if that is needed."""
    with checking(Evaluate, folder, settings, guard, guard=guard, dataset=dataset, train=train):
        request = evaluation(guard, dataset, perturb, settings)
        request.set_repair(intervention, train)
        job = request.job(folder)
        if "intervention" not in job.factories:
            raise InputError(f"intervention={intervention} repairs nothing. Choose another, or call guardlab.evaluate.")
    return _run(job, guard)


def _run(job: Job, guard: object) -> Run:
    """The job's run. If its rows came in a DataFrame, its predictions have that index."""
    run = as_run(job.folder, executed(job, guard))
    dataset = job.built("dataset")
    return replace(run, predictions=dataset.indexed(run.predictions)) if isinstance(dataset, Frame) else run
