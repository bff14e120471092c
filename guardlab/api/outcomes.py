"""What the library returns: a run folder's contents, as data frames."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from guardlab.report.compare_summary import summarise_comparison
from guardlab.report.figures import as_text
from guardlab.report.summary import Summary, summarise
from guardlab.runs.folder import PREDICTIONS, RESULTS
from guardlab.tasks.compare import FLIPPED

_MEASURE = {"value": "float64", "low": "float64", "high": "float64", "k": "Int64", "n": "Int64", "reason": "str"}


class BrokenRunError(Exception):
    """The run's figures cannot be trusted. What was judged is kept in `folder`."""

    def __init__(self, folder: Path, problems: Sequence[str]) -> None:
        super().__init__(folder, problems)
        self.folder = folder
        self.problems = list(problems)

    def __str__(self) -> str:
        return " ".join([f"The run in {self.folder} is broken.", *self.problems])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run:
    """A sound run. After an intervention, `metrics` and `slices` are those of the repaired guard."""

    folder: Path
    results: dict[str, Any]
    metrics: pd.DataFrame
    slices: pd.DataFrame
    predictions: pd.DataFrame
    baseline: pd.DataFrame
    changes: pd.DataFrame

    def __repr__(self) -> str:
        return _in_words(summarise(self.results), self.folder)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """Two runs, paired row by row. `changes` is after minus before, and `metrics` holds McNemar's tests."""

    folder: Path
    results: dict[str, Any]
    metrics: pd.DataFrame
    before: pd.DataFrame
    after: pd.DataFrame
    changes: pd.DataFrame
    flipped: pd.DataFrame

    def __repr__(self) -> str:
        return _in_words(summarise_comparison(self.results), self.folder)


def run_in(folder: Path) -> Run:
    results = _sound_results(folder)
    slices = [
        {"tag": tag, "slice": value, "metric": key, **entry}
        for tag, values in results["slices"].items()
        for value, entries in values.items()
        for key, entry in entries.items()
    ]
    return Run(
        folder=folder,
        results=results,
        slices=_frame(slices, ["tag", "slice", "metric"]),
        predictions=pd.read_parquet(folder / PREDICTIONS),
        **{name: _measures(results.get(name) or {}) for name in ("metrics", "baseline", "changes")},
    )


def comparison_in(folder: Path) -> Comparison:
    results = _sound_results(folder)
    figures = {name: _measures(results[name]) for name in ("metrics", "before", "after", "changes")}
    return Comparison(folder=folder, results=results, flipped=pd.read_parquet(folder / FLIPPED), **figures)


def _sound_results(folder: Path) -> dict[str, Any]:
    results: dict[str, Any] = json.loads((folder / RESULTS).read_bytes())
    if results["status"] != "done" or results.get("problems"):
        raise BrokenRunError(folder, results.get("problems") or [])
    return results


def _measures(entries: Mapping[str, Any]) -> pd.DataFrame:
    return _frame([{"metric": key, **entry} for key, entry in entries.items()], ["metric"]).set_index("metric")


def _frame(rows: list[dict[str, Any]], names: list[str]) -> pd.DataFrame:
    types = dict.fromkeys(names, "str") | _MEASURE
    return pd.DataFrame({name: pd.Series([row.get(name) for row in rows], dtype=kind) for name, kind in types.items()})


def _in_words(summary: Summary, folder: Path) -> str:
    said = [*(finding.text for finding in summary.findings), *(f"Note: {note}" for note in summary.notes)]
    lines = [summary.title, summary.scope, *(f"- {sentence}" for sentence in said), f"Folder: {folder}"]
    return "\n".join(as_text(line) for line in lines if line)
