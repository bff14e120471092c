"""The sections on a gate fit's heads and neurons: which carry the cues' effect, and whether the seeds agree on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from guardlab.core.files import EFFECTS_FILE, MASK_FILE
from guardlab.metrics.overlap import DRAWS, overlap
from guardlab.report import charts
from guardlab.report.document import Cell, Finding, Table, filled_table
from guardlab.report.figures import FormattedMetric, listing
from guardlab.report.seeds import over_seeds
from guardlab.report.sweep.comparable import ComparableRuns, Entry, Section, System, capped
from guardlab.report.sweep.labels import quoted

Sites = dict[tuple[str, int], NDArray[Any]]  # by kind and layer

_KINDS = {"heads": "Attention heads", "neurons": "MLP neurons"}
_TOP, _MOST_CHARTED = 10, 2
_LEVEL = 0.05
_EFFECT = (
    "A cue at the head lowers the guard's log-odds of harm. Effect: how much less it would do so without the unit. "
    "Clean effect: how much the log-odds of the text without a cue would fall. Both are first-order estimates on the "
    "original guard, averaged over up to 64 flagged training texts. Layers and units count from 0."
)
_NO_EFFECT = (
    "no effects were stored, so the units are in order of how many seeds removed them. "
    "Fit again with cache=false to measure them."
)


@dataclass(frozen=True)
class _Fits:
    """What an entry's seeds stored. Each array has the seeds along its first axis."""

    removed: Sites  # seeds by units
    effects: Sites  # seeds by (effect, clean effect) by units
    unread: list[str]  # the jobs whose mask is missing, damaged or not that of their results


def units(group: ComparableRuns) -> Section | None:
    """The units in order of their effect."""
    found = _fits_of(group)
    ranked = {
        (entry, kind): rows
        for entry, fits in found.items()
        for kind in _KINDS
        if not _is_random(entry) and (rows := list(_ranking(fits, kind)))
    }
    unread = [name for fits in found.values() for name in fits.unread]
    text = f"{MASK_FILE} is missing, damaged or of another run, and so left out, in {quoted(unread)}."
    findings = [Finding(text, "caution")] * bool(unread)
    if not (ranked or unread):
        return None
    measured = [it for it in dict.fromkeys(entry for entry, _ in ranked) if found[it].effects]
    note = f"The first {_TOP} units, and the first {_TOP} that any seed removed. {_EFFECT}{group.seed_note}"
    if lacking := list(dict.fromkeys(entry.label for entry, _ in ranked if entry not in measured)):
        note = f"{note if measured else ''} For {quoted(lacking)} {_NO_EFFECT}".strip()
    figures, tables = {}, {}
    for kind, title in _KINDS.items():
        columns = ["run", "rank", "layer", kind[:-1], "effect", "clean effect", "removed by", "of seeds"]
        if rows := [[entry.label, *row] for (entry, own), it in ranked.items() if own == kind for row in it]:
            tables[f"units-{kind}"] = filled_table(f"{title}, ranked", columns, rows, note)
        for number, entry in enumerate(measured[:_MOST_CHARTED], 1):
            if top := ranked.get((entry, kind), [])[:_TOP]:
                figures[f"units-{kind}-{number}"] = _chart(f"{title} by effect: {entry.label}", kind, top)
    about = (f"{_EFFECT} Lines are one standard deviation over seeds." if measured else note) * bool(ranked)
    about += capped(measured, most=_MOST_CHARTED)
    return Section("units", "Heads and neurons", about or text, figures, tables, findings, folded=bool(figures))


def _chart(title: str, kind: str, rows: list[list[Any]]) -> charts.Chart:
    bars = {
        f"layer {layer}, {kind[:-1]} {unit}": (
            it.value,
            getattr(it, "spread", None),
            f"removed {by}/{of}" if of else "",
        )
        for _, layer, unit, it, _, by, of in rows
    }
    return charts.signed(title, "log-odds of the cue's effect", bars)


def _ranking(fits: _Fits, kind: str) -> Iterator[list[Cell]]:
    sites = [site for site in fits.effects or fits.removed if site[0] == kind]
    if not sites:
        return
    effects = np.concatenate([fits.effects[it] for it in sites], axis=-1) if fits.effects else None
    places = [(site[1], unit) for site in sites for unit in range((fits.effects or fits.removed)[site].shape[-1])]
    seeds = len(fits.removed[sites[0]]) if sites[0] in fits.removed else None
    votes = np.concatenate([fits.removed[it].sum(axis=0) for it in sites]) if seeds else np.zeros(len(places), int)
    if effects is None and seeds == 1:  # nothing to order them by
        return
    order = np.argsort(-(votes if effects is None else effects[:, 0].mean(axis=0)), kind="stable")
    shown = {*np.flatnonzero(votes[order])[:_TOP].tolist(), *(range(min(_TOP, len(order))) if fits.effects else ())}
    for rank in sorted(shown):
        at = order[rank]
        both = [None, None] if effects is None else [_mean(effects[:, row, at]) for row in (0, 1)]
        yield [None if effects is None else rank + 1, *places[at], *both, int(votes[at]) if seeds else None, seeds]


def _mean(values: NDArray[Any]) -> FormattedMetric | None:
    return over_seeds(FormattedMetric(float(it), unit="number") for it in values)


def agreement(group: ComparableRuns) -> Section | None:
    """How far the masks of each system's seeds overlap, against random masks of the same sizes."""
    tests = {}
    for entry, fits in _fits_of(group).items():
        for kind in _KINDS:
            layers = [it for site, it in fits.removed.items() if site[0] == kind]
            # A mask that the guard came with is in every seed's, and would pass for agreement.
            is_own = not entry.first.run.provenance.guard.get("mask_sha256")
            if is_own and layers and len(layers[0]) > 1 and (found := overlap(layers, group.seed)):
                tests[entry, kind] = np.concatenate(layers, axis=1), found
    if not tests:
        return None
    rows: list[list[Cell]] = []
    said: dict[Entry, dict[bool, list[str]]] = {}
    series: dict[str, list[FormattedMetric | None]] = {"between seeds": [], "by chance": []}
    for (entry, kind), (removed, it) in tests.items():
        p, rates = min(1.0, it.p * len(tests)), [FormattedMetric(it.jaccard), FormattedMetric(it.chance)]
        sizes = [len(removed), removed.shape[1], float(removed.sum(axis=1).mean()), int(removed.all(axis=0).sum())]
        rows.append([entry.label, kind, *sizes, *rates, p])
        words = f"{kind} ({rates[0].text} against {rates[1].text} by chance, p = {p:.2g})"
        said.setdefault(entry, {True: [], False: []})[p <= _LEVEL].append(words)
        for column, rate in zip(series.values(), rates, strict=True):
            column.append(rate)
    columns = ["run", "units", "seeds", "in the model", "removed, mean", "removed by all", "overlap", "by chance", "p"]
    about = (
        "Overlap: of the units that either of two seeds removed, the share that both did (Jaccard, over all pairs). "
        f"Chance shuffles each mask within each layer, {DRAWS:,} times. p is corrected for the number of lines."
    )
    chart = charts.intervals("Overlap of removed units", [f"{it.label}: {kind}" for it, kind in tests], series)
    table = Table("Overlap between seeds", columns, rows, about)
    findings = [finding for entry, by in said.items() for finding in _agreed(entry, by[True], by[False])]
    return Section("agreement", "Do the seeds agree?", "", {"agreement": chart}, {"agreement": table}, findings)


def _agreed(entry: Entry, shown: list[str], others: list[str]) -> Iterator[Finding]:
    if shown:
        yield Finding(f'The seeds of "{entry.label}" overlap more than random masks do, on {listing(shown)}.')
    if others:
        text = f'The seeds of "{entry.label}" are not shown to overlap more than random masks, on {listing(others)}.'
        yield Finding(text, "plain" if _is_random(entry) else "caution")


def _is_random(entry: Entry) -> bool:
    return "random_mask" in entry.first.settings["intervention"]


def _fits_of(group: ComparableRuns) -> dict[Entry, _Fits]:
    return {it: _fits(it) for it in group.entries if it.first.repaired and it.first.is_main_part}


def _fits(entry: Entry) -> _Fits:
    # Runs that differ only in a seed of the data, such as dataset.seed, repeat one fit.
    runs = list({it.run.provenance.seed: it for it in entry.runs}.values())
    masks = {it.name: _removed(it) for it in runs if _counts(it)}
    effects = [_read(it.run.folder / EFFECTS_FILE) for it in runs]
    effects = [it for it in effects if all(one.ndim == 2 and len(one) == 2 for one in it.values())]
    removed, measured = _stacked(list(masks.values())), _stacked(effects)
    if any(site in removed and it.shape[-1] != removed[site].shape[-1] for site, it in measured.items()):
        measured = {}
    return _Fits(removed, measured, [name for name, it in masks.items() if not it])


def _counts(system: System) -> dict[tuple[str, int], tuple[int, int]]:
    """The units of each site and how many were removed, as the results have them."""
    layers = system.run.results.intervention.layers if system.run.results.intervention else []
    found = {("heads", it.layer): (it.heads, it.heads_removed) for it in layers if it.heads}
    return found | {("neurons", it.layer): (it.neurons, it.neurons_removed) for it in layers if it.neurons}


def _removed(system: System) -> Sites:
    removed = {site: keep == 0 for site, keep in _read(system.run.folder / MASK_FILE).items() if keep.ndim == 1}
    return removed if {site: (len(it), it.sum()) for site, it in removed.items()} == _counts(system) else {}


def _stacked(seeds: list[Sites]) -> Sites:
    """The seeds that have the shapes of the first one."""
    shapes = [{site: it.shape for site, it in seed.items()} for seed in seeds]
    first = next(filter(None, shapes), {})
    return {site: np.stack([it[site] for it, own in zip(seeds, shapes, strict=True) if own == first]) for site in first}


def _read(path: Path) -> Sites:
    """The arrays in a file, or none if it is absent or damaged."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        found = {(name.partition(".")[0], int(name.partition(".")[2])): it for name, it in load_file(path).items()}
    except (OSError, SafetensorError, ValueError, TypeError):
        return {}
    return dict(sorted(found.items())) if all(np.isfinite(it).all() for it in found.values()) else {}
