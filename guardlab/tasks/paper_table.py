"""`task=paper_table`: the runs of a sweep, laid out as the paper's table."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guardlab.core.errors import InputError
from guardlab.report.published import paper_tables
from guardlab.runs.layout import (
    RESULTS,
    SUMMARY,
    current,
    reading_runs,
)
from guardlab.runs.results import Results
from guardlab.tasks.job import Job, Task


class PaperTable(Task):
    uses = ("metric",)
    layout = reading_runs(SUMMARY)

    def __init__(self, sweep: str) -> None:
        self.sweep = Path(sweep).expanduser()

    def prepare(self, job: Job) -> None:
        self._runs = dict(self._records(RESULTS))
        if not self._runs:
            raise InputError(
                f"No run under {self.sweep} has a paper's figures. Give the folder of a sweep such as "
                "+experiments=trace/table2, or of runs with published=TABLE."
            )

    def run(self, job: Job) -> Results:
        results = job.results(sweep=str(self.sweep))
        results.runs = self._runs
        return results

    def _records(self, file: str) -> Iterator[tuple[str, dict[str, Any]]]:
        for path in sorted(current(self.sweep, file), key=lambda path: (len(str(path)), path)):
            try:
                record = json.loads(path.read_bytes()).get("published")
                if record and [it["column"] for it in record["figures"]] != [
                    *paper_tables()[record["table"]]["columns"]
                ]:
                    raise ValueError("other columns")
            except (OSError, ValueError, AttributeError, KeyError, TypeError) as error:
                raise InputError(f"{path} is damaged, or from another version. Repeat that run.") from error
            if record:
                yield path.parent.relative_to(self.sweep).as_posix(), record
