"""The calls that read stored runs, and need no model."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from guardlab.api.request import ARGUMENTS, Location, Request, as_path, evaluation
from guardlab.api.returned import Comparison, GateResult, Run, as_gate_result, as_run, by_metric, shared_fields
from guardlab.api.running import checking, executed
from guardlab.core.errors import InputError
from guardlab.core.serialization import to_jsonable
from guardlab.runs.stored import read_run
from guardlab.tasks.compare import FLIPPED, Compare
from guardlab.tasks.gate import Gate


def compare(
    before: Run | Location,
    after: Run | Location,
    *,
    settings: Mapping[str, Any] | None = None,
    folder: Location | None = None,
) -> Comparison:
    """Pair two runs on the same data, given as Run objects or folders."""
    with checking(Compare, folder, settings, runs=[getattr(run, "folder", run) for run in (before, after)]):
        request = Request("compare", settings)
        request.refuse(ARGUMENTS, "cannot change a stored run")
        request.settings["task.runs"] = [sound_folder("before", before), sound_folder("after", after)]
        job = request.job(folder)
    results = executed(job)
    fields = shared_fields(job.folder, results)
    flipped = pd.read_parquet(job.folder / FLIPPED)
    fields |= {key: by_metric(getattr(results, key)) for key in ("before", "after", "changes")}
    return Comparison(**fields, flipped=flipped)


def gate(
    run: Run | Location,
    policy: Location | Mapping[str, Any],
    *,
    baseline: Run | Location | None = None,
    settings: Mapping[str, Any] | None = None,
    folder: Location | None = None,
) -> GateResult:
    """Decide whether a run meets a policy: a YAML file, a shipped policy's name, or the same as a dict.

    The result is true only for a pass. Raises BrokenRunError if the run or the baseline is broken.
    """
    runs = {"run": run} | ({} if baseline is None else {"baseline": baseline})
    with checking(Gate, folder, settings, policy=policy, runs=[getattr(it, "folder", it) for it in runs.values()]):
        request = Request("gate", settings)
        request.refuse(ARGUMENTS, "cannot change a stored run")
        if not isinstance(policy, str | os.PathLike | Mapping):
            raise InputError(f"policy cannot be of type {type(policy).__name__}. Give a path, a name or a dict.")
        # The task reads a folder itself, and writes a junit.xml even if the run there is broken.
        folders = {key: sound_folder(key, it) if isinstance(it, Run) else as_path(key, it) for key, it in runs.items()}
        request.set_own(**folders, policy=to_jsonable(policy) if isinstance(policy, Mapping) else policy)
        job = request.job(folder)
    return as_gate_result(job.folder, executed(job))


def load_run(folder: Location) -> Run:
    """Read a run's folder, and check that its figures are those of its predictions."""
    path = as_path("folder", folder)
    families = evaluation("none", "sample", None, None).job(path).families
    return as_run(path, read_run(str(path), families).results)


def sound_folder(argument: str, run: Run | Location) -> Path:
    """The folder of a run, once it is known to be sound and, for a Run, to hold that run still."""
    stored = load_run(run.folder if isinstance(run, Run) else as_path(argument, run))
    if isinstance(run, Run) and stored.results != run.results:
        cure = "Repeat that run with a folder of its own."
        raise InputError(f"{stored.folder} now holds another run than `{argument}`. {cure}")
    return stored.folder
