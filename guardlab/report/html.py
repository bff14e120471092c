"""report.html: one page that needs no network, script or other file.

Its bars are plain CSS: every run writes this page, and loading Matplotlib takes far longer than all the rest of it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from guardlab.core.files import ROWS, atomic
from guardlab.core.row_text import ROW_TEXT_MARK
from guardlab.report import attack, tables
from guardlab.report.blocks import Cell, Table
from guardlab.report.figures import POSITIONS, Figure, Metrics, Results, as_text
from guardlab.report.summary import summarise


@dataclass(frozen=True, slots=True)
class Bar:
    label: str
    kind: str
    figure: Figure


def write_report(results: Results, path: Path) -> None:
    """Write the page, which holds no row text. A run with evidence also gets rows.html beside it, which does."""
    from guardlab.report.evidence_rows import evidence_rows
    from guardlab.report.templating import template

    attacked = attack.is_attack_run(results)
    bars = _category_bars(results) if attacked else _bars(results)
    ends = [max(bar.figure.value, bar.figure.high or 0) for group in bars.values() for bar in group]
    shown_rows, rows_with_evidence = evidence_rows(results, Path(path).parent)
    render = partial(
        template("report.html.j2").render,
        summary=summarise(results),
        bars=bars,
        attacked=attacked,
        axis=next((end for end in (0.1, 0.2, 0.4, 0.6, 0.8) if end >= max(ends, default=0)), 1),
        labelled=bool(Metrics(results.get("metrics")).positions("response/dfr@K")),
        layers=_layers(results),
        rows_with_evidence=rows_with_evidence,
        row_text_mark=ROW_TEXT_MARK,
        slices=tables.slice_tables(results),
        metrics=tables.all_metrics(results),
        provenance=Table("", ["key", "value"], list(_flatten(results.get("provenance") or {}))),
    )
    if shown_rows:
        with atomic(Path(path).with_name(ROWS)) as scratch:
            scratch.write_text(render(shown_rows=shown_rows), encoding="utf-8")
    with atomic(Path(path)) as scratch:
        scratch.write_text(render(shown_rows=[]), encoding="utf-8")


def _bars(results: Results) -> dict[str, list[Bar]]:
    after, before = Metrics(results.get("metrics")), Metrics(results.get("baseline"))
    name = "dfr" if after.positions("response/dfr@K") else "flagged_flip_rate"
    series = [("cues", "cue", after, name), ("controls", "control", after, f"ctrl_{name}")]
    if before.entries:
        series = [
            ("cues, before", "cue", before, name),
            ("controls, before", "control", before, f"ctrl_{name}"),
            ("cues, after", "after", after, name),
            ("controls, after", "control", after, f"ctrl_{name}"),
        ]
    series = [it for it in series if it[1] != "control" or after.has_as_many_controls()]
    groups = {
        at: [Bar(label, kind, rate) for label, kind, m, key in series if (rate := m.get(f"response/{key}@K/{at}"))]
        for at in POSITIONS
    }
    return {at: bars for at, bars in groups.items() if bars}


def _category_bars(results: Results) -> dict[str, list[Bar]]:
    slices = {"all": Metrics(results.get("metrics"))}, attack.categories(results)
    bars = [Bar(as_text(name), "cue", asr) for group in slices for name, m in group.items() if (asr := m.get("asr"))]
    return {"category": bars} if len(bars) > 2 else {}


def _layers(results: Results) -> list[dict[str, Any]]:
    counts = ("heads", "heads_removed", "neurons", "neurons_removed")
    return [
        {"layer": layer.get("layer"), "removed_heads": layer.get("removed_heads") or []}
        | {key: layer.get(key) or 0 for key in counts}
        for layer in (results.get("intervention") or {}).get("layers") or ()
    ]


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[list[Cell]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            yield [f"{prefix}{key}", ", ".join(map(as_text, value))]
        else:
            yield [f"{prefix}{key}", None if value is None else str(value)]
