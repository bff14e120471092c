"""The calls that read stored runs, and need no model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from guardlab.api.request import ARGUMENTS, Location, Request, as_path, evaluation
from guardlab.api.returned import Comparison, Run, as_run, by_metric, shared_fields
from guardlab.api.running import checking, executed
from guardlab.core.errors import InputError
from guardlab.runs.stored import read_run
from guardlab.tasks.compare import FLIPPED, Compare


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
        request.settings["task.runs"] = [_folder_of("before", before), _folder_of("after", after)]
        job = request.job(folder)
    results = executed(job)
    fields = shared_fields(job.folder, results)
    flipped = pd.read_parquet(job.folder / FLIPPED)
    return Comparison(**fields, before=by_metric(results.before), after=by_metric(results.after), flipped=flipped)


def load_run(folder: Location) -> Run:
    """Read a run's folder, and check that its figures are those of its predictions."""
    path = as_path("folder", folder)
    families = evaluation("none", "sample", None, None).job(path).families
    return as_run(path, read_run(str(path), families).results)


def _folder_of(argument: str, run: Run | Location) -> Path:
    """The folder of a run to compare, once it is known to be sound and, for a Run, to hold that run still."""
    stored = load_run(run.folder if isinstance(run, Run) else as_path(argument, run))
    if isinstance(run, Run) and stored.results != run.results:
        cure = "Repeat that run with a folder of its own."
        raise InputError(f"{stored.folder} now holds another run than `{argument}`. {cure}")
    return stored.folder
