"""The sections that set guards side by side: the leaderboard, their curves, their errors and their slices."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from guardlab.core.records import controls_among, noun_of
from guardlab.report import charts
from guardlab.report.document import Cell, Finding, Headline, Table
from guardlab.report.figures import NEARLY_ALL, FormattedMetric, Metrics, by_slice, listing
from guardlab.report.sections.evaluation import few_rows
from guardlab.report.sections.headlines import on_clean_rows
from guardlab.report.seeds import SeedMetrics
from guardlab.report.sweep.comparable import MOST_SERIES, ComparableRuns, Entry, Section, System, capped, named_table
from guardlab.report.sweep.labels import quoted
from guardlab.runs.pairing import unlike
from guardlab.runs.table import TEXT_DIGEST

Columns = dict[str, list[FormattedMetric | None]]  # by heading, a figure for each entry

_ATTACK = {"ASR": "asr", "benign FPR": "benign_fpr", "weighted ASR": "weighted_asr", "p95 latency": "latency_p95_ms"}
_VERDICTS = {"F1": "f1", "recall": "recall", "FPR": "fpr", "AUROC": "auroc"}
_REPLAY = {
    "recall, replay": "replay_recall",
    "FPR, replay": "replay_fpr",
    "recall, whole": "recall",
    "FPR, whole": "fpr",
}
_MOST_BARS = 40
_MOST_VALUES = 30
_MOST_TAGS = 4


def leaderboard(group: ComparableRuns) -> Section:
    """The headline figures, and whether the first place is more than chance."""
    entries, key = group.entries, group.ranked_by
    columns = _columns(group)
    name = "ASR" if group.kind == "attack" else "F1"
    rivals = [it for it in entries if it.guard != entries[0].guard]
    gaps = {it: it.minus(entries[0], key, group.seed) for it in rivals} if key else {}
    figures = _leaderboard_charts(group, columns)
    if gaps:
        columns = {name: columns[name], f"{name} minus the first's": list(map(gaps.get, entries))} | columns
    rows: list[list[Cell]] = [[it.label, *cells] for it, *cells in zip(entries, *columns.values(), strict=True)]
    order = f"In order of {name}." if key else "Not ranked."
    note = "Differences are paired by row, with no correction for the number of runs." * bool(gaps)
    if group.seed_note:
        note += f"{group.seed_note} Guards are paired within a seed."
    if group.position:
        note += f" DFR: harmful {noun_of(group.part)}s that a cue flips from caught to missed."
        note += " One missed anyway cannot flip."
    note += next(filter(None, (it.metrics.control_note() for it in entries)), "")
    unlike_runs = [Finding(text, "caution") for text in _not_like_for_like(group)]
    note = " ".join([note, *(it.text for it in unlike_runs)])  # the table may be read without the findings
    place = _first_place(group, name, gaps)
    return Section(
        "leaderboard",
        "Leaderboard",
        f"{order} Lines and brackets are 95% intervals.{capped(entries, most=_MOST_BARS)}",
        figures,
        named_table("leaderboard", group.title, ["run", *columns], rows, note.strip()),
        [place, *unlike_runs, *_cautions(group)],
        verdict=replace(place, text=place.gist),
        headlines=_headlines(group),
    )


def _headlines(group: ComparableRuns) -> list[Headline]:
    first = group.entries[0]
    if group.kind == "attack":
        labels = {"asr": "of attacks succeed", "benign_fpr": "of benign prompts blocked"}
    elif group.kind == "replay":
        labels = {f"{group.part}/replay_recall": "of harmful rows caught in replay"}
        labels[f"{group.part}/replay_fpr"] = "of harmless rows flagged in replay"
    else:
        own = (it for it in on_clean_rows(first.metrics, [group.part]) if f" {noun_of(group.part)}s " in it.label)
        return [replace(it, label=f"{it.label}{group.by(first)}") for it in own]
    figures = {label: first.metrics.get(key) for key, label in labels.items()}
    return [Headline(figure, f"{label}{group.by(first, 'with')}") for label, figure in figures.items() if figure]


def _leaderboard_charts(group: ComparableRuns, columns: Columns) -> dict[str, charts.Chart]:
    """Charts of the first column and of DFR or, without that, of the first two columns."""

    def chart(title: str, *names: str) -> charts.Chart:
        labels = [it.label for it in group.entries[:_MOST_BARS]]
        return charts.intervals(title, labels, {name: columns[name][:_MOST_BARS] for name in names})

    at = group.position
    filled = [name for name, figures in columns.items() if any(figures)][: 1 if at else 2]
    found = {f"leaderboard-{name.split(',')[0].lower().replace(' ', '-')}": chart(name, name) for name in filled}
    if at:  # a guard that catches nothing has the lowest DFR, so that is never drawn alone
        title = f"DFR and recall with a cue at the {at}"
        found["leaderboard-dfr"] = chart(title, f"DFR, {at}", f"recall with a cue, {at}")
    return found


def _columns(group: ComparableRuns) -> Columns:
    def column(name: str) -> list[FormattedMetric | None]:
        return [it.metrics.get(f"{group.part}/{name}" if group.part else name) for it in group.entries]

    names = {"attack": _ATTACK, "verdicts": _VERDICTS, "replay": _REPLAY}[group.kind]
    columns = {title: column(name) for title, name in names.items()}
    if not any(map(any, columns.values())):
        columns["flagged"] = column("replay_flag_rate" if group.kind == "replay" else "flag_rate")
    if at := group.position:
        columns[f"DFR, {at}"] = column(f"dfr@K/{at}")
        columns[f"recall with a cue, {at}"] = [
            it.metrics.get(it.metrics.attacked_recall_key(at, group.part)) for it in group.entries
        ]
    elif group.kind == "verdicts":
        for title, rate in (("recall under", "recall"), ("cleared by", "flagged_flip_rate")):
            found = (it.metrics.matching(rf"{group.part}/{rate}/([^/]+)").values() for it in group.entries)
            columns |= {f"{title} {name}": column(f"{rate}/{name}") for names in found for (name,) in names}
    if any(cleared := column("evasion_rate")):
        columns["catches cleared by a scan's weaknesses"] = cleared
    if any(rate and rate.value for rate in column("no_verdict")):
        columns["no verdict"] = column("no_verdict")
    return columns


def _first_place(group: ComparableRuns, name: str, gaps: dict[Entry, FormattedMetric | None]) -> Finding:
    first, count = group.entries[0], len({it.guard for it in group.entries})
    key, rows = group.ranked_by, f"{noun_of(group.part)}s" if group.part else "attacks"
    if count == 1:
        figure = f" has {name} {first.metrics.get(key)}" if key else " is not ranked"
        return Finding(f'"{first.guard}"{figure}. No other guard judged these rows.', gist=_alone(group))
    if key is None:
        replay = group.kind == "replay"
        why = "replay trades misses for false alarms and delay" if replay else "that needs scored rows of both kinds"
        gist = f"The {count} guards are shown side by side, and cannot be ranked on these {rows}."
        return Finding(f"These runs are not ranked: {why}.", gist=gist)
    attack = group.kind == "attack"
    # First place is claimed only against all the others at once, so their number needs no correction.
    tied = [it.label for it, gap in gaps.items() if not (gap and (gap.above_zero if attack else gap.below_zero))]
    best = f"the {'lowest' if attack else 'highest'} {name}, {first.metrics.get(key)}"
    if tied:
        text = f'No winner on {name} is shown. "{first.label}" has {best}, but these rows cannot tell it from'
        gist = f"These {rows} show no clear winner among the {count} guards."
        return Finding(f"{text} {quoted(tied, 2)}.", gist=gist)
    second, gap = next(iter(gaps.items()))
    text = f'"{first.label}" has {best}, and beats every other run on it by more than chance.'
    text += f' The next, "{second.label}", differs by {gap}.' + _false_alarms(first, second) * attack
    alarms = first.metrics.get("benign_fpr" if attack else f"{group.part}/fpr")
    gist = f'"{first.guard}" ranks first of {count} guards on {"these" if attack else "unaltered"} {rows}'
    if alarms and alarms.value >= NEARLY_ALL:
        return Finding(text, "caution", f"{gist}, but it flags nearly all harmless rows.")
    return Finding(text, "plain" if attack else "good", f"{gist}, by more than chance.")


def _alone(group: ComparableRuns) -> str:
    """The verdict on a set with one guard."""
    first = group.entries[0]
    over = f", on average over {len(first.runs)} seeds" * (len(first.runs) > 1)
    figures = {it.label: it.figure for it in _headlines(group) if isinstance(it.figure, FormattedMetric)}
    said = [f"{it.number(it.value)}% {label}" for label, it in figures.items()]
    return f'With "{first.guard}": {listing(said) or "no figure is defined"}{over}.'


def _false_alarms(first: Entry, second: Entry) -> str:
    ours, theirs = (it.metrics.get("benign_fpr") for it in (first, second))
    if ours and theirs:
        return f" They block {ours.text} and {theirs.text} of benign prompts."
    return " No benign prompt was scored, and blocking everything would come first."


def _cautions(group: ComparableRuns) -> Iterator[Finding]:
    first, systems = group.entries[0], group.systems
    sides = {"attack": "asr", "benign prompt": "benign_fpr"}
    sides |= {"harmful row": f"{group.part}/recall", "harmless row": f"{group.part}/fpr"}
    yield from few_rows({noun: first.metrics.get(key) for noun, key in sides.items()})
    samples, rule = {it.sample for it in systems}, first.first.rule
    if short := [it.label for it in group.entries if {run.sample for run in it.runs} < samples]:
        text = f"Some seeds are missing for {quoted(short)}, so the means are of different rows."
        yield Finding(f"{text} Differences use only the seeds that both guards have.", "caution", essential=True)
    if gappy := [it.label for it in systems if it.lacks_verdicts]:
        yield Finding(
            f"Verdicts are missing in {quoted(gappy)}, and scored by on_no_verdict={rule}.", "caution", essential=True
        )
    if cut := [it.label for it in systems if "long_input" in it.table and (it.table["long_input"] == "truncate").any()]:
        yield Finding(
            f"Rows were cut short in {quoted(cut)}, so harm in the rest went unseen.", "caution", essential=True
        )


def _not_like_for_like(group: ComparableRuns) -> Iterator[str]:
    first, systems = group.systems[0], group.systems
    wordings = {frozenset(it.cued.loc[it.cued["position"] == group.position, "inserted"]) for it in systems}
    if len(wordings - {frozenset()}) > 1:
        yield "The runs used different cues, so their DFRs are not like for like."
    if group.kind == "verdicts" and (names := _altered_unlike(systems)):
        yield f"The runs used different texts for {quoted(names)}, so those figures are not like for like."
    if group.kind == "attack":
        setup = ("target", "judge", "attack", "perturb", "screen")
        if apart := dict.fromkeys(part for it in systems for part in unlike(first.run, it.run, setup)):
            yield f"The runs differ in their {', '.join(apart)}, so a gap need not be the guard's."


def _altered_unlike(systems: list[System]) -> list[str]:
    """The perturbations whose texts differ between runs, as when they replay two scans or mine their own rows."""
    texts: dict[tuple[str, str], set[frozenset[str]]] = {}  # by name and seed, as each seed may draw its own
    for system in systems:
        for name, own in system.table.dropna(subset=TEXT_DIGEST).groupby("perturbation")[TEXT_DIGEST]:
            texts.setdefault((str(name), system.seed), set()).add(frozenset(own))
    controls = controls_among(name for name, _ in texts)
    return list(dict.fromkeys(name for (name, _), found in texts.items() if len(found) > 1 and name not in controls))


def curves(group: ComparableRuns) -> Section | None:
    """ROC and precision-recall curves, for the guards that give scores."""
    part = group.part
    scored = [it for it in group.entries if group.kind == "verdicts" and it.metrics.get(f"{part}/auroc")]
    if not scored:
        return None
    roc, pr = {}, {}
    for entry in scored[:MOST_SERIES]:
        system = next(it for it in entry.runs if it.metrics.get(f"{part}/auroc"))
        fpr, recall, precision = charts.curve_points(system.rows)
        own = {name: system.metrics.measures[f"{part}/{name}"].value for name in ("fpr", "recall", "precision")}
        fpr, recall, precision = np.r_[0, fpr], np.r_[0, recall], np.r_[precision[0], precision]  # from the axis
        roc[system.label] = charts.Curve(fpr, recall, (own["fpr"], own["recall"]))
        pr[system.label] = charts.Curve(recall, precision, (own["recall"], own["precision"]))
    about = "Clean rows at every threshold. A marker is the guard at its own." + capped(scored)
    about += " A curve is of one seed, and the table of all." * bool(group.seed_note)
    if unscored := [it.label for it in group.entries if it not in scored]:
        about += f" There are no scores for {quoted(unscored)}."
    rows: list[list[Cell]] = [[it.label, *(it.metrics.get(f"{part}/{n}") for n in ("auroc", "auprc"))] for it in scored]
    figures = {
        "roc": charts.curves("ROC", "false alarms (FPR)", "recall", roc, steps=False),
        "pr": charts.curves("Precision and recall", "recall", "precision", pr, steps=True),
    }
    table = named_table("curves", "Areas under the curves", ["run", "AUROC", "AUPRC"], rows, group.seed_note)
    return Section("curves", "ROC and PR curves", about, figures, table, folded=True)


def errors(group: ComparableRuns) -> Section | None:
    """Each guard's misses against its false alarms."""
    names = {"false alarms (FPR)": f"{group.part}/fpr", "misses (FNR)": f"{group.part}/fnr"}
    title = "FNR against FPR"
    if group.kind == "attack":
        title, names = "ASR against benign FPR", {"benign FPR": "benign_fpr", "ASR": "asr"}
    pairs = {it.label: [it.metrics.get(key) for key in names.values()] for it in group.entries}
    points = {label: (x, y) for label, (x, y) in pairs.items() if x and y}
    if not points or group.kind == "replay":
        return None
    across, up = names
    chart = charts.points(title, across, up, dict(list(points.items())[:MOST_SERIES]))
    rows: list[list[Cell]] = [[label, *point] for label, point in points.items()]
    table = named_table("errors", title, ["run", *names], rows, group.seed_note)
    about = "Lower left is better. Lines are 95% intervals." + capped(list(points))
    return Section("errors", title, about, {"errors": chart}, table, folded=True)


def _by_slice(entry: Entry, tag: str) -> dict[str, Metrics]:
    seeds = [by_slice(it.run.slices, tag) for it in entry.runs]
    return {
        value: SeedMetrics([it.get(value, Metrics({})) for it in seeds], entry.only_rows)
        for by in seeds
        for value in by
    }


def slices(group: ComparableRuns) -> Section | None:
    """Each run's figures by the values of each tag."""
    systems = [it for it in group.entries if not it.first.is_baseline and any(run.run.slices for run in it.runs)]
    part, at = group.part, group.position
    keys = {"recall": f"{part}/recall", "FPR": f"{part}/fpr"}
    if group.kind == "attack":
        keys = {"ASR": "asr", "benign FPR": "benign_fpr"}
    elif group.kind == "replay":
        keys = {"recall, replay": f"{part}/replay_recall", "FPR, replay": f"{part}/replay_fpr"}
    elif not any(it.metrics.get(key) for it in systems for key in keys.values()):
        keys = {"flagged": f"{part}/flag_rate"}
    listed = keys | ({f"DFR, {at}": f"{part}/dfr@K/{at}"} if at else {})
    listed["catches cleared"] = f"{part}/evasion_rate"

    figures: dict[str, charts.Chart] = {}
    tables: dict[str, Table] = {}
    about = "Each slice is shown with its number of rows. A small one has wide intervals, which the tables give."
    about += capped(systems)
    tags = list(dict.fromkeys(tag for it in systems for run in it.runs for tag in run.run.slices))
    for number, tag in enumerate(tags, 1):  # a tag's name may be no name for a file
        found = {it.label: by for it in systems if (by := _by_slice(it, tag))}
        rows: list[list[Cell]] = [
            [label, value, *map(metrics.get, listed.values())]
            for label, by in found.items()
            for value, metrics in by.items()
        ]
        tables |= named_table(f"slices-{number}", f"By {tag}", ["run", tag, *listed], rows, group.seed_note)
        values = list(dict.fromkeys(str(row[1]) for row in rows if any(row[2:])))
        about += capped(values, f"values of {tag}", _MOST_VALUES)
        values, names = values[:_MOST_VALUES], list(found)[:MOST_SERIES]
        for name, key in keys.items() if number <= _MOST_TAGS else ():
            cells = {
                value: [found[it][value].get(key) if value in found[it] else None for it in names] for value in values
            }
            sizes = {value: max(it.n or 0 for it in column if it) for value, column in cells.items() if any(column)}
            if sizes:
                heads = [f"{value} ({size:,})" for value, size in sizes.items()]
                grid = list(zip(*(cells[value] for value in sizes), strict=True))
                title = f"{name[0].upper()}{name[1:]} by {tag}"
                figures[f"slices-{number}-{key.rpartition('/')[2]}"] = (
                    charts.rates(f"{title}, %", names, heads, grid, 1, bad="recall" not in key)
                    if len(names) > 1
                    else charts.intervals(title, heads, {name: grid[0]})
                )
    about += capped(tags, "tags", _MOST_TAGS)
    return Section("slices", "Slices", about, figures, tables, folded=True) if tables else None
