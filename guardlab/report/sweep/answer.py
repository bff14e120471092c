"""What the report of several runs opens with. It is told of the largest set."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from guardlab.report.document import Cell, Finding, Headline, Table, Tone
from guardlab.report.figures import FormattedMetric, counted
from guardlab.report.seeds import SeedMean
from guardlab.report.sweep.comparable import ComparableRuns, Section, differ_only_in_part
from guardlab.report.sweep.jobs import FoundJob

Told = Sequence[tuple[ComparableRuns, list[Section]]]

_FEWEST, _MOST = 3, 4
_KEY_COLUMNS = (
    "run",
    "F1",
    "recall",
    "FPR",
    "ASR",
    "benign FPR",
    "flagged",
    "part",
    "catches cleared",
    "recall, replay",
    "FPR, replay",
    "worst weakness",
    "its repair",
)


def verdict(jobs: Sequence[FoundJob], told: Told) -> Finding:
    if not told:
        lacking = any(it.state != "other" for it in jobs)
        return Finding(
            f"There are no figures to report, from {counted(len(jobs), 'job')}.", "bad" if lacking else "plain"
        )
    _, sections = told[0]
    found = _subject(sections).verdict
    assert found is not None
    if found.tone == "good" and any(it.tone == "bad" for section in sections for it in section.findings):
        found = replace(found, tone="plain")  # first place is no clean bill of health
    if differ_only_in_part([group for group, _ in told]):
        return found
    return replace(found, text=f"{found.text} That is for the first of {len(told)} sets of rows.")


def headlines(jobs: Sequence[FoundJob], told: Told) -> list[Headline]:
    sections = told[0][1] if told else []
    subject = [_subject(sections)] if told else []
    found = [it for section in (*subject, *(it for it in sections if not it.verdict)) for it in section.headlines]
    found = [replace(it, figure=_mean_alone(it.figure), before=_mean_alone(it.before)) for it in found]
    done = sum(it.state == "done" for it in jobs)
    tone: Tone = "plain" if all(it.state in ("done", "other") for it in jobs) else "bad"
    return found[:_MOST] + [Headline(f"{done:,} of {len(jobs):,}", "jobs gave figures", tone)] * (len(found) < _FEWEST)


def key_table(told: Told) -> Table | None:
    """The first set's first table at one line a run. The whole table has the intervals."""
    if not (table := next((it for _, sections in told[:1] for it in sections[0].tables.values()), None)):
        return None
    kept = [at for at, name in enumerate(table.columns) if name in _KEY_COLUMNS or name.startswith("DFR")]
    rows = [[_brief(row[at]) for at in kept] for row in table.rows]
    return Table(table.title, [table.columns[at] for at in kept], rows)


def _subject(sections: list[Section]) -> Section:
    """The last section with a verdict, so that repairs come before the ranking."""
    return next(it for it in reversed(sections) if it.verdict)


def _mean_alone(figure: Any) -> Any:
    """A headline has room for an interval, and not for a spread too."""
    return replace(figure, spread=None) if isinstance(figure, SeedMean) else figure


def _brief(cell: Cell) -> Cell:
    return cell.text.replace(" ± ", "±") if isinstance(cell, FormattedMetric) else cell
