"""What `task=compare`, `task=gate` and `task=paper_table` write into their folder."""

from collections.abc import Mapping, Sequence
from typing import Any

from guardlab.report.html import write_report
from guardlab.report.logger import Log
from guardlab.report.markdown import write_markdown
from guardlab.report.summary import Summary
from guardlab.report.terminal import print_summary
from guardlab.runs import folder
from guardlab.runs.stored import StoredRun
from guardlab.tasks.job import Job

MARKDOWN = "summary.md"


def broken_runs(runs: Sequence[StoredRun]) -> list[str]:
    return [
        f"The run in {run.folder} is broken, so nothing can be concluded from it. Its {folder.RESULTS} says why."
        for run in runs
        if run.broken
    ]


def publish_summary(job: Job, results: Mapping[str, Any], summary: Summary, log: Log) -> None:
    # The page and the terminal get only the summary: from `metrics` they would tell the stored run's story again.
    shown = {
        "task": summary.title,
        "provenance": results["provenance"] | {"seconds": None},
        "problems": [finding.text for finding in summary.findings if finding.tone == "bad"],
        "findings": [*(finding.text for finding in summary.findings if finding.tone != "bad"), summary.scope],
        "notes": summary.notes,
        "tables": [{"title": t.title, "columns": t.columns, "rows": t.rows, "note": t.note} for t in summary.tables],
    }
    write_markdown(summary, job.folder / MARKDOWN)
    write_report(shown, job.folder / folder.REPORT)
    folder.write_results(job.folder, results)
    log.results(results)
    print_summary(shown, job.folder)
