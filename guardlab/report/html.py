"""A report as a page that needs no network and no other file. It holds no row text, and all text is escaped."""

from base64 import b64encode
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from guardlab.core.files import atomic
from guardlab.report.document import Report
from guardlab.report.figures import FormattedMetric, as_text
from guardlab.report.terms import Glossary
from guardlab.runs.layout import REPORT


def write_report(report: Report, folder: Path) -> None:
    page = templates().get_template(report.template).render(report=report)
    with atomic(folder / REPORT) as scratch:
        scratch.write_bytes(page.encode())


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("guardlab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"text": as_text, "base64": _base64}
    environment.tests["figure"] = lambda cell: isinstance(cell, FormattedMetric)
    environment.globals["Glossary"] = Glossary
    return environment


def _base64(data: bytes) -> str:
    return b64encode(data).decode()
