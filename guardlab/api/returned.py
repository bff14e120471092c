"""What the library's calls return, read from a run's folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from guardlab.core.records import Measure
from guardlab.metrics.conversations import conversations
from guardlab.report.document import NextStep, Report
from guardlab.report.figures import as_text
from guardlab.report.notebook import as_cell
from guardlab.report.sections.choice import is_recommended
from guardlab.report.summary import report_of
from guardlab.report.terminal import as_plain_text
from guardlab.runs.layout import PREDICTIONS, REPORT
from guardlab.runs.results import Results
from guardlab.tasks.choose.sheet import SHEET
from guardlab.tasks.steps.commands import near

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

    def __repr__(self) -> str:
        return f"{as_plain_text(self._report())}\nFolder: {as_text(self.folder)}"

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return as_cell(self._report(), near(self.folder / REPORT))

    def _report(self) -> Report:
        return report_of(Results.model_validate(self.results))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run(Finished):
    """A run that is not broken. After an intervention, `metrics` and `slices` are those of the repaired guard."""

    changes: pd.DataFrame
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

    changes: pd.DataFrame
    before: pd.DataFrame
    after: pd.DataFrame
    flipped: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GateResult(Finished):
    """A gate's decision. It is true only for a pass, so that `assert` stops an inconclusive run too."""

    decision: str  # pass, fail or inconclusive
    checks: pd.DataFrame

    @property
    def passed(self) -> bool:
        return self.decision == "pass"

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Choice(Finished):
    """A choice among guards. It is true, and has a `pick` and a `threshold`, only if one is recommended."""

    outcome: str
    pick: str | None
    threshold: float | None  # None too for a cascade, and for a guard that gives no scores
    label_more: int
    candidates: pd.DataFrame
    sheet: Path | None  # the sheet to label, if this call drew one

    def __bool__(self) -> bool:
        return self.pick is not None

    def _report(self) -> Report:
        if self.sheet is None:
            return super()._report()
        lead = f"Next, write yes or no under 'harmful' in {near(self.sheet)}, and give that file to choose as labels=."
        return replace(super()._report(), next_step=NextStep(lead))


def as_gate_result(folder: Path, results: Results) -> GateResult:
    fields = shared_fields(folder, results)
    assert results.gate is not None
    checks = results.gate.checks
    # By place, as two checks may have one name.
    table = _figures([], {(at,): it.measure or Measure(None) for at, it in enumerate(checks)}).drop(columns="reason")
    table.insert(0, "outcome", [it.outcome for it in checks])
    table = table.assign(
        limit=pd.Series([it.rule.limit if it.rule else None for it in checks], dtype="float64"),
        more_rows=pd.Series([it.more_rows for it in checks], dtype="Int64"),
        why=[it.why for it in checks],
    )
    table.index = pd.Index([it.name for it in checks], name="check")
    return GateResult(**fields, decision=results.gate.decision, checks=table)


def as_choice(folder: Path, results: Results) -> Choice:
    fields, choice = shared_fields(folder, results), results.choice
    pick = choice.pick if is_recommended(results) else None
    thresholds = choice.options[pick]["thresholds"] if pick else []
    candidates = pd.DataFrame(list(choice.options.values()), pd.Index(list(choice.options), name="candidate"))
    for key in ("flag_rate", "recall", "fpr", "attacked_recall", "latency_mean_ms"):
        if (values := fields["metrics"]["value"].reindex(candidates.index + f"/{key}")).notna().any():
            candidates[key] = values.to_numpy()
    return Choice(
        **fields,
        outcome=str(choice.outcome),
        pick=pick,
        threshold=thresholds[0] if len(thresholds) == 1 else None,
        label_more=choice.label_more or 0,
        candidates=candidates,
        sheet=folder / SHEET if choice.sheet else None,
    )


def shared_fields(folder: Path, results: Results) -> dict[str, Any]:
    """The fields that every result has. Broken results make none."""
    if results.broken:
        raise BrokenRunError(folder, results.problems)
    return {"folder": folder, "results": results.to_dict(), "metrics": by_metric(results.metrics)}


def as_run(folder: Path, results: Results) -> Run:
    sliced = {
        (tag, value, key): measure
        for tag, values in results.slices.items()
        for value, measures in values.items()
        for key, measure in measures.items()
    }
    return Run(
        **shared_fields(folder, results),
        changes=by_metric(results.changes),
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
