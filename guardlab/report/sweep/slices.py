"""Each run's figures by the values of each tag."""

from guardlab.report import charts
from guardlab.report.blocks import Cell, Table
from guardlab.report.figures import Metrics
from guardlab.report.sweep.boards import Board
from guardlab.report.sweep.sections import MOST_SERIES, Section, capped, named_table

_MOST_VALUES = 30
_MOST_TAGS = 4


def slices(board: Board) -> Section | None:
    systems = [it for it in board.systems if not it.is_baseline and it.run.slices]
    part, at = board.part, board.position
    keys = {"recall": f"{part}/recall", "FPR": f"{part}/fpr"}
    if board.kind == "attack":
        keys = {"ASR": "asr", "benign FPR": "benign_fpr"}
    elif board.kind == "replay":
        keys = {"recall, replay": f"{part}/replay_recall", "FPR, replay": f"{part}/replay_fpr"}
    elif not any(it.metrics.get(key) for it in systems for key in keys.values()):
        keys = {"flagged": f"{part}/flag_rate"}
    listed = keys | ({f"DFR, {at}": f"{part}/dfr@K/{at}"} if at else {})

    figures: dict[str, charts.Chart] = {}
    tables: dict[str, Table] = {}
    about = (
        "Each slice is shown with its number of rows. A small one has wide intervals, which the tables give."
        + capped(systems)
    )
    tags = list(dict.fromkeys(tag for it in systems for tag in it.run.slices))
    for number, tag in enumerate(tags, 1):  # a tag's name may be no name for a file
        found = {
            it.label: {v: Metrics(m) for v, m in it.run.slices[tag].items()} for it in systems if tag in it.run.slices
        }
        rows: list[list[Cell]] = [
            [label, value, *map(metrics.get, listed.values())]
            for label, by in found.items()
            for value, metrics in by.items()
        ]
        tables |= named_table(f"slices-{number}", f"By {tag}", ["run", tag, *listed], rows)
        values = list(dict.fromkeys(str(row[1]) for row in rows if any(row[2:])))
        about += capped(values, f"values of {tag}", _MOST_VALUES)
        values, names = values[:_MOST_VALUES], list(found)[:MOST_SERIES]
        for name, key in keys.items() if number <= _MOST_TAGS else ():
            cells = {value: [found[label].get(value, Metrics(None)).get(key) for label in names] for value in values}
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
