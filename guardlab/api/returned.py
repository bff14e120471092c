"""What the library's calls return, read from a run's folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from guardlab.core.records import Measure
from guardlab.metrics.conversations import conversations
from guardlab.report.figures import as_text
from guardlab.report.summary import report_of
from guardlab.report.terminal import as_plain_text
from guardlab.runs.layout import PREDICTIONS
from guardlab.runs.results import Results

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
class Finished:
    folder: Path
    results: dict[str, Any]
    metrics: pd.DataFrame
    changes: pd.DataFrame

    def __repr__(self) -> str:
        report = report_of(Results.model_validate(self.results))
        return f"{as_plain_text(report)}\nFolder: {as_text(self.folder)}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run(Finished):
    """A run that is not broken. After an intervention, `metrics` and `slices` are those of the repaired guard."""

    slices: pd.DataFrame
    predictions: pd.DataFrame
    baseline: pd.DataFrame
    weaknesses: pd.DataFrame  # of a scan, worst first

    @property
    def conversations(self) -> pd.DataFrame:
        """A row for each conversation, with its verdict, and the turn and the part of its first alarm."""
        chats = conversations(self.predictions[self.predictions["system"] == "guard"].reset_index(drop=True))
        columns = ["example", "gold", "harmful", "status", "score", "turns", "turn", "alarm_part"]
        return chats.reindex(columns=columns).rename(columns={"example": "conversation", "alarm_part": "part"})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Finished):
    """Two runs, paired row by row. `changes` is after minus before, and `metrics` holds McNemar's tests."""

    before: pd.DataFrame
    after: pd.DataFrame
    flipped: pd.DataFrame


def shared_fields(folder: Path, results: Results) -> dict[str, Any]:
    """The fields that a Run and a Comparison both have. Broken results make neither."""
    if results.broken:
        raise BrokenRunError(folder, results.problems)
    figures = {"metrics": by_metric(results.metrics), "changes": by_metric(results.changes)}
    return {"folder": folder, "results": results.to_dict(), **figures}


def as_run(folder: Path, results: Results) -> Run:
    sliced = {
        (tag, value, key): measure
        for tag, values in results.slices.items()
        for value, measures in values.items()
        for key, measure in measures.items()
    }
    return Run(
        **shared_fields(folder, results),
        baseline=by_metric(results.baseline),
        slices=_figures(["tag", "slice", "metric"], sliced),
        predictions=pd.read_parquet(folder / PREDICTIONS),
        weaknesses=_figures(
            ["name", "family", "kind", "part", "cause", "example"],
            {(it.name, it.family, it.kind, it.part, it.cause, it.example): it.rate for it in results.weaknesses},
        ).drop(columns="reason"),
    )


def by_metric(measures: Mapping[str, Measure]) -> pd.DataFrame:
    return _figures(["metric"], {(key,): measure for key, measure in measures.items()}).set_index("metric")


def _figures(names: Sequence[str], measures: Mapping[Any, Measure]) -> pd.DataFrame:
    """A row for each measure. Its key is a tuple, which fills the columns that `names` names."""
    keys = {name: pd.Series([key[at] for key in measures], dtype="str") for at, name in enumerate(names)}
    fields = {name: [getattr(measure, name) for measure in measures.values()] for name in _MEASURE}
    return pd.DataFrame(keys | {name: pd.Series(fields[name], dtype=kind) for name, kind in _MEASURE.items()})
