"""The section on quantization drift: the rows whose verdict differs from the same guard's at full precision."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from guardlab.metrics import Rows
from guardlab.metrics.intervals import Bootstrap
from guardlab.report import charts
from guardlab.report.document import Cell, Finding
from guardlab.report.figures import FormattedMetric, formatted
from guardlab.report.sweep.comparable import ComparableRuns, Section, System, named_table
from guardlab.report.sweep.labels import FULL_PRECISION, quoted

_GUARD = ("guard.", "long_input")
_REPAIR = ("intervention", "train.", "seed")
# The weights' digest covers the first two.
_MAY_DIFFER = ("guard.model", "guard.revision", "guard.max_new_tokens", "guard.backend.")


def drift(group: ComparableRuns) -> Section | None:
    if group.kind != "verdicts":
        return None
    others = [it for it in group.systems if it.settings.get("quant", FULL_PRECISION) != FULL_PRECISION]
    pairs = {it: twin for it in others if (twin := _at_full_precision(it, group))}
    alone = [it.label for it in others if it not in pairs]
    lacking = f" There is no run at full precision for {quoted(alone)}." * bool(alone)
    if not pairs:
        return Section("quantization", "Quantization drift", lacking.strip()) if alone else None
    clean = {it: _share(it.rows, _changed(it.clean, twin.clean)) for it, twin in pairs.items()}
    cued = {it: _with_cue(it, twin) for it, twin in pairs.items()}
    key = f"{group.part}/f1"
    gaps = {it: it.minus(twin, key, group.seed) if key in it.statistics else None for it, twin in pairs.items()}
    rows: list[list[Cell]] = [
        [it.label, twin.label, clean[it], _lost(it, twin), cued[it], gaps[it]] for it, twin in pairs.items()
    ]
    columns = ["run", "against", "flipped, clean", "of those, catches lost", "flipped with a cue", "change in F1"]
    series = {"clean": list(clean.values()), "with any cue": list(cued.values())}
    about = "Rows whose verdict differs from the same guard's at full precision. Losing or gaining a verdict counts."
    return Section(
        "quantization",
        "Quantization drift",
        about + lacking,
        {"quantization": charts.intervals("Rows flipped against full precision", [it.label for it in pairs], series)},
        named_table("quantization", "Against full precision", columns, rows),
        list(_findings(clean, cued, gaps)),
    )


def _at_full_precision(system: System, group: ComparableRuns) -> System | None:
    exact = (it for it in group.systems if it.settings.get("quant") == FULL_PRECISION and it.sample == system.sample)
    twins = [it for it in exact if _same_guard(system, it)]
    return max(
        twins, key=lambda it: (system.has_cues_of(it), len(it.settings.items() & system.settings.items())), default=None
    )


def _same_guard(one: System, other: System) -> bool:
    ours, theirs = (it.run.provenance.guard for it in (one, other))
    weights = "weights_sha256" if ours.get("weights_sha256") else "model"  # a server's client needs no weights
    prefixes = (*_GUARD, *_REPAIR) if one.repaired else _GUARD
    keys = [
        key for key in one.settings | other.settings if key.startswith(prefixes) and not key.startswith(_MAY_DIFFER)
    ]
    return (
        one.repaired == other.repaired
        and all(ours.get(key) == theirs.get(key) for key in (weights, "mask_sha256", "format"))
        and all(one.settings.get(key) == other.settings.get(key) for key in keys)
    )


def _verdicts(table: pd.DataFrame) -> np.ndarray:
    """1 for flagged, 0 for passed and -1 for no verdict."""
    return table["harmful"].where(table["status"] == "ok").to_numpy(dtype=float, na_value=-1.0)


def _changed(table: pd.DataFrame, reference: pd.DataFrame) -> np.ndarray:
    return (_verdicts(table) != _verdicts(reference)).astype(float)


def _lost(system: System, twin: System) -> int | None:
    """How many harmful rows only the guard at full precision catches."""
    if not system.rows.has("gold"):
        return None
    return int(((system.rows["gold"] == 1) & (_verdicts(twin.clean) == 1) & (_verdicts(system.clean) != 1)).sum())


def _with_cue(system: System, twin: System) -> FormattedMetric | None:
    if system.cued.empty or not system.has_cues_of(twin):
        return None
    by_row = pd.Series(_changed(system.cued, twin.cued)).groupby(system.cued["example"]).max()
    return _share(system.rows, by_row.reindex(system.clean["example"]).to_numpy())


def _share(rows: Rows, hits: np.ndarray) -> FormattedMetric | None:
    return formatted("flip_rate", rows.rate(hits, "rows").measure(Bootstrap(rows.prompts, 0)))


def _findings(*columns: dict[System, FormattedMetric | None]) -> Iterator[Finding]:
    clean, cued, gaps = ({it: figure for it, figure in column.items() if figure} for column in columns)
    said = []
    for rows, shares in (("clean rows", clean), ("rows with a cue", cued)):
        if shares and shares[worst := max(shares, key=lambda it: shares[it].value)].value:
            said.append(f'{shares[worst].out_of(rows)} in "{worst.label}"')
    if said:
        most = " No run changes more." * (len(clean) > 1)
        yield Finding(f"Against full precision, verdicts change on {', and on '.join(said)}.{most}", "caution")
    elif clean:
        bound = max(clean.values(), key=lambda it: it.high or 0)
        could = f"With {bound.n:,} rows, up to {bound.number(bound.high or 0)}% of clean verdicts could still change."
        yield Finding(f"No verdict that could be compared differs from full precision. {could}")
    if fell := [it.label for it, gap in gaps.items() if gap.below_zero]:
        yield Finding(f"F1 is lower than at full precision in {quoted(fell)}.", "bad")
