"""A report in the terminal. Words wrap and cells grow taller, but a figure is never cut."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from rich import box, table
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from guardlab.report.document import Cell, Report, Table
from guardlab.report.figures import FormattedMetric, as_text

_NARROWEST, _WIDEST = 40, 110  # long lines are hard to read, however wide the window
# The marks repeat the colours, for logs and for readers who cannot tell red from green.
_TONES = {"bad": ("!", "red"), "caution": ("?", "yellow"), "good": ("+", "green"), "plain": ("-", "")}
_UNDERLINED_HEAD = box.Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)
_GAP = 2  # between columns: the padding of each, and a divider
_LONGEST_WORD = 20  # a longer word, such as a path, may be broken
# From the flattest: the lines that a figure takes, and the width below which labels do not wrap.
_LAYOUTS = ((1, 22), (2, 22), (2, 0), (3, 0))
# Rich breaks a line at any space, even a no-break one, so this stands in for such a space until it is printed.
_GLUE = "\ufdd0"
_SPACE_IN_FIGURE = re.compile(r"(?<=\d,) (?=[-+\d.e]+\])|(?<=\d) (?=pts\b)")


def print_report(report: Report, page: Path, console: Console | None = None) -> None:
    """Print the findings, notes and tables, and then the path of the page and the next command."""
    out = _Printer(console or Console())
    out.line()
    out.paragraph(report.title, "bold")
    out.paragraph(report.scope, "dim")
    out.line()
    for finding in report.findings:
        if finding != report.last_words:
            out.bullet(finding.text, *_TONES[finding.tone])
    for note in report.notes:
        out.bullet(f"Note: {note}", *_TONES["plain"])
    for shown in report.tables:
        out.line()
        out.paragraph(shown.title, "bold")
        out.table(shown)
        out.paragraph(shown.note, "dim")
    out.line()
    if any(isinstance(cell, FormattedMetric) for shown in report.tables for row in shown.rows for cell in row):
        out.paragraph("Brackets hold 95% intervals; pts are percentage points.", "dim")
    out.line(f"Report: {page}")
    if report.next_command:
        for line in report.next_command.split("\n", 1):
            out.line(line)
    if report.last_words:
        out.line()
        out.line(report.last_words.text, f"bold {_TONES[report.last_words.tone][1]}")


def as_plain_text(report: Report) -> str:
    """The title, scope, findings and notes, one to a line."""
    said = [*(finding.text for finding in report.findings), *(f"Note: {note}" for note in report.notes)]
    lines = [report.title, report.scope, *(f"- {sentence}" for sentence in said)]
    return "\n".join(as_text(line) for line in lines if line)


class _Printer:
    """Prints values as inert text: they reach Rich only as `Text`, so nothing in them is read as markup."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._width = min(max(console.width, _NARROWEST), _WIDEST)

    def line(self, text: str = "", style: str = "") -> None:
        """Print without wrapping, so that a path or a command can be copied."""
        self._console.print(Text(self._encodable(text), style), soft_wrap=True)

    def paragraph(self, text: str, style: str = "") -> None:
        if text:
            self._print(Text(self._words(text), style))

    def bullet(self, text: str, mark: str, style: str) -> None:
        grid = table.Table.grid(table.Column(width=2), table.Column(overflow="fold"))
        grid.add_row(Text(mark, style), Text(self._words(text), style))
        self._print(grid)

    def table(self, shown: Table) -> None:
        """Print the flattest grid that fits or, if none does, one record for each row."""
        columns = list(zip_longest(shown.columns, *shown.rows))
        for height, label_width in _LAYOUTS:
            texts = [list(self._column(cells, height)) for cells in columns]
            if _width_needed(texts, label_width) <= self._width:
                self._print(_grid(columns, texts))
                return
        for row in shown.rows:
            for index, (name, cell) in enumerate(zip(shown.columns, row, strict=False)):
                value = cell.with_count if isinstance(cell, FormattedMetric) else as_text(cell)
                self._print(Padding.indent(Text(self._words(f"{name}: {value}")), 2 * bool(index)))

    def _column(self, cells: Sequence[Cell], height: int) -> Iterator[str]:
        """The text of each cell. A figure takes up to `height` lines, which cannot wrap."""
        figures = [cell for cell in cells if isinstance(cell, FormattedMetric)]
        value_width = max((len(figure.text) for figure in figures), default=0)
        interval_width = max((len(figure.interval) for figure in figures), default=0)
        for cell in cells:
            if not isinstance(cell, FormattedMetric):
                yield self._words(cell)
                continue
            lines = {
                1: [f"{cell.text:>{value_width}} {cell.interval:<{interval_width}} {cell.count}"],
                2: [f"{cell.text} {cell.count}", cell.interval],
                3: [cell.text, cell.interval, cell.count],
            }[height]
            yield "\n".join(line.rstrip().replace(" ", _GLUE) for line in lines if line)

    def _words(self, value: object) -> str:
        return _SPACE_IN_FIGURE.sub(_GLUE, self._encodable(value))

    def _encodable(self, value: object) -> str:
        encoding = self._console.encoding  # a redirected stream may be ASCII or a Windows code page
        return as_text(value).encode(encoding, "backslashreplace").decode(encoding)

    def _print(self, renderable: RenderableType) -> None:
        options = self._console.options.update_width(self._width)
        for segments in self._console.render_lines(renderable, options, pad=False):
            line = Text.assemble(*((it.text.replace(_GLUE, " "), it.style or "") for it in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)


def _grid(columns: Sequence[Sequence[Cell]], texts: list[list[str]]) -> table.Table:
    grid = table.Table(box=_UNDERLINED_HEAD, show_edge=False, padding=(0, 1, 0, 0), header_style="dim")
    for (_, *cells), (header, *_) in zip(columns, texts, strict=True):
        numbers = all(isinstance(cell, int | float | None) for cell in cells)
        grid.add_column(Text(header), justify="right" if numbers else "left", overflow="fold")
    for row in list(zip(*texts, strict=True))[1:]:
        grid.add_row(*map(Text, row))
    return grid


def _width_needed(columns: list[list[str]], label_width: int) -> int:
    """The least width at which no word is broken.

    Rich's own minimum is too low, as it narrows the widest columns to a common width whatever words they hold.
    """
    words = (word for cells in columns for text in cells for word in text.split())
    common = max([label_width, *map(_unbroken_width, words)])
    unwrapped = [max(cell_len(line) for text in cells for line in text.split("\n")) for cells in columns]
    return sum(min(width, common) for width in unwrapped) + _GAP * len(columns) - 1


def _unbroken_width(word: str) -> int:
    is_figure = _GLUE in word or (len(word) < 2 * _LONGEST_WORD and not any(map(str.isalpha, word)))
    return cell_len(word) if is_figure else min(cell_len(word), _LONGEST_WORD)
