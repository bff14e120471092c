"""`publish`: writes a run's report and results.json, logs the figures and prints the report."""

import traceback
from abc import abstractmethod
from dataclasses import replace

from guardlab.core.console import narrating
from guardlab.core.errors import ExitCode
from guardlab.report import published
from guardlab.report.document import Finding, Report
from guardlab.report.exports import JUNIT, write_junit, write_markdown
from guardlab.report.html import write_report
from guardlab.report.summary import report_of
from guardlab.report.terminal import print_report
from guardlab.runs.folder import write_results
from guardlab.runs.layout import REPORT, SUMMARY
from guardlab.runs.results import Results
from guardlab.tasks.job import Job, Task

_EXPORTS = {JUNIT: write_junit, SUMMARY: write_markdown}  # each is written if the task's layout lists it


class TaskWithOwnReport(Task):
    """A task whose report says more than its results hold."""

    @abstractmethod
    def report(self) -> Report:
        """The report, once the task has run."""


def publish(job: Job, results: Results) -> ExitCode:
    """The run's exit code. results.json is written last, as it marks a finished run."""
    task = job.task
    results = Results.model_validate(results.to_dict())  # so that a new run and a stored one give the same report
    if job.settings.published and not task.layout.reads_runs:
        results.published = published.record(job.settings.published, results, job.names, job.config)
    try:
        report = task.report() if isinstance(task, TaskWithOwnReport) else report_of(results, job.folder)
        for name, write in _EXPORTS.items():
            if name in task.layout.writes:
                write(report, job.folder / name)
        write_report(report, job.folder)
    except Exception as error:  # the figures may have cost hours, so they are still saved
        if results.gate:  # but a stored "pass" must mean that nothing went wrong
            raise
        traceback.print_exception(error)
        results.add_problem(f"{REPORT} could not be written: {type(error).__name__}.")
        report = Report(title="This run is broken", findings=[Finding(it, "bad") for it in results.problems])
    write_results(job.folder, results)
    job.log.results(results.to_dict())
    if narrating():
        unseen = [note for note in report.notes if note not in job.announced]
        print_report(replace(report, notes=unseen), job.folder / REPORT)
    return results.exit_code
