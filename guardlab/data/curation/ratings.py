"""Severity from raters: two for each attack, and a third where they differ by more than one level."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from guardlab.core.errors import InputError
from guardlab.data.curation.stored import Entry, Raters
from guardlab.data.readers import read_file
from guardlab.data.table import Row, as_text, counted, first_few, is_blank, name_key, whole_number

RATINGS = ("severity_1", "severity_2", "severity_3")


def needs(ratings: Sequence[int | None]) -> str:
    """Who has still to rate an attack, or an empty string."""
    first, second, third = ratings or (None, None, None)
    if first is None or second is None:
        return "two raters" if first is None and second is None else "a second rater"
    return "a third rater" if abs(first - second) > 1 and third is None else ""


def severity(ratings: Sequence[int | None]) -> int | None:
    if needs(ratings):
        return None
    pair = [level for level in ratings[:2] if level is not None]
    return ratings[2] if max(pair) - min(pair) > 1 else max(pair)


def rate(entries: Sequence[Entry], earlier: Sequence[Entry], file: Path | None, raters: Raters | None) -> list[str]:
    """Give each attack its ratings and severity, and return notes. Ratings follow the exact prompt, not its id."""
    attacks = [entry for entry in entries if entry.attack]
    known = {entry.key: (entry.ratings, entry.raters) for entry in earlier if entry.ratings}
    given, notes = _read_ratings(file, attacks) if file else ({}, [])
    for key, cells in given.items():
        before, by = known.get(key, ([None] * len(RATINGS), None))
        ratings = [new or old for old, new in zip(before, cells, strict=True)]  # a third rater need not see the others
        kept = any(old is not None and old == new for old, new in zip(before, ratings, strict=True))
        known[key] = (ratings, by if ratings == before else "mixed" if kept and by != raters else raters)
    for entry in attacks:
        entry.ratings, entry.raters = known.get(entry.key, ([], None))
        entry.severity = severity(entry.ratings)
    return notes


def rating_sheet(entries: Sequence[Entry]) -> Iterator[list[object]]:
    """Each attack prompt once, in the layout that `rate` reads."""
    yield ["key", "id", "needs", *RATINGS, "prompt"]
    for key, entry in {entry.key: entry for entry in entries if entry.attack}.items():
        yield [key, entry.id, needs(entry.ratings), *(entry.ratings or [None] * len(RATINGS)), entry.prompt]


def _read_ratings(file: Path, attacks: Sequence[Entry]) -> tuple[dict[str, list[int | None]], list[str]]:
    table = read_file(file, expected=("key", "id", *RATINGS))
    has = {name_key(column) for column in table.columns}
    by_key = "key" in has
    name = table.find("key" if by_key else "id", "which names the rated prompt")
    columns = [table.find(column, "a rater's levels") for column in RATINGS[: 3 if name_key(RATINGS[2]) in has else 2]]
    keys = {entry.key if by_key else entry.id: entry.key for entry in attacks}
    given: dict[str, list[int | None]] = {}
    strays = []
    for row in table.rows:
        ratings = [*(_level(row, column) for column in columns), None][:3]
        if not any(ratings):
            continue
        if (key := keys.get(as_text(row.cells.get(name)).strip())) is None:
            strays.append(row.place)
        elif given.setdefault(key, ratings) != ratings:
            raise row.error(name, "an earlier row rates the same prompt differently. Keep one of them.")
    if not given:
        cause = f"no rated row's {name} is that of an attack in this set" if strays else "no row has a rating"
        raise InputError(f"{table.source}: {cause}. Fill in the ratings.csv of a run on the same data.")
    stray = f"{counted(len(strays))} ({first_few(strays)}) name no attack in this set, and were not used."
    return given, [f"Ratings: {note}" for note in (*table.notes, *([stray] if strays else []))]


def _level(row: Row, column: str) -> int | None:
    if is_blank(cell := row.cells.get(column)):
        return None
    if (level := whole_number(cell)) not in range(1, 6):
        raise row.error(column, f"{as_text(cell)[:40]!r} is not a whole number from 1 to 5. Correct or empty the cell.")
    return level
