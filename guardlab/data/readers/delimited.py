"""CSV and TSV. Every cell stays text."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from guardlab.core.errors import InputError
from guardlab.data.readers.grid import HEADER_WITHIN, find_header, to_table
from guardlab.data.table import Table

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|.+")
_SNIFFED_CHARACTERS = 2**20


def read_delimited(source: str, text: str, known: set[str]) -> Table:
    csv.field_size_limit(2**31 - 1)
    if stated := _SEP_LINE.match(text):
        text = text[stated.end() :]
    delimiter = stated[1] if stated else max(_DELIMITERS, key=lambda candidate: _fit(text, candidate, known))
    head = _head(text, delimiter)
    header = head[find_header(head, known)[0]] if head else []
    # Spaces after a separator are layout only if the header has them too.
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])

    grid: list[list[str]] = []
    try:
        for row in _rows(text, delimiter=delimiter, skipinitialspace=spaced, strict=True):
            grid.append(row)
        unquoted = delimiter == "\t" and _swallowed_rows(text, grid, len(header))
    except csv.Error:
        unquoted = delimiter == "\t"
        if not unquoted:
            raise InputError(
                f"{source}, row {len(grid) + 1}: a double quote is not closed, or has text after it. "
                'Quote the whole cell, and write each quote inside it twice ("").'
            ) from None
    if not unquoted:
        return to_table(source, grid, known)
    table = to_table(source, list(_rows(text, delimiter=delimiter, quoting=csv.QUOTE_NONE)), known)
    table.notes.append("Cells are not quoted, so double quotes were read as text.")
    return table


def _rows(text: str, **dialect: Any) -> Iterator[list[str]]:
    return csv.reader((line[0] for line in _LINE.finditer(text)), **dialect)  # StringIO takes four bytes a character


def _head(text: str, delimiter: str) -> list[list[str]]:
    with suppress(csv.Error):
        return list(islice(_rows(text[:_SNIFFED_CHARACTERS], delimiter=delimiter), HEADER_WITHIN))
    return []


def _fit(text: str, delimiter: str, known: set[str]) -> tuple[int, bool, float, int]:
    """csv.Sniffer counts characters, which prose misleads; the header is better evidence."""
    head = _head(text, delimiter)
    at, hits = find_header(head, known)
    widths = [len(row) for row in head[at:] if row]
    if not widths:
        return 0, False, 0, 0
    return hits, widths[0] > 1, widths.count(widths[0]) / len(widths), widths[0]


def _swallowed_rows(text: str, grid: list[list[str]], width: int) -> bool:
    """In a TSV without quoting, a stray quote can pair up with one some rows below and hide the rows between."""
    lines = [line for line in re.split(r"\r\n?|\n", text) if line.strip()]
    return width > 1 and len(lines) > sum(map(any, grid)) and all(line.count("\t") == width - 1 for line in lines)
