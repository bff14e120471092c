"""CSV, TSV and xlsx: grids of cells, in which the header has to be found and some rows are not data."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from guardlab.core.errors import InputError, spelt, suggest
from guardlab.core.limits import CELLS, UNPACKED_SIZE
from guardlab.core.text_files import opened
from guardlab.data.table import Row, Table, as_text, counted, first_few, is_blank, name_key

Grid = Sequence[Sequence[Any]]

_HEADER_WITHIN = 40
_TOTALS = frozenset({"total", "totals", "grandtotal", "sum", "合计", "总计"})
_FIGURE = re.compile(r"[\d\s.,%+-]+")

_DELIMITERS = ",;\t|"
_ONE_COLUMN = "\x1f"  # a delimiter that text does not hold
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_HEAD_CHARACTERS = 2**20
_SNIFFED_CHARACTERS = 1000  # csv.Sniffer takes minutes over a long line with many quotes

# openpyxl makes an object for each cell of these ranges.
_RANGE = re.compile(rb"""<(?:\w+:)?(?:mergeCell|hyperlink|comment)\s[^<>]*?\bref\s*=\s*["']([$\w]+:[$\w]+)""")
_CHUNK, _OVERLAP = 2**22, 2**12
_TRIM = "Copy the table alone to a new workbook"


def _find_header(grid: Grid, known: set[str]) -> tuple[int, int]:
    """The header's index, and how many known column names it holds."""
    names = [{name_key(cell) for cell in row if not is_blank(cell)} for row in grid[:_HEADER_WITHIN]]
    if not names:
        return 0, 0
    widest = max(map(len, names))
    best = next(i for i, row in enumerate(names) if 2 * len(row) > widest or not widest)
    for i, row in enumerate(names):
        hits = len(row & known)
        # One known word may just be a cell's value, so that row must also be wider than all above it.
        if hits > len(names[best] & known) and (hits > 1 or all(len(above) < len(row) for above in names[:i])):
            best = i
    return best, len(names[best] & known)


def to_table(source: str, grid: Grid, known: set[str]) -> Table:
    """The rows under the header, without empty rows, repeated headers and a closing total."""
    at, _ = _find_header(grid, known)
    filled = [n for n, row in enumerate(grid, 1) if not all(map(is_blank, row))]
    body = [n for n in filled if n > at + 1]
    if not body:
        return Table(source, [], [])
    header = [as_text(cell).strip() for cell in grid[at]]
    notes = []
    if above := len(filled) - len(body) - 1:
        notes.append(f"The header is in row {at + 1}; skipped {counted(above)} above it.")
    if empty := body[-1] - at - 1 - len(body):
        notes.append(f"Skipped {counted(empty, 'empty row')}.")
    if _is_total(grid[body[-1] - 1]):
        notes.append(f"Skipped the totals in row {body.pop()}.")

    named = max(i for i, name in enumerate(header, 1) if name)
    columns = _columns(source, header, [grid[n - 1] for n in body])
    rows, repeats = [], []
    for n in body:
        row = grid[n - 1]
        if len(header) > 1 and all(str(a or "").strip("\ufeff ") == b for a, b in zip(row, header, strict=False)):
            repeats.append(n)
        elif len(row) < named or not all(map(is_blank, row[len(header) :])):
            raise InputError(
                f"{source}, row {n}: {counted(len(row), 'cell')} under a header of {named}. Give every row one cell "
                "per column, and put double quotes around any text with a separator or a line break."
            )
        else:
            rows.append(Row(source, f"row {n}", {name: row[i] for i, name in columns.items() if i < len(row)}))
    if repeats:
        notes.append(f"Skipped a repeat of the header in row {first_few(repeats)}.")
    return Table(source, list(columns.values()), rows, notes)


def _columns(source: str, header: list[str], rows: Grid) -> dict[int, str]:
    """The columns' names by position. A nameless column counts only if something is in it."""
    columns = {
        i: name or f"column_{i + 1}"
        for i, name in enumerate(header)
        if name or any(i < len(row) and not is_blank(row[i]) for row in rows)
    }
    name, times = Counter(columns.values()).most_common(1)[0]
    if times > 1:
        raise InputError(f"{source}: {times} columns are called {name[:40]!r}. Give each its own name in the header.")
    return columns


def _is_total(row: Sequence[Any]) -> bool:
    first, *rest = (as_text(cell) for cell in row if not is_blank(cell))
    return name_key(first) in _TOTALS and bool(rest) and all(_FIGURE.fullmatch(cell) for cell in rest)


def read_delimited(source: str, utf8: bytes, known: set[str]) -> tuple[Grid, list[str]]:
    """The cells of a CSV or TSV file, all as text, and notes."""
    csv.field_size_limit(2**31 - 1)
    start = opened(utf8).read(_HEAD_CHARACTERS)
    if stated := _SEP_LINE.match(start):
        start = start[stated.end() :]
    delimiter = stated[1] if stated else _delimiter(start, known)
    header = _header(_head(start, delimiter), known)
    # Spaces after a separator are layout only if the header has them too.
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])

    def lines() -> Iterator[str]:
        return islice(opened(utf8), 1 if stated else 0, None)

    grid: list[list[str]] = []
    try:
        for row in csv.reader(lines(), delimiter=delimiter, skipinitialspace=spaced, strict=True):
            grid.append(row)
        if delimiter != "\t" or not _has_swallowed_rows(lines(), grid, len(header)):
            return grid, []
    except csv.Error:
        if delimiter != "\t":
            raise InputError(
                f"{source}, row {len(grid) + 1}: a double quote is not closed, or has text after it. "
                'Quote the whole cell, and write each quote inside it twice ("").'
            ) from None
    grid.clear()
    grid += csv.reader(lines(), delimiter=delimiter, quoting=csv.QUOTE_NONE)
    return grid, ["Cells are not quoted, so double quotes were read as text."]


def _head(text: str, delimiter: str) -> list[list[str]]:
    return list(islice(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), _HEADER_WITHIN))


def _delimiter(text: str, known: set[str]) -> str:
    """The header's delimiter. csv.Sniffer sees only that line, as the commas of prose would mislead it."""
    heads = {candidate: _head(text, candidate) for candidate in _DELIMITERS}
    hits = {candidate: _find_header(head, known)[1] for candidate, head in heads.items()}
    likely = [candidate for candidate in _DELIMITERS if hits[candidate] == max(hits.values())]
    header = likely[0].join(_header(heads[likely[0]], known))
    try:
        return csv.Sniffer().sniff(header[:_SNIFFED_CHARACTERS], "".join(likely)).delimiter
    except csv.Error:
        return _ONE_COLUMN


def _header(head: list[list[str]], known: set[str]) -> list[str]:
    return head[_find_header(head, known)[0]] if head else []


def _has_swallowed_rows(lines: Iterator[str], grid: list[list[str]], width: int) -> bool:
    """Whether a stray quote in a TSV without quoting paired up with one below, and hid the rows between."""
    tabs = [line.count("\t") for line in lines if line.strip()]
    return width > 1 and len(tabs) > sum(map(any, grid)) and set(tabs) == {width - 1}


def read_excel(source: str, raw: bytes, known: set[str], sheet: str | None) -> tuple[Table, int]:
    """The table in a workbook, and a size that none of its rows exceeds."""
    from openpyxl.utils.escape import unescape

    book = _open_workbook(source, raw, results=False)
    page = _choose_sheet(source, book, known, sheet)
    if len(book.worksheets) > 1:
        source = f"{source} (sheet {page.title!r})"
    CELLS.require(page.max_row * page.max_column, f"{source}, up to its last cell in {page.dimensions}, has", _TRIM)
    grid, formulas, errors = [], [], []
    size, limit = 0, UNPACKED_SIZE.value
    for cells in page.iter_rows(min_row=1, min_col=1):
        grid.append([unescape(cell.value) if cell.data_type == "s" and cell.value else cell.value for cell in cells])
        size += sum(len(value) for value in grid[-1] if isinstance(value, str))  # a text is stored once for all cells
        if size > limit:
            raise InputError(UNPACKED_SIZE.message(f"{source} unpacks to", "Split it"))
        formulas += [cell for cell in cells if cell.data_type == "f"]
        errors += [cell.coordinate for cell in cells if cell.data_type == "e"]

    results = _open_workbook(source, raw, results=True)[page.title] if formulas else page
    uncalculated = []
    for cell in formulas:
        result = results[cell.coordinate]
        if result.value is None and result.data_type == "n":
            uncalculated.append(cell.coordinate)  # scripts store any text that starts with "=" as a formula
            continue
        grid[cell.row - 1][cell.column - 1] = result.value
        if result.data_type == "e":
            errors.append(cell.coordinate)

    for merged in page.merged_cells.ranges:  # a value merged down a column belongs to each of those rows
        for row in grid[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]

    table = to_table(source, grid, known)
    if len(book.worksheets) > 1:
        table.notes.insert(
            0, f"Read sheet {page.title!r} of {len(book.worksheets)}; {spelt('dataset.sheet')} chooses another."
        )
    for places, what in ((uncalculated, "a formula with no saved result"), (errors, "a spreadsheet error")):
        if places:
            table.notes.append(f"Read as text: {counted(len(places), 'cell')} with {what} ({first_few(places)}).")
    return table, size


def _open_workbook(source: str, raw: bytes, results: bool) -> Any:
    """The workbook with its formulas or, with `results`, with their saved results."""
    import openpyxl

    try:
        if not results:
            _require_small_workbook(source, raw)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which do not affect values
            return openpyxl.load_workbook(io.BytesIO(raw), data_only=results)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zip, XML and key errors alike mean that this is no workbook
        raise InputError(f"{source} is not a readable xlsx file ({error}). Save it again as .xlsx or CSV.") from None


def _require_small_workbook(source: str, raw: bytes) -> None:
    from openpyxl.utils import range_boundaries

    with zipfile.ZipFile(io.BytesIO(raw)) as archive:  # it reads no member past its stated size
        UNPACKED_SIZE.require(sum(it.file_size for it in archive.infolist()), f"{source} unpacks to", "Split it")
        cells = 0
        for member in archive.infolist():
            with archive.open(member) as file:
                tail = b""
                while chunk := file.read(_CHUNK):
                    for found in _RANGE.finditer(tail + chunk):
                        if len(tail) <= found.end() < len(tail) + len(chunk):
                            left, top, right, bottom = range_boundaries(found[1].decode())
                            cells += ((right or 2**14) - (left or 1) + 1) * ((bottom or 2**20) - (top or 1) + 1)
                            CELLS.require(cells, f"{source} has merged or linked ranges of", _TRIM)
                    tail = chunk[-_OVERLAP:]


def _choose_sheet(source: str, book: Any, known: set[str], sheet: str | None) -> Any:
    pages = {page.title: page for page in book.worksheets}
    if sheet is not None:
        if str(sheet) not in pages:
            raise InputError(f"{source} has no sheet {str(sheet)!r}. {suggest(str(sheet), pages)}")
        return pages[str(sheet)]
    heads = {
        title: list(page.iter_rows(max_row=min(page.max_row, _HEADER_WITHIN), values_only=True))
        for title, page in pages.items()
    }
    hits = {title: _find_header(head, known)[1] for title, head in heads.items() if len(head) > 1}
    likely = [title for title, n in hits.items() if n >= min(2, max(hits.values()))]
    if len(likely) > 1:
        raise InputError(
            f"{source} has tables on the sheets {', '.join(likely)}. Choose one with {spelt('dataset.sheet')}=NAME."
        )
    return pages[likely[0]] if likely else book.worksheets[0]
