"""`task=paper_table`: the runs of a sweep, laid out as the paper's table."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guardlab.core.errors import ExitCode, InputError
from guardlab.runs.layout import current
from guardlab.tasks.job import Job, Task


class PaperTable(Task):
    def __init__(self, sweep: str) -> None:
        self.sweep = Path(sweep).expanduser()

    def run(self, job: Job) -> ExitCode:
        from guardlab.report.blocks import Finding
        from guardlab.report.published import paper_tables, sweep_table
        from guardlab.report.summary import Summary
        from guardlab.runs.folder import RESULTS
        from guardlab.runs.plain import plain
        from guardlab.tasks.compare_output import publish_summary
        from guardlab.tasks.results import heading, open_run

        records = dict(self._records(RESULTS))
        if not records:
            raise InputError(
                f"No run under {self.sweep} has a paper's figures. Give the folder of a sweep such as "
                "+experiments=trace/table2, or of runs with published=TABLE."
            )
        job.build("metric", "logger")
        with open_run(job) as log:
            findings, tables = [], []
            for name in sorted({run["table"] for run in records.values()}):
                runs = {folder: run for folder, run in records.items() if run["table"] == name}
                tables.append(sweep_table(name, runs))
                guards = paper_tables()[name]["percent"]
                if absent := len(guards.keys() - {run["guard"] for run in runs.values()}):
                    findings.append(Finding(f"{name}: no finished run for {absent} of its {len(guards)} guards."))
            for reason in dict.fromkeys(reason for run in records.values() for reason in run["reasons"]):
                folders = ", ".join(folder for folder, run in records.items() if reason in run["reasons"])
                findings.append(Finding(f"Not comparable with the paper, as {reason}: run {folders}.", "bad"))
            results = plain(
                heading(job, [], [], sweep=str(self.sweep)) | {"metrics": {}, "slices": {}, "runs": records}
            )
            summary = Summary("The paper's figures and ours", f"Runs read: {len(records)}.", findings, [], tables)
            publish_summary(job, results, summary, log)
            return ExitCode.DONE

    def _records(self, file: str) -> Iterator[tuple[str, dict[str, Any]]]:
        from guardlab.report.published import paper_tables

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
