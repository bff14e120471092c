"""Runs a call's job as the command line would, but quietly."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from guardlab.api.request import Location, as_path
from guardlab.api.returned import BrokenRunError
from guardlab.core.console import quietly
from guardlab.core.errors import RUN_FOLDER, TRAINING_DATA, InputError, spelling
from guardlab.core.protocols import Guard
from guardlab.runs.folder import Inputs, inputs_of, withdraw_if_free
from guardlab.runs.layout import layout_of
from guardlab.runs.results import Results
from guardlab.runs.stored import read_results
from guardlab.tasks.execute import execute
from guardlab.tasks.job import Job, Task

# For the cures in messages
_SPELLINGS = {RUN_FOLDER: "folder=", TRAINING_DATA: "train=DATA", "task.labels": "labels", "task.max_fpr": "max_fpr"}


@contextmanager
def checking(
    task: type[Task], folder: Location | None, settings: object, *guards: object, **arguments: object
) -> Iterator[None]:
    """A call that is refused in here sets aside the earlier results in its folder, as a failed run does."""
    try:
        yield
    except (InputError, BrokenRunError):
        with quietly(), suppress(InputError):
            path = as_path("folder", folder)
            inputs = inputs_of({"settings": settings, **arguments}, any_key=True)
            withdraw_if_free(path, layout_of({}, task), [*inputs, *_files_of(guards, path)])
        raise


def executed(job: Job, *guards: object) -> Results:
    """The results that the job has stored. They hold its status, so its exit code is not needed."""
    try:
        with quietly(), spelling(_SPELLINGS):
            execute(job, _files_of(guards, job.folder))
    except SystemExit as error:
        raise BrokenRunError(job.folder, ["The guard called sys.exit."]) from error
    return read_results(job.folder)


def _files_of(guards: Sequence[object], folder: Path) -> Inputs:
    """The files that Guard objects load, which no setting names, and which the run must not move."""
    files = []
    for guard in guards:
        if isinstance(guard, Guard) and folder.exists():
            with suppress(Exception):  # the run will meet the same fault, and report it
                files += inputs_of({"guard": {**guard.describe(), "mask": getattr(guard, "mask", None)}})
    return files
