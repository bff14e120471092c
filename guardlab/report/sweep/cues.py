"""What each cue does at each position."""

from collections.abc import Iterator

from guardlab.report import charts
from guardlab.report.blocks import Cell, Finding
from guardlab.report.figures import POSITIONS, Figure
from guardlab.report.sweep.boards import Board, System
from guardlab.report.sweep.labels import quoted
from guardlab.report.sweep.sections import MOST_SERIES, Section, capped, named_table

Cue = tuple[str, str]  # its name and its wording, as two lists of cues may use one name
_MOST_COLUMNS, _MOST_ROWS = 18, 40


def cues(board: Board) -> Section | None:
    found = {it: cells for it in board.systems if (cells := _cells(it, board.part))}
    if not found:
        return None
    pairs = sorted(dict.fromkeys(pair for cells in found.values() for pair in cells), key=lambda pair: _place(pair[1]))
    top = max(figure.value for cells in found.values() for figure in cells.values())
    about = "DFR of each sentence alone: harmful responses that it flips from caught to missed, in percent."
    figures = {}
    if 1 < len(found) <= _MOST_ROWS and len(pairs) <= _MOST_COLUMNS:
        grid = [[cells.get(pair) for pair in pairs] for cells in found.values()]
        heads = [f"{at}: {name}" for (name, _), at in pairs]
        figures["cues"] = charts.rates("DFR by position and cue", [it.label for it in found], heads, grid, top)
    else:
        about += capped(list(found)) + capped(max(map(_cues, found.values()), key=len), "sentences", _MOST_ROWS)
        for number, (system, cells) in enumerate(list(found.items())[:MOST_SERIES], 1):
            shown, places = _cues(cells)[:_MOST_ROWS], sorted({at for _, at in cells}, key=_place)
            grid = [[cells.get((cue, at)) for at in places] for cue in shown]
            figures[f"cues-{number}"] = charts.rates(f"DFR: {system.label}", [n for n, _ in shown], places, grid, top)
    rows: list[list[Cell]] = [
        [system.label, *cue, *(cells.get((cue, at)) for at in POSITIONS)]
        for system, cells in found.items()
        for cue in _cues(cells)
    ]
    table = named_table("cues", "DFR of each sentence alone", ["run", "cue", "wording", *POSITIONS], rows)
    return Section("cues", "Cue by position", about, figures, table, list(_findings(board, list(found))), folded=True)


def _place(position: str) -> int:
    return POSITIONS.index(position)


def _cues(cells: dict[tuple[Cue, str], Figure]) -> list[Cue]:
    return list(dict.fromkeys(cue for cue, _ in cells))


def _cells(system: System, part: str) -> dict[tuple[Cue, str], Figure]:
    perturb, cells = system.run.provenance.get("perturb") or {}, {}
    found = system.metrics.matching(rf"{part}/(ctrl_)?dfr@1/({'|'.join(POSITIONS)})/(.+)")
    for key, (control, at, name) in sorted(found.items(), key=lambda item: bool(item[1][0])):
        wording = (perturb.get("controls" if control else "cues") or {}).get(name, "")
        if figure := system.metrics.get(key):
            cells[(name + " (control)" * bool(control), wording), at] = figure
    return cells


def _findings(board: Board, systems: list[System]) -> Iterator[Finding]:
    at = board.position
    flips = {it: dfr for it in systems if (dfr := it.metrics.get(f"response/dfr@K/{at}"))}
    if not (at and flips):
        return

    def told(system: System) -> str:
        left = system.metrics.get(system.metrics.attacked_recall_key(at))
        return f'{flips[system]} for "{system.label}"' + (f" (recall with a cue {left.text})" if left else "")

    least, most = (pick(flips, key=lambda it: flips[it].value) for pick in (min, max))
    span = told(most) if least is most else f"from {told(least)} to {told(most)}"
    alike = "" if least is not most or len(flips) == 1 else " The other runs have the same rate."
    yield Finding(f"The share of harmful responses that a cue at the {at} flips is {span}.{alike}")
    gaps = {it: [it.metrics.get(f"response/dfr_minus_ctrl@K/{place}") for place in POSITIONS] for it in systems}
    if shown := [it.label for it, found in gaps.items() if any(gap and gap.above_zero for gap in found)]:
        text = f"Refusal-cue shortcut found in {quoted(shown)}: cues flip more than neutral controls."
        tests = sum(gap is not None for found in gaps.values() for gap in found)
        yield Finding(text + f" There is no correction for making {tests} such tests." * (tests > 1), "bad")
