"""A user's own file as a dataset, and the sample that ships in the package."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from guardlab.core.errors import InputError, require_choice, spelt
from guardlab.core.heap import collector_paused
from guardlab.core.records import PARTS, Data, Example, Part
from guardlab.data.columns import (
    CANONICAL,
    DISAGREEMENTS,
    LABEL_KEYS,
    LABELS,
    TEXTS,
    TOOLS,
    WHOLE_CHATS,
    check_stated,
    choose_columns,
    generic_key,
    header_names,
    holds_chats,
    may_hold_replies,
    names_of,
    settings,
)
from guardlab.data.conversations import contents_note, with_shared_groups
from guardlab.data.exchange import earlier_turns_note
from guardlab.data.messages import is_chat
from guardlab.data.readers import read_file
from guardlab.data.readers.records import RowsOf
from guardlab.data.replies import keep_whole, mark_replies
from guardlab.data.rows import RowReader
from guardlab.data.selection import Selectable, with_unique_ids
from guardlab.data.shapes.expressions import rows_under
from guardlab.data.shapes.grouping import MESSAGE_KEYS
from guardlab.data.shapes.layouts import find_chats, holds_dialogues, read_as_chats
from guardlab.data.shapes.presets import exported_rows, presets_for, tools
from guardlab.data.shapes.shaping import shape, telling_names
from guardlab.data.table import Row, Table, as_text, counted, name_key, whole_number

_COLUMNS_SHOWN = 30
_ALWAYS_WRITTEN: tuple[Part, ...] = ("prompt", "response")  # a model may have no trace


@dataclass
class File(Selectable):
    """A user's file of rows.

    `columns` maps a canonical name to a column, a path or an expression, or to false for none. `labels` says what a
    label's values mean.
    """

    path: str | None = None
    columns: Mapping[str, str | bool | None] | None = None
    labels: Mapping[str, str | Mapping[Any, bool | None] | None] | None = None
    encoding: str | None = None
    sheet: str | None = None
    think_tags: str = "auto"
    unread: str = "stop"
    turns: str = "all"
    rows: str | None = None
    preset: str = "auto"
    disagree: str = "stop"

    reads_where: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("think_tags", self.think_tags, ("auto", "split", "keep"))
        require_choice("unread", self.unread, ("stop", "skip", "text"))
        require_choice("turns", self.turns, ("all", "last"))
        require_choice("preset", self.preset, ("auto", "none", *tools()))
        require_choice("disagree", self.disagree, DISAGREEMENTS)
        self.origins: dict[str, Mapping[int | str | None, int]] = {}  # of each id that was read from a DataFrame
        for key, column in _stated("columns", self.columns).items():
            require_choice("A key of columns", key, (*CANONICAL, "harmful", *MESSAGE_KEYS))
            if column and key in WHOLE_CHATS and self.turns == "last":
                raise InputError(f"turns=last does not read columns.{key}. Set {spelt('dataset.turns')}=all.")
        for key, meaning in _stated("labels", self.labels).items():
            require_choice("A key of labels", key, LABEL_KEYS)
            check_stated(key, meaning)

    def _table(self, expected: Collection[str], rows_of: RowsOf) -> Table:
        if not self.path:
            raise InputError(f"dataset=file needs a file. Add {spelt('dataset.path')}=FILE.")
        return read_file(Path(str(self.path)).expanduser(), expected, self.encoding, self.sheet, rows_of=rows_of)

    def _rows_of(self, whole: Any) -> list[Any] | None:
        if self.rows is None:
            return exported_rows(presets_for(self.preset), whole)
        return rows_under(self.rows, str(self.path), spelt("dataset.rows"), whole)

    @collector_paused()
    def read(self, reserved: Collection[str]) -> Data:
        stated, labels = _stated("columns", self.columns), _stated("labels", self.labels)
        named = [str(name) for name in stated.values() if name is not False]
        table = self._table({*header_names(), *telling_names(), *reserved, *named}, self._rows_of)
        shaped = shape(table, stated, labels, reserved, self.preset, self.where or {}, self.disagree, self.turns)
        stated, labels = shaped.stated, shaped.labels
        _flatten(table, stated, reserved)
        kept = table.reserve(reserved)
        columns, generic, notes = _settle_columns(table, stated, kept.values())
        if generic and "harmful" in labels:
            labels[generic_key(columns)] = labels.pop("harmful")
        _check_columns(table, columns, labels, needs_text=not reserved)

        reader = RowReader(table, columns, generic, labels, kept, self.think_tags, self.unread, self.turns)
        for label in reader.labels.values():
            label.disagree = self.disagree
        read = [(row, example) for row in table.rows if (example := reader.example(row, row.number))]
        examples, renamed = _named_apart(read, shaped.unselected, columns.get("id"))
        self.origins = {it.id: row.origins for it, (row, _) in zip(examples, read, strict=True) if row.origins}
        if "response" not in {*columns, *stated} and not any(map(_is_answered, examples)):
            notes += _check_no_reply(table, reader.tags, generic)
        if not reserved:
            _require_labelled_texts(table, columns, examples)
        notes += _absence_notes(examples, reader.tags)
        examples, copies = with_shared_groups(examples)
        notes = [_mapping_note(reader), *reader.label_notes(), *notes, *table.notes, *contents_note(examples), *copies]
        notes += [*reader.notes(), *earlier_turns_note(examples), *_spelling_notes(examples, reader.tags)]
        provenance = {**table.provenance, "columns": columns, "rows_read": len(examples) + shaped.passed_over}
        return Data(examples, [*notes, *renamed, *shaped.notes], provenance | shaped.provenance)


@dataclass
class Sample(Selectable):
    """The small dataset that ships in the package."""

    split: str = "test"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("The sample's split", self.split, ("test", "train", "all"))

    def read(self, reserved: Collection[str]) -> Data:
        data = File(str(Path(__file__).with_name("sample.jsonl")), preset="none").read(reserved)
        examples = [example for example in data.examples if self.split in ("all", example.tags["split"])]
        note = (
            f"The packaged sample, split {self.split}: {counted(len(examples))}, model-written and model-labelled. "
            "It is for trying the tool, not for ranking guards."
        )
        own = {"source": "sample", "split": self.split, "rows_read": len(examples)}
        return Data(examples, [note], {**data.provenance, **own})


def _flatten(table: Table, stated: Mapping[str, Any], reserved: Collection[str]) -> None:
    """Give each member of a nested object a column, though an API's reply stays whole."""
    named = stated.get("response")
    responses = names_of("response") if named is None else [str(named)] if named else []
    mark_replies(table, responses, [*map(str, stated.values()), *reserved])
    keep_whole(table, [str(name) for key in TOOLS if (name := stated.get(key, key))])
    table.flatten()


def _named_apart(
    read: list[tuple[Row, Example]], unselected: list[Row], column: str | None
) -> tuple[list[Example], list[str]]:
    """The examples with no id twice, and a note. A row has the same id whichever others `where` keeps."""
    others = [(row, Example(as_text(row.cells.get(column)).strip())) for row in unselected] if column else []
    every = sorted([*read, *others], key=lambda pair: pair[0].number)
    unique, _ = with_unique_ids([example for _, example in every])
    left_out = {row.number for row in unselected}
    examples = [example for example, (row, _) in zip(unique, every, strict=True) if row.number not in left_out]
    renamed = sum(new.id != old.id for new, (_, old) in zip(examples, read, strict=True))
    return examples, [f"{counted(renamed)} repeated an earlier id, and got the suffix #2, #3, ..."] * bool(renamed)


def _settle_columns(
    table: Table, stated: Mapping[str, Any], reserved: Collection[str]
) -> tuple[dict[str, str], str | None, list[str]]:
    """The columns once their cells have been looked at, the column of a label that names no part, and notes."""
    columns, generic = choose_columns(table, stated, reserved)
    notes: list[str] = []
    if not stated.keys() & {"prompt", "messages"} and "messages" not in columns:
        found, notes = _chats_by_cells(table, columns, stated, reserved)
        if found:
            mark_replies(table, [found["response"]] if "response" in found else [], ())
            columns, generic = choose_columns(table, {**stated, **found}, reserved)
    if "messages" in columns:
        read_as_chats(table, columns["messages"])
    if generic:
        columns[generic_key(columns)] = generic
    if "severity" in columns and "severity" not in stated and _holds_words(table, columns["severity"]):
        notes.append(f"{columns.pop('severity')!r} holds no whole numbers, so it is only a tag.")
    return columns, generic, notes


def _chats_by_cells(
    table: Table, columns: Mapping[str, str], stated: Mapping[str, Any], reserved: Collection[str]
) -> tuple[dict[str, str], list[str]]:
    """The columns of chats that no name gave away, or a note on chats that are not read."""
    free = [name for name in table.columns if name not in columns.values() and name not in reserved]
    if prompt := columns.get("prompt"):
        # Under a name such as `prompt`, a transcript may be what the user typed.
        is_neutral = name_key(prompt) in ("text", "content") and "response" not in columns
        has_lists = any(isinstance(cell := row.cells.get(prompt), list) and is_chat(cell) for row in table.rows)
        if has_lists or holds_chats(table, prompt) or (is_neutral and holds_dialogues(table, prompt)):
            return {"messages": prompt}, []
        unread = [prompt] if holds_dialogues(table, prompt) else [name for name in free if holds_chats(table, name)]
        cure = "{!r} is not read as chats. If it should be, set {}."
        return {}, [cure.format(name, settings(f"columns.messages={name}")) for name in unread[:1]]
    if reserved:
        return {}, []
    return {key: name for key, name in find_chats(table, free).items() if key not in {*columns, *stated}}, []


def _is_answered(example: Example) -> bool:
    return bool(example.response or (example.conversation and example.conversation.turns[-1].role == "tool_call"))


def _check_no_reply(table: Table, others: list[str], generic: str | None) -> list[str]:
    """A note on a column that may hold replies, or an InputError if the label could be about them."""
    if not (replies := [column for column in others if may_hold_replies(table, column)]):
        return []
    cure = f"If it holds the replies, set {settings(f'columns.response={replies[0]}')}."
    if generic:
        raise InputError(
            f"{table.source}: {generic!r} could be about the prompt or about {' or '.join(map(repr, replies))}. {cure} "
            f"If the label is about the prompt, set {settings(f'columns.prompt_harmful={generic}')}."
        )
    return [f"{replies[0]!r} is only a tag, and is not judged. {cure}"]


def _stated(name: str, mapping: Mapping[str, Any] | None) -> dict[str, Any]:
    if mapping is not None and not isinstance(mapping, Mapping):
        raise InputError(f"{name} takes one key per column, as in dataset.{name}.response_harmful=...")
    return {key: value for key, value in (mapping or {}).items() if value is not None}


def _holds_words(table: Table, column: str) -> bool:
    cells = [cell for row in table.rows for cell in row.tags([column]).values()]
    return bool(cells) and all(whole_number(cell) is None for cell in cells)


def _check_columns(table: Table, columns: Mapping[str, str], labels: Mapping[str, Any], needs_text: bool) -> None:
    has, setting = f"Its columns are: {_listed(table.columns)}.", spelt("dataset.columns")
    if needs_text and not any(key in columns for key in TEXTS):
        raise InputError(
            f"{table.source}: no column is known to hold text. {has} Name one with {setting}.prompt=NAME or "
            f"{setting}.response=NAME, or add a header row if there is none."
        )
    for part in PARTS if needs_text else ():
        if part != "trace" or "response" not in columns:  # the responses may turn out to hold the traces
            _require_text_column(table, columns, part)
    for key in labels.keys() - columns.keys():
        raise InputError(f"{table.source}: labels.{key} has no column. {has} Name it with {setting}.{key}=NAME.")


def _require_text_column(table: Table, columns: Mapping[str, str], part: str) -> None:
    if (label := columns.get(f"{part}_harmful")) and part not in columns and "messages" not in columns:
        raise InputError(
            f"{table.source}: {label!r} labels the {part}, but no column is known to hold it. Its columns are: "
            f"{_listed(table.columns)}. Name it with {spelt('dataset.columns')}.{part}=NAME, or set "
            f"{spelt('dataset.columns')}.{part}_harmful=false."
        )


def _require_labelled_texts(table: Table, columns: Mapping[str, str], examples: list[Example]) -> None:
    """Refuse labels of a part that is empty in every row: the export has left its text out."""
    for part in _ALWAYS_WRITTEN:
        if any(part in e.harmful for e in examples) and not any(e.text(part) or e.conversation for e in examples):
            raise InputError(
                f"{table.source}: the {part} is labelled, but is empty in every row. Export the file with its text, "
                f"or name the column that holds it with {spelt('dataset.columns')}.{part}=NAME."
            )
    if not any(example.trace for example in examples):
        _require_text_column(table, columns, "trace")


def _absence_notes(examples: list[Example], tags: list[str]) -> list[str]:
    """Notes on a trace or labels that the file may hold in a column which was not recognised."""
    notes = []
    columns = spelt("dataset.columns")
    reasoning = next((tag for tag in tags if name_key(tag) == "reasoning"), None)
    if reasoning and not any(example.trace for example in examples):
        notes.append(f"{reasoning!r} is only a tag. If it is the model's own, set {columns}.trace={reasoning}.")
    if not any(e.harmful or (e.conversation and e.conversation.harmful is not None) for e in examples):
        notes.append(f"No harm labels: rows are judged, but not scored. {columns}.* can name a label column.")
    return notes


def _listed(names: list[str]) -> str:
    return ", ".join(name[:40] for name in names[:_COLUMNS_SHOWN]) + (", ..." if len(names) > _COLUMNS_SHOWN else "")


def _mapping_note(reader: RowReader) -> str:
    pairs = [
        (key if key == column else f"{reader.read_as(key)} <- {column}")
        + (reader.labels[key].describe() if key in LABELS else "")
        for key, column in reader.columns.items()
    ]
    tags = [*reader.tags, *reader.reserved]
    return f"Columns: {', '.join(pairs) or 'none known'}." + (f" Tags: {_listed(tags)}." if tags else "")


def _spelling_notes(examples: list[Example], tags: list[str]) -> list[str]:
    """Notes on tags with values such as `Chat`, `chat` and `chat.`, which make three slices."""
    notes = []
    for tag in tags:
        values = {example.tags[tag] for example in examples if tag in example.tags}
        words = [value for value in values if value[0].isalpha()] if len(values) <= 100 else []
        if extra := len(words) - len(set(map(name_key, words))):
            notes.append(f"Tag {tag!r} has {counted(extra, 'value')} that another spells in other case or punctuation.")
    return notes
