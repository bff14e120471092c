"""Write rows.html."""

from pathlib import Path

from guardlab.core.files import atomic
from guardlab.core.privacy import ROW_TEXT_MARK
from guardlab.report.rows.model import RowSet


def write_rows(rows: RowSet, path: Path) -> None:
    table = rows.rows[["id", "part", "outcome"]].to_html(index=False)
    with atomic(path) as scratch:
        scratch.write_bytes(f'<!doctype html><meta charset="utf-8">{ROW_TEXT_MARK}{table}'.encode(errors="replace"))
