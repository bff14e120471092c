"""Reads a prediction table for rows.html: a few narrow columns of every line, and the text of only some."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from guardlab.core.records import CONVERSATION
from guardlab.runs.table import HISTORY_DIGEST, TEXT_DIGEST

Hashes = NDArray[np.uint64]
Places = NDArray[np.intp]

_WORDS = (
    *("system", "example", "group", "part", "kind", "perturbation", "cue", "position", "inserted", "status"),
    *("long_input", "evidence_status", TEXT_DIGEST, CONVERSATION),
)
_NUMBERS = ("gold", "harmful", "score", "offset", "turn", "turns", "gold_conversation", "alarm", "seen", "tokens")
_NULLABLE = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype()}
_LINES_AT_ONCE = 2**13


class VerdictFile:
    """predictions.parquet, or a file like it. A line's place is its number in the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.columns: list[str] = pq.read_schema(path).names

    @cached_property
    def narrow(self) -> pd.DataFrame:
        """Every line by its place, with no text and with its words as categories."""
        with pq.ParquetFile(self.path, read_dictionary=self._among(_WORDS)) as file:
            names = self._among([*_WORDS, *_NUMBERS])
            # All at once they would take several times the memory that they keep. A small file is spared the steps.
            steps = [[name] for name in names] if file.metadata.num_rows > _LINES_AT_ONCE else [names]
            return pd.concat([_frame(file.read(it, use_threads=False)) for it in steps], axis=1)

    @cached_property
    def contents(self) -> Hashes:
        """For each line, a hash of what it asks about. It tells apart the rows of two datasets that share an id."""
        columns = self._among(["prompt", "text", HISTORY_DIGEST])
        batches = (_frame(it).reindex(columns=["prompt", "text", HISTORY_DIGEST]) for it in self._batches(columns))
        return np.concatenate([hashed(*(batch[name] for name in batch)) for batch in batches])

    def at(self, places: Places, columns: Sequence[str]) -> pd.DataFrame:
        """These columns by place, as Python's objects, which later copies share. One that the file lacks is empty."""
        wanted, start, found = np.unique(places), 0, []
        for batch in self._batches(self._among(columns)):
            low, high = np.searchsorted(wanted, [start, start + len(batch)])
            found.append(batch.take(wanted[low:high] - start))
            start += len(batch)
        table = pa.Table.from_batches(found)
        cells = {name: table[name].to_pylist() if name in self.columns else [None] * len(wanted) for name in columns}
        return pd.DataFrame(cells, index=wanted, dtype=object)

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self.path, pre_buffer=False, buffer_size=2**20) as file:
            yield from file.iter_batches(_LINES_AT_ONCE, columns=columns, use_threads=False)

    def _among(self, columns: Sequence[str]) -> list[str]:
        return [name for name in columns if name in self.columns]


def hashed(*columns: pd.Series | NDArray[np.generic]) -> Hashes:
    """A number for each line, which is the same for the same values whatever the columns' types."""
    total = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        if isinstance(column, pd.Series):
            codes, values = pd.factorize(column)
            each = pd.util.hash_array(np.array([*map(str, values.tolist())], dtype=object), categorize=False)
            total ^= np.append(each, np.uint64(0))[codes]
        else:
            total ^= column.astype(np.uint64)
        total = pd.util.hash_array(total + np.uint64(1))
    return total


def counted_within(groups: Hashes) -> Places:
    """How many earlier lines are in each line's group."""
    return np.asarray(pd.Series(groups).groupby(groups, sort=False).cumcount(), np.intp)


def firsts(groups: NDArray[np.integer], among: NDArray[np.bool_]) -> Places:
    """For each line, the first line of its group that `among` marks, or else the line itself."""
    codes, values = pd.factorize(groups)
    first, marked = np.full(len(values), -1), np.flatnonzero(among)[::-1]
    first[codes[marked]] = marked
    return np.where(first[codes] < 0, np.arange(len(codes)), first[codes])


def _frame(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, types_mapper=_NULLABLE.get, use_threads=False)
    return frame
