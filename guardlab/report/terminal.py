"""The summary that ends a run: what was found, in words, and then the figures."""

from pathlib import Path

from rich.console import Console
from rich.text import Text

from guardlab.core.narration import narrating
from guardlab.report.figures import Figure, Results, as_text
from guardlab.report.layout import lay_out, wrap
from guardlab.report.summary import summarise

_WIDTHS = (40, 110)  # long lines are hard to read, however wide the window

# The marks repeat the colours, for logs and for readers who cannot tell red from green.
_TONES = {"bad": ("!", "red"), "caution": ("?", "yellow"), "good": ("+", "green"), "plain": ("-", "")}


def print_summary(results: Results, folder: Path, console: Console | None = None) -> None:
    if not narrating():
        return
    out = console or Console()
    width = min(max(out.width, _WIDTHS[0]), _WIDTHS[1])

    def write(value: object) -> str:
        # A redirected stream may be ASCII or a Windows code page.
        return as_text(value).encode(out.encoding, "backslashreplace").decode(out.encoding)

    def line(text: str = "", style: str = "") -> None:
        out.print(Text(text, style), soft_wrap=True)

    def paragraph(text: str, style: str = "", mark: str = "") -> None:
        indent = f"{mark} " if mark else ""
        for index, piece in enumerate(wrap(write(text), width - len(indent))):
            line((" " * len(indent) if index else indent) + piece, style)

    summary = summarise(results)
    line()
    paragraph(summary.title, "bold")
    if summary.scope:
        paragraph(summary.scope, "dim")
    line()
    for finding in summary.findings:
        mark, style = _TONES[finding.tone]
        paragraph(finding.text, style, mark)
    for note in summary.notes:
        paragraph(f"Note: {note}", mark="-")

    for table in summary.tables:
        line()
        paragraph(table.title, "bold")
        header, body = lay_out(table, width, write)
        for text in header:
            line(text, "dim")
        for text in body:
            line(text)
        if table.note:
            paragraph(table.note, "dim")

    line()
    if any(isinstance(cell, Figure) for table in summary.tables for row in table.rows for cell in row):
        paragraph("Brackets hold 95% intervals; pts are percentage points.", "dim")
    # Unwrapped, so that the path can be copied or clicked.
    line(f"Report: {write(Path(folder) / 'report.html')}")
