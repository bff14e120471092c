"""JSON, JSON Lines and Parquet: formats in which each value comes with the name of its column."""

import io
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from shlex import quote
from typing import Any

from guardlab.core.errors import InputError, spelt
from guardlab.core.limits import CELLS, NESTING, TOO_DEEP, UNPACKED_SIZE, too_deep
from guardlab.core.text_files import opened
from guardlab.data.messages import is_chat
from guardlab.data.table import Row, Table, as_text, counted

_NEXT_VALUE = re.compile(r"[^\s\ufeff]")
_CHAT_ID = re.compile(r"(conv(ersation)?|chat|dialog(ue)?|thread|session|ticket)_?id", re.IGNORECASE)
_PAGES = ("data", "items", "results", "rows", "records")
_REQUEST_KEYS = {"messages", "contents", "input", "conversation", "conversations"}
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")

# From a file's one JSON object, or the list of its records, to its rows. None leaves them to be found as usual.
RowsOf = Callable[[Any], list[Any] | None]

_EXPORT_LESS = "Export fewer rows or columns"
_BLOCK_CHARACTERS = 2**20
_VALUE_BYTES = 8  # the least that a value takes, once it is in a row
_MEASURED_BYTES = 2**28  # the most to unpack at a time, to learn a size


def read_json(source: str, utf8: bytes, grouped: bool = False, rows_of: RowsOf | None = None) -> Table:
    values = _values_in_blocks(source, utf8)
    notes: list[str] = []
    if len(values) == 1:
        document, records = values[0][1], None
        if rows_of and isinstance(document, dict):
            records, rows_of = rows_of(document), None
        records = records or (grouped and _grouped_records(document)) or _records(source, document, notes)
        if records is not None:
            values = [(f"record {n}", record) for n, record in enumerate(records, 1)]
    rows = [_row(source, place, value) for place, value in values]
    if _ESCAPED_SURROGATE.search(utf8):
        notes += _mend_surrogates(rows)
    return picked(Table(source, _names(rows), rows, notes), rows_of)


def picked(table: Table, rows_of: RowsOf | None) -> Table:
    """The table of the rows that `rows_of` finds in this one's. A row that it only passes on keeps its place."""
    records = rows_of([row.cells for row in table.rows]) if rows_of and table.rows else None
    if records is None:
        return table
    own: dict[int, Row | None] = {id(row.cells): row for row in table.rows}
    rows = [own.pop(id(it), None) or _row(table.source, f"record {n}", it) for n, it in enumerate(records, 1)]
    return replace(table, columns=_names(rows), rows=rows)


def _row(source: str, place: str, value: Any) -> Row:
    # A bare list of turns is a conversation.
    is_bare = isinstance(value, list) and _holds_messages(value)
    if not is_bare and not isinstance(value, dict):
        raise InputError(f'{source}, {place}: expected an object, such as {{"prompt": "..."}}.')
    return Row(source, place, {"messages": value} if is_bare else value)


def _holds_messages(values: list[Any]) -> bool:
    return is_chat(values) or any(isinstance(it, dict) and it.keys() & {"role", "from"} for it in values)


def _is_one_chat(key: str, messages: list[Any]) -> bool:
    """Whether a list holds one chat, and is no page of a table of messages, which may come in any order."""
    cells = (pair for it in messages if isinstance(it, dict) for pair in it.items())
    ids = {(name, as_text(cell)) for name, cell in cells if _CHAT_ID.fullmatch(name)}
    return _holds_messages(messages) and len(ids) == len({name for name, _ in ids}) and not (ids and key in _PAGES)


def _names(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row.cells))


def _values_in_blocks(source: str, utf8: bytes) -> list[tuple[str, Any]]:
    """`_json_values` of a file. JSON Lines are read a block at a time, so that their text is never held whole."""
    file, values, line = opened(utf8), [], 1
    try:
        while block := file.read(_BLOCK_CHARACTERS) + file.readline():
            values += _json_values(source, block, line)
            line += block.count("\n")
        return values
    except InputError:  # a value may go on in the next block
        values.clear()
    return _json_values(source, opened(utf8).read(), 1)


def _json_values(source: str, text: str, line: int) -> list[tuple[str, Any]]:
    """Each top-level value with its line, however the values are spread over lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    values, counted_to, end = [], 0, 0
    while start := _NEXT_VALUE.search(text, end):
        line += text.count("\n", counted_to, start.start())
        counted_to = start.start()
        try:
            value, end = decoder.raw_decode(text, counted_to)
            brackets = text.count("[", counted_to, end) + text.count("{", counted_to, end)
            if brackets > NESTING and too_deep(value):
                raise RecursionError
        except json.JSONDecodeError as error:
            begun = f" in the value that starts on line {line}" if error.lineno != line else ""
            raise InputError(
                f"{source}, line {error.lineno}, column {error.colno}: not valid JSON{begun} ({error.msg}). "
                "Look for a cut-off line, a comment, a code fence, a stray comma or single quotes."
            ) from None
        except RecursionError:
            raise InputError(f"{source}, line {line}: {TOO_DEEP}. Flatten that record.") from None
        except ValueError as error:
            raise InputError(f"{source}, line {line}: {error}. Correct that record.") from None
        values.append((f"line {line}", value))
    return values


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {sys.intern(key): value for key, value in pairs}  # or each line has its own copy of each name
    if len(record) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one object")
    return record


def _records(source: str, document: Any, notes: list[str]) -> list[Any] | None:
    """The rows of a whole-file document, or None if it is a single row."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or not document:
        return None
    values = list(document.values())
    if {"columns", "data"} <= document.keys() <= {"columns", "data", "index"}:  # pandas, orient="split"
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    if all(isinstance(value, dict) for value in values):
        if all(key.isdigit() for value in values for key in value):  # pandas' default: column, then row number
            CELLS.require(len(values) * len(values[0]), f"{source} has", _EXPORT_LESS)
            return [{name: column.get(key) for name, column in document.items()} for key in values[0]]
        return [{"id": key, **value} for key, value in document.items()]
    lists = [key for key, value in document.items() if isinstance(value, list) and value]
    chats = [key for key in lists if _is_one_chat(key, document[key])]
    if not _REQUEST_KEYS.isdisjoint(chats):  # its other lists, such as `tools`, are no rows
        return None
    tables = [key for key in lists if key not in chats and all(isinstance(v, dict) for v in document[key])]
    if len(tables) > 1:
        cure = quote(f"{spelt('dataset.rows')}={tables[0]}")
        raise InputError(f"{source} holds several lists of rows: {', '.join(tables)}. Choose one, as with {cure}.")
    if tables:
        notes.append(f"Read the rows under {tables[0]!r}.")
        return list(document[tables[0]])
    if (
        not chats
        and len(lists) == len(values)
        and len(set(map(len, values))) == 1
        and not isinstance(values[0][0], dict)
    ):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return None


def _grouped_records(document: Any) -> list[Any]:
    """The rows of every list in an object, each with its list's key as `group` and the object's other members."""
    if not isinstance(document, dict):
        return []
    groups = {k: v for k, v in document.items() if isinstance(v, list) and all(isinstance(row, dict) for row in v)}
    shared = {key: value for key, value in document.items() if key not in groups}
    return [{**shared, "group": key, **row} for key, rows in groups.items() for row in rows]


def _mend_surrogates(rows: list[Row]) -> list[str]:
    """Replace the half characters of logs that were cut mid-emoji, which no tokenizer accepts. Returns notes."""
    broken = [row for row in rows if _SURROGATE.search(as_text(row.cells))]
    for row in broken:
        row.cells = json.loads(_SURROGATE.sub("\ufffd", as_text(row.cells)))
    return [f"Half a character (a lone surrogate) became U+FFFD in {counted(len(broken))}."] if broken else []


def read_parquet(source: str, raw: bytes, first: int | None) -> tuple[Table, int]:
    """The table in a Parquet file, and a size that none of its rows exceeds.

    A few kilobytes can stand for any number of rows, so the file is measured before it is read.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(raw))
        groups, rows, size = [], 0, 0
        for number in range(file.num_row_groups):
            if first is not None and rows >= first:
                break
            groups.append(number)
            rows += file.metadata.row_group(number).num_rows
            CELLS.require(rows * len(file.schema_arrow), f"{source} has", _EXPORT_LESS)
            for more in _unpacked_sizes(raw, file.metadata, number):
                size += more
                UNPACKED_SIZE.require(size, f"{source} unpacks to", _EXPORT_LESS)
        batches = file.iter_batches(1024, groups) if groups else ()
        records = islice((record for batch in batches for record in batch.to_pylist()), first)
        table = Table(source, file.schema_arrow.names, [Row(source, f"row {n}", c) for n, c in enumerate(records, 1)])
    except MemoryError:  # Arrow's is an ArrowException too
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{source} is a damaged Parquet file ({error}). Export it again.") from None
    return table, size


def _unpacked_sizes(raw: bytes, metadata: Any, number: int) -> Iterator[int]:
    """Byte counts that add up to a row group's size. The stated ones come first, as the others take reading."""
    import pyarrow.parquet as pq

    columns = [metadata.row_group(number).column(index) for index in range(metadata.num_columns)]
    for index, column in enumerate(columns):
        width = max(_VALUE_BYTES, metadata.schema.column(index).length or 0)
        yield max(column.total_uncompressed_size, width * column.num_values)
    coded = [
        i for i, column in enumerate(columns) if column.has_dictionary_page and column.physical_type == "BYTE_ARRAY"
    ]
    file = pq.ParquetFile(io.BytesIO(raw), metadata=metadata, read_dictionary=coded)
    for index in coded:
        yield sum(map(_repeated_bytes, file.reader.read_row_group(number, [index], use_threads=False).column(0).chunks))
    for index, column in enumerate(columns):
        if "DELTA_BYTE_ARRAY" in column.encodings:  # each text may repeat the whole of the one before
            rows = max(1, _MEASURED_BYTES // max(1, column.total_uncompressed_size))
            yield -column.total_uncompressed_size
            yield from (batch.nbytes for batch in file.reader.iter_batches(rows, [number], [index], use_threads=False))


def _repeated_bytes(array: Any) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(array, pa.DictionaryArray):
        lengths = pc.binary_length(array.dictionary)
        return max(0, (pc.sum(lengths.take(array.indices)).as_py() or 0) - (pc.sum(lengths).as_py() or 0))
    if isinstance(array, pa.StructArray):
        return sum(map(_repeated_bytes, array.flatten()))
    return _repeated_bytes(array.values) if hasattr(array, "values") else 0
