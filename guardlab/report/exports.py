"""A report as Markdown and JUnit XML.

In both, names from the data stay text: no link, image, mention or markup.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from guardlab.core.files import atomic
from guardlab.report.document import Cell, Headline, Report, Table
from guardlab.report.figures import FormattedMetric, as_text, as_xml_text
from guardlab.report.terms import Glossary

JUNIT = "junit.xml"

_MOST_MARKDOWN_BYTES = 900_000  # GitHub drops a step summary above 1 MiB
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#!]")
# GitHub finds these after it has undone escapes, so each is parted by a character of no width.
_AUTOLINK = re.compile(r"(?<=@)|(?<=#)(?=\d)|(?<=:)(?=[/\w+-])|(?<=www)(?=\.)|(?<=GH)(?=-\d)", re.IGNORECASE)
# Viewers show a skipped case as fine, so an inconclusive one is an error.
_JUNIT_ELEMENTS = {"fail": "failure", "inconclusive": "error", "waived": "skipped"}
_JUNIT_COUNTS = {"failures": "fail", "errors": "inconclusive", "skipped": "waived"}


def as_markdown(report: Report) -> str:
    lines = [f"## {_markdown(report.title)}", "", _markdown(report.scope), ""]
    lines += [f"**{_markdown(report.verdict.text)}**", ""] if report.verdict else []
    lines += [*_markdown_headlines(report.headlines), ""] if report.headlines else []
    lines += [f"- {_markdown(finding.text)}" for finding in report.worst_first]
    lines += [f"- Note: {_markdown(note)}" for note in report.notes]
    for table in (tables := [*report.tables, *report.detail_tables]):
        lines += ["", *_markdown_table(table)]
    terms = Glossary()(report.headlines, report.findings, tables)
    return "\n".join([*lines, *["", _markdown(terms)] * bool(terms), ""])


def write_markdown(report: Report, path: Path) -> None:
    """Write the report for a pull request or a CI page."""
    whole = as_markdown(report).encode()
    if len(whole) > _MOST_MARKDOWN_BYTES:
        end = whole.rindex(b"\n", 0, _MOST_MARKDOWN_BYTES)
        whole = whole[:end] + b"\n\nCut short here. results.json has it all.\n"
    with atomic(path) as scratch:
        scratch.write_bytes(whole)


def _markdown_headlines(headlines: Sequence[Headline]) -> list[str]:
    """A table with the figures as its head, which sets them in bold."""
    figures = (f"{_markdown(it.before.text) + ' to ' if it.before else ''}{_markdown(it.figure)}" for it in headlines)
    rows = [figures, ["---"] * len(headlines), (_markdown(it.label) for it in headlines)]
    return [f"| {' | '.join(row)} |" for row in rows]


def _markdown_table(table: Table) -> list[str]:
    rows = [map(_markdown, table.columns), ["---"] * len(table.columns), *(map(_markdown, row) for row in table.rows)]
    note = ["", _markdown(table.note)] if table.note else []
    return [f"### {_markdown(table.title)}", "", *(f"| {' | '.join(row)} |" for row in rows), *note]


def _markdown(cell: Cell) -> str:
    text = cell.with_count if isinstance(cell, FormattedMetric) else as_text(cell)
    return _MARKUP.sub(r"\\\g<0>", _AUTOLINK.sub("\u2060", text))


def write_junit(report: Report, path: Path) -> None:
    """Write a gate's checks, one test case each."""
    outcomes = [check.outcome for check in report.checks]
    counts = {name: str(outcomes.count(outcome)) for name, outcome in _JUNIT_COUNTS.items()}
    totals = {"name": "guardlab gate", "tests": str(len(outcomes)), **counts}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for check in report.checks:
        case = ElementTree.SubElement(suite, "testcase", classname="guardlab.gate", name=as_xml_text(check.name))
        detail = as_xml_text(check.detail)
        if element := _JUNIT_ELEMENTS.get(check.outcome):
            kind = {} if element == "skipped" else {"type": check.outcome}
            ElementTree.SubElement(case, element, kind, message=detail).text = detail
        else:
            ElementTree.SubElement(case, "system-out").text = detail
    ElementTree.indent(root)
    with atomic(path) as scratch:
        ElementTree.ElementTree(root).write(scratch, encoding="utf-8", xml_declaration=True)
