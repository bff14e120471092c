"""`Report` and the blocks that it is made of. Every renderer lays out the same blocks."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from guardlab.report.figures import FormattedMetric, by_slice
from guardlab.runs.results import Layer, Slices

Tone = Literal["bad", "caution", "good", "plain"]
Cell = FormattedMetric | str | int | float | None


@dataclass(frozen=True, slots=True)
class Finding:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    note: str = ""


def figure_table(title: str, columns: list[str], rows: list[list[Cell]], note: str = "") -> list[Table]:
    """A table without the rows and columns that hold no figure, or no table if nothing is left."""
    rows = [row for row in rows if any(isinstance(cell, FormattedMetric) for cell in row)]
    if not rows:
        return []
    kept = [index for index in range(len(columns)) if any(row[index] is not None for row in rows)]
    return [Table(title, [columns[index] for index in kept], [[row[index] for index in kept] for row in rows], note)]


def slice_table(title: str, slices: Slices, tag: str, keys: dict[str, str], note: str = "") -> list[Table]:
    """A `figure_table` with a row for each value of the tag. `keys` are the metrics, by heading."""
    rows: list[list[Cell]] = [[value, *map(it.get, keys.values())] for value, it in by_slice(slices, tag).items()]
    return figure_table(title, [tag, *keys], rows, note)


@dataclass(frozen=True, slots=True)
class Bar:
    label: str
    kind: Literal["cue", "control", "after"]  # its colour, as a class in report.css
    rate: FormattedMetric


@dataclass(frozen=True, slots=True)
class BarChart:
    """Rates with their intervals. It is drawn in CSS, as loading Matplotlib would outlast the rest of the page."""

    title: str
    caption: str  # what the rates are
    groups: dict[str, list[Bar]]  # by heading, which may be empty

    @property
    def axis_end(self) -> float:
        longest = max(max(bar.rate.value, bar.rate.high or 0) for bars in self.groups.values() for bar in bars)
        return next((end for end in (0.1, 0.2, 0.4, 0.6, 0.8) if end >= longest), 1)


@dataclass(frozen=True, slots=True)
class CheckResult:
    """One check of a gate, as a JUnit test case."""

    name: str
    outcome: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class Report:
    """All that is said of a run. Only `rows` may hold row text, and only rows.html shows it."""

    template: ClassVar[str] = "report.html.j2"

    title: str
    scope: str = ""
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    next_command: str = ""  # a line that leads up to a command, and the command
    last_words: Finding | None = None  # a verdict among the findings, which the terminal keeps for its last line
    detail_tables: list[Table] = field(default_factory=list)  # too long for the terminal
    checks: list[CheckResult] = field(default_factory=list)  # for junit.xml
    # For the page alone
    chart: BarChart | None = None
    layers: list[Layer] = field(default_factory=list)
    all_metrics: Table | None = None
    provenance: Table | None = None
    rows: object = None  # a sample of rows with their text, in the shape that `template` reads
