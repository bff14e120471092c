"""`task=compare`: pair two stored runs on the same data."""

import sys
from pathlib import Path

from guardlab.core.errors import ExitCode, InputError
from guardlab.core.files import atomic
from guardlab.report.document import NextStep
from guardlab.report.rows import RowSet
from guardlab.report.rows.outcomes import BY_RELEASE
from guardlab.report.rows.runs import side_by_side, source_of
from guardlab.runs.comparison import compare
from guardlab.runs.layout import SUMMARY, reading_runs
from guardlab.runs.results import Results
from guardlab.runs.stored import broken_runs, read_run
from guardlab.tasks.gate.next_step import to_gate
from guardlab.tasks.job import Job, Task

FLIPPED = "flipped.parquet"


class Compare(Task):
    uses = ("metric",)
    layout = reading_runs(SUMMARY, FLIPPED)

    def __init__(self, runs: list[str]) -> None:
        if len(runs) != 2:
            raise InputError(f"task.runs names {len(runs)} folders. Give two, as in 'task.runs=[A,B]'.")
        self.folders = runs

    def run(self, job: Job) -> Results | ExitCode:
        before, after = runs = [read_run(folder, job.families) for folder in self.folders]
        if problems := broken_runs(runs):
            print(f"Error: {' '.join(problems)}", file=sys.stderr)
            job.log.results(job.results(problems).to_dict())
            return ExitCode.BROKEN_RUN
        found = compare(before, after, job.families, job.settings.on_no_verdict, job.settings.seed)
        self._sources = [
            source_of(f"A: {before.guard_name}", before.folder, before.results, ids=found.renamed),
            source_of(f"B: {after.guard_name}", after.folder, after.results),
        ]
        with atomic(job.folder / FLIPPED) as scratch:
            found.flipped_rows.to_parquet(scratch, index=False)
        described = [run.describe() for run in runs]
        results = job.results(notes=found.notes, max_no_verdict=job.settings.max_no_verdict, runs=described)
        results.before, results.after, results.changes = found.before, found.after, found.changes
        results.metrics, results.flipped = found.tests, found.flipped_ids
        return results

    def row_set(self, job: Job, results: Results, title: str) -> RowSet | None:
        return side_by_side(title, self._sources, change=BY_RELEASE)

    def next_step(self, job: Job, results: Results) -> NextStep:
        return to_gate(job, results, Path(self.folders[1]), "B")
