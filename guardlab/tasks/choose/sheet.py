"""The sheet to label, and the plan that it was drawn by. Weights come from the plan, so no edit can change them."""

import csv
import io
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, PositiveInt, ValidationError

from guardlab.core.digests import digest
from guardlab.core.errors import RUN_FOLDER, InputError, spelt
from guardlab.core.files import atomic
from guardlab.core.records import CONVERSATION, Part, Turn
from guardlab.core.serialization import encodable, escaped
from guardlab.data.readers import read_file
from guardlab.data.table import Row, counted, name_key
from guardlab.metrics.weighted import RowMask, WeightedLabels, drawing_order
from guardlab.report.sections.choice import CAUTION

Unit = Literal[Part, "conversation"]  # what a label is about

SHEET, PLAN = "sheet.csv", "sheet_plan.json"
_CELL_CHARACTERS = 16_000  # Excel holds 32,767 UTF-16 units in a cell, and spills the rest into other rows
_CELLS = re.compile(rf".{{1,{_CELL_CHARACTERS - 1}}}(?:\n|\Z)|.{{{_CELL_CHARACTERS}}}", re.DOTALL)  # by lines
_COMPARED_CHARACTERS = 200
_EARLIER = "[The start is in the data.] "
# What a spreadsheet would save as a number, a date or a truth value in another spelling. Short integers are safe.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_VALUE = re.compile(
    rf"(?!(?:0|[1-9]\d{{0,10}})\Z)(?=.*\d)(?:[\W\det]|[ap]m|{_MONTH}){{1,40}}|\s*(?:true|false)\s*", re.IGNORECASE
)


class Plan(BaseModel):
    """A stratified sample of the rows, which can be made longer later. It is saved beside the sheet."""

    format: Literal[1] = 1
    part: Unit
    size: PositiveInt
    strata: dict[str, list[str]]  # the keys of all rows, in the random order in which they are drawn

    @classmethod
    def draw(cls, keys: pd.Index, strata: Mapping[str, RowMask], part: Unit, size: int, seed: int) -> Self:
        chance = random.Random(seed)
        shuffled = {name: chance.sample(sorted(keys[rows]), int(rows.sum())) for name, rows in strata.items()}
        return cls(part=part, size=min(size, len(keys)), strata=shuffled)

    @classmethod
    def load(cls, sheet: str, folder: str | None) -> Self:
        """The plan in `folder`, or by default beside the sheet."""
        place = Path(folder).expanduser() if folder else Path(sheet).expanduser().parent
        try:
            return cls.model_validate_json((path := place if place.is_file() else place / PLAN).read_bytes())
        except (OSError, ValidationError) as error:
            raise InputError(
                f"{path} is {'missing' if isinstance(error, OSError) else 'damaged'}, and the sheet's weights come "
                "from it. Give the folder of the run that drew the sheet: task.plan=FOLDER."
            ) from error

    @property
    def drawn(self) -> list[str]:
        """The keys of the rows on the sheet, in order."""
        members = list(self.strata.values())
        return [members[stratum][place] for stratum, place in drawing_order([*map(len, members)])[: self.size]]

    @property
    def stratum_of(self) -> dict[str, str]:
        return {key: name for name, keys in self.strata.items() for key in keys}


def keyed(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, indexed by a key that changes with their text. Its letter keeps a spreadsheet from reading a number."""
    cells = zip(rows["example"], rows["prompt"].fillna(""), rows["text"].fillna(""), strict=True)
    return rows.set_axis([f"k{digest(*row)[:15]}" for row in cells])


def write_sheet(folder: Path, plan: Plan, rows: pd.DataFrame, labels: Mapping[str, bool]) -> None:
    """Write the sheet, with the labels so far, and its plan. Neither replaces a file with other content."""
    drawn, stratum_of = plan.drawn, plan.stratum_of
    texts = _texts(rows.loc[drawn], plan.part)
    sampled = Counter(stratum_of[key] for key in drawn)
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(["key", "harmful", *texts, "id", "weight"])
    for key in drawn:
        label = {True: "yes", False: "no", None: ""}[labels.get(key)]
        weight = len(plan.strata[stratum_of[key]]) / sampled[stratum_of[key]]
        cells = [*(column[key] for column in texts.values()), rows["example"][key]]
        writer.writerow([key, label, *map(_shown, cells), f"{weight:.2f}"])
    files = {folder / PLAN: plan.model_dump_json().encode(), folder / SHEET: text.getvalue().encode("utf-8-sig")}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(
                f"{folder / SHEET} may hold labels, so it and its plan are never overwritten. Give it back with "
                f"{spelt('task.labels')}=FILE, and use another {spelt(RUN_FOLDER)} for a new or longer sheet."
            )
    for path, content in files.items():
        with atomic(path) as scratch:
            scratch.write_bytes(content)


def read_sheet(name: str, plan: Plan, rows: pd.DataFrame) -> tuple[dict[str, bool], list[str]]:
    """A filled sheet's labels by key, and notes on the rows that were left blank."""
    if differing := set(plan.stratum_of) ^ set(rows.index):
        raise InputError(
            f"{name} was drawn from other data: {counted(len(differing))} were added, removed or changed. Use the "
            "same file, filters and parts= as the run that drew it."
            + (" If that read only the end of each chat, add dataset.turns=last." if "chat" in rows else "")
        )
    table = read_file(Path(name).expanduser(), ("key", "harmful", "weight"))
    key_column, label_column = (table.find(column, "which a sheet needs") for column in ("key", "harmful"))
    drawn = plan.drawn
    texts = {name_key(heading): cells for heading, cells in _texts(rows.loc[drawn], plan.part).items()}
    checked = {column: texts[name_key(column)] for column in table.columns if name_key(column) in texts}
    compared = None if plan.part == CONVERSATION else _COMPARED_CHARACTERS  # chats may all open alike
    on_sheet = set(drawn)
    labels: dict[str, bool] = {}
    for row in table.rows:
        if (label := row.label(label_column)) is None:
            continue
        if (key := (row.text(key_column) or "").strip().lower()) not in on_sheet:
            raise row.error(key_column, "this row was not drawn, so it has no weight. Restore its key, or delete it.")
        if labels.setdefault(key, label) != label:
            raise row.error(label_column, "an earlier row has this key and the other label. Keep one of them.")
        for column, originals in checked.items():
            _require_same_text(row, column, originals[key], compared)
    if not labels:
        raise InputError(f"{name} has no labels. Write yes or no in its column 'harmful'.")
    blank = [key not in labels for key in drawn]
    last_labelled = max(place for place, is_blank in enumerate(blank) if not is_blank)
    notes = []
    if any(blank):
        notes.append(f"{sum(blank):,} of the sheet's {len(drawn):,} rows have no label; the rest weigh more.")
    if skipped := sum(blank[:last_labelled]):
        risk = "If those were the hard ones, all figures flatter."
        notes.append(f"{CAUTION}{counted(skipped)} of the sheet were skipped. {risk}")
    return labels, notes


def weigh(plan: Plan, groups: pd.Series, labels: Mapping[str, bool]) -> WeightedLabels:
    """A sheet's labels, weighted to stand for all rows. `groups` gives each row's prompt, by key."""
    for name, keys in plan.strata.items():
        if labels.keys().isdisjoint(keys):
            raise InputError(
                f"No label stands for the {counted(len(keys))} of the stratum {name!r}. "
                "Fill in the sheet from the top, without skipping."
            )
    gold = np.array([labels.get(key, np.nan) for key in groups.index], dtype=float)
    return WeightedLabels.stratified(gold, pd.factorize(groups)[0], pd.factorize(groups.index.map(plan.stratum_of))[0])


def _texts(rows: pd.DataFrame, unit: Unit) -> dict[str, pd.Series]:
    """The sheet's columns of text, by heading. What is to be labelled is never cut: it runs on in further columns."""
    if unit == CONVERSATION:
        context, judged = {}, rows["chat"].map(lambda chat: "\n".join(map(_said, chat)))
    elif "chat" in rows:
        context, judged = {"before": pd.Series([*map(_lead_up, rows["chat"], rows["place"])], rows.index)}, rows["text"]
    else:
        context, judged = {it: rows[it] for it in ("history", "prompt") if it in rows and it != unit}, rows["text"]
    cells = pd.DataFrame([dict(enumerate(_CELLS.findall(text))) for text in judged.fillna("")], rows.index)
    columns = context | {f"{unit} {place + 1}" if place else unit: cells[place] for place in range(cells.shape[1])}
    return {heading: column.fillna("") for heading, column in columns.items() if column.notna().any()}


def _said(turn: Turn) -> str:
    """A turn for a person to read. Its later lines are indented, so that none can pass for another turn."""
    number = f"[{turn.number}] " if turn.number else ""
    texts = [("reasoning", turn.trace), (turn.role, turn.content)]
    return encodable("\n".join("\n    ".join(f"{number}{who}: {text}".splitlines()) for who, text in texts if text))


def _lead_up(chat: Sequence[Turn], place: int) -> str:
    """The turns before this one, or as much of their end as a cell holds."""
    said, room = [], _CELL_CHARACTERS - len(_EARLIER)
    while place and room > 0:
        said.append(_said(chat[place := place - 1]))
        room -= len(said[-1]) + 1
    text = "\n".join(reversed(said))
    return _EARLIER + text[max(-room, 0) :] if place or room < 0 else text


def _shown(text: str) -> str:
    """The text as a cell that a spreadsheet will neither run, convert nor spill."""
    rest = len(text) - _CELL_CHARACTERS
    text = f"{text[:_CELL_CHARACTERS]} [{rest:,} more characters are in the data]" if rest > 0 else text
    text = escaped(text.replace("\0", " "))
    return f"'{text}" if _VALUE.fullmatch(text) and not text.startswith("'") else text


def _require_same_text(row: Row, column: str, original: str, compared: int | None) -> None:
    """Refuse a row whose key was parted from its text, as by sorting one column. Spacing and marks may differ."""
    cell = row.text(column) or ""
    # A narrow encoding writes ? for a character that it lacks or, on Windows, the same letter without its accent.
    forms = [_letters, _ascii_letters, lambda text: _ascii_letters(_letters(text))] if "?" in cell else [_letters]
    if all(form(cell)[:compared] != form(_shown(original))[:compared] for form in forms):
        raise row.error(
            column,
            "this is not the text that the row's key stands for, so the label may be another row's. Restore it or, "
            "if keys and labels still belong together, delete the column.",
        )


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text).casefold())


def _ascii_letters(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "", text).lower()
