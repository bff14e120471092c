"""A report as a page that needs no network and no other file, and row text as HTML. All text is escaped."""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from itertools import pairwise
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from guardlab.core.files import ROWS, atomic
from guardlab.core.privacy import ROW_TEXT_MARK
from guardlab.core.tokens import Span, token_spans
from guardlab.report.document import Report
from guardlab.report.figures import FormattedMetric, as_text
from guardlab.report.terms import Glossary
from guardlab.runs.layout import REPORT

# The class in report.css and the tooltip, by whether a stretch is predicted and whether it is gold.
_MARKS = {
    (True, True): ("both", "predicted and gold"),
    (True, False): ("predicted", "predicted only"),
    (False, True): ("gold", "gold only"),
}


def write_report(report: Report, folder: Path) -> None:
    """Write report.html, which holds no row text. A report with `rows` also gets rows.html, which does."""
    template, shareable = templates().get_template(report.template), replace(report, rows=None)
    if report.rows is not None:
        shareable = replace(shareable, rows_link=ROWS)
    pages = {REPORT: None} if report.rows is None else {ROWS: report.rows, REPORT: None}
    for name, rows in pages.items():
        page = template.render(report=shareable, rows=rows, has_rows_page=ROWS in pages)
        with atomic(folder / name) as scratch:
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
    environment.filters |= {"text": as_text, "lines": lambda text: highlight(text, ()), "base64": _base64}
    environment.tests["figure"] = lambda cell: isinstance(cell, FormattedMetric)
    script = (files("guardlab.report") / "templates" / "search.js").read_text(encoding="utf-8")
    environment.globals |= {
        "Glossary": Glossary,
        "row_text_mark": ROW_TEXT_MARK,
        "search_script": script,
        "search_script_hash": _base64(sha256(script.encode()).digest()),
    }
    return environment


def _base64(data: bytes) -> str:
    return b64encode(data).decode()


def highlight(text: str, predicted: Sequence[Span], gold: Sequence[Span] = ()) -> str:
    """The text as HTML, with its spans marked. They may overlap, and come in any order."""
    edges = sorted({0, len(text), *(edge for span in (*predicted, *gold) for edge in span)})
    if edges[0] < 0 or edges[-1] > len(text):
        raise ValueError("a span lies outside its text")
    pieces = []
    for start, end in pairwise(edges):
        piece = "\n".join(escape(as_text(line)) for line in text[start:end].replace("\r\n", "\n").split("\n"))
        mark = _MARKS.get((_covers(predicted, start), _covers(gold, start)))
        pieces.append(f'<mark class="{mark[0]}" title="{mark[1]}">{piece}</mark>' if mark else piece)
    return "".join(pieces)


def locate(text: str, quotes: Iterable[str]) -> list[Span]:
    """The spans at which each quote occurs. One inside a longer word counts only if there is no other."""
    inside_words = {at for start, end in token_spans(text) for at in range(start + 1, end)}
    spans = []
    for quote in filter(None, dict.fromkeys(quotes)):
        places = [found.span() for found in re.finditer(re.escape(quote), text)]
        spans += [place for place in places if inside_words.isdisjoint(place)] or places
    return spans


def _covers(spans: Sequence[Span], at: int) -> bool:
    return any(start <= at < end for start, end in spans)
