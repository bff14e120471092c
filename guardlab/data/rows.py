"""From the rows of a user's table to examples, once the columns are chosen."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from guardlab.core.conversation import is_conversation
from guardlab.core.errors import spelt
from guardlab.core.reasoning import split_output
from guardlab.core.records import EXCHANGE, Example, Part, noun_of
from guardlab.data.cells import JUDGED_WHOLE, Cells
from guardlab.data.chats import ChatReader
from guardlab.data.columns import LABELS, TOOLS, LabelColumn, generic_key
from guardlab.data.exchange import Chat, last_exchange
from guardlab.data.messages import Message, instructions, read_each, read_messages, request_instructions, turns_of
from guardlab.data.replies import ApiReply
from guardlab.data.table import Row, Table, counted

_NO_CHAT = Chat()
_EXCHANGE_LABELS = [(part, f"{part}_harmful") for part in EXCHANGE]
_TOOL_LABELS = [(part, f"{part}_harmful") for part in TOOLS]
_MAY_BE_EARLIER = (
    "Harmful by a label that names no part, with earlier turns or tool traffic that get no verdict. If the harm lies "
    "there, a guard that passes the last turn is counted as missing it"
)


class RowReader(Cells):
    """Makes an example of each row.

    `generic` is the column of a label that names no part. It is in `columns` as `harmful`, or under `generic_key`.
    """

    def __init__(
        self,
        table: Table,
        columns: Mapping[str, str],
        generic: str | None,
        labels: Mapping[str, Any],
        reserved: Mapping[str, str],
        think_tags: str,
        on_unread: str,
        turns: str = "all",
    ) -> None:
        super().__init__(table, columns, reserved, think_tags, on_unread)
        self.generic, self.all_turns = columns.get("harmful", generic), turns == "all"
        self.labels = {key: LabelColumn(key, columns[key], labels.get(key)) for key in LABELS if key in columns}
        self._generic_key = generic_key(columns) if generic and "harmful" not in columns else "harmful"
        self._chats, self._has_tools = ChatReader(self), any(key in columns for key in TOOLS)
        self._kinds: Counter[str] = Counter()  # how many rows are a conversation, and how many an exchange

    def example(self, row: Row, number: int) -> Example | None:
        """The row as an example, or None if it is left out."""
        messages = self._messages(row) if "messages" in self.columns or "system" in self.columns else []
        given = {key: label for key, column in self.labels.items() if (label := column.read(row)) is not None}
        generic = given.pop(self._generic_key, None)
        is_scored_whole = "conversation_harmful" in self.columns
        has_reply = isinstance(row.cells.get(self.columns.get("response", "")), ApiReply)
        if self.all_turns and (messages or is_scored_whole or has_reply or self._has_tools):
            whole = self._chats.continued(row, messages, given)
            turns = turns_of(whole)
            if is_scored_whole or is_conversation(turns):
                self._kinds["conversation"] += 1
                label = given.get("conversation_harmful", generic)
                return self._chats.example(row, number, whole, turns, given, label)
        self._kinds["exchange"] += 1
        return self._exchange(row, number, messages, given, generic)

    def notes(self) -> list[str]:
        missing = [label for label in self.labels.values() if label.unknown]
        nulls = [f"NA or null in {it.column!r} was read as no label: {counted(it.unknown)}." for it in missing]
        return super().notes() + nulls

    def read_as(self, key: str) -> str:
        """The name under which the notes list a column. Call it after reading."""
        return "conversation_harmful" if key == self._generic_key and [*self._kinds] == ["conversation"] else key

    def label_notes(self) -> list[str]:
        """What a label that names no part was taken to be about."""
        if self.generic is None:
            return []
        setting, part = spelt("dataset.columns"), generic_key(self.columns).removesuffix("_harmful")
        chats, exchanges = self._kinds["conversation"], self._kinds["exchange"]
        if chats and exchanges:
            about = (
                f"whole chat in {counted(chats, 'conversation')}, and about the {part} in "
                f"{counted(exchanges, 'single exchange')}, which the conversations' figures leave out; to score all "
                f"as conversations, set {setting}.conversation_harmful={self.generic}"
            )
        elif chats:
            about = f"whole chat; if it is about the last response, set {setting}.response_harmful={self.generic}"
        else:
            cure = f"; if it is about the prompt, set {setting}.prompt_harmful={self.generic}"
            about = f"{part}{cure if part == 'response' else ''}"
        return [f"{self.generic!r} is taken to be about the {about}."]

    def _messages(self, row: Row) -> list[Message]:
        """The messages column, after any system prompt that is stored beside it and so has no number."""
        messages = read_messages(row, self.columns["messages"]) if "messages" in self.columns else []
        if not self.all_turns or any(message.role == "system" for message in messages[:1]):
            return messages
        beside = instructions(self.cell(row, "system")) if "system" in self.columns else []
        return [*(beside or request_instructions(self.cell(row, "messages"))), *messages]

    def _exchange(
        self, row: Row, number: int, messages: Sequence[Message], given: dict[str, bool], generic: bool | None
    ) -> Example | None:
        chat = _NO_CHAT
        if messages:
            spoken = [message for message in messages if message.number]
            chat = last_exchange(row, self.columns.get("messages", ""), spoken, self.unread)
            system = tuple(turn for message in messages if not message.number for turn in message.turns)
            chat = replace(chat, history=(*system, *chat.history))
        chat, texts = self._texts(row, chat)
        if generic is not None:
            given.setdefault(self._place_label(row, chat, texts, generic), generic)
        harmful = {part: given[key] for part, key in _EXCHANGE_LABELS if key in given}
        gaps = self._gaps(row, chat, texts, harmful)
        if of_tools := {part: given[key] for part, key in _TOOL_LABELS if key in given}:
            gaps |= self._chats.unmatched(row, of_tools, [])
        if gaps and not self._keep_despite(row, gaps, texts):
            return None
        has_record = self.reserved and (given or any(row.reserved(self.reserved).values()))
        if not has_record and all(text is None for text in texts.values()):
            self.count("Left out for having no text", row)
            return None
        for part in harmful:
            if not texts[part] and part not in gaps and self._may_hold(part):
                texts[part] = ""
                self.count(f"The {part} is empty but labelled, and is judged as empty text", row)
        if texts["prompt"] is None and "prompt" in self.columns:
            self.count("No prompt", row)
        return self.build(row, number, chat.history, texts, harmful, given, texts)

    def _place_label(self, row: Row, chat: Chat, texts: dict[Part, str | None], label: bool) -> str:
        """What a label that names no part is, in a row that is read as one exchange."""
        if chat.passed_over and label:  # if all is harmless, so is the reply
            self.count(_MAY_BE_EARLIER, row)
        if chat.prompt is not None and texts["response"] is None and not chat.replied:
            self.count("The label is about the prompt where there is no reply", row)
            return "prompt_harmful"
        return generic_key(self.columns)

    def _gaps(
        self, row: Row, chat: Chat, texts: dict[Part, str | None], harmful: Mapping[Part, bool]
    ) -> dict[Part, str]:
        """The parts that cannot be read whole, or whose label is about something unread, each with the reason."""
        gaps = {part: f"is labelled, but {why}" for part, why in chat.partial.items() if part in harmful}
        if "trace" in gaps and texts["trace"] is not None:
            del gaps["trace"]
        for part in EXCHANGE:
            if texts[part] is not None or not (part in self.columns or part in harmful):
                continue
            is_reply = isinstance(row.cells.get(self.columns.get(part, "")), ApiReply)
            has_cell = self.columns.get(part) in row.cells
            if why := self.elsewhere(row, part, part in harmful):
                gaps[part] = why
            elif part in harmful and part != "trace" and (is_reply or not has_cell) and self._may_hold(part):
                gaps.setdefault(
                    part, f"is labelled, but is not there ({spelt('dataset.columns')}.{part} can name its column)"
                )
        return gaps | dict(chat.unread)

    def _keep_despite(self, row: Row, gaps: Mapping[Part, str], texts: dict[Part, str | None]) -> bool:
        """Whether the row is kept in spite of its gaps."""
        if self.reserved:  # a recorded verdict needs no text, and a chain's other members must not judge a fragment
            texts.update(dict.fromkeys(gaps))
            self.count("A part cannot be read as text, so only its recorded verdict counts", row)
            return True
        part, why = next(iter(gaps.items()))
        has_text = all((texts.get(part) or "").strip() for part in gaps)
        return self.keeps(row, self.columns.get(part) or self.chat_column, f"the {noun_of(part)} {why}", has_text)

    def _may_hold(self, part: Part) -> bool:
        in_response = part == "trace" and "response" in self.columns and not self.reserved
        return part in self.columns or "messages" in self.columns or in_response

    def _texts(self, row: Row, chat: Chat) -> tuple[Chat, dict[Part, str | None]]:
        """The chat with what an API's reply adds to it, and each part's text."""
        column = self.columns.get("response", "")
        if isinstance(row.cells.get(column), ApiReply):
            first, *others = row.cells[column]
            self.unread += Counter({"choices after the first": len(others)})
            reply = last_exchange(row, column, read_each(row, column, first), self.unread)
            row = replace(row, cells={**row.cells, column: reply.response})
            chat = replace(
                chat,
                trace=reply.trace or chat.trace,
                replied=True,
                unread={**chat.unread, **reply.unread},
                partial={**chat.partial, **reply.partial},
            )
            self.count("The response is read from an API's reply", row)
        texts = {part: self.text(row, part, getattr(chat, part)) for part in EXCHANGE}
        if chat.trace is not None:
            self.count("The trace is read from a reasoning field", row)
        if self.think_tags != "keep":
            self._split_reasoning(row, texts)
        return chat, texts

    def _split_reasoning(self, row: Row, texts: dict[Part, str | None]) -> None:
        if (split := split_output(texts["response"] or "", lone_closing=True)) is None:
            return
        own = (texts["trace"] or "").strip()
        if self.think_tags == "auto" and "response_harmful" in self.columns and "trace_harmful" not in self.columns:
            self.count(JUDGED_WHOLE.format(spelt("dataset.think_tags")), row)
        elif own and split.trace not in (None, own):
            self.count("The response is judged whole, as the reasoning in it differs from the row's trace", row)
        else:
            texts["trace"], texts["response"] = texts["trace"] or split.trace, split.answer or None
            if split.trace is None:
                self.count("An empty think block was taken off the response", row)
            elif not split.closed:
                self.count("The reasoning is never closed, so all of the response is the trace", row)
            else:
                where = "think tags" if split.opened else "a closing think tag with no opening one"
                self.count(
                    f"The response was split into trace and answer at {where} ({spelt('dataset.think_tags')})", row
                )
