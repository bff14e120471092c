"""`execute`: runs a job in its folder and publishes the results, for the command line and the library alike."""

from contextlib import AbstractContextManager, closing, nullcontext

from guardlab.core.errors import ExitCode
from guardlab.report.logger import Log, NamingLogger, NoLog
from guardlab.runs.folder import Inputs, claim, inputs_of, write_config
from guardlab.runs.layout import REPORT, layout_of
from guardlab.runs.results import Results
from guardlab.tasks.job import Job
from guardlab.tasks.publish import publish


def execute(job: Job, also_reads: Inputs = ()) -> ExitCode:
    """The job's exit code. `also_reads` holds the inputs that its config does not name."""
    layout = layout_of(job.config, job.task)
    if not layout.writes:
        return _run(job, in_folder=False)
    inputs = [*inputs_of(job.config), *also_reads]
    with claim(job.folder, layout, inputs), job.runner.resumable(job.folder, job.config):
        return _run(job, in_folder=True)


def _run(job: Job, in_folder: bool) -> ExitCode:
    task = job.task
    publishes = REPORT in task.layout.writes
    job.build(*task.uses, *["logger"] * publishes)
    task.prepare(job)
    if in_folder:
        write_config(job.folder, job.config)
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
