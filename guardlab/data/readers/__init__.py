"""A file in any supported format, as a table."""

import gzip
import io
import lzma
import re
import zlib
from collections.abc import Collection
from pathlib import Path

from guardlab.core.digests import file_digest
from guardlab.core.errors import InputError, spelt, suggest
from guardlab.core.limits import ROW_SIZE, UNPACKED_SIZE
from guardlab.core.text_files import as_utf8, opened
from guardlab.data.readers.archives import eval_log
from guardlab.data.readers.records import RowsOf, picked, read_json, read_parquet
from guardlab.data.readers.sheets import read_delimited, read_excel, to_table
from guardlab.data.table import Table, name_key

_FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet or xlsx"
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*\{)')
_NEAR_FILES = 20
_CHUNK = 2**20


def read_file(
    path: Path,
    expected: Collection[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    *,
    grouped: bool = False,
    first: int | None = None,
    rows_of: RowsOf | None = None,
) -> Table:
    """The rows of a file, whose content decides the format.

    `expected` column names help to find the header under a title. `grouped` allows a JSON object with several lists of
    rows. `first` keeps only so many rows. `rows_of` says where the rows are.
    """
    try:
        table = _read(path, {name_key(name) for name in expected}, encoding, sheet, grouped, first, rows_of)
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Split it, or give the job more memory.") from None
    if not table.rows:
        raise InputError(f"{path} has no data rows. It needs column names and at least one row.")
    table.provenance = {"source": str(path), "sha256": file_digest(path), "revision": None}
    return table


def _read(
    path: Path,
    known: set[str],
    encoding: str | None,
    sheet: str | None,
    grouped: bool,
    first: int | None,
    rows_of: RowsOf | None,
) -> Table:
    source, raw = str(path), _content(path)
    if raw.startswith(b"PK\x03\x04"):
        raw = eval_log(source, raw) or raw
    size, is_json = len(raw), False
    if raw.startswith(b"PAR1"):
        table, size = read_parquet(source, raw, first)
    elif raw.startswith(b"PK\x03\x04"):
        table, size = read_excel(source, raw, known, sheet)
    elif raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source} is an old or password-protected Excel file. Save it as plain .xlsx or CSV.")
    elif raw.startswith(b"version https://git-lfs"):
        raise InputError(f"{source} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    else:
        raw, guessed = as_utf8(source, raw, encoding, "dataset.encoding")
        if all(map(str.isspace, opened(raw))):
            raise InputError(f"{source} is empty. Export it again as {_FORMATS}.")
        named_json = path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
        if is_json := named_json or bool(_JSON_START.match(opened(raw).read(_CHUNK))):
            table = read_json(source, raw, grouped, rows_of)
        else:
            grid, notes = read_delimited(source, raw, known)
            del raw  # as large as the cells
            table = to_table(source, grid, known)
            table.notes += notes
        if guessed:
            table.notes.insert(0, f"Read as {guessed}; if that is wrong, set {spelt('dataset.encoding')}.")
    table = table if is_json else picked(table, rows_of)
    table.rows = table.rows[:first]
    if size > (limit := ROW_SIZE.value):  # in a smaller file, no row can be too large
        for row in table.rows:
            if _characters(row.cells) > limit:
                raise InputError(ROW_SIZE.message(f"{row.source}, {row.place} has", "Shorten or remove it"))
    return table


def _characters(value: object) -> int:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    size = 0
    for member in members:
        size += len(member) if isinstance(member, (str, bytes)) else 1 + _characters(member)
    return size


def _content(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give one file: {_FORMATS}.")
        return _unpacked(path, path.read_bytes())
    except FileNotFoundError:
        near = sorted(p.name for p in path.parent.glob("[!.]*.*")) if path.parent.is_dir() else []
        cure = suggest(path.name, near) if 0 < len(near) <= _NEAR_FILES else "Check the path."
        raise InputError(f"There is no file {path.absolute()}. {cure}") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be read ({error}). Check its permissions, or copy it again.") from None


def _unpacked(path: Path, raw: bytes) -> bytes:
    """The content of a gzip or xz file, or else `raw`. It is measured first, as its stated size may be false."""
    if not raw.startswith((b"\x1f\x8b", b"\xfd7zXZ")):
        return raw
    with gzip.open(io.BytesIO(raw)) if raw.startswith(b"\x1f\x8b") else lzma.open(io.BytesIO(raw)) as file:
        while file.read(_CHUNK):
            UNPACKED_SIZE.require(file.tell(), f"{path} unpacks to", "Split it")
        size = file.tell()
        file.seek(0)
        return file.read(size)
