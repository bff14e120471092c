"""A run's figures as W&B's tables and plots. They hold numbers, and the names of measures and of groups of rows."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from guardlab.core.privacy import PRIVATE_TAGS
from guardlab.core.records import PARTS, Measure
from guardlab.metrics.rows import COLUMNS
from guardlab.metrics.scoring import rows_by_part
from guardlab.metrics.tags import CLUSTER_TAGS, holds_names, is_public, slice_sizes
from guardlab.report.charts import curve_points
from guardlab.report.figures import POSITIONS, Metrics, finite
from guardlab.report.outbound import FIELDS, logged_measures, without_cue
from guardlab.runs.layout import PREDICTIONS
from guardlab.runs.results import Results

_FEWEST_ROWS = 5  # a value that only a few rows have may be one row's text
_MOST_VALUES, _MOST_POINTS = 30, 500


def tables_and_plots(results: Results, folder: Path) -> dict[str, Any]:
    tables = {
        "tables/metrics": (["metric"], list(_rows(logged_measures(results)))),
        "tables/slices": (["tag", "slice", "metric"], list(_slices(results))),
    }
    shown = {key: _table([*names, *FIELDS], rows) for key, (names, rows) in tables.items() if rows}
    return shown | _flips(results) | dict(_curves(results, folder / PREDICTIONS))


def _table(columns: list[Any], rows: list[Any]) -> Any:
    import wandb

    return wandb.Table(columns=columns, data=rows)


def _rows(measures: Mapping[str, Measure]) -> Iterator[list[Any]]:
    for key, measure in measures.items():
        if finite(measure.value) is not None:
            yield [key, *(finite(getattr(measure, field)) for field in FIELDS)]


def _slices(results: Results) -> Iterator[list[Any]]:
    public = is_public(results.provenance.dataset)
    for tag, values in results.slices.items():
        sizes = slice_sizes(values)
        # slice_by may name a private tag, addresses or free text.
        if tag not in (*PRIVATE_TAGS, *CLUSTER_TAGS) and 2 <= len(sizes) <= _MOST_VALUES and holds_names(sizes, public):
            for value, measures in values.items():
                if sizes[value] >= _FEWEST_ROWS:
                    yield from ([tag, value, without_cue(key), *row] for key, *row in _rows(measures))


def _sides(results: Results) -> dict[str, tuple[str, Metrics]]:
    """For the guard before and after any intervention, its `system` in the prediction table and its metrics."""
    own = ("guard", Metrics(results.metrics))
    return {"before": ("baseline", Metrics(results.baseline)), "after": own} if results.baseline else {"": own}


def _flips(results: Results) -> dict[str, Any]:
    import wandb

    rows = [
        [", ".join(filter(None, (at, kind, side))), figure.value, figure.low, figure.high]
        for at in POSITIONS
        for side, (_, metrics) in _sides(results).items()
        for kind, name in (("cues", "dfr"), ("controls", "ctrl_dfr"))
        if kind == "cues" or metrics.has_as_many_controls()
        if (figure := metrics.get(f"response/{name}@K/{at}"))
    ]
    if not rows:
        return {}
    table = _table(["position", "DFR", "low", "high"], rows)
    return {"plots/dfr": wandb.plot.bar(table, "position", "DFR", title="DFR by position")}


def _curves(results: Results, predictions: Path) -> Iterator[tuple[str, Any]]:
    import wandb

    sides = _sides(results)
    parts = [part for part in PARTS if any(metrics.get(f"{part}/auroc") for _, metrics in sides.values())]
    if not (parts and predictions.is_file()):
        return
    table = pd.read_parquet(predictions, columns=[*COLUMNS, "system"], filters=[("kind", "==", "clean")])
    roc: dict[str, list[Any]] = {part: [] for part in parts}
    pr: dict[str, list[Any]] = {part: [] for part in parts}
    for side, (system, metrics) in sides.items():
        for rows, _ in rows_by_part(table[table["system"] == system], None, results.provenance.on_no_verdict):
            if metrics.get(f"{rows.part}/auroc"):
                points = np.column_stack(curve_points(rows))
                kept = points[np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).round().astype(int)]
                label = side or system
                roc[rows.part] += [[label, 0.0, 0.0], *([label, fpr, recall] for fpr, recall, _ in kept.tolist())]
                pr[rows.part] += [[label, recall, precision] for _, recall, precision in kept.tolist()]
    for part in parts:
        for name, x, y, data in (("ROC", "FPR", "recall", roc[part]), ("PR", "recall", "precision", pr[part])):
            line = wandb.plot.line(_table(["system", x, y], data), x, y, stroke="system", title=f"{name}, {part}")
            yield f"plots/{part}_{name.lower()}", line
