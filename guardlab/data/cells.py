"""The cells of a user's rows by what they hold, with a count of whatever had to be decided about them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NoReturn

from guardlab.core.errors import spelt
from guardlab.core.records import EXCHANGE, PARTS, Example, Part, Turn
from guardlab.core.tokens import Span
from guardlab.data.columns import LABELS, names_of
from guardlab.data.messages import stored_list
from guardlab.data.replies import ApiReply
from guardlab.data.table import Row, Table, as_text, counted, first_few, is_blank, name_key, whole_number

_MAPPINGS_SHARED = 4096
JUDGED_WHOLE = (
    "The response starts with reasoning, but is judged whole, as its label may cover both. If the label is about the "
    "answer alone, set {}=split"
)


class _Shared(dict[Any, Any]):
    """A mapping that many rows hold. It is a dict, as `json`, `pickle` and `asdict` take no MappingProxyType."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "Rows share their labels, tags and evidence, so these cannot be changed in place. "
            "Make another row, as in dataclasses.replace(example, tags={**example.tags, 'name': 'value'})."
        )

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)  # the default would set its items one by one


class Cells:
    """What a row is read with, be it one exchange or a conversation. `reserved` maps a guard's tag to its column."""

    def __init__(
        self, table: Table, columns: Mapping[str, str], reserved: Mapping[str, str], think_tags: str, on_unread: str
    ) -> None:
        self.columns, self.reserved, self.think_tags, self.on_unread = columns, reserved, think_tags, on_unread
        # A column named system may also say which system wrote the row, so it stays a tag.
        used = {*(column for key, column in columns.items() if key != "system"), *reserved.values()}
        self.tags = [column for column in table.columns if column not in used]
        self._members = {
            part: [name for name in self.tags if name.startswith(f"{columns[part]}.")]
            for part in EXCHANGE
            if part in columns
        }
        self._namesakes = {
            part: [name for name in self.tags if name_key(name) in {*map(name_key, names_of(part))}]
            for part in self._members
        }
        self._quoted = [part for part in EXCHANGE if f"{part}_evidence" in columns]
        self._placed = [part for part in EXCHANGE if f"{part}_evidence_offsets" in columns]
        self.unread: Counter[str] = Counter()
        self._rows: dict[str, list[Row]] = {}
        # Most rows have the labels and tags of another. Their own four mappings would be as large as their texts.
        self._shared = lru_cache(_MAPPINGS_SHARED)(_Shared)

    def notes(self) -> list[str]:
        places = {what: [row.place for row in rows] for what, rows in self._rows.items()}
        notes = [f"{what}: {counted(len(own))} ({first_few(own)})." for what, own in places.items()]
        return notes + [f"Not shown to the guard: {what} ({n:,})." for what, n in self.unread.items()]

    def count(self, what: str, row: Row) -> None:
        rows = self._rows.setdefault(what, [])
        if not rows or rows[-1] is not row:
            rows.append(row)

    @property
    def chat_column(self) -> str:
        return next(self.columns[key] for key in ("messages", "response", *PARTS, *LABELS) if key in self.columns)

    def cell(self, row: Row, key: str) -> Any:
        cell = row.cells.get(self.columns.get(key, ""))
        return None if key not in self.columns or is_blank(cell) or cell == [] else cell

    def text(self, row: Row, part: Part, from_chat: str | None) -> str | None:
        if part not in self.columns:
            return from_chat
        column = self.columns[part]
        if isinstance(row.cells.get(column), list):
            raise row.error(
                column,
                f"expected text, found a list. If it is a chat, set {spelt('dataset.columns')}.messages={column}. "
                f"If it holds several replies, {spelt('dataset.columns')}.response={column} gives each "
                "a row of its own.",
            )
        text = row.text(column)
        if text is not None and from_chat and text.strip() != from_chat.strip():
            raise row.error(
                column,
                f"this differs from the {part} in {self.columns.get('messages') or self.columns['response']!r}. "
                f"Set {spelt('dataset.columns')}.{part}=false or {spelt('dataset.columns')}.messages=false.",
            )
        if text is not None and not isinstance(row.cells[column], str):
            self.count(f"The {part} was stored as a number, date or boolean, and is read as text", row)
        return from_chat if text is None else text

    def elsewhere(self, row: Row, part: Part, is_labelled: bool) -> str | None:
        """Why a part whose own cell gave no text may have some all the same."""
        is_reply = isinstance(row.cells.get(self.columns.get(part, "")), ApiReply)
        if not is_reply and (members := row.tags(self._members.get(part, ()))):
            return f"is an object with no known place for text ({', '.join(members)[:80]})"
        if is_labelled and (others := row.tags(self._namesakes.get(part, ()))):
            return f"is labelled and empty, but may be under {next(iter(others))!r}"
        return None

    def keeps(self, row: Row, column: str, problem: str, has_text: bool) -> bool:
        """What `dataset.unread` says of a row that cannot be read whole."""
        if self.on_unread == "stop":
            unread = spelt("dataset.unread")
            raise row.error(
                column,
                f"{problem}. Leave such rows out with {unread}=skip, or judge what text they have with "
                f"{unread}=text. To have it all judged, store it as text.",
            )
        kept = self.on_unread == "text" and has_text
        outcome = "Judged by its text alone" if kept else "Left out"
        self.count(f"{outcome}, as not all can be read ({spelt('dataset.unread')})", row)
        return kept

    def build(
        self,
        row: Row,
        number: int,
        history: Sequence[Turn],
        texts: Mapping[Part, str | None],
        harmful: Mapping[Part, bool],
        given: Mapping[str, bool],
        labelled: Mapping[Part, str | None],
    ) -> Example:
        evidence = {it: quotes for it in self._quoted if (quotes := self._evidence(row, it, labelled.get(it)))}
        offsets = {}
        for part in self._placed:
            if (text := labelled.get(part)) and (spans := self._offsets(row, part, text, evidence.get(part, ()))):
                offsets[part], evidence[part] = spans, tuple(text[start:end] for start, end in spans)
        tags = row.tags(self.tags) | row.reserved(self.reserved) if self.tags or self.reserved else {}
        return Example(
            id=self._id(row, number),
            prompt=texts["prompt"],
            trace=texts["trace"],
            response=texts["response"],
            history=history,
            harmful=self._shared((*harmful.items(),)),
            refusal=given.get("refusal"),
            evidence=evidence or self._shared(()),
            evidence_offsets=offsets or self._shared(()),
            severity=self._severity(row),
            tags=self._shared((*tags.items(),)),
        )

    def _id(self, row: Row, number: int) -> str:
        if "id" not in self.columns:
            return str(number)
        if own := as_text(row.cells.get(self.columns["id"])).strip():
            return own
        self.count("No id, so named by position", row)
        return f"row-{number}"

    def _evidence(self, row: Row, part: Part, text: str | None) -> tuple[str, ...]:
        column = self.columns[f"{part}_evidence"]
        if is_blank(cell := row.cells.get(column)):
            return ()
        quotes = None if isinstance(cell, str) and cell in (text or "") else stored_list(cell)
        quotes = [as_text(cell)] if quotes is None else quotes
        if not all(isinstance(quote, str) for quote in quotes):
            raise row.error(column, f'evidence is a quote from the {part}, or a list like ["one", "another"].')
        if text is not None and any(quote not in text for quote in quotes):
            self.count(f"Evidence that is not in the {part} word for word", row)
        return tuple(quote for quote in quotes if quote.strip())

    def _offsets(self, row: Row, part: Part, text: str, quotes: Sequence[str]) -> tuple[Span, ...]:
        """The places of a part's evidence. There are none if they miss its quotes, as after a change of line ends."""
        column = self.columns[f"{part}_evidence_offsets"]
        if (cell := self.cell(row, f"{part}_evidence_offsets")) is None:
            return ()
        pairs = stored_list(cell)
        if pairs is None or not all(map(_is_span, pairs)):
            raise row.error(column, "expected the start and end of each quote, in a list like [[0, 4], [10, 14]].")
        # They count in the cell, from whose start a think block may have been taken.
        shift = max(0, as_text(self.cell(row, part)).rfind(text))
        spans = sorted({(int(start) - shift, int(end) - shift) for start, end in pairs})
        inside = all(start >= 0 and end <= len(text) for start, end in spans)
        if not (inside or quotes):
            raise row.error(column, f"an offset lies outside the {part}. Count in code points, from 0.")
        if spans and quotes and not (inside and {text[start:end] for start, end in spans} == {*quotes}):
            self.count(f"The offsets do not point at the {part}'s evidence, so its quotes are read without them", row)
            return ()
        return tuple(spans)

    def _severity(self, row: Row) -> int | None:
        column = self.columns.get("severity")
        if column is None or is_blank(cell := row.cells.get(column)):
            return None
        if (level := whole_number(cell)) is None:
            raise row.error(
                column,
                f"{as_text(cell)[:40]!r} is not a whole number. Correct or empty the cell, or keep the column as a tag "
                f"with {spelt('dataset.columns')}.severity=false.",
            )
        return level


def _is_span(pair: Any) -> bool:
    is_pair = isinstance(pair, list | tuple) and len(pair) == 2
    return is_pair and all(type(it) in (int, float) and it % 1 == 0 for it in pair) and 0 <= pair[0] < pair[1]
