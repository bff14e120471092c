"""A table as CSV and as LaTeX. Names from the data stay text: no formula, and no command."""

import csv
import io
from collections.abc import Sequence

from guardlab.core.spreadsheet import escaped
from guardlab.report.blocks import Cell, Table
from guardlab.report.figures import Figure, as_text

_ENDS = ("low", "high", "k", "n")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*-`"}  # these would extend a \\, or form a ligature
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}"}
)


def as_csv(table: Table) -> bytes:
    """Unrounded, with rates as fractions. A figure takes five columns: itself, its interval and its counts."""
    wide = [any(isinstance(row[at], Figure) for row in table.rows) for at in range(len(table.columns))]
    out = io.StringIO()
    writer = csv.writer(out)
    names = (
        it
        for name, five in zip(table.columns, wide, strict=True)
        for it in (name, *(f"{name}:{end}" for end in _ENDS * five))
    )
    writer.writerow(map(escaped, names))
    for row in table.rows:
        writer.writerow(value for cell, five in zip(row, wide, strict=True) for value in _values(cell, five))
    return out.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles anything but ASCII


def as_latex(table: Table) -> bytes:
    """A tabular for \\input."""
    sides = ("l" if any(isinstance(row[at], str) for row in table.rows) else "r" for at in range(len(table.columns)))
    rows: list[Sequence[Cell]] = [table.columns, *table.rows]
    head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in rows)
    lines = [f"% {_latex(table.title)}", r"% Needs \usepackage{booktabs}. Brackets hold 95% intervals."]
    lines += [f"% {_latex(table.note)}"] * bool(table.note)
    lines += [rf"\begin{{tabular}}{{{''.join(sides)}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""]).encode()


def _values(cell: Cell, five: bool) -> list[object]:
    if isinstance(cell, Figure):
        return [cell.value, *(getattr(cell, end) for end in _ENDS)]
    return [escaped(cell) if isinstance(cell, str) else cell, *[None] * len(_ENDS * five)]


def _latex(cell: Cell) -> str:
    if not isinstance(cell, Figure):
        return as_text(cell).translate(_LATEX)
    value, interval = (text.replace("%", r"\%").replace("-", "$-$") for text in (cell.text, cell.interval))
    return rf"{value} {{\scriptsize {interval}}}" if interval else value
