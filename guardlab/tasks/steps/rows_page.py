"""The step that writes rows.html. The figures are sound without it, so a fault here costs only the page."""

import os
import traceback
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from guardlab.core.files import ROWS
from guardlab.core.heap import release_freed
from guardlab.core.privacy import holds_row_text
from guardlab.report.document import Report
from guardlab.report.rows import write_rows
from guardlab.runs.folder import Occupied
from guardlab.runs.results import Results
from guardlab.tasks.job import Job


def with_rows_page(job: Job, results: Results, report: Report) -> Report:
    """Write the task's rows, if it has any, and return the report with a link to them or a note on why it has none."""
    if results.gate:  # its folder gets uploaded, so it only points to the run's own page
        return replace(report, rows_link=_link_to(Path(results.provenance.run["folder"]) / ROWS, job.folder))
    release_freed()
    try:
        if (rows := job.task.row_set(job, results, report.title)) is None:
            return report
        write_rows(rows, job.folder / ROWS)
    except Occupied:
        note = (
            f"The {ROWS} in this folder is not as guardlab wrote it, so it stays. To get this run's, move it and rerun."
        )
    except Exception as error:
        traceback.print_exception(error)
        note = f"{ROWS} could not be written: {type(error).__name__}. The figures are not affected."
    else:
        if results.files:  # task=report lists what it wrote
            results.files = [*results.files, ROWS]
        return replace(report, rows_link=ROWS)
    results.notes = [*results.notes, note]
    return replace(report, notes=[*report.notes, note])


def _link_to(page: Path, folder: Path) -> str:
    try:
        return quote(Path(os.path.relpath(page.resolve(), folder.resolve())).as_posix()) if holds_row_text(page) else ""
    except (OSError, ValueError):  # the run has no such page, or lies on another drive
        return ""
