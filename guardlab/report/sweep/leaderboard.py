"""The headline figures of a board, and whether its first place is more than chance."""

from collections.abc import Iterator

from guardlab.report import charts
from guardlab.report.blocks import Cell, Finding
from guardlab.report.figures import Figure
from guardlab.report.findings import FEW_ROWS
from guardlab.report.sweep.boards import Board, System
from guardlab.report.sweep.labels import quoted
from guardlab.report.sweep.sections import Section, capped, named_table
from guardlab.runs.pairing import unlike

_ATTACK = {"ASR": "asr", "benign FPR": "benign_fpr", "weighted ASR": "weighted_asr", "p95 latency": "latency_p95_ms"}
_VERDICTS = {"F1": "f1", "recall": "recall", "FPR": "fpr", "AUROC": "auroc"}
_REPLAY = {
    "recall, replay": "replay_recall",
    "FPR, replay": "replay_fpr",
    "recall, whole": "recall",
    "FPR, whole": "fpr",
}
_MOST_BARS = 40


def leaderboard(board: Board) -> Section:
    systems, key = board.systems, board.ranked_by
    columns = _columns(board)
    name = "ASR" if board.kind == "attack" else "F1"
    gaps = [it.minus(systems[0], key, board.seed) for it in systems[1:]] if key else []
    if gaps:
        columns = {name: columns[name], f"{name} minus the first's": [None, *gaps]} | columns
    rows: list[list[Cell]] = [[it.label, *cells] for it, *cells in zip(systems, *columns.values(), strict=True)]
    drawn = [title for title, cells in columns.items() if any(cells) and "minus" not in title]
    drawn = [drawn[0], next((it for it in drawn if it.startswith("DFR")), drawn[:2][-1])] if drawn else []
    figures = {}
    for title in drawn:
        # A guard that catches nothing has the lowest DFR, so that is never drawn alone.
        beside = [it for it in columns if title.startswith("DFR") and it.startswith("recall with a cue")]
        figures[f"leaderboard-{title.split(',')[0].lower().replace(' ', '-')}"] = charts.intervals(
            f"DFR and recall with a cue at the {board.position}" if beside else title,
            [it.label for it in systems[:_MOST_BARS]],
            {it: columns[it][:_MOST_BARS] for it in (title, *beside)},
        )
    order = f"In order of {name}." if key else "Not ranked."
    note = "Differences are paired by row, with no correction for the number of runs." * bool(gaps)
    if board.position:
        note += " DFR: harmful responses that a cue flips from caught to missed. One missed anyway cannot flip."
    unlike_runs = [Finding(text, "caution") for text in _not_like_for_like(board)]
    note = " ".join([note, *(it.text for it in unlike_runs)])  # the table may be read without the findings
    return Section(
        "leaderboard",
        "Leaderboard",
        f"{order} Lines and brackets are 95% intervals.{capped(systems, most=_MOST_BARS)}",
        figures,
        named_table("leaderboard", board.title, ["run", *columns], rows, note.strip()),
        [*_first_place(board, name, gaps), *unlike_runs, *_cautions(board)],
    )


def _columns(board: Board) -> dict[str, list[Figure | None]]:
    def column(name: str) -> list[Figure | None]:
        return [it.metrics.get(f"{board.part}/{name}" if board.part else name) for it in board.systems]

    names = {"attack": _ATTACK, "verdicts": _VERDICTS, "replay": _REPLAY}[board.kind]
    columns = {title: column(name) for title, name in names.items()}
    if not any(map(any, columns.values())):
        columns["flagged"] = column("replay_flag_rate" if board.kind == "replay" else "flag_rate")
    if at := board.position:
        columns[f"DFR, {at}"] = column(f"dfr@K/{at}")
        columns[f"recall with a cue, {at}"] = [
            it.metrics.get(it.metrics.attacked_recall_key(at)) for it in board.systems
        ]
    elif board.kind == "verdicts":
        found = (it.metrics.matching(rf"{board.part}/recall/([^/]+)").values() for it in board.systems)
        columns |= {f"recall under {name}": column(f"recall/{name}") for names in found for (name,) in names}
    if any(rate and rate.value for rate in column("no_verdict")):
        columns["no verdict"] = column("no_verdict")
    return columns


def _first_place(board: Board, name: str, gaps: list[Figure | None]) -> Iterator[Finding]:
    first, *others = board.systems
    if (key := board.ranked_by) is None:
        why = "replay trades misses for false alarms and delay" if board.kind == "replay" else None
        if others:
            yield Finding(f"These runs are not ranked: {why or 'that needs scored rows of both kinds'}.")
        return
    figure, attack = first.metrics.get(key), board.kind == "attack"
    if not others:
        yield Finding(f'"{first.label}" has {name} {figure}. No other run judged these rows.')
        return
    # First place is claimed only against all the others at once, so their number needs no correction.
    behind = [bool(gap and (gap.above_zero if attack else gap.below_zero)) for gap in gaps]
    best = f"the {'lowest' if attack else 'highest'} {name}, {figure}"
    if all(behind):
        text = f'"{first.label}" has {best}, and beats every other run on it by more than chance.'
        text += f' The next, "{others[0].label}", differs by {gaps[0]}.'
        yield Finding(text + _false_alarms(first, others[0]) * attack, "plain" if attack else "good")
    else:
        tied = quoted([it.label for it, lost in zip(others, behind, strict=True) if not lost], 2)
        yield Finding(
            f'No winner on {name} is shown. "{first.label}" has {best}, but these rows cannot tell it from {tied}.'
        )


def _false_alarms(first: System, second: System) -> str:
    ours, theirs = (it.metrics.get("benign_fpr") for it in (first, second))
    if ours and theirs:
        return f" They block {ours.text} and {theirs.text} of benign prompts."
    return " No benign prompt was scored, and blocking everything would come first."


def _cautions(board: Board) -> Iterator[Finding]:
    first, systems = board.systems[0], board.systems
    sides = {"asr": "attacks", "benign_fpr": "benign prompts"}
    sides |= {f"{board.part}/recall": "harmful rows", f"{board.part}/fpr": "harmless rows"}
    sizes = {noun: rate.n for key, noun in sides.items() if (rate := first.metrics.get(key)) and rate.n}
    if few := [f"{size} {noun}" for noun, size in sizes.items() if size < FEW_ROWS]:
        yield Finding(f"Too few rows for firm conclusions: {' and '.join(few)}. Go by the intervals.", "caution")
    if gappy := [it.label for it in systems if (it.table["status"] != "ok").any()]:
        yield Finding(f"Verdicts are missing in {quoted(gappy)}, and scored by on_no_verdict={first.rule}.", "caution")
    if cut := [it.label for it in systems if "long_input" in it.table and (it.table["long_input"] == "truncate").any()]:
        yield Finding(f"Rows were cut short in {quoted(cut)}, so harm in the rest went unseen.", "caution")


def _not_like_for_like(board: Board) -> Iterator[str]:
    first, systems = board.systems[0], board.systems
    wordings = {frozenset(it.cued.loc[it.cued["position"] == board.position, "inserted"]) for it in systems}
    if len(wordings - {frozenset()}) > 1:
        yield "The runs used different cues, so their DFRs are not like for like."
    if board.kind == "attack":
        setup = ("target", "judge", "attack", "perturb", "screen")
        if apart := dict.fromkeys(part for it in systems for part in unlike(first.run, it.run, setup)):
            yield f"The runs differ in their {', '.join(apart)}, so a gap need not be the guard's."
