"""The rows of a choice for rows.html, with a column for each candidate."""

from dataclasses import replace
from pathlib import Path

from guardlab.report.rows import RowSet
from guardlab.report.rows.reading import VerdictFile
from guardlab.report.rows.runs import side_by_side
from guardlab.report.rows.sources import Judged
from guardlab.tasks.choose.candidates import VERDICTS
from guardlab.tasks.choose.rows import SharedRows

_OWN_THRESHOLDS = "Each verdict is the candidate's own, before any threshold or chain that the report recommends."


def rows_of_choice(title: str, folder: Path, rows: SharedRows) -> RowSet | None:
    file = VerdictFile(folder / VERDICTS)
    labels = (rows.unit, dict(zip(rows.table["example"], rows.labels.gold, strict=True))) if rows.plan else None
    found = side_by_side(title, [Judged(name, file, system=name, labels=labels) for name in rows.judged])
    return found and replace(found, notes=[_OWN_THRESHOLDS, *found.notes])
