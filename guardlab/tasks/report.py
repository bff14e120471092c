"""`task=report`: one page, with tables and figures, for a run or a whole sweep."""

from guardlab.core.errors import ExitCode, InputError, require_range
from guardlab.core.files import ROWS
from guardlab.report.sweep.contents import contents_of
from guardlab.report.sweep.failures import failures_of
from guardlab.report.sweep.jobs import find_jobs
from guardlab.report.sweep.output import write_files
from guardlab.report.terminal import print_summary
from guardlab.runs.folder import write_results
from guardlab.runs.layout import SUMMARY, reading_runs
from guardlab.tasks.job import Job, Task


class Report(Task):
    uses = ("metric",)
    layout = reading_runs(SUMMARY, ROWS, may_write=("tables", "figures"))

    def __init__(self, run: str | list[str], text: bool = True, failures: int = 200) -> None:
        self.folders = [run] if isinstance(run, str) else run
        if not self.folders:
            raise InputError("task.run names no folder. Give a run, a sweep, or a list as in 'task.run=[A,B]'.")
        require_range("task.failures", failures, 0)
        self.text, self.failures = text, failures

    def prepare(self, job: Job) -> None:
        self._jobs = find_jobs(self.folders, job.families, skip=job.folder)

    def run(self, job: Job) -> ExitCode:  # TEMPORARY: it publishes by itself
        jobs, seed = self._jobs, job.settings.seed
        contents = contents_of(jobs, seed)
        failures = failures_of([board for board, _ in contents.boards], self.failures, self.text, seed)
        files = write_files(contents, failures, job.folder)
        read = [{"folder": str(found.folder), "state": found.state} for found in jobs]
        said = [finding.text for finding in contents.findings]
        results = job.results(runs=read)
        results.findings, results.files = said, files
        write_results(job.folder, results)
        job.log.results(results.to_dict())
        faults = [finding.text for finding in contents.findings if finding.tone == "bad"]
        rest = [text for text in said if text not in faults]
        print_summary({"task": f"report, {contents.scope}", "problems": faults, "findings": rest}, job.folder)
        return ExitCode.DONE
