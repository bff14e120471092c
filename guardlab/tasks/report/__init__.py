"""`task=report`: one page, with tables and figures, for a run or a whole sweep."""

from guardlab.core.errors import InputError, require_range
from guardlab.report.document import NextStep
from guardlab.report.rows import RowSet
from guardlab.report.sweep.jobs import find_jobs
from guardlab.report.sweep.rows import rows_of_sweep
from guardlab.report.sweep.summary import SweepReport, sweep_report, write_files
from guardlab.runs.layout import REPORT, SUMMARY, reading_runs
from guardlab.runs.results import Results
from guardlab.tasks.job import Job, Task
from guardlab.tasks.report.next_step import after_report


class Report(Task):
    uses = ("metric",)
    layout = reading_runs(SUMMARY, may_write=("tables", "figures"))

    def __init__(self, run: str | list[str], text: bool = True, failures: int = 200) -> None:
        self.folders = [run] if isinstance(run, str) else run
        if not self.folders:
            raise InputError("task.run names no folder. Give a run, a sweep, or a list as in 'task.run=[A,B]'.")
        require_range("task.failures", failures, 0)
        self.text, self.failures = text, failures

    def prepare(self, job: Job) -> None:
        self._jobs = find_jobs(self.folders, job.families, skip=job.folder)

    def run(self, job: Job) -> Results:
        self._report = report = sweep_report(self._jobs, job.settings.seed, self.failures, self.text)
        files = write_files(report, job.folder)
        results = job.results(runs=[{"folder": str(found.folder), "state": found.state} for found in self._jobs])
        results.findings = [finding.text for finding in report.findings]
        results.files = [REPORT, SUMMARY, *files]
        return results

    def next_step(self, job: Job, results: Results) -> NextStep:
        return after_report(job, self._jobs, [group for group, _ in self._report.groups])

    def report(self, job: Job, results: Results) -> SweepReport:
        return self._report

    def row_set(self, job: Job, results: Results, title: str) -> RowSet | None:
        return rows_of_sweep(title, [group for group, _ in self._report.groups], self.text)
