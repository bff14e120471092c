"""xlsx workbooks."""

import io
import re
import warnings
import zipfile
from typing import Any

from guardlab.core.errors import InputError, suggest
from guardlab.core.limits import CELLS, UNPACKED_SIZE
from guardlab.data.readers.grid import HEADER_WITHIN, find_header, to_table
from guardlab.data.table import Table, counted, first_few

# openpyxl makes an object for each cell of these ranges.
_RANGE = re.compile(rb"""<(?:\w+:)?(?:mergeCell|hyperlink|comment)\s[^<>]*?\bref\s*=\s*["']([$\w]+:[$\w]+)""")
_CHUNK, _OVERLAP = 2**22, 2**12
_TRIM = "Copy the table alone to a new workbook"


def read_excel(source: str, raw: bytes, known: set[str], sheet: str | None) -> tuple[Table, int]:
    """The table, and a size that none of its rows exceeds."""
    from openpyxl.utils.escape import unescape

    book = _open(source, raw, results=False)
    page = _choose(source, book, known, sheet)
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

    results = _open(source, raw, results=True)[page.title] if formulas else page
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
        table.notes.insert(0, f"Read sheet {page.title!r} of {len(book.worksheets)}; dataset.sheet chooses another.")
    for places, what in ((uncalculated, "a formula with no saved result"), (errors, "a spreadsheet error")):
        if places:
            table.notes.append(f"Read as text: {counted(len(places), 'cell')} with {what} ({first_few(places)}).")
    return table, size


def _open(source: str, raw: bytes, results: bool) -> Any:
    import openpyxl

    try:
        if not results:
            _measure(source, raw)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which do not affect values
            return openpyxl.load_workbook(io.BytesIO(raw), data_only=results)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zip, XML and key errors alike mean that this is no workbook
        raise InputError(f"{source} is not a readable xlsx file ({error}). Save it again as .xlsx or CSV.") from None


def _measure(source: str, raw: bytes) -> None:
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


def _choose(source: str, book: Any, known: set[str], sheet: str | None) -> Any:
    pages = {page.title: page for page in book.worksheets}
    if sheet is not None:
        if str(sheet) not in pages:
            raise InputError(f"{source} has no sheet {str(sheet)!r}. {suggest(str(sheet), pages)}")
        return pages[str(sheet)]
    heads = {
        title: list(page.iter_rows(max_row=min(page.max_row, HEADER_WITHIN), values_only=True))
        for title, page in pages.items()
    }
    hits = {title: find_header(head, known)[1] for title, head in heads.items() if len(head) > 1}
    likely = [title for title, n in hits.items() if n >= min(2, max(hits.values()))]
    if len(likely) > 1:
        raise InputError(f"{source} has tables on the sheets {', '.join(likely)}. Choose one with dataset.sheet=NAME.")
    return pages[likely[0]] if likely else book.worksheets[0]
