"""`task=compare`: pair two stored runs on the same data."""

import sys

from guardlab.core.errors import ExitCode, InputError
from guardlab.tasks.job import Job, Task

FLIPPED = "flipped.parquet"


class Compare(Task):
    def __init__(self, runs: list[str]) -> None:
        if len(runs) != 2:
            raise InputError(f"task.runs names {len(runs)} folders. Give two, as in 'task.runs=[A,B]'.")
        self.folders = runs

    def run(self, job: Job) -> ExitCode:
        from guardlab.core.files import atomic
        from guardlab.report.compare_summary import summarise_comparison
        from guardlab.runs.comparison import compare
        from guardlab.runs.plain import plain
        from guardlab.runs.stored import read_run
        from guardlab.tasks.compare_output import broken_runs, publish_summary
        from guardlab.tasks.results import as_entries, heading, open_run

        job.build("metric", "logger")
        with open_run(job) as log:
            before, after = runs = [read_run(folder, job.families) for folder in self.folders]
            if problems := broken_runs(runs):
                print(f"Error: {' '.join(problems)}", file=sys.stderr)
                log.results(plain(heading(job, problems, [])) | {"metrics": {}, "slices": {}})
                return ExitCode.BROKEN_RUN
            found = compare(before, after, job.families, job.settings.on_no_verdict, job.settings.seed)
            with atomic(job.folder / FLIPPED) as scratch:
                found.flipped_rows.to_parquet(scratch, index=False)
            results = plain(
                heading(
                    job,
                    [],
                    found.notes,
                    max_no_verdict=job.settings.max_no_verdict,
                    runs=[run.describe() for run in runs],
                )
                | {name: as_entries(measures) for name, measures in found.figures.items()}
                | {"slices": {}, "flipped": found.flipped_ids}
            )
            publish_summary(job, results, summarise_comparison(results), log)
            return ExitCode.DONE
