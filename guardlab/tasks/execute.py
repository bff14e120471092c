"""`execute`: runs a job in its folder and publishes the results, for the command line and the library alike."""

import traceback
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from pathlib import Path

from guardlab.core.console import narrating, verbosely
from guardlab.core.errors import ExitCode
from guardlab.core.files import GUARD_FILE
from guardlab.report import published
from guardlab.report.document import NextStep, Report
from guardlab.report.exports import JUNIT, write_junit, write_markdown
from guardlab.report.html import write_report
from guardlab.report.logger import Log, NamingLogger, NoLog
from guardlab.report.summary import problems_of
from guardlab.report.terminal import print_report
from guardlab.runs.folder import Inputs, claim, inputs_of, write_config, write_results
from guardlab.runs.layout import PREDICTIONS, REPORT, SUMMARY, layout_of
from guardlab.runs.results import Results
from guardlab.tasks.job import Job
from guardlab.tasks.steps.commands import GUARD, carried, given, near, next_step
from guardlab.tasks.steps.room import require_room
from guardlab.tasks.steps.rows_page import with_rows_page


def execute(job: Job, also_reads: Inputs = ()) -> ExitCode:
    """The job's exit code. `also_reads` holds the inputs that its config does not name."""
    layout, verbose = layout_of(job.config, job.task), verbosely(job.settings.verbose)
    if not layout.writes:
        with verbose:
            return _run(job)
    if PREDICTIONS in layout.writes:
        layout = replace(layout, writes=(*layout.writes, GUARD_FILE))
    inputs = [*inputs_of(job.config), *also_reads]
    inputs += [(key, it) for key, path in inputs if key.startswith("guard.") for it in _weights_of_run(path)]
    with claim(job.folder, layout, inputs), job.runner.resumable(job.folder, job.config), verbose:
        return _run(job)


def _weights_of_run(path: Path) -> list[Path]:
    """What `guard=saved` reads besides its run, and which no setting names."""
    if not (path / GUARD_FILE).is_file():
        return []
    from guardlab.shipping.loading import files_needed

    return files_needed(path)


def _run(job: Job) -> ExitCode:
    task = job.task
    publishes = REPORT in task.layout.writes
    job.build(*task.uses, *["logger"] * publishes)
    task.prepare(job)
    require_room(job, download=False)
    if task.layout.writes:
        write_config(job.folder, job.config)
    with _open_log(job) if publishes else nullcontext(NoLog()) as job.log:
        with closing(job):
            outcome = task.run(job)
        code = _publish(job, outcome) if isinstance(outcome, Results) else outcome
        if isinstance(job.runner.stopped_by, KeyboardInterrupt):  # it is meant for the rest of a sweep too
            raise job.runner.stopped_by
        if code == ExitCode.DONE:
            task.finish(job)
    return code


def _open_log(job: Job) -> AbstractContextManager[Log]:
    if (logger := job.component("logger")) is None:
        return nullcontext(NoLog())
    if isinstance(logger, NamingLogger):
        return logger.open_named(job.config, job.folder, job.names)
    log: AbstractContextManager[Log] = logger.open(job.config, job.folder)
    return log


def _publish(job: Job, results: Results) -> ExitCode:
    """Write the report and then results.json, which marks a finished run. Then log the figures and print the report."""
    task = job.task
    results = Results.model_validate(results.to_dict())  # so that a new run and a stored one give the same report
    if job.settings.published and not task.layout.reads_runs:
        results.published = published.record(job.settings.published, results, job.names, job.config)
    try:
        step = _after_broken(job) if results.broken else task.next_step(job, results)
        report = replace(task.report(job, results), next_step=step)
        report = with_rows_page(job, results, report)
        for name, write in ((JUNIT, write_junit), (SUMMARY, write_markdown)):
            if name in task.layout.writes:
                write(report, job.folder / name)
        write_report(report, job.folder)
    except Exception as error:  # the figures may have cost hours, so they are still saved
        if results.gate:  # but a stored "pass" must mean that nothing went wrong
            raise
        traceback.print_exception(error)
        results.add_problem(f"{REPORT} could not be written: {type(error).__name__}.")
        report = Report(title="This run is broken", findings=list(problems_of(results)))
    if not results.broken and {PREDICTIONS, GUARD_FILE} & set(task.layout.writes):
        _store_guard(job, results)
    write_results(job.folder, results)
    job.log.results(results.to_dict())
    if narrating():
        unseen = [note for note in report.notes if note not in job.announced]
        shown = task.for_terminal(job, results, replace(report, notes=unseen))
        print_report(shown, near(job.folder / REPORT), verbose=job.settings.verbose)
    return results.exit_code


def _after_broken(job: Job) -> NextStep | None:
    guard, was_interrupted = job.built("guard"), isinstance(job.runner.stopped_by, KeyboardInterrupt)
    if guard is None or not guard.reads_text or was_interrupted:
        return None
    if job.names.get("task") == "check":
        own = [it for it in given(job, "task") if not it.startswith("task=")]
        return next_step(job, "Next, mend that and check again", ["task=check", *carried(job), *own])
    return next_step(job, "Next, find out what is wrong with the guard", ["task=check", *given(job, *GUARD, "logger")])


def _store_guard(job: Job, results: Results) -> None:
    if job.offered is None and results.scan:
        job.offered = job.guard if job.intervention is None else "its scan proved no repair"
    if job.offered is None:
        return
    from guardlab.shipping.storing import store  # it imports every kind of guard, which a gate has no need of

    parts = [job.settings.parts] if isinstance(job.settings.parts, str) else job.settings.parts
    store(job.folder, results, job.offered, parts, (job.built("guard"), job.config.get("guard", {})))
