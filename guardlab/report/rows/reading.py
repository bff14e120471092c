"""Reads a prediction table for rows.html: a few narrow columns of every line, and the text of only some."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from guardlab.core.records import CONVERSATION
from guardlab.runs.table import HISTORY_DIGEST, TEXT_DIGEST, without_lookups

Hashes = NDArray[np.uint64]
Places = NDArray[np.signedinteger]

_WORDS = (
    *("system", "example", "group", "part", "kind", "perturbation", "cue", "position", "inserted", "status"),
    *("long_input", "evidence_status", TEXT_DIGEST, CONVERSATION),
)
_NUMBERS = ("gold", "harmful", "score", "offset", "turn", "turns", "gold_conversation", "alarm", "seen", "tokens")
_NULLABLE = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype()}
_LINES_AT_ONCE = 2**13
_HASHED_AT_ONCE = 2**16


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
        wanted, start = np.unique(places), 0
        cells: dict[str, list[Any]] = {name: [] if name in self.columns else [None] * len(wanted) for name in columns}
        texts: dict[str, str] = {}  # a chat is stored once for each part
        for batch in self._batches(self._among(columns)):
            low, high = np.searchsorted(wanted, [start, start + len(batch)])
            for name, found in batch.take(wanted[low:high] - start).to_pydict().items():
                cells[name] += [texts.setdefault(it, it) if isinstance(it, str) else it for it in found]
            if (start := start + len(batch)) > wanted.max(initial=-1):
                break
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
        cells, each = _hashes(column) if isinstance(column, pd.Series) else (column, None)
        for start in range(0, len(total), _HASHED_AT_ONCE):  # in one go, the steps would take five times the room
            own = slice(start, start + _HASHED_AT_ONCE)
            mixed = total[own] ^ (
                cells[own].astype(np.uint64) if each is None else each.take(cells[own].astype(np.intp))
            )
            total[own] = pd.util.hash_array(mixed + np.uint64(1))
    return total


def _hashes(column: pd.Series) -> tuple[NDArray[np.integer], Hashes]:
    """The column as codes, and each code's hash. That of a missing value is 0."""
    is_coded = column.dtype == "category" and len(column.cat.categories) <= len(column)
    codes, values = (column.cat.codes.to_numpy(), column.cat.categories) if is_coded else pd.factorize(column)
    each = np.zeros(len(values) + 1, np.uint64)
    for start in range(0, len(values), _HASHED_AT_ONCE):
        texts = np.array([*map(str, values[start : start + _HASHED_AT_ONCE].tolist())], dtype=object)
        each[start : start + len(texts)] = pd.util.hash_array(texts, categorize=False)
    return codes, each


def counted_within(groups: Hashes) -> Places:
    """How many earlier lines are in each line's group."""
    codes = pd.factorize(groups)[0]
    sizes = np.bincount(codes)
    codes = codes.astype(np.min_scalar_type(len(sizes)))
    order = np.argsort(codes, kind="stable")
    counts = np.arange(len(codes), dtype=np.int32)
    counts[order] = counts - np.repeat((np.cumsum(sizes) - sizes).astype(np.int32), sizes)
    return counts


def firsts(groups: NDArray[np.integer], among: NDArray[np.bool_]) -> Places:
    """For each line, the first line of its group that `among` marks, or else the line itself."""
    codes, values = pd.factorize(groups)
    first, marked = np.full(len(values), -1, np.int32), np.flatnonzero(among)[::-1]
    first[codes[marked]] = marked
    first = first[codes]
    alone = np.flatnonzero(first < 0)
    first[alone] = alone
    return first


def _frame(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, types_mapper=_NULLABLE.get, use_threads=False)
    return without_lookups(frame)
