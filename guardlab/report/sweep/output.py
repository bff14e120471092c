"""The files of a report, beside its page."""

import json
import re
from contextlib import suppress
from pathlib import Path

from guardlab.core.errors import InputError
from guardlab.core.files import atomic, clear_scratch
from guardlab.report.markdown import write_markdown
from guardlab.report.summary import Summary
from guardlab.report.sweep.contents import Contents
from guardlab.report.sweep.failures import Failures
from guardlab.report.sweep.jobs import config_of
from guardlab.report.sweep.page import write_page
from guardlab.report.table_files import as_csv, as_latex
from guardlab.runs.folder import REPORT, RESULTS

_MARKDOWN, _FAILURES = "summary.md", "tables/failures.csv"
_OURS = re.compile(r"tables/[\w-]+\.(csv|tex)|figures/[\w-]+\.svg")


def clear_earlier_report(folder: Path) -> None:
    """Only the files that it wrote, as the folder may hold the user's own figures too."""
    earlier = config_of(folder).get("task")
    if (earlier or (folder / RESULTS).exists()) and not str((earlier or {}).get("_target_")).endswith(".Report"):
        raise InputError(f"{folder} holds another task's run, which would be overwritten. Use another hydra.run.dir.")
    listed = []
    with suppress(OSError, ValueError, KeyError, TypeError):
        listed = list(filter(_OURS.fullmatch, json.loads((folder / RESULTS).read_bytes())["files"]))
    for name in (RESULTS, _MARKDOWN, _FAILURES, *listed) if earlier else ():
        (folder / name).unlink(missing_ok=True)
    for name in ("tables", "figures"):
        clear_scratch(folder / name)


def write_files(contents: Contents, failures: Failures, folder: Path) -> list[str]:
    """Row text goes into the page and failures.csv, and nowhere else."""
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
    write_page(contents, failures, drawings, folder / REPORT)
    return [REPORT, _MARKDOWN, *files]
