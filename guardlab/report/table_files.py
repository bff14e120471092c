"""A table as CSV and as LaTeX. In both, names from the data stay text, and never become a formula or a command."""

import csv
import io
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby

from guardlab.core.serialization import escaped
from guardlab.report.document import Cell, Table
from guardlab.report.figures import FormattedMetric, as_text
from guardlab.report.seeds import SeedMean

_ENDS = ("low", "high", "k", "n")
_OVER_SEEDS = {"sd": "spread", "seeds": "seeds"}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*-`"}  # these would extend a \\, or form a ligature
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "…": r"\dots{}", "±": r"$\pm$"}
)
# pdfLaTeX stops at a character that the document has not set up, and the other engines drop one that the font lacks.
_CHARACTER = (
    r"\providecommand\guardlabchar[2]{{\def\TextSymbolUnavailable##1{[U+#1]}\ifdefined\Umathchar"
    r'\iffontchar\font"#1 #2\else[U+#1]\fi\else\ifcsname u8:\detokenize{#2}\endcsname#2\else[U+#1]\fi\fi}}%'
)
_PAGE_LINES, _CELL_LINES, _CELL_WIDTH, _HEADING_WIDTH = 40, 20, 40, 14


def as_csv(table: Table) -> bytes:
    """The table unrounded, with rates as fractions. A figure adds low, high, k and n, and a mean sd and seeds."""
    header: list[object] = []
    rows: list[list[object]] = [[] for _ in table.rows]
    for name, *cells in zip(table.columns, *table.rows, strict=True):
        ends = {end: end for end in _ENDS if any(isinstance(cell, FormattedMetric) for cell in cells)}
        ends |= _OVER_SEEDS if any(isinstance(cell, SeedMean) for cell in cells) else {}
        header += [name, *(f"{name}:{end}" for end in ends)]
        for row, cell in zip(rows, cells, strict=True):
            is_figure = isinstance(cell, FormattedMetric)
            row.append(cell.value if isinstance(cell, FormattedMetric) else cell)
            row += [getattr(cell, end, 1 if is_figure and end == "seeds" else None) for end in ends.values()]
    out = io.StringIO()
    csv.writer(out).writerows([escaped(it) if isinstance(it, str) else it for it in row] for row in (header, *rows))
    return out.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles anything but ASCII


def as_latex(table: Table) -> bytes:
    """The table for \\input: one tabular or, as a tabular cannot break, one for each page of a long table."""
    seeds = {cell.seeds for row in table.rows for cell in row if isinstance(cell, SeedMean)}
    sides = ("l" if any(isinstance(row[at], str) for row in table.rows) else "r" for at in range(len(table.columns)))
    top = [rf"\begin{{tabular}}{{{''.join(sides)}}}", r"\toprule", *_head(table.columns), r"\midrule"]
    pages = (
        [*top, *(_row([_cell(it, len(seeds) > 1) for it in row]) for row in rows), r"\bottomrule", r"\end{tabular}%"]
        for rows in _pages(table.rows)
    )
    body = "\n\\par\\medskip\n".join("\n".join(page) for page in pages)
    reading = r"Needs \usepackage{booktabs}. Brackets hold 95% intervals."
    if seeds:
        count = f"{min(seeds)} seeds" if len(seeds) == 1 else "n seeds"
        reading += rf" $\pm$ is the sample standard deviation over {count}."
    lines = [f"% {_text(table.title)}", f"% {reading}", *[f"% {_text(table.note)}"] * bool(table.note)]
    return "\n".join([*lines, *[_CHARACTER] * (not body.isascii()), body, ""]).encode()


def _pages(rows: Sequence[Sequence[Cell]]) -> list[list[Sequence[Cell]]]:
    pages: list[list[Sequence[Cell]]] = [[]]
    used = 0
    for row in rows:
        height = max((len(_wrapped(it, _CELL_WIDTH)) for it in row if isinstance(it, str)), default=1)
        if pages[-1] and used + height > _PAGE_LINES:
            pages.append([])
            used = 0
        pages[-1].append(row)
        used += height
    return pages


def _head(columns: Sequence[str]) -> Iterator[str]:
    """The headings. Neighbours such as "head: DFR" and "head: control" share a heading above their own."""
    spans = [(name, len(list(same))) for name, same in groupby(it.rpartition(": ")[0] for it in columns)]
    if any(name and width > 1 for name, width in spans):
        cells, rules, start = [], [], 1
        for name, width in spans:
            cells.append(rf"\multicolumn{{{width}}}{{c}}{{{_text(name)}}}")
            rules += [rf"\cmidrule(lr){{{start}-{start + width - 1}}}"] * bool(name)
            start += width
        yield from (_row(cells), "".join(rules))
        columns = [it.rpartition(": ")[2] for it in columns]
    yield _row([_stacked(it, _HEADING_WIDTH, "b") for it in columns])


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: Cell, name_seeds: bool) -> str:
    if not isinstance(cell, FormattedMetric):
        return _stacked(cell, _CELL_WIDTH, "t") if isinstance(cell, str) else as_text(cell).replace("-", "$-$")
    value, interval = (it.replace("%", r"\%").replace("-", "$-$") for it in (cell.text, cell.interval))
    if "±" in value:
        value, interval = value.replace("±", r"$\pm$"), ""
    small = f"{interval} (n={cell.seeds})".strip() if name_seeds and isinstance(cell, SeedMean) else interval
    return rf"{value} {{\scriptsize {small}}}" if small else value


def _stacked(text: str, width: int, anchor: str) -> str:
    lines = list(map(_text, _wrapped(text, width)))
    inner = r"\\".join(lines)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}l@{{}}}}{inner}\end{{tabular}}" if len(lines) > 1 else inner


def _wrapped(text: str, width: int) -> list[str]:
    lines = textwrap.wrap(as_text(text), width, break_on_hyphens=False)
    return lines if len(lines) <= _CELL_LINES else [*lines[: _CELL_LINES - 1], "…"]  # the CSV has it whole


def _text(text: str) -> str:
    safe = unicodedata.normalize("NFC", as_text(text)).translate(_LATEX)
    return re.sub(r"[^ -~]", lambda it: rf"\guardlabchar{{{ord(it[0]):04X}}}{{{it[0]}}}", safe)
