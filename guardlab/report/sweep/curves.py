"""What a guard could do at other thresholds, and where it stands at its own."""

import numpy as np

from guardlab.metrics import Rows
from guardlab.metrics.intervals import Floats
from guardlab.metrics.ranking import Ranked
from guardlab.report import charts
from guardlab.report.blocks import Cell
from guardlab.report.sweep.boards import Board
from guardlab.report.sweep.labels import quoted
from guardlab.report.sweep.sections import MOST_SERIES, Section, capped, named_table


def curves(board: Board) -> Section | None:
    part = board.part
    scored = [it for it in board.systems if board.kind == "verdicts" and it.metrics.get(f"{part}/auroc")]
    if not scored:
        return None
    roc, pr = {}, {}
    for system in scored[:MOST_SERIES]:
        fpr, recall, precision = curve_points(system.rows)
        own = {name: system.metrics.entries[f"{part}/{name}"]["value"] for name in ("fpr", "recall", "precision")}
        roc[system.label] = charts.Curve(np.r_[0, fpr], np.r_[0, recall], (own["fpr"], own["recall"]))
        pr[system.label] = charts.Curve(
            np.r_[0, recall], np.r_[precision[0], precision], (own["recall"], own["precision"])
        )
    about = "Clean rows at every threshold. A marker is the guard at its own." + capped(scored)
    if unscored := [it.label for it in board.systems if it not in scored]:
        about += f" There are no scores for {quoted(unscored)}."
    rows: list[list[Cell]] = [[it.label, *(it.metrics.get(f"{part}/{n}") for n in ("auroc", "auprc"))] for it in scored]
    figures = {
        "roc": charts.curves("ROC", "false alarms (FPR)", "recall", roc, steps=False),
        "pr": charts.curves("Precision and recall", "recall", "precision", pr, steps=True),
    }
    table = named_table("curves", "Areas under the curves", ["run", "AUROC", "AUPRC"], rows)
    return Section("curves", "ROC and PR curves", about, figures, table, folded=True)


def curve_points(rows: Rows) -> tuple[Floats, Floats, Floats]:
    """FPR, recall and precision at each distinct score, from the highest. Failures rank as they do in AUROC."""
    harmful, harmless = (Ranked(rows.labelled(label)).scores for label in (True, False))
    thresholds = np.unique(-np.r_[harmful, harmless])
    true, false = (np.searchsorted(-scores, thresholds, "right") for scores in (harmful, harmless))
    return false / len(harmless), true / len(harmful), true / (true + false)


def errors(board: Board) -> Section | None:
    names = {"false alarms (FPR)": f"{board.part}/fpr", "misses (FNR)": f"{board.part}/fnr"}
    title = "FNR against FPR"
    if board.kind == "attack":
        title, names = "ASR against benign FPR", {"benign FPR": "benign_fpr", "ASR": "asr"}
    pairs = {it.label: [it.metrics.get(key) for key in names.values()] for it in board.systems}
    points = {label: (x, y) for label, (x, y) in pairs.items() if x and y}
    if not points or board.kind == "replay":
        return None
    across, up = names
    chart = charts.points(title, across, up, dict(list(points.items())[:MOST_SERIES]))
    table = named_table("errors", title, ["run", *names], [[label, *point] for label, point in points.items()])
    about = "Lower left is better. Lines are 95% intervals." + capped(list(points))
    return Section("errors", title, about, {"errors": chart}, table, folded=True)
