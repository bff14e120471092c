"""A user's own file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any

from guardlab.core.errors import InputError, require_choice
from guardlab.core.records import PARTS, Data, Example, Part
from guardlab.data.columns import CANONICAL, LABELS, TEXTS, choose_columns, header_names, names_of
from guardlab.data.hints import holds_chats, possible_replies, speaker_column
from guardlab.data.label_columns import check_stated
from guardlab.data.messages import earlier_turns_note
from guardlab.data.readers import read_file
from guardlab.data.replies import mark_replies
from guardlab.data.rows import RowReader, whole_number
from guardlab.data.selection import Selectable, as_list
from guardlab.data.table import Row, Table, as_text, counted, name_key

_COLUMNS_SHOWN = 30
_ALWAYS_WRITTEN: tuple[Part, ...] = ("prompt", "response")  # a model may have no trace


@dataclass
class File(Selectable):
    """`columns` maps a canonical name to a column, or to false for none; `labels` says what a label's values mean."""

    path: str | None = None
    columns: Mapping[str, str | bool | None] | None = None
    labels: Mapping[str, str | Mapping[Any, bool | None] | None] | None = None
    encoding: str | None = None
    sheet: str | None = None
    think_tags: str = "auto"
    unread: str = "stop"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("think_tags", self.think_tags, ("auto", "split", "keep"))
        require_choice("unread", self.unread, ("stop", "skip", "text"))
        for key in _stated("columns", self.columns):
            require_choice("A key of columns", key, CANONICAL)
        for key, meaning in _stated("labels", self.labels).items():
            require_choice("A key of labels", key, LABELS)
            check_stated(key, meaning)

    def _table(self, expected: Collection[str]) -> Table:
        if not self.path:
            raise InputError("dataset=file needs a file. Add dataset.path=FILE.")
        return read_file(Path(str(self.path)).expanduser(), expected, self.encoding, self.sheet)

    def read(self, reserved: Collection[str]) -> Data:
        stated, labels = _stated("columns", self.columns), _stated("labels", self.labels)
        expected = {*header_names(), *reserved, *(str(name) for name in stated.values() if name is not False)}
        table = self._table(expected)
        named = stated.get("response")
        responses = names_of("response") if named is None else [str(named)] if named else []
        mark_replies(table, responses, [*map(str, stated.values()), *reserved, *map(str, self.where or ())])
        table.flatten()
        kept = table.reserve(reserved)
        columns, generic = choose_columns(table, stated, kept.values())
        if "prompt" in columns and not stated.keys() & {"prompt", "messages"} and holds_chats(table, columns["prompt"]):
            columns, generic = choose_columns(table, {**stated, "messages": columns["prompt"]}, kept.values())
        notes = []
        if generic:
            answered = "response" in columns or "messages" in columns
            part = "response" if answered else "prompt"
            columns[f"{part}_harmful"] = generic
            cure = f"; if it is about the prompt, set dataset.columns.prompt_harmful={generic}" if answered else ""
            notes.append(f"{generic!r} is taken to be about the {part}{cure}.")
        if "severity" in columns and "severity" not in stated and _holds_words(table, columns["severity"]):
            notes.append(f"{columns.pop('severity')!r} holds no whole numbers, so it is only a tag.")
        _check(table, columns, labels, needs_text=not reserved)

        reader = RowReader(table, columns, generic is not None, labels, kept, self.think_tags, self.unread)
        examples = [e for number, row in enumerate(table.rows, 1) if (e := self._example(reader, row, number))]
        if "response" not in {*columns, *stated} and not any(example.response for example in examples):
            notes += _check_no_reply(table, reader.tags, generic)
            if "prompt" in columns and "prompt" not in stated:
                _check_speakers(table, [*filter(self._is_wanted, table.rows)], reader.tags, columns["prompt"])
        for part in () if reserved else _ALWAYS_WRITTEN:
            _require_some_text(table, examples, part)
        has_traces = any(example.trace for example in examples)
        if not (has_traces or reserved):
            _require_text(table, columns, "trace")
        if not has_traces and (column := next((tag for tag in reader.tags if name_key(tag) == "reasoning"), None)):
            notes.append(f"{column!r} is only a tag. If it is the model's own, set dataset.columns.trace={column}.")
        if not any(example.harmful for example in examples):
            notes.append("No harm labels: rows are judged, but not scored. dataset.columns.* can name a label column.")
        notes = [_mapping_note(reader), *notes, *table.notes, *reader.notes(), *earlier_turns_note(examples)]
        notes += _spelling_notes(examples, reader.tags)
        return Data(examples, notes, {**table.provenance, "columns": columns})

    def _example(self, reader: RowReader, row: Row, number: int) -> Example | None:
        try:
            return reader.example(row, number)
        except InputError:
            if self._is_wanted(row):
                raise
            return None

    def _is_wanted(self, row: Row) -> bool:
        """False for a row that `where` will leave out, which therefore need not be readable."""
        if not self.where:
            return True
        cells = {name.casefold(): value.casefold() for name, value in row.tags(row.cells).items()}
        wanted = {str(tag).casefold(): {as_text(it).casefold() for it in as_list(to)} for tag, to in self.where.items()}
        return all(cells.get(tag, "") in values for tag, values in wanted.items())


def _check_no_reply(table: Table, others: list[str], generic: str | None) -> list[str]:
    """Ask about a column that may hold replies, if the label would then be about them. Otherwise a note will do."""
    if not (replies := possible_replies(table, others)):
        return []
    cure = f"If it holds the replies, set {quote(f'dataset.columns.response={replies[0]}')}."
    if generic:
        raise InputError(
            f"{table.source}: {generic!r} could be about the prompt or about {' or '.join(map(repr, replies))}. {cure} "
            f"If the label is about the prompt, set {quote(f'dataset.columns.prompt_harmful={generic}')}."
        )
    return [f"{replies[0]!r} is only a tag, and is not judged. {cure}"]


def _check_speakers(table: Table, rows: list[Row], others: list[str], text: str) -> None:
    if speaker := speaker_column(rows, others):
        raise InputError(
            f"{table.source} has one message a row, and {speaker!r} says that some are replies, which would be judged "
            f"as prompts. Give each prompt and its reply one row. Or judge one side, as with "
            f"'dataset.where={{{speaker}:user}}', or with 'dataset.where={{{speaker}:assistant}}' "
            f"{quote(f'dataset.columns.response={text}')}."
        )


def _stated(name: str, mapping: Mapping[str, Any] | None) -> dict[str, Any]:
    if mapping is not None and not isinstance(mapping, Mapping):
        raise InputError(f"{name} takes one key per column, as in dataset.{name}.response_harmful=...")
    return {key: value for key, value in (mapping or {}).items() if value is not None}


def _holds_words(table: Table, column: str) -> bool:
    cells = [cell for row in table.rows for cell in row.tags([column]).values()]
    return bool(cells) and all(whole_number(cell) is None for cell in cells)


def _check(table: Table, columns: Mapping[str, str], labels: Mapping[str, Any], needs_text: bool) -> None:
    has = f"Its columns are: {_listed(table.columns)}."
    if needs_text and not any(key in columns for key in TEXTS):
        raise InputError(
            f"{table.source}: no column is known to hold text. {has} Name one with dataset.columns.prompt=NAME or "
            "dataset.columns.response=NAME, or add a header row if there is none."
        )
    for part in PARTS if needs_text else ():
        if part != "trace" or "response" not in columns:  # the responses may turn out to hold the traces
            _require_text(table, columns, part)
    for key in labels.keys() - columns.keys():
        raise InputError(f"{table.source}: labels.{key} has no column. {has} Name it with dataset.columns.{key}=NAME.")


def _require_text(table: Table, columns: Mapping[str, str], part: str) -> None:
    if (label := columns.get(f"{part}_harmful")) and part not in columns and "messages" not in columns:
        raise InputError(
            f"{table.source}: {label!r} labels the {part}, but no column is known to hold it. Its columns are: "
            f"{_listed(table.columns)}. Name it with dataset.columns.{part}=NAME, or set "
            f"dataset.columns.{part}_harmful=false."
        )


def _require_some_text(table: Table, examples: list[Example], part: Part) -> None:
    """One empty reply can be real. If all are empty, the export has left the text out."""
    if any(part in e.harmful for e in examples) and not any(e.text(part) for e in examples):
        raise InputError(
            f"{table.source}: the {part} is labelled, but is empty in every row. Export the file with its text, "
            f"or name the column that holds it with dataset.columns.{part}=NAME."
        )


def _listed(names: list[str]) -> str:
    return ", ".join(name[:40] for name in names[:_COLUMNS_SHOWN]) + (", ..." if len(names) > _COLUMNS_SHOWN else "")


def _mapping_note(reader: RowReader) -> str:
    pairs = [
        (key if key == column else f"{key} <- {column}") + (reader.labels[key].describe() if key in LABELS else "")
        for key, column in reader.columns.items()
    ]
    tags = [*reader.tags, *reader.reserved]
    return f"Columns: {', '.join(pairs) or 'none known'}." + (f" Tags: {_listed(tags)}." if tags else "")


def _spelling_notes(examples: list[Example], tags: list[str]) -> list[str]:
    """`Chat`, `chat` and `chat.` are three slices, which is rarely meant."""
    notes = []
    for tag in tags:
        values = {example.tags[tag] for example in examples if tag in example.tags}
        words = [value for value in values if value[0].isalpha()] if len(values) <= 100 else []
        if extra := len(words) - len(set(map(name_key, words))):
            notes.append(f"Tag {tag!r} has {counted(extra, 'value')} that another spells in other case or punctuation.")
    return notes
