"""`Section`: one subject of a sweep's page, with its charts and tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from guardlab.report.charts import Chart
from guardlab.report.document import Cell, Finding, Table, figure_table

MOST_SERIES = 10  # more cannot be told apart in one chart


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    about: str
    charts: dict[str, Chart] = field(default_factory=dict)  # by the name of the file
    tables: dict[str, Table] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # shown at the top of the report
    folded: bool = False  # whether the tables wait for a click, as the charts say the same


def named_table(name: str, title: str, columns: list[str], rows: list[list[Cell]], note: str = "") -> dict[str, Table]:
    """A `figure_table` under the name of its files."""
    found = figure_table(title, columns, rows, note)
    return {name: found[0]} if found else {}


def capped(items: Sequence[object], what: str = "runs", most: int = MOST_SERIES) -> str:
    """A sentence that says how many items the charts leave out, if any."""
    return f" Charts show the first {most} of {len(items):,} {what}." if len(items) > most else ""
