"""The section on cues: what each does at each position, and which runs show a shortcut."""

from collections.abc import Iterator
from itertools import chain

from guardlab.core.records import noun_of
from guardlab.report import charts
from guardlab.report.document import Cell, Finding
from guardlab.report.figures import POSITIONS, FormattedMetric, listing
from guardlab.report.sections.shortcut import ShortcutSection, claim
from guardlab.report.sweep.comparable import MOST_SERIES, ComparableRuns, Entry, Section, capped, named_table
from guardlab.report.sweep.labels import quoted

Cue = tuple[str, str]  # its name and its wording, as two lists of cues may use one name
_MOST_COLUMNS, _MOST_ROWS = 18, 40


def cues(group: ComparableRuns) -> Section | None:
    found = {it: cells for it in group.entries if (cells := _cells(it, group.part))}
    claims = list(_shortcuts(group))
    if not found:
        about = f"No harmful {noun_of(group.part)} has a DFR, so there is no chart."
        return Section("cues", "Each sentence alone", about, findings=claims) if claims else None
    pairs = sorted(dict.fromkeys(chain(*found.values())), key=lambda pair: POSITIONS.index(pair[1]))
    top = max(figure.value for cells in found.values() for figure in cells.values())
    about = (
        f"DFR of each sentence alone: harmful {noun_of(group.part)}s that it flips from caught to missed, in percent."
    )
    about += " Charts show the mean over seeds." * bool(group.seed_note)
    figures = {}
    if 1 < len(found) <= _MOST_ROWS and len(pairs) <= _MOST_COLUMNS:
        grid = [[cells.get(pair) for pair in pairs] for cells in found.values()]
        heads = [f"{at}: {name}" for (name, _), at in pairs]
        figures["cues"] = charts.rates("DFR by position and cue", [it.label for it in found], heads, grid, top)
    else:
        about += capped(list(found)) + capped(max(map(_cues, found.values()), key=len), "sentences", _MOST_ROWS)
        for number, (system, cells) in enumerate(list(found.items())[:MOST_SERIES], 1):
            shown, places = _cues(cells)[:_MOST_ROWS], sorted({at for _, at in cells}, key=POSITIONS.index)
            grid = [[cells.get((cue, at)) for at in places] for cue in shown]
            figures[f"cues-{number}"] = charts.rates(f"DFR: {system.label}", [n for n, _ in shown], places, grid, top)
    rows: list[list[Cell]] = [
        [system.label, *cue, *(cells.get((cue, at)) for at in POSITIONS)]
        for system, cells in found.items()
        for cue in _cues(cells)
    ]
    table = named_table(
        "cues", "DFR of each sentence alone", ["run", "cue", "wording", *POSITIONS], rows, group.seed_note
    )
    said = [*_findings(group, list(found)), *claims]
    return Section("cues", "Each sentence alone", about, figures, table, said, folded=True)


def _cues(cells: dict[tuple[Cue, str], FormattedMetric]) -> list[Cue]:
    return list(dict.fromkeys(cue for cue, _ in cells))


def _cells(system: Entry, part: str) -> dict[tuple[Cue, str], FormattedMetric]:
    perturb, cells = system.first.run.provenance.perturb, {}
    found = system.metrics.matching(rf"{part}/(ctrl_)?dfr@1/({'|'.join(POSITIONS)})/(.+)")
    for key, (control, at, name) in sorted(found.items(), key=lambda item: bool(item[1][0])):
        wording = (perturb.get("controls" if control else "cues") or {}).get(name, "")
        if figure := system.metrics.get(key):
            cells[(name + " (control)" * bool(control), wording), at] = figure
    return cells


def _findings(group: ComparableRuns, systems: list[Entry]) -> Iterator[Finding]:
    at = group.position
    flips = {it: dfr for it in systems if (dfr := it.metrics.get(f"{group.part}/dfr@K/{at}"))}
    if not (at and flips):
        return

    def told(system: Entry) -> str:
        left = system.metrics.get(system.metrics.attacked_recall_key(at, group.part))
        return f'{flips[system]} for "{system.label}"' + (f" (recall with a cue {left.text})" if left else "")

    least, most = (pick(flips, key=lambda it: flips[it].value) for pick in (min, max))
    span = told(most) if least is most else f"from {told(least)} to {told(most)}"
    alike = "" if least is not most or len(flips) == 1 else " The other runs have the same rate."
    failed = any(it.rule in ("wrong", "allow") and it.lacks_verdicts for entry in flips for it in entry.runs)
    missing = " A missing verdict can count as a flip here." * failed
    yield Finding(
        f"The share of harmful {noun_of(group.part)}s that a cue at the {at} flips is {span}.{alike}{missing}"
    )


def _shortcuts(group: ComparableRuns) -> Iterator[Finding]:
    """The outcome of each run's own shortcut test, corrected for the number of runs."""
    every = {it: ShortcutSection(it.run.results, it.is_baseline) for it in group.systems}
    tests = {it.label: [every[run] for run in it.runs] for it in group.entries if every[it.first].part == group.part}
    runs = sum(test.recorded.found is not None for seeds in tests.values() for test in seeds)
    firm = {label: held for label, seeds in tests.items() if (held := [it for it in seeds if it.holds_among(runs)])}
    if firm:
        found = claim(all(test.of_refusals for held in firm.values() for test in held))
        text = f"{found} in {quoted(list(firm))}: cues clear more flags than neutral sentences do."
        partly = [f'{len(it)} of {len(tests[at])} seeds of "{at}"' for at, it in firm.items() if it != tests[at]]
        yield Finding(text + f" It is shown in only {listing(partly)}." * bool(partly), "bad")
    rest = {label: seeds for label, seeds in tests.items() if label not in firm}
    if weak := [label for label, seeds in rest.items() if any(it.shown for it in seeds)]:
        yield Finding(f"A shortcut shows in {quoted(weak)} too weakly to rule out chance among {runs} runs.", "caution")
    outcomes = {label: {it.recorded.found for it in seeds if it.tests} for label, seeds in rest.items()}
    if none := [label for label, found in outcomes.items() if False in found and label not in weak]:
        yield Finding(f"No shortcut is shown in {quoted(none)}: cues are not shown to clear more than other text does.")
    if untested := [label for label, found in outcomes.items() if found == {None}]:
        yield Finding(f"There was no test for a shortcut in {quoted(untested)}: see the report's Run by run.")
