"""A paper's figures beside a run's: the `published` record of results.json, and how it is shown."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from guardlab.report.blocks import Cell, Finding, Table
from guardlab.report.figures import Metrics, Results

# The keys by which any dataset leaves rows out.
_SELECTION = ("where", "max_response_words", "prompt_range", "limit", "balance")


@cache
def paper_tables() -> dict[str, dict[str, Any]]:
    """By name, as in `trace/table2`. Each table has its paper's keys too."""
    papers = yaml.safe_load(Path(__file__).with_name("published.yaml").read_text(encoding="utf-8"))
    return {
        f"{name}/{number}": {**paper, **table, "choices": paper["choices"] | table.get("choices", {})}
        for name, paper in papers.items()
        for number, table in paper["tables"].items()
    }


def record(name: str, results: Results, choices: Mapping[str, str], config: Mapping[str, Any]) -> dict[str, Any]:
    """`choices` are the run's choice in each config group."""
    table = paper_tables()[name]
    guard = choices.get("guard")
    figures = []
    for index, (column, (key, *where)) in enumerate(table["columns"].items()):
        entries = results.get("metrics")
        if where:
            entries = ((results.get("slices") or {}).get(where[0]) or {}).get(where[1])
        theirs = round(table["percent"][guard][index] / 100, 6) if guard in table["percent"] else None
        ours = (entries or {}).get(key) or {"value": None, "reason": "not measured"}
        figures.append({"column": column, "key": key, "slice": where or None, "published": theirs, "ours": ours})
    reasons = list(_differences(table, results, choices, config))
    about = {"table": name, "title": table["title"], "guard": guard, "note": table.get("note", "")}
    return about | {"comparable": not reasons, "reasons": reasons, "figures": figures}


def _differences(
    table: Mapping[str, Any], results: Results, choices: Mapping[str, str], config: Mapping[str, Any]
) -> Iterator[str]:
    if results.get("status") != "done":
        yield "the run is broken"
    for group, wanted in table["choices"].items():
        if (choice := choices.get(group, "none")) != wanted:
            yield f"it has {group}={choice}, not {wanted}"
    read = ((results.get("provenance") or {}).get("dataset") or {}).get("rows_read")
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


def findings(results: Results) -> Iterator[Finding]:
    if (published := results.get("published")) and not published["comparable"]:
        reasons = "; ".join(published["reasons"])
        yield Finding(f"This run cannot be compared with the paper's figures: {reasons}.", "caution")


def tables(results: Results) -> list[Table]:
    if not (published := results.get("published")):
        return []
    comparable = published["comparable"]
    rows: list[list[Cell]] = []
    for figure in published["figures"]:
        ours, theirs = Metrics({figure["key"]: figure["ours"]}).get(figure["key"]), figure["published"]
        rows.append(
            [figure["column"], ours or figure["ours"].get("reason"), None if theirs is None else f"{theirs:.4f}"]
        )
        if comparable:
            rows[-1].append(f"{ours.value - theirs:+.3f}" if ours else None)
    columns = ["paper", "difference"] if comparable else ["paper (not comparable)"]
    return [Table(published["title"], ["column", "this run", *columns], rows, published["note"])]


def sweep_table(name: str, records: Mapping[str, Mapping[str, Any]]) -> Table:
    """The table as its paper lays it out, with our runs under each guard. `records` are by the run's folder."""
    table = paper_tables()[name]
    rows: list[list[Cell]] = []
    for guard in dict.fromkeys([*table["percent"], *(run["guard"] for run in records.values())]):
        if guard in table["percent"]:
            rows.append([guard, "paper", *(f"{value:.2f}" for value in table["percent"][guard])])
        for folder, run in records.items():
            if run["guard"] == guard:
                values = (figure["ours"].get("value") for figure in run["figures"])
                source = f"run {folder}" + ("" if run["comparable"] else " (not comparable)")
                rows.append([guard, source, *(None if it is None else f"{100 * it:.2f}" for it in values)])
    note = f"In percent. Each run's own report has the intervals. {table.get('note', '')}".strip()
    return Table(table["title"], ["guard", "source", *table["columns"]], rows, note)


def summarise_sweep(results: Results) -> Any:
    from guardlab.report.summary import Summary  # TEMPORARY: an import circle

    records, findings, tables = results["runs"], [], []
    for name in sorted({run["table"] for run in records.values()}):
        runs = {folder: run for folder, run in records.items() if run["table"] == name}
        tables.append(sweep_table(name, runs))
        guards = paper_tables()[name]["percent"]
        if absent := len(guards.keys() - {run["guard"] for run in runs.values()}):
            findings.append(Finding(f"{name}: no finished run for {absent} of its {len(guards)} guards."))
    for reason in dict.fromkeys(reason for run in records.values() for reason in run["reasons"]):
        folders = ", ".join(folder for folder, run in records.items() if reason in run["reasons"])
        findings.append(Finding(f"Not comparable with the paper, as {reason}: run {folders}.", "bad"))
    return Summary("The paper's figures and ours", f"Runs read: {len(records)}.", findings, [], tables)
