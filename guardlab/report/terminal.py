"""A report in the terminal: one screen of it, or all. Words wrap and cells grow taller, but a figure is never cut."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from math import ceil
from pathlib import Path

from rich import box, table
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from guardlab.report.document import Cell, Finding, Headline, Report, Table
from guardlab.report.figures import FormattedMetric, as_text, counted, listing
from guardlab.report.terms import Glossary

_NARROWEST, _WIDEST = 40, 110  # long lines are hard to read, however wide the window
_TALLEST = 40  # and so is a wall of text, however tall
_FIRST_ROWS = 3  # of the key table, which get room before other findings and notes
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


def print_report(report: Report, page: Path, console: Console | None = None, *, verbose: bool = False) -> None:
    """Print the answer, as much of the rest as the screen has room for, and the next command."""
    console = console or Console()
    shown = _laid_out(report, page, console) if verbose else _fitted(report, page, console)
    for line in shown.lines:
        console.print(line, soft_wrap=True)


def as_plain_text(report: Report) -> str:
    """The title, scope, answer, findings and notes, one to a line."""
    answer = [report.verdict.text if report.verdict else ""]
    answer += [f"  {_figure(it)} {it.label} {it.spread}".rstrip() for it in report.headlines]
    said = [*(finding.text for finding in report.worst_first), *(f"Note: {note}" for note in report.notes)]
    lines = [report.title, report.scope, *answer, *(f"- {sentence}" for sentence in said)]
    return "\n".join(as_text(line) for line in lines if line)


def _fitted(report: Report, page: Path, console: Console) -> "_Printer":
    """The answer, the pressing findings and the next step, however long. Then the rest, for as long as it fits."""
    table, pressing = report.key_table, report.pressing
    others = [it for it in report.worst_first if it not in pressing]
    rows = table.rows if table else []
    step = report.next_step and replace(report.next_step, later=None)
    wanted = [*rows[:_FIRST_ROWS], *(it for it in others if it.tone == "bad"), *report.notes, *rows[_FIRST_ROWS:]]
    wanted += [it for it in others if it.tone != "bad"]

    def with_first(count: int) -> _Printer:
        kept = wanted[:count]
        findings, notes = [it for it in kept if isinstance(it, Finding)], [it for it in kept if isinstance(it, str)]
        shown = rows[: count - len(findings) - len(notes)]
        tables = [replace(table, rows=shown, note="")] if table and shown else []
        left = {"row": len(rows) - len(shown) if shown else 0, "finding": len(others) - len(findings)}
        left |= {"note": len(report.notes) - len(notes), "table": max(len(report.tables) - len(tables), 0)}
        more = listing([counted(count, noun) for noun, count in left.items() if count]).replace(" ", " more ", 1)
        short = replace(report, findings=[*pressing, *findings], notes=notes, tables=tables, next_step=step)
        return _laid_out(short, page, console, f"Add verbose=true for {more}." if more else "")

    room, fitted = min(console.height - 1, _TALLEST), with_first(0)
    for count in range(1, len(wanted) + 1):
        if (longer := with_first(count)).height > room:
            break
        fitted = longer
    return fitted


def _laid_out(report: Report, page: Path, console: Console, left_out: str = "") -> "_Printer":
    out, explain = _Printer(console), Glossary()
    out.line()
    out.heading(report.title, report.scope)
    if report.verdict:
        mark, colour = _TONES[report.verdict.tone]
        out.bullet(report.verdict.text, mark, f"bold {colour}")
    out.headlines(report.headlines)
    if report.worst_first or report.notes:
        out.line()
    for finding in report.worst_first:
        out.bullet(finding.text, *_TONES[finding.tone])
    for note in report.notes:
        out.bullet(f"Note: {note}", *_TONES["plain"])
    said = [report.verdict, report.headlines, report.worst_first]
    for shown in report.tables:
        out.line()
        out.paragraph(shown.title, "bold")
        out.table(shown)
        out.paragraph(f"{shown.note} {explain(said, shown)}".strip(), "dim")
    out.paragraph(f"{explain(said)} {left_out}".strip(), "dim")
    out.line()
    out.line(f"Report: {page}")
    for step in report.steps:
        out.paragraph(step.lead + ":" * bool(step.command))
        if step.command:
            out.line(step.command, "bold")
    return out


def _figure(headline: Headline) -> str:
    now = headline.figure if isinstance(headline.figure, str) else headline.figure.text
    return f"{headline.before.text} -> {now}" if headline.before else now


class _Printer:
    """Collects lines of inert text: values reach Rich only as `Text`, so nothing in them is read as markup."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._width = min(max(console.width, _NARROWEST), _WIDEST)
        self.lines: list[Text] = []

    @property
    def height(self) -> int:
        return sum(max(ceil(line.cell_len / self._console.width), 1) for line in self.lines)

    def line(self, text: str = "", style: str = "") -> None:
        """A line that is not wrapped, so that a path or a command can be copied."""
        self.lines.append(Text(self._encodable(text), style))

    def paragraph(self, text: str, style: str = "") -> None:
        if text:
            self._print(Text(self._words(text), style))

    def heading(self, title: str, scope: str) -> None:
        gap = "  " if cell_len(title + scope) + 2 <= self._width else "\n"
        self._print(
            Text(gap).join(Text(self._words(it), style) for it, style in ((title, "bold"), (scope, "dim")) if it)
        )

    def bullet(self, text: str, mark: str, style: str) -> None:
        grid = table.Table.grid(table.Column(width=2), table.Column(overflow="fold"))
        grid.add_row(Text(mark, style), Text(self._words(text), style))
        self._print(grid)

    def headlines(self, headlines: Sequence[Headline]) -> None:
        grid = table.Table.grid(table.Column(justify="right", overflow="fold"), table.Column(overflow="fold"))
        grid.padding = (0, 1)
        for it in headlines:
            figure = Text(self._encodable(f"  {_figure(it)}").replace(" ", _GLUE), f"bold {_TONES[it.tone][1]}")
            grid.add_row(figure, Text.assemble(self._words(it.label), (self._words(f"  {it.spread}"), "dim")))
        if headlines:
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
            self.lines.append(line)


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
