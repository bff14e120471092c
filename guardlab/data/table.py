"""Rows as they were stored, each knowing where it came from so that an error can point at it."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, repeat
from typing import Any, TypeVar

from guardlab.core.errors import InputError, suggest
from guardlab.core.labels import label_word, parse_label

T = TypeVar("T")

_CELLS_SAMPLED = 200


def name_key(name: object) -> str:
    """A column name without case, spacing or punctuation: `Is Safe?`, `isSafe` and `is_safe` are one name."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def _is_null(value: object) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else _is_null(value)


def as_text(value: object) -> str:
    """A cell as a string, the same whichever format stored it."""
    if isinstance(value, str):
        return value
    if _is_null(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def whole_number(cell: object) -> int | None:
    """A cell as an integer of at least 0, or None if it is anything else."""
    try:
        number = float(as_text(cell))
    except ValueError:
        return None
    return int(number) if number.is_integer() and number >= 0 else None


def counted(n: int, noun: str = "row") -> str:
    """A number with its noun: "1 row", "1,200 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def first_few(places: Sequence[object]) -> str:
    return ", ".join(map(str, places[:3])) + (", ..." if len(places) > 3 else "")


@dataclass(slots=True)
class Row:
    source: str
    place: str  # "row 7" as a spreadsheet counts, "line 7" or "record 7"
    cells: dict[str, Any]
    split: str | None = None
    subset: str | None = None  # of a published set: the hub configuration, or the file's name without endings
    number: int = 0  # its position in a user's file, from 1
    # Its position in a DataFrame, under None. A chat that was joined from rows also has those of its messages,
    # under their numbers, and of its prompt and response, under those words.
    origins: Mapping[int | str | None, int] | None = None

    def error(self, column: str, problem: str) -> InputError:
        return InputError(f"{self.source}, {self.place}, column {column!r}: {problem}")

    def text(self, column: str) -> str | None:
        """The cell exactly as written, or None if it is blank."""
        value = self.cells.get(column)
        if isinstance(value, list | dict | bytes):
            raise self.error(column, f"expected text, found a {type(value).__name__}. Store the text itself here.")
        return None if is_blank(value) else as_text(value)

    def label(self, column: str, *, true_is_harmful: bool = True) -> bool | None:
        try:
            return parse_label(self.cells.get(column), true_is_harmful=true_is_harmful)
        except ValueError as error:
            raise self.error(column, f"{error}. Correct the cell, or empty it if the label is unknown.") from None

    def choice(self, column: str, meanings: Mapping[str, T]) -> T | None:
        """The meaning of a cell that must be empty or one of a few words."""
        word = label_word(self.cells.get(column))
        if word and word not in meanings:
            raise self.error(column, f"{word[:40]!r} is not a known value. {suggest(word, meanings)}")
        return meanings.get(word)

    def tags(self, columns: Iterable[str]) -> dict[str, str]:
        """The filled cells of these columns, as tidied text."""
        texts = ((column, as_text(self.cells.get(column)).strip()) for column in columns)
        return {column: unicodedata.normalize("NFC", text) for column, text in texts if text}

    def reserved(self, columns: Mapping[str, str]) -> dict[str, str]:
        """The cells that the guard reads, by the names that it asked for. Empty ones are kept."""
        return {name: as_text(self.cells.get(column)).strip() for name, column in columns.items()}


@dataclass(slots=True)
class Table:
    source: str
    columns: list[str]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)

    def find(self, name: str, asked_by: str) -> str:
        """The column that the user means, whatever its case and spacing."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if name_key(column) == name_key(name)]
        if len(matches) != 1:
            raise InputError(f"{self.source} has no column {name!r} ({asked_by}). {suggest(name, self.columns)}")
        return matches[0]

    def sample(self, column: str) -> list[Any]:
        """The first filled cells of a column."""
        cells = (row.cells.get(column) for row in self.rows)
        return list(islice((cell for cell in cells if not is_blank(cell)), _CELLS_SAMPLED))

    def mostly(self, column: str, test: Callable[[Any], object]) -> bool:
        """Whether more than half of a column's first filled cells pass the test."""
        cells = self.sample(column)
        return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)

    def put(self, column: str, cells: Iterable[Any]) -> None:
        """Add or replace a column. A row whose cell is None lacks it."""
        for row, cell in zip(self.rows, cells, strict=True):
            row.cells.pop(column, None)
            if cell is not None:
                row.cells[column] = cell
        if column not in self.columns:
            self.columns.append(column)

    def drop(self, columns: Collection[str]) -> None:
        if present := [name for name in columns if name in self.columns]:
            self.columns = [name for name in self.columns if name not in present]
            for row in self.rows:
                row.cells = {name: cell for name, cell in row.cells.items() if name not in present}

    def named(self, names: str) -> str | None:
        """The column that has the first of these names, whatever its case and spacing."""
        columns = {name_key(column): column for column in reversed(self.columns)}
        return next((columns[key] for key in map(name_key, names.split()) if key in columns), None)

    def flatten(self) -> None:
        """Give each member of a nested object its own column, such as `request.prompt`."""
        nested = [row for row in self.rows if any(map(isinstance, row.cells.values(), repeat(dict)))]
        for row in nested:
            row.cells = dict(leaves(row.cells))
        if nested:
            names = dict.fromkeys(name for row in self.rows for name in row.cells)
            parents = {name.rpartition(".")[0] for name in names}
            # A null in place of an object is no column of its own.
            self.columns = [n for n in names if n not in parents or any(row.cells.get(n) for row in self.rows)]

    def reserve(self, names: Collection[str]) -> dict[str, str]:
        """For each name that the guard reads, its column in the data."""
        return {name: self.find(name, "which the guard reads") for name in names}


def leaves(cells: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each cell that is no object, under its dotted name."""
    for name, cell in cells.items():
        if isinstance(cell, dict):
            yield from leaves(cell, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", cell
