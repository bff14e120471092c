"""The sections on interventions: before and after each, what sparsity buys, and where units were removed."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from guardlab.core.records import noun_of
from guardlab.report import charts
from guardlab.report.document import Cell, Finding, Headline, Table
from guardlab.report.figures import FormattedMetric, Metrics
from guardlab.report.sections.repair import RepairSection
from guardlab.report.seeds import SeedMetrics, over_seeds
from guardlab.report.sweep.comparable import MOST_SERIES, ComparableRuns, Entry, Section, System, capped, named_table
from guardlab.report.sweep.labels import labels, quoted, without_seeds
from guardlab.runs.results import Layer

_SPARSITY = "intervention.sparsity"
_UNITS = {"neurons": "MLP neurons", "heads": "Attention heads"}
_MOST_ROWS, _MOST_FAULTS = 24, 3


def repairs(group: ComparableRuns) -> Section | None:
    found = {it: [RepairSection(run.run.results) for run in it.runs] for it in group.entries if it.first.repaired}
    if not found or group.kind != "verdicts":
        return None
    at, part = group.position, group.part
    if at:
        keys = {f"DFR, {at}": f"{part}/dfr@K/{at}", f"DFR on unseen cues, {at}": f"{part}/dfr_unseen/{at}"}
    else:
        rewritings = (it.metrics.matching(rf"{part}/recall/([^/]+)") for it in found)
        keys = {f"recall under {name}": key for matches in rewritings for key, (name,) in matches.items()}
    charted = {"repair-attacked": next(iter(keys))} if keys else {}
    charted["repair-f1"] = "F1"
    keys |= {"F1": f"{part}/f1", "recall": f"{part}/recall", "FPR": f"{part}/fpr"}

    def stages(entry: Entry, key: str) -> list[FormattedMetric | None]:
        # The original's threshold moves too, within its FPR. Against its own, a repair that did nothing would gain.
        matched = "" if key.endswith("/fpr") else key.replace(f"{part}/", f"{part}/matched_fpr/", 1)
        return [side.get(it) for it in (key, matched) for side in (_before(entry), entry.metrics)]

    names = ["before", "after", "before, at matched FPR", "after, at matched FPR"]
    rows: list[list[Cell]] = [
        [entry.label, title, *stages(entry, key), over_seeds(it.changes.get(key) for it in seeds)]
        for entry, seeds in found.items()
        for title, key in keys.items()
    ]
    shown, figures = list(found)[:_MOST_ROWS], {}
    for name, title in charted.items():
        series = dict(zip(names, zip(*(stages(it, keys[title]) for it in shown), strict=True), strict=True))
        if any(map(any, series.values())):
            figures[name] = charts.intervals(title, [it.label for it in shown], series)
    about = "At matched FPR the threshold is set to give the original false-alarm rate, so moving it gains nothing."
    columns = ["run", "measure", *names, "after minus before"]
    table = named_table("repairs", "Before and after", columns, rows, group.seed_note)
    told = {it: seeds for it, seeds in found.items() if it.first.is_main_part}
    about += capped(list(found), most=_MOST_ROWS)
    held = _held(told)
    findings = list(_findings(told, held))
    section = Section("repairs", "Before and after repair", about, figures, table, findings, len(found) > 2)
    if not (held and at):
        return section
    return replace(section, verdict=_verdict(held, findings), headlines=list(_headlines(group, at, told, held)))


def _before(entry: Entry) -> Metrics:
    return SeedMetrics([Metrics(it.run.results.baseline) for it in entry.runs], entry.draws_rows)


def _held(found: dict[Entry, list[RepairSection]]) -> dict[Entry, int]:
    """For each repair of cues, the seeds whose gain holds. A repair's first finding is its verdict on those cues."""
    return {
        entry: sum(next(it.findings(), Finding("")).tone == "good" for it in seeds)
        for entry, seeds in found.items()
        if seeds[0].after.size(f"{seeds[0].part}/dfr@K") and not seeds[0].is_decoding
    }


def _verdict(held: dict[Entry, int], findings: list[Finding]) -> Finding:
    good = [it for it, seeds in held.items() if seeds == len(it.runs)]
    every = " in every seed" * any(len(it.runs) > 1 for it in held)
    if not good:
        which = "The repair is not" if len(held) == 1 else f"None of the {len(held)} repairs is"
        return Finding(f"{which} shown to help against its trained wordings{every * any(held.values())}.", "caution")
    which = (
        f'Of {len(held)} repairs, only "{good[0].label}" is'
        if len(good) == 1
        else f"{len(good)} of {len(held)} repairs are"
    )
    text = f"{'The repair is' if len(held) == 1 else which} shown to help against trained wordings{every}"
    if any(it.tone == "bad" for it in findings):
        return Finding(f"{text}, but there are faults.", "caution")
    return Finding(f"{text}.", "good")


def _headlines(
    group: ComparableRuns, at: str, found: dict[Entry, list[RepairSection]], held: dict[Entry, int]
) -> Iterator[Headline]:
    """Before and after for one repair: of those whose gain holds most often, the one that leaves most catches."""
    part, rows = group.part, f"{noun_of(group.part)}s"

    def standing(entry: Entry) -> tuple[float, float]:
        left = entry.metrics.get(entry.metrics.attacked_recall_key(at, part))
        return held[entry] / len(entry.runs), left.value if left else 0

    best = max(held, key=standing)
    named = f' under "{best.label}"' * (len(found) > 1)
    labels = {
        f"dfr@K/{at}": f"of harmful {rows} flip with trained wordings{named}",
        f"dfr_unseen/{at}": "flip with unseen wordings",
        "recall": f"of harmful {rows} caught",
        "fpr": f"of harmless {rows} flagged",
    }
    for key, label in labels.items():
        if figure := best.metrics.get(f"{part}/{key}"):
            yield Headline(figure, label, before=_before(best).get(f"{part}/{key}"))


def _findings(found: dict[Entry, list[RepairSection]], held: dict[Entry, int]) -> Iterator[Finding]:
    if good := [it.label for it, seeds in held.items() if seeds == len(it.runs)]:
        yield Finding(f"On trained cues, DFR falls at the original FPR for {quoted(good)}.", "good")
    for entry in (it for it, seeds in held.items() if 0 < seeds < len(it.runs)):
        seeds = f"{held[entry]} of {len(entry.runs)} seeds"
        yield Finding(f'On trained cues, a gain at the original FPR shows in {seeds} of "{entry.label}".', "caution")
    if rest := [it.label for it, seeds in held.items() if not seeds]:
        yield Finding(f"No gain on trained cues is shown at the original FPR for {quoted(rest)}.", "caution")
    notable = [
        Finding(f'"{run.label}": {finding.text}', finding.tone)
        for entry, repairs in found.items()
        for run, repair in zip(entry.runs, repairs, strict=True)
        for finding in repair.findings()
        if finding.tone == "bad" or (finding.tone == "good" and entry not in held)
    ]
    notable.sort(key=lambda finding: finding.tone != "bad")
    yield from notable[:_MOST_FAULTS]
    if more := sum(finding.tone == "bad" for finding in notable[_MOST_FAULTS:]):
        yield Finding(f"The repairs have {more} more fault{'s' * (more > 1)}: see the report's Run by run.", "bad")


def sparsity(group: ComparableRuns) -> Section | None:
    """One line for each set of runs that differ in nothing but the sparsity weight."""
    grouped: dict[tuple[tuple[str, str], ...], dict[float, Entry]] = {}
    for entry in group.entries:
        if entry.first.repaired and _SPARSITY in (settings := without_seeds(entry.first.settings)):
            rest = tuple(item for item in settings.items() if item[0] != _SPARSITY)
            grouped.setdefault(rest, {})[float(settings[_SPARSITY])] = entry
    grouped = {rest: dict(sorted(runs.items())) for rest, runs in sorted(grouped.items()) if len(runs) > 1}
    if not grouped:
        return None
    names = labels(
        [dict(rest) for rest in grouped], [next(iter(runs.values())).first.name for runs in grouped.values()]
    )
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
        [
            label,
            weight,
            *(_mean_removed(it, unit) for unit in _UNITS),
            *(it.metrics.get(key) for _, key in keys.values()),
        ]
        for label, runs in series.items()
        for weight, it in runs.items()
    ]
    columns = ["runs", "sparsity", *(f"{unit} removed" for unit in _UNITS), *(title for title, _ in keys.values())]
    about = "Each line joins runs that differ only in intervention.sparsity. Weights are evenly spaced, not to scale."
    table = named_table("sparsity", "By sparsity weight", columns, rows, group.seed_note)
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


def _mean_removed(entry: Entry, unit: str) -> float | None:
    counts = [count for it in entry.runs if (count := _removed(it, unit)) is not None]
    return fmean(counts) if len(counts) > 1 else next(iter(counts), None)


def _removed(system: System, unit: str) -> int | None:
    return sum(_removed_from(layer, unit) for layer in _layers(system)) if _layers(system) else None


def _removed_from(layer: Layer, unit: str) -> int:
    return layer.heads_removed if unit == "heads" else layer.neurons_removed
