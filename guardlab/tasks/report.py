"""`task=report`: one page, with tables and figures, for a run or a whole sweep."""

from guardlab.core.errors import ExitCode, InputError, require_range
from guardlab.tasks.job import Job, Task


class Report(Task):
    def __init__(self, run: str | list[str], text: bool = True, failures: int = 200) -> None:
        self.folders = [run] if isinstance(run, str) else run
        if not self.folders:
            raise InputError("task.run names no folder. Give a run, a sweep, or a list as in 'task.run=[A,B]'.")
        require_range("task.failures", failures, 0)
        self.text, self.failures = text, failures

    def run(self, job: Job) -> ExitCode:
        from guardlab.report.sweep.contents import contents_of
        from guardlab.report.sweep.failures import failures_of
        from guardlab.report.sweep.jobs import find_jobs
        from guardlab.report.sweep.output import write_files
        from guardlab.report.terminal import print_summary
        from guardlab.runs.folder import write_results
        from guardlab.tasks.results import heading, open_run

        job.build("metric", "logger")
        jobs = find_jobs(self.folders, job.families, skip=job.folder)
        with open_run(job) as log:
            seed = job.settings.seed
            contents = contents_of(jobs, seed)
            failures = failures_of([board for board, _ in contents.boards], self.failures, self.text, seed)
            files = write_files(contents, failures, job.folder)
            read = [{"folder": str(found.folder), "state": found.state} for found in jobs]
            said = [finding.text for finding in contents.findings]
            results = heading(job, [], [], runs=read) | {"metrics": {}, "slices": {}, "findings": said, "files": files}
            write_results(job.folder, results)
            log.results(results)
        faults = [finding.text for finding in contents.findings if finding.tone == "bad"]
        rest = [text for text in said if text not in faults]
        print_summary({"task": f"report, {contents.scope}", "problems": faults, "findings": rest}, job.folder)
        return ExitCode.DONE
