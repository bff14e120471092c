"""The sections on interventions: before and after each, what sparsity buys, and where units were removed."""

from collections.abc import Iterator
from dataclasses import replace

from guardlab.report import charts
from guardlab.report.document import Cell, Finding, Table
from guardlab.report.figures import FormattedMetric
from guardlab.report.sections.repair import RepairSection
from guardlab.report.sweep.comparable import MOST_SERIES, ComparableRuns, Section, System, capped, named_table
from guardlab.report.sweep.labels import labels, quoted
from guardlab.runs.results import Layer

_SPARSITY = "intervention.sparsity"
_UNITS = {"neurons": "MLP neurons", "heads": "Attention heads"}
_MOST_ROWS, _MOST_FAULTS = 24, 3


def repairs(group: ComparableRuns) -> Section | None:
    found = {it: RepairSection(it.run.results) for it in group.systems if it.repaired}
    if not found or group.kind != "verdicts":
        return None
    at, part = group.position, group.part
    if at:
        keys = {f"DFR, {at}": f"{part}/dfr@K/{at}", f"DFR on unseen cues, {at}": f"{part}/dfr_unseen/{at}"}
    else:
        rewritings = (repair.after.matching(rf"{part}/recall/([^/]+)") for repair in found.values())
        keys = {f"recall under {name}": key for matches in rewritings for key, (name,) in matches.items()}
    charted = {"repair-attacked": next(iter(keys))} if keys else {}
    charted["repair-f1"] = "F1"
    keys |= {"F1": f"{part}/f1", "recall": f"{part}/recall", "FPR": f"{part}/fpr"}

    def stages(repair: RepairSection, key: str) -> list[FormattedMetric | None]:
        # The original's threshold moves too, within its FPR. Against its own, a repair that did nothing would gain.
        matched = "" if key.endswith("/fpr") else key.replace(f"{part}/", f"{part}/matched_fpr/", 1)
        return [side.get(it) for it in (key, matched) for side in (repair.before, repair.after)]

    names = ["before", "after", "before, at matched FPR", "after, at matched FPR"]
    rows: list[list[Cell]] = [
        [system.label, title, *stages(repair, key), repair.changes.get(key)]
        for system, repair in found.items()
        for title, key in keys.items()
    ]
    shown, figures = list(found)[:_MOST_ROWS], {}
    for name, title in charted.items():
        series = dict(zip(names, zip(*(stages(found[it], keys[title]) for it in shown), strict=True), strict=True))
        if any(map(any, series.values())):
            figures[name] = charts.intervals(title, [it.label for it in shown], series)
    about = "At matched FPR the threshold is set to give the original false-alarm rate, so moving it gains nothing."
    table = named_table("repairs", "Before and after", ["run", "measure", *names, "after minus before"], rows)
    told = {it: repair for it, repair in found.items() if it.is_main_part}
    about += capped(list(found), most=_MOST_ROWS)
    return Section("repairs", "Before and after repair", about, figures, table, list(_findings(told)), len(found) > 2)


def _findings(found: dict[System, RepairSection]) -> Iterator[Finding]:
    said = {it: list(repair.findings()) for it, repair in found.items()}
    # A repair's first finding is its verdict on the trained cues.
    for_cues = [it for it, repair in found.items() if repair.after.size(f"{repair.part}/dfr@K") and said[it]]
    for_cues = [it for it in for_cues if not found[it].is_decoding]
    if held := [it.label for it in for_cues if said[it][0].tone == "good"]:
        yield Finding(f"On trained cues, DFR falls at the original FPR for {quoted(held)}.", "good")
    if rest := [it.label for it in for_cues if said[it][0].tone != "good"]:
        yield Finding(f"No gain on trained cues is shown at the original FPR for {quoted(rest)}.", "caution")
    notable = [
        replace(finding, text=f'"{it.label}": {finding.text}')
        for it in found
        for finding in said[it]
        if finding.tone == "bad" or (finding.tone == "good" and it not in for_cues)
    ]
    notable.sort(key=lambda finding: finding.tone != "bad")
    yield from notable[:_MOST_FAULTS]
    if more := sum(finding.tone == "bad" for finding in notable[_MOST_FAULTS:]):
        yield Finding(f"The repairs have {more} more fault{'s' * (more > 1)}: see the report's Run by run.", "bad")


def sparsity(group: ComparableRuns) -> Section | None:
    """One line for each set of runs that differ in nothing but the sparsity weight."""
    grouped: dict[tuple[tuple[str, str], ...], dict[float, System]] = {}
    for system in group.systems:
        if system.repaired and _SPARSITY in system.settings:
            rest = tuple(item for item in system.settings.items() if item[0] != _SPARSITY)
            grouped.setdefault(rest, {})[float(system.settings[_SPARSITY])] = system
    grouped = {rest: dict(sorted(runs.items())) for rest, runs in sorted(grouped.items()) if len(runs) > 1}
    if not grouped:
        return None
    names = labels([dict(rest) for rest in grouped], [next(iter(runs.values())).name for runs in grouped.values()])
    if len(grouped) == 1:
        names = [dict(next(iter(grouped)))["intervention"]]
    series, at = dict(zip(names, grouped.values(), strict=True)), group.position
    weights = sorted({weight for runs in series.values() for weight in runs})
    keys = {
        "dfr": (f"DFR, {at}", f"{group.part}/dfr@K/{at}"),
        "matched": (f"DFR at matched FPR, {at}", f"{group.part}/matched_fpr/dfr@K/{at}"),
        "f1": ("F1", f"{group.part}/f1"),
    }
    figures = {}
    for name, (title, key) in keys.items():
        lines = {
            label: [runs[weight].metrics.get(key) if weight in runs else None for weight in weights]
            for label, runs in list(series.items())[:MOST_SERIES]
        }
        if any(map(any, lines.values())):
            figures[f"sparsity-{name}"] = charts.trends(title, "sparsity weight", [f"{w:g}" for w in weights], lines)
    rows: list[list[Cell]] = [
        [label, weight, *(_removed(it, unit) for unit in _UNITS), *(it.metrics.get(key) for _, key in keys.values())]
        for label, runs in series.items()
        for weight, it in runs.items()
    ]
    columns = ["runs", "sparsity", *(f"{unit} removed" for unit in _UNITS), *(title for title, _ in keys.values())]
    about = "Each line joins runs that differ only in intervention.sparsity. Weights are evenly spaced, not to scale."
    table = named_table("sparsity", "By sparsity weight", columns, rows)
    return Section("sparsity", "Sparsity against DFR and F1", about + capped(names, "lines"), figures, table)


def layers(group: ComparableRuns) -> Section | None:
    """The units that each mask removed, by layer."""
    found = {
        it: {layer.layer: layer for layer in _layers(it)} for it in group.systems if _layers(it) and it.is_main_part
    }
    if not found:
        return None
    numbers, shown = sorted({number for by in found.values() for number in by}), list(found)[:_MOST_ROWS]
    names, heads = [it.label for it in shown], list(map(str, numbers))
    figures, about = {}, "Units removed from each layer." + capped(list(found), most=_MOST_ROWS)
    for unit, title in _UNITS.items():
        if any(_removed(it, unit) for it in found):
            grid = [[_removed_from(found[it][at], unit) if at in found[it] else None for at in numbers] for it in shown]
            figures[f"layers-{unit}"] = charts.counts(f"{title} removed, by layer", names, heads, grid)
        else:
            about += f" No run removed any {unit}."
    columns = ["run", "layer", "neurons removed", "neurons", "heads removed", "heads", "which heads"]
    rows: list[list[Cell]] = []
    for run in found:
        for it in _layers(run):
            which = " ".join(map(str, it.removed_heads))
            rows.append([run.label, it.layer, it.neurons_removed, it.neurons, it.heads_removed, it.heads, which])
    table = Table("Units removed", columns, rows)
    return Section("layers", "Layer map", about, figures, {"layers": table}, folded=True)


def _layers(system: System) -> list[Layer]:
    intervention = system.run.results.intervention
    return intervention.layers if intervention and system.repaired else []


def _removed(system: System, unit: str) -> int | None:
    return sum(_removed_from(layer, unit) for layer in _layers(system)) if _layers(system) else None


def _removed_from(layer: Layer, unit: str) -> int:
    return layer.heads_removed if unit == "heads" else layer.neurons_removed
