"""`execute`: runs a job in its folder and publishes the results, for the command line and the library alike."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from guardlab.core.errors import ExitCode
from guardlab.core.named_paths import named_paths
from guardlab.core.narration import narrate
from guardlab.report.logger import Log, NamingLogger, NoLog
from guardlab.runs.claim import Inputs, alone_in, recording, withdraw
from guardlab.runs.folder import start_run
from guardlab.runs.layout import PREVIOUS, REPORT, layout_of
from guardlab.runs.results import Results
from guardlab.tasks.job import Job
from guardlab.tasks.publish import publish

# A merge reads only the shards' own files, so it may write beside them.
_NO_INPUTS = ("logger.", "task.shards")


def execute(job: Job, also_reads: Inputs = ()) -> ExitCode:
    """The job's exit code. The folder is cleared first, so that no failure leaves results that could pass for new."""
    layout, inputs = layout_of(job.config, job.task), [*inputs_of(job.config), *also_reads]
    if not layout.writes:
        return _run(job, in_folder=False)
    with _made(job.folder), alone_in(job.folder):
        if withdraw(job.folder, layout, inputs):
            narrate(f"The earlier results were moved to {job.folder / PREVIOUS}.")
        with recording(job.folder, layout, inputs), job.runner.resumable(job.folder, job.config):
            return _run(job, in_folder=True)


def _run(job: Job, in_folder: bool) -> ExitCode:
    task = job.task
    publishes = REPORT in task.layout.writes
    job.build(*task.uses, *["logger"] * publishes)
    task.prepare(job)
    if in_folder:
        start_run(job.folder, job.config)
    with _open_log(job) if publishes else nullcontext(NoLog()) as job.log:
        with closing(job):
            outcome = task.run(job)
        code = publish(job, outcome) if isinstance(outcome, Results) else outcome
        if isinstance(job.runner.stopped_by, KeyboardInterrupt):  # it is meant for the rest of a sweep too
            raise job.runner.stopped_by
    return code


def _open_log(job: Job) -> AbstractContextManager[Log]:
    if job.logger is None:
        return nullcontext(NoLog())
    if isinstance(job.logger, NamingLogger):
        return job.logger.open_named(job.config, job.folder, job.names)
    log: AbstractContextManager[Log] = job.logger.open(job.config, job.folder)
    return log


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """A new folder is made at once, to be locked, and goes again if the run leaves it empty."""
    is_new = False
    with suppress(OSError):  # the run will say why it cannot write
        folder.mkdir(parents=True)
        is_new = True
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def inputs_of(config: Mapping[str, Any], *, any_key: bool = False) -> list[tuple[str, Path]]:
    return [(key, path) for key, path in named_paths(config, any_key=any_key) if not key.startswith(_NO_INPUTS)]
