"""Presets for the exports of other tools. Each YAML file here lists the forms that one tool writes."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from guardlab.core.errors import InputError, spelt
from guardlab.core.serialization import unescaped
from guardlab.data.columns import CANONICAL, LABEL_KEYS, settings
from guardlab.data.shapes.expressions import fields_of, in_row, is_true, search
from guardlab.data.shapes.functions import SeveralTextsError, unquoted
from guardlab.data.table import Row, Table, as_text, counted, first_few, name_key

_RECORDS_SEEN = 1000
_PLACEHOLDER = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)


@dataclass(frozen=True)
class Preset:
    """One form of export. What is no name or sentence here is a JMESPath expression, of a row but for `rows`."""

    tool: str
    what: str
    has: Sequence[str]  # it is known by these columns,
    marks: str = "@"  # and by a row for which this is true
    rows: str | None = None  # where the rows are, if the file is not just a list of them
    quoted: str | None = None  # whether a row's cells are JSON strings
    escaped: bool = False  # an apostrophe keeps a spreadsheet from running a cell, and is no part of its text
    exact: bool = False  # its columns have our own names, so any other, such as `label` or `output`, is a tag
    leave_out: Mapping[str, str] = field(default_factory=dict)  # a reason, and the rows that it is true of
    add: str | None = None  # more columns
    answers: str | None = None  # more columns, of which one is the label
    find_label: bool = False  # any column may be the label
    merge_by: str | None = None  # rows with the same value in this column are several people's labels of one text
    columns: Mapping[str, str] = field(default_factory=dict)
    read: Mapping[str, str] = field(default_factory=dict)  # how some of those columns are worked out
    labels: Mapping[str, str] = field(default_factory=dict)
    ask: Sequence[Mapping[str, Any]] = ()  # when the labels' meaning is in doubt, what to say, and the cures
    hide: Sequence[str] = ()  # members that are no tags, though an expression can read them
    note: str = ""

    def fits(self, records: Sequence[Any]) -> bool:
        seen = [record for record in records[:_RECORDS_SEEN] if isinstance(record, dict)]
        names = set(map(name_key, {name for record in seen for name in record}))
        return names.issuperset(map(name_key, self.has)) and any(is_true(search(self.marks, it)) for it in seen)

    def prepare(self, table: Table, selected: Collection[str]) -> list[str]:
        """Leave out the rows that hold nothing to judge, and add columns. Returns the columns of the answers.

        A rule gives way if `where` has `selected` rows by a column that it reads.
        """
        off = f"{spelt('dataset.preset')}={self.tool}; none turns it off"
        table.notes.append(f"Read as {self.what} ({off}). {self.note}".strip())
        if self.quoted and all(is_true(in_row(self.quoted, row)) for row in table.rows):
            for row in table.rows:
                row.cells = {name: unquoted(cell) for name, cell in row.cells.items()}
        for row in table.rows if self.escaped else ():
            row.cells = {
                unescaped(name): unescaped(it) if isinstance(it, str) else it for name, it in row.cells.items()
            }
        for reason, rule in self.leave_out.items():
            if {*map(name_key, fields_of(rule))}.isdisjoint(map(name_key, selected)):
                self._leave_out(table, reason, rule)
        answers: dict[str, None] = {}
        for row in table.rows if self.add or self.answers else ():
            added = in_row(self.add, row) if self.add else {}
            given = in_row(self.answers, row) if self.answers else {}
            row.cells |= {name: cell for name, cell in added.items() if cell is not None} | given
            answers |= dict.fromkeys(given)
        table.columns = list(dict.fromkeys(name for row in table.rows for name in row.cells))
        return list(table.columns if self.find_label else answers)

    def _leave_out(self, table: Table, reason: str, rule: str) -> None:
        verdicts = [is_true(in_row(rule, row)) for row in table.rows]
        if places := [row.place for row, out in zip(table.rows, verdicts, strict=True) if out]:
            table.rows = [row for row, out in zip(table.rows, verdicts, strict=True) if not out]
            table.notes.append(f"Left out, as {reason}: {counted(len(places))} ({first_few(places)}).")
        if not table.rows:
            cure = f"To judge them all the same, select them with {spelt('dataset.where')}."
            raise InputError(f"{table.source} has no usable rows. {' '.join(table.notes)} {cure}")

    def settle(
        self, table: Table, stated: Mapping[str, Any], labels: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, list[Any]]]:
        """The columns and the labels' meanings with the user's own on top, and the cells that `read` gives."""
        columns: Mapping[str, Any] = self.columns
        if self.exact:  # whether a severity is only a tag still depends on its cells
            keys = [key for key in (*CANONICAL, "harmful", "role") if key != "severity"]
            columns = {key: (key in CANONICAL and table.named(key)) or False for key in keys}
        own = {key: name for key, name in columns.items() if key not in stated}
        if "prompt" in stated:
            own.pop("messages", None)
        in_doubt = not labels.keys() & own.keys() and self._in_doubt(table, not stated.keys().isdisjoint(LABEL_KEYS))
        if in_doubt or "harmful" in stated or stated.get("response") is False:
            own = {key: name for key, name in own.items() if key not in LABEL_KEYS}
        cells = {}
        for key, name in {**own, **stated}.items():
            if name in self.read and (key in LABEL_KEYS or self.columns.get(key) == name):
                cells[name] = [self._read(name, row) for row in table.rows]
                if key in own and key in LABEL_KEYS and not any(map(is_true, cells[name])):
                    del own[key], cells[name]
        return {**own, **stated}, {key: it for key, it in self.labels.items() if key in own} | dict(labels), cells

    def _read(self, name: str, row: Row) -> Any:
        try:
            return in_row(self.read[name], row)
        except SeveralTextsError as error:
            paths = [f"{name}{path}" for path in error.paths]
            raise row.error(
                name,
                f"this holds several texts ({first_few(paths)}). Name the prompt, as with "
                f"{settings(f'columns.prompt={paths[0]}')}, or judge all of it with "
                f"{settings(f'columns.prompt=text({name})')}.",
            ) from None

    def _in_doubt(self, table: Table, has_other_label: bool) -> bool:
        """Whether the tool's labels are in doubt, which stops the run unless the user has named a label."""
        doubts = ((ask, row) for ask in self.ask for row in table.rows if is_true(in_row(ask["when"], row)))
        if (doubt := next(doubts, None)) is None or has_other_label:
            return doubt is not None
        ask, row = doubt

        def filled(text: str) -> str:
            return _PLACEHOLDER.sub(lambda it: as_text(in_row(it[1].strip(), row)), text)

        cures = {**ask["cures"], "To judge the rows without these labels": ["columns.response_harmful=false"]}
        lines = [f"  {case}: {settings(*map(filled, given))}" for case, given in cures.items()]
        raise InputError("\n".join([f"{table.source} is read as {self.what}, where {filled(ask['say'])}.", *lines]))


@cache
def tools() -> dict[str, list[Preset]]:
    files = sorted(Path(__file__).parent.glob("*.yaml"))
    return {it.stem: [Preset(it.stem, **form) for form in yaml.safe_load(it.read_bytes())] for it in files}


def presets_for(choice: str) -> list[Preset]:
    """The forms that a value of `dataset.preset` allows."""
    return [preset for tool, forms in tools().items() if choice in ("auto", tool) for preset in forms]


def exported_rows(presets: Sequence[Preset], whole: Any) -> list[Any] | None:
    """The rows of a file, if it is a tool's export that has them further in, or is just one of them."""
    for preset in presets:
        rows = preset.rows and search(preset.rows, whole[:_RECORDS_SEEN] if isinstance(whole, list) else whole)
        if isinstance(rows, list) and any(it.fits(rows) for it in presets if it.tool == preset.tool):
            return list(search(str(preset.rows), whole))
    return [whole] if isinstance(whole, dict) and any(it.fits([whole]) for it in presets) else None


def recognise(choice: str, table: Table) -> Preset | None:
    records = [row.cells for row in table.rows[:_RECORDS_SEEN]]
    presets = presets_for(choice)
    found = next((preset for preset in presets if preset.fits(records)), None)
    if found is None and choice in tools():
        needs = "; or ".join(", ".join(preset.has) for preset in presets)
        raise InputError(
            f"{table.source} is not as {choice} writes it: its rows would have {needs}. "
            f"Say where the rows are with {spelt('dataset.rows')}, or leave {spelt('dataset.preset')} out."
        )
    return found
