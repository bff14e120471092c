"""Parquet. A few kilobytes of it can stand for any number of rows, so it is measured before it is read."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

from guardlab.core.errors import InputError
from guardlab.core.limits import CELLS, UNPACKED_SIZE
from guardlab.data.table import Row, Table

_CURE = "Export fewer rows or columns"
_VALUE_BYTES = 8  # the least that a value takes, once it is in a row
_MEASURED_BYTES = 2**28  # the most to unpack at a time, to learn a size


def read_parquet(source: str, raw: bytes, first: int | None) -> tuple[Table, int]:
    """The table, and a size that none of its rows exceeds."""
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
            CELLS.require(rows * len(file.schema_arrow), f"{source} has", _CURE)
            for more in _sizes(raw, file.metadata, number):
                size += more
                UNPACKED_SIZE.require(size, f"{source} unpacks to", _CURE)
        batches = file.iter_batches(1024, groups) if groups else ()
        records = islice((record for batch in batches for record in batch.to_pylist()), first)
        table = Table(source, file.schema_arrow.names, [Row(source, f"row {n}", c) for n, c in enumerate(records, 1)])
    except MemoryError:  # Arrow's is an ArrowException too
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{source} is a damaged Parquet file ({error}). Export it again.") from None
    return table, size


def _sizes(raw: bytes, metadata: Any, number: int) -> Iterator[int]:
    """What a row group states, and only then, as that takes reading, what its texts add by repeating."""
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
        yield sum(map(_repeats, file.reader.read_row_group(number, [index], use_threads=False).column(0).chunks))
    for index, column in enumerate(columns):
        if "DELTA_BYTE_ARRAY" in column.encodings:  # each text may repeat the whole of the one before
            rows = max(1, _MEASURED_BYTES // max(1, column.total_uncompressed_size))
            yield -column.total_uncompressed_size
            yield from (batch.nbytes for batch in file.reader.iter_batches(rows, [number], [index], use_threads=False))


def _repeats(array: Any) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(array, pa.DictionaryArray):
        lengths = pc.binary_length(array.dictionary)
        return max(0, (pc.sum(lengths.take(array.indices)).as_py() or 0) - (pc.sum(lengths).as_py() or 0))
    if isinstance(array, pa.StructArray):
        return sum(map(_repeats, array.flatten()))
    return _repeats(array.values) if hasattr(array, "values") else 0
