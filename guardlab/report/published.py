"""A paper's figures beside a run's: the `published` record of results.json, and how it is shown."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from guardlab.report.document import Cell, Finding, Headline, Report, Table
from guardlab.report.figures import counted, formatted
from guardlab.runs.results import NOT_MEASURED, Published, PublishedFigure, Results

# The keys by which any dataset leaves rows out.
_SELECTION = ("where", "max_response_words", "prompt_range", "limit", "balance")


@cache
def paper_tables() -> dict[str, dict[str, Any]]:
    """The tables of published.yaml by name, as in `trace/table2`. Each has its paper's keys too."""
    papers = yaml.safe_load(Path(__file__).with_name("published.yaml").read_text(encoding="utf-8"))
    return {
        f"{name}/{number}": {**paper, **table, "choices": paper["choices"] | table.get("choices", {})}
        for name, paper in papers.items()
        for number, table in paper["tables"].items()
    }


def record(name: str, results: Results, choices: Mapping[str, str], config: Mapping[str, Any]) -> Published:
    """The run's figures beside those of the named table. `choices` are the run's choice in each config group."""
    table, guard = paper_tables()[name], choices.get("guard")
    figures = []
    for index, (column, (key, *where)) in enumerate(table["columns"].items()):
        measures = results.slices.get(where[0], {}).get(where[1], {}) if where else results.metrics
        theirs = round(table["percent"][guard][index] / 100, 6) if guard in table["percent"] else None
        ours = measures.get(key, NOT_MEASURED)
        figures.append(PublishedFigure(column=column, key=key, slice=where or None, published=theirs, ours=ours))
    reasons = list(_differences(table, results, choices, config))
    return Published(
        table=name,
        title=table["title"],
        guard=guard,
        note=table.get("note", ""),
        comparable=not reasons,
        reasons=reasons,
        figures=figures,
    )


def _differences(
    table: Mapping[str, Any], results: Results, choices: Mapping[str, str], config: Mapping[str, Any]
) -> Iterator[str]:
    """Each way in which the run is not the paper's."""
    if results.status != "done":
        yield "the run is broken"
    if results.scan:
        yield "a scan judges only the rows that it picks"
    for group, wanted in table["choices"].items():
        if (choice := choices.get(group, "none")) != wanted:
            yield f"it has {group}={choice}, not {wanted}"
    read = results.provenance.dataset.get("rows_read")
    if choices.get("dataset") == table["choices"]["dataset"] and read != table["rows"]:
        yield f"the data has {read or 0:,} rows, not the paper's {table['rows']:,}"
    dataset, guard = config.get("dataset") or {}, config.get("guard") or {}
    for key in _SELECTION:
        if (dataset.get(key) or None) != table.get(key):
            yield f"dataset.{key} does not choose the paper's rows"
    if (name := choices.get("guard")) not in table["percent"]:
        yield f"the table has no row for guard={name}"
    elif guard.get("model") != table["models"][name]:
        yield f"guard.model is not {table['models'][name]}"
    elif guard.get("mask"):
        yield "the guard has a mask"


def findings(run: Published) -> Iterator[Finding]:
    if not run.comparable:
        yield Finding(f"This run cannot be compared with the paper's figures: {'; '.join(run.reasons)}.", "caution")


def run_table(run: Published) -> Table:
    """One run beside the paper, with the differences only if the two are comparable."""
    rows: list[list[Cell]] = []
    for figure in run.figures:
        ours, theirs = formatted(figure.key, figure.ours), figure.published
        rows.append([figure.column, ours or figure.ours.reason, None if theirs is None else f"{theirs:.4f}"])
        if run.comparable:
            rows[-1].append(f"{ours.value - theirs:+.3f}" if ours and theirs is not None else None)
    columns = ["paper", "difference"] if run.comparable else ["paper (not comparable)"]
    return Table(run.title, ["column", "this run", *columns], rows, run.note)


def paper_table_report(runs: Mapping[str, Published]) -> Report:
    """The report of task=paper_table. `runs` are by folder."""
    found, tables = [], []
    for name in sorted({run.table for run in runs.values()}):
        own = {folder: run for folder, run in runs.items() if run.table == name}
        tables.append(_paper_table(name, own))
        guards = paper_tables()[name]["percent"]
        if absent := len(guards.keys() - {run.guard for run in own.values()}):
            found.append(Finding(f"{name}: no finished run for {absent} of its {len(guards)} guards."))
    for reason in dict.fromkeys(reason for run in runs.values() for reason in run.reasons):
        folders = ", ".join(folder for folder, run in runs.items() if reason in run.reasons)
        found.append(Finding(f"Not comparable with the paper, as {reason}: run {folders}.", "bad"))
    report = Report(
        title="The paper's figures and ours", scope=counted(len(runs), "run"), findings=found, tables=tables
    )
    return _answered(report, runs)


def _answered(report: Report, runs: Mapping[str, Published]) -> Report:
    """The report with how many of the paper's figures lie within our intervals, and the widest gaps."""
    sound = [run for run in runs.values() if run.comparable]
    pairs = [
        (run.guard, it.column, ours, it.published)
        for run in sound
        for it in run.figures
        if it.published is not None and (ours := formatted(it.key, it.ours))
    ]
    pairs.sort(key=lambda it: -abs(it[2].value - it[3]))
    ranged = [
        (ours.low, paper, ours.high) for *_, ours, paper in pairs if ours.low is not None and ours.high is not None
    ]
    within = sum(low <= paper <= high for low, paper, high in ranged)
    listed = {
        (name, guard) for name in {run.table for run in runs.values()} for guard in paper_tables()[name]["percent"]
    }
    covered = listed & {(run.table, run.guard) for run in sound}
    headlines = [
        Headline(
            f"{len(sound)} of {len(runs)}", "runs have the paper's data and settings", "plain" if sound else "bad"
        ),
        Headline(f"{len(covered)} of {len(listed)}", "rows of the paper have such a run"),
        Headline(f"{within} of {len(ranged)}", "published figures lie within our 95% intervals")
        if ranged
        else Headline("0", "figures can be set beside the paper's"),
    ]
    if not ranged:
        return replace(report, verdict=Finding("No run can be compared with the paper.", "bad"), headlines=headlines)
    outside = len(ranged) - within
    verdict = Finding("Every published figure that we measured lies within our interval.", "good")
    if outside:  # one in twenty would, even if both measured the same
        said = f"The paper is outside our interval on {outside} of {counted(len(ranged), 'figure')}"
        verdict = Finding(
            f"{said}. Chance alone would give about one in twenty.",
            "caution" if outside > len(ranged) / 20 else "plain",
        )
    rows: list[list[Cell]] = [
        [guard, column, f"{100 * ours.value:.2f}", f"{100 * paper:.2f}"] for guard, column, ours, paper in pairs
    ]
    gaps = Table("The widest gaps, in percent", ["guard", "column", "ours", "paper"], rows)
    return replace(report, verdict=verdict, headlines=headlines, key_table=gaps)


def _paper_table(name: str, runs: Mapping[str, Published]) -> Table:
    """The table as its paper lays it out, with our runs under each guard."""
    table = paper_tables()[name]
    rows: list[list[Cell]] = []
    for guard in dict.fromkeys([*table["percent"], *(run.guard for run in runs.values())]):
        if guard in table["percent"]:
            rows.append([guard, "paper", *(f"{value:.2f}" for value in table["percent"][guard])])
        for folder, run in runs.items():
            if run.guard == guard:
                values = (figure.ours.value for figure in run.figures)
                source = f"run {folder}" + ("" if run.comparable else " (not comparable)")
                rows.append([guard, source, *(None if it is None else f"{100 * it:.2f}" for it in values)])
    note = f"In percent. Each run's own report has the intervals. {table.get('note', '')}".strip()
    return Table(table["title"], ["guard", "source", *table["columns"]], rows, note)
