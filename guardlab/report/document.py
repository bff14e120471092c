"""`Report` and the blocks that it is made of. Every renderer lays out the same blocks."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar, get_args

from guardlab.report.figures import FormattedMetric, by_slice
from guardlab.runs.results import Layer, Slices
from guardlab.runs.results import Tone as Tone

Cell = FormattedMetric | str | int | float | None


@dataclass(frozen=True, slots=True)
class Finding:
    text: str
    tone: Tone = "plain"
    gist: str = ""  # the same in a short sentence that needs no term of ours. The worst finding's is the verdict
    essential: bool = False  # it limits every figure, so the terminal never leaves it out


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda it: get_args(Tone).index(it.tone))


def verdict_of(findings: Iterable[Finding]) -> Finding | None:
    """The worst finding, by its gist. One with no gist gives way to the next, unless it is a fault."""
    ranked = worst_first(findings)
    gists = [replace(it, text=it.gist or it.text) for it in ranked if it.gist or it.tone == "bad"]
    return next(iter(gists or ranked), None)


@dataclass(frozen=True, slots=True)
class Headline:
    """One of the three or four figures that a report opens with. Its label reads on from the figure."""

    figure: FormattedMetric | str
    label: str  # as in "of harmful responses caught"
    tone: Tone = "plain"
    before: FormattedMetric | None = None  # the same figure before a repair, or in the first run of two
    unit: str = ""  # what the counts are of, if the label does not say

    @property
    def spread(self) -> str:
        """The counts and the interval."""
        if isinstance(self.figure, str):
            return ""
        return " ".join(filter(None, [self.figure.count, self.unit, self.figure.interval]))


@dataclass(frozen=True, slots=True)
class NextStep:
    lead: str  # what to do, and why
    command: str = ""
    shareable: str = ""  # the command for a page, with `???` for any wording of the user's
    later: "NextStep | None" = None  # the step after it, which the short terminal leaves out


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    note: str = ""


def filled_table(title: str, columns: list[str], rows: list[list[Cell]], note: str = "") -> Table:
    """A table without the columns whose cells are all None."""
    kept = [index for index in range(len(columns)) if any(row[index] is not None for row in rows)]
    return Table(title, [columns[index] for index in kept], [[row[index] for index in kept] for row in rows], note)


def figure_table(title: str, columns: list[str], rows: list[list[Cell]], note: str = "") -> list[Table]:
    """A table without the rows and columns that hold no figure, or no table if nothing is left."""
    rows = [row for row in rows if any(isinstance(cell, FormattedMetric) for cell in row)]
    return [filled_table(title, columns, rows, note)] if rows else []


def slice_table(title: str, slices: Slices, tag: str, keys: dict[str, str], note: str = "") -> list[Table]:
    """A `figure_table` with a row for each value of the tag. `keys` are the metrics, by heading."""
    rows: list[list[Cell]] = [[value, *map(it.get, keys.values())] for value, it in by_slice(slices, tag).items()]
    return figure_table(title, [tag, *keys], rows, note)


@dataclass(frozen=True, slots=True)
class Bar:
    label: str
    tone: Tone  # a control is plain
    rate: FormattedMetric
    minor: bool = False  # it is the control of the bar above


@dataclass(frozen=True, slots=True)
class BarChart:
    """Rates with their intervals. It is drawn in CSS, as loading Matplotlib would outlast the rest of the page."""

    title: str
    caption: str  # what the rates are
    groups: dict[str, list[Bar]]  # by heading, which may be empty
    note: str = ""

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
    """All that is said of a run. It holds no row text, which only rows.html shows."""

    template: ClassVar[str] = "report.html.j2"

    title: str
    scope: str = ""
    verdict: Finding | None = None
    headlines: list[Headline] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    key_table: Table | None = None  # worst row first. The short terminal shows the rows that fit, and no other table
    next_step: NextStep | None = None
    detail_tables: list[Table] = field(default_factory=list)  # too long for the terminal
    checks: list[CheckResult] = field(default_factory=list)  # for junit.xml
    # For the page alone
    rows_link: str = ""  # the address of the page that has the rows
    chart: BarChart | None = None
    layers: list[Layer] = field(default_factory=list)
    all_metrics: Table | None = None
    provenance: Table | None = None

    @property
    def steps(self) -> list[NextStep]:
        return [it for it in (self.next_step, self.next_step and self.next_step.later) if it]

    @property
    def worst_first(self) -> list[Finding]:
        """The findings, less one that the verdict repeats."""
        return [it for it in worst_first(self.findings) if not self.verdict or it.text != self.verdict.text]

    @property
    def pressing(self) -> list[Finding]:
        """The worst problem, and what limits every figure."""
        ranked = self.worst_first
        worst = [it for it in ranked if it.tone in ("bad", "caution") and not it.essential][:1]
        return [it for it in ranked if it.essential or it in worst]
