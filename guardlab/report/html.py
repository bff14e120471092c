"""A report as a page that needs no network and no other file. The templates escape whatever is put into them."""

from base64 import b64encode
from dataclasses import replace
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from guardlab.core.files import ROWS, atomic
from guardlab.core.privacy import ROW_TEXT_MARK
from guardlab.report.document import Report
from guardlab.report.figures import FormattedMetric, as_text
from guardlab.report.highlight import highlight
from guardlab.runs.layout import REPORT


def write_report(report: Report, folder: Path) -> None:
    """Write report.html, which holds no row text. A report with `rows` also gets rows.html, which does."""
    template, shareable = _environment().get_template(report.template), replace(report, rows=None)
    has_rows_page = report.rows is not None
    pages = {ROWS: report.rows, REPORT: None} if has_rows_page else {REPORT: None}
    for name, rows in pages.items():
        page = template.render(report=shareable, rows=rows, has_rows_page=has_rows_page)
        with atomic(folder / name) as scratch:
            scratch.write_bytes(page.encode())


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("guardlab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"text": as_text, "lines": lambda text: highlight(text, ()), "base64": _base64}
    environment.tests["figure"] = lambda cell: isinstance(cell, FormattedMetric)
    script = (files("guardlab.report") / "templates" / "search.js").read_text(encoding="utf-8")
    environment.globals |= {
        "row_text_mark": ROW_TEXT_MARK,
        "search_script": script,
        "search_script_hash": _base64(sha256(script.encode()).digest()),
    }
    return environment


def _base64(data: bytes) -> str:
    return b64encode(data).decode()
