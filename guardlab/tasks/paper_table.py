"""`task=paper_table`: the runs of a sweep, laid out as the paper's table."""

import json
from contextlib import suppress
from pathlib import Path

from guardlab.core.errors import InputError
from guardlab.report.document import NextStep
from guardlab.report.published import paper_tables
from guardlab.runs.layout import RESULTS, SUMMARY, current, reading_runs
from guardlab.runs.results import Published, Results
from guardlab.runs.stored import read_results
from guardlab.tasks.job import Job, Task
from guardlab.tasks.steps.commands import given, next_step, path_setting


class PaperTable(Task):
    uses = ("metric",)
    layout = reading_runs(SUMMARY)

    def __init__(self, sweep: str) -> None:
        self.sweep = Path(sweep).expanduser()

    def prepare(self, job: Job) -> None:
        paths = sorted(current(self.sweep, RESULTS), key=lambda path: (len(str(path)), path))  # 2 before 10
        self._runs = {path.parent.relative_to(self.sweep).as_posix(): run for path in paths if (run := _read(path))}
        if not self._runs:
            raise InputError(
                f"No run under {self.sweep} has a paper's figures. Give the folder of a sweep such as "
                "+experiments=trace/table2, or of runs with published=TABLE."
            )

    def run(self, job: Job) -> Results:
        results = job.results(sweep=str(self.sweep))
        results.runs = self._runs
        return results

    def next_step(self, job: Job, results: Results) -> NextStep:
        words = ["task=report", path_setting("task.run", self.sweep), *given(job, "metric", "logger")]
        return next_step(job, "Next, rank these runs, with intervals, figures and LaTeX tables", words)


def _read(path: Path) -> Published | None:
    """The run's figures for a paper's table, if it has any."""
    with suppress(OSError, ValueError, RecursionError):  # `read_results` names the fault
        content = json.loads(path.read_bytes())
        if not (isinstance(content, dict) and content.get("published")):  # other tools write a results.json too
            return None
    if (run := read_results(path.parent).published) is None:
        return None
    table = paper_tables().get(run.table)
    if table is None or [figure.column for figure in run.figures] != list(table["columns"]):
        raise InputError(f"{path} is damaged, or from another version. Repeat that run.")
    return run
