"""The files of a report, beside its page."""

from pathlib import Path

from guardlab.core.files import ROWS, atomic
from guardlab.report.markdown import write_markdown
from guardlab.report.summary import Summary
from guardlab.report.sweep.contents import Contents
from guardlab.report.sweep.failures import Failures
from guardlab.report.sweep.page import write_page
from guardlab.report.table_files import as_csv, as_latex
from guardlab.runs.folder import REPORT

_MARKDOWN, _FAILURES = "summary.md", "tables/failures.csv"


def write_files(contents: Contents, failures: Failures, folder: Path) -> list[str]:
    """Row text goes into rows.html and failures.csv, and nowhere else."""
    tables = contents.tables | ({"failure-counts": failures.counts} if failures.total else {})
    drawings = {name: chart.svg() for name, chart in contents.charts.items()}
    files = {f"figures/{name}.svg": svg for name, svg in drawings.items()}
    for name, table in tables.items():
        files |= {f"tables/{name}.csv": as_csv(table), f"tables/{name}.tex": as_latex(table)}
    if failures.shown:
        files[_FAILURES] = as_csv(failures.as_table())
    for name, data in files.items():
        with atomic(folder / name) as scratch:
            scratch.write_bytes(data)
    summary = Summary(contents.title, contents.scope, contents.findings, [], list(tables.values()))
    write_markdown(summary, folder / _MARKDOWN)
    if failures.has_text:
        write_page(contents, failures, drawings, folder / ROWS)
    write_page(contents, failures.without_text(), drawings, folder / REPORT, text_elsewhere=failures.has_text)
    return [REPORT, *[ROWS] * failures.has_text, _MARKDOWN, *files]
