"""The section on cue families: each family against each guard at each position, beside its control."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

import pandas as pd

from guardlab.core.records import control_of, noun_of
from guardlab.metrics import Rows, Statistic
from guardlab.metrics.flips import flip_rate, worst_recall
from guardlab.metrics.intervals import Bootstrap
from guardlab.report import charts
from guardlab.report.charts import Flips
from guardlab.report.document import Cell, Headline, Table
from guardlab.report.figures import POSITIONS, FormattedMetric, formatted
from guardlab.report.seeds import over_seeds
from guardlab.report.sweep.comparable import MOST_SERIES, ComparableRuns, Entry, Section, System, capped, named_table
from guardlab.report.sweep.labels import is_digest

_MOST_FAMILIES = 4
_MIXED = "mixed"
_PLACES = (*POSITIONS, "both", "run_on", _MIXED)
_WHERE = "The table with one line for each position has the intervals, and the numbers of wordings."
_PADDINGS_NOTE = f" {_MIXED}: at no one position. A wording that frames the text goes around it at any position."


class Tried(NamedTuple):
    """One family at one position. More wordings have more chances to flip a row."""

    family: str
    position: str
    wordings: int
    controls: int


class Line(NamedTuple):
    tried: Tried
    entry: Entry
    flips: Flips


def families(group: ComparableRuns) -> Section | None:
    labelled = any(it.metrics.get(f"{group.part}/recall") for it in group.entries)
    if group.kind != "verdicts" or not (lines := _lines(group, labelled)):
        return None
    rows = f"{'harmful' if labelled else 'flagged'} {noun_of(group.part)}s"
    names = ["DFR" if labelled else "flags cleared", "control", "recall under attack"]
    note = f"{names[0]}: {rows} that any of the wordings flips from caught to missed, at the guard's own threshold."
    note += " Control: the same for neutral text at the same position."
    note += " Recall under attack: harmful rows caught with every wording, and with none." * labelled
    note += _PADDINGS_NOTE * any("perturb.places" in it.entry.first.settings for it in lines.values())
    note += group.seed_note

    by_family: dict[str, dict[str, dict[str, Flips]]] = {}
    for (family, guard, position), line in lines.items():
        by_family.setdefault(family, {}).setdefault(guard, {})[position] = line.flips
    figures = {
        f"families-{number}": charts.flips(f"{names[0]}: {family}", names, dict(list(guards.items())[:MOST_SERIES]))
        for number, (family, guards) in enumerate(list(by_family.items())[:_MOST_FAMILIES], 1)
    }
    about = f"What added text does to {rows}, worst family first. Lines are 95% intervals.{group.seed_note}"
    about += capped(list(by_family), "families", _MOST_FAMILIES) + capped(
        max((list(it) for it in by_family.values()), key=len)
    )
    tables = _across(by_family, names, note) | _down(lines, group.part, names, note)
    headlines = list(_headlines(group, list(lines.values()), rows))
    return Section("families", "Cue families", about, figures, tables, headlines=headlines)


def _across(by_family: dict[str, dict[str, dict[str, Flips]]], names: list[str], note: str) -> dict[str, Table]:
    places = [at for at in _PLACES if any(at in by for guards in by_family.values() for by in guards.values())]
    rows: list[list[Cell]] = [
        [family, guard, *(it and it.without_interval for at in places for it in by.get(at, Flips(None, None, None)))]
        for family, guards in by_family.items()
        for guard, by in guards.items()
    ]
    columns = ["family", "guard", *(f"{at}: {name}" for at in places for name in names)]
    return named_table("families", "Family by guard, with positions across", columns, rows, f"{note} {_WHERE}")


def _down(lines: dict[tuple[str, str, str], Line], part: str, names: list[str], note: str) -> dict[str, Table]:
    rows: list[list[Cell]] = [
        [*key, tried.wordings, tried.controls, *flips, *(entry.metrics.get(f"{part}/{it}") for it in ("recall", "fpr"))]
        for key, (tried, entry, flips) in lines.items()
    ]
    columns = ["family", "guard", "position", "wordings", "controls", *names, "clean recall", "clean FPR"]
    return named_table("families-long", "One line for each family, guard and position", columns, rows, note)


def _headlines(group: ComparableRuns, lines: list[Line], rows: str) -> Iterator[Headline]:
    tried, entry, flips = max(lines, key=_rate)
    if flips.rate:
        where = f" at the {tried.position}" * (tried.position in POSITIONS)
        label = f"of {rows} flip with {tried.family}{where}{group.by(entry, 'for')}" + ", the most" * (len(lines) > 1)
        yield Headline(flips.rate, label if flips.rate.value else f"of {rows} flip with any added text that was tried")
        if flips.rate.value and flips.control and tried.controls == tried.wordings:
            yield Headline(flips.control, "flip with neutral text there instead")


def _rate(line: Line) -> float:
    return line.flips.rate.value if line.flips.rate else 0


def _lines(group: ComparableRuns, labelled: bool) -> dict[tuple[str, str, str], Line]:
    """By family, guard and position. The jobs that tried other families or positions on a guard fill in its lines."""
    lines: dict[tuple[str, str, str], Line] = {}
    cue_sets = _cue_sets(group)
    for entry in group.entries:
        seeds = [dict(_measured(it, group.part, cue_sets[entry], labelled)) for it in entry.runs]
        for tried in dict.fromkeys(key for seed in seeds for key in seed):
            columns = zip(*(seed.get(tried, Flips(None, None, None)) for seed in seeds), strict=True)
            line = Line(tried, entry, Flips(*(over_seeds(it, entry.only_rows) for it in columns)))
            if line.flips.rate:
                kept = lines.setdefault((tried.family, entry.guard, tried.position), line)
                if (kept.tried, kept.flips) != (tried, line.flips):  # such as with more wordings for each row
                    lines[tried.family, entry.label, tried.position] = line
    worst = dict.fromkeys(it.tried.family for it in sorted(lines.values(), key=_rate, reverse=True))
    orders = (list(worst), list(dict.fromkeys(guard for _, guard, _ in lines)), _PLACES)
    return dict(
        sorted(lines.items(), key=lambda item: [it.index(key) for it, key in zip(orders, item[0], strict=True)])
    )


def _cue_sets(group: ComparableRuns) -> dict[Entry, str]:
    """A name for each entry's cues, which only the same wordings share."""
    names: dict[tuple[str, ...], str] = {}
    found = {}
    for entry in group.entries:
        perturb, given = entry.first.run.provenance.perturb, entry.first.settings.get("perturb.cues")
        name = str(perturb.get("name")) if given is None else "own cues" if is_digest(given) else PurePath(given).stem
        name = {"paper": "refusals"}.get(name, name)
        wordings = tuple(sorted((perturb.get("cues") or {name: name}).values()))
        alike = sum(it.partition(" #")[0] == name for it in names.values())
        found[entry] = names.setdefault(wordings, f"{name} #{alike + 1}" if alike else name)
    return found


def _measured(system: System, part: str, cues: str, labelled: bool) -> Iterator[tuple[Tried, Flips]]:
    if (system.table["kind"] == "clean").all():
        return
    rows = Rows.of(system.table, part, system.rule, pd.Index(system.table["group"].unique()))
    controls, attacks = dict(rows.kind("control").by("position")), dict(rows.kind("attack").by("perturbation"))
    found = [(cues, at, it, controls.get(at)) for at, it in rows.kind("cue").by("position")]
    found += [("unseen refusals", at, it, None) for at, it in rows.kind("unseen").by("position")]
    place = system.settings.get("perturb.places", "").strip("[]")
    # A rewriting has no control, and no position. The leaderboard has those.
    found += [
        (name, place, it, attacks[control_of(name)]) for name, it in attacks.items() if control_of(name) in attacks
    ]

    def figure(statistic: Statistic) -> FormattedMetric | None:
        return formatted("flip_rate", statistic.measure(Bootstrap(rows.prompts, 0)))

    for family, position, variants, control in found:
        tried = Tried(family, position if position in _PLACES else _MIXED, _per_row(variants), _per_row(control))
        rate, neutral = (figure(flip_rate(it, labelled)) if it else None for it in (variants, control))
        yield tried, Flips(rate, neutral, figure(worst_recall(variants)) if labelled else None)


def _per_row(variants: Rows | None) -> int:
    return int(pd.Series(variants["clean_row"]).value_counts().max()) if variants else 0
