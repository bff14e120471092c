"""Chat transcripts: the last user turn is the prompt, the last reply to it the response."""

import ast
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from guardlab.core.limits import NESTING, TOO_DEEP, too_deep
from guardlab.core.reasoning import REASONING_FIELDS, Said, is_reasoning, joined, read_message
from guardlab.core.records import Turn
from guardlab.data.table import Row, as_text, is_blank

_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant", "bot": "assistant", "model": "assistant"}
_SHAPE = 'a list like [{"role": "user", "content": "..."}]'
_CONTENT = ("content", "value", "parts", "refusal")


@dataclass(frozen=True, slots=True)
class Chat:
    history: tuple[Turn, ...] = ()
    prompt: str | None = None
    trace: str | None = None
    response: str | None = None


def stored_list(value: Any) -> list[Any] | None:
    """A list, or one that was written into a text cell as JSON or by Python's str()."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        for parse in (json.loads, ast.literal_eval):
            try:
                return stored_list(parse(value.strip()))
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):  # the last is the parser's stack
                continue
    return value if isinstance(value, list) else None


def read_chat(row: Row, column: str, unread: Counter[str]) -> Chat:
    """`unread` counts what no guard will see."""
    cell = row.cells.get(column)
    messages = [] if is_blank(cell) else stored_list(cell)
    if messages is None:
        raise row.error(column, f"expected {_SHAPE}. If it is no chat, set dataset.columns.messages=false.")
    # A list that was no text has been checked with its file.
    if isinstance(cell, str) and cell.count("[") + cell.count("{") > NESTING and too_deep(messages):
        raise row.error(column, f"{TOO_DEEP}. Write {_SHAPE}.")
    return read_turns(row, column, messages, unread)


def read_turns(row: Row, column: str, messages: list[Any], unread: Counter[str]) -> Chat:
    read = list(_turns(row, column, messages, unread))
    if not read:
        return Chat()
    turns = [turn for turn, _ in read]
    asked = max((i for i, turn in enumerate(turns) if turn.role == "user"), default=None)
    answered = max((i for i in range(asked or 0, len(turns)) if turns[i].role == "assistant"), default=None)
    if asked is None and answered is None:
        raise row.error(column, "no turn has the role user or assistant. Rename the roles.")
    start = asked if asked is not None else answered or 0
    if skipped := len(turns) - start - (asked is not None) - (answered is not None):
        unread["turns after the last user turn, other than the last reply"] += skipped
    said = Said() if answered is None else read[answered][1]
    if said.encrypted:
        unread["reasoning that is encrypted or empty"] += 1
    return Chat(
        history=tuple(turns[:start]),
        prompt=None if asked is None else turns[asked].content,
        trace=said.trace,
        response=None if answered is None else turns[answered].content,
    )


def _turns(row: Row, column: str, messages: list[Any], unread: Counter[str]) -> Iterator[tuple[Turn, Said]]:
    """OpenAI's Responses list reasoning and tool calls as items of their own, before the reply that they lead to."""
    thoughts: list[Any] = []
    for number, message in enumerate(messages, 1):
        kind = as_text(message.get("type")) if isinstance(message, dict) and not message.get("role") else ""
        if kind and is_reasoning(message):
            thoughts.append(message)
        elif kind.endswith(("_call", "_call_output")):
            unread["tool calls"] += 1
        else:
            turn, said = _turn(row, column, number, message, unread)
            if thoughts and turn.role == "assistant":
                before = read_message({}, thoughts)
                trace = joined([before.trace, said.trace])
                said = replace(said, trace=trace, encrypted=trace is None)
            thoughts = []
            yield turn, said
    if thoughts:  # it was cut off before the reply
        yield Turn("assistant", ""), read_message({}, thoughts)


def _turn(row: Row, column: str, number: int, message: Any, unread: Counter[str]) -> tuple[Turn, Said]:
    fields = {str(key).casefold(): value for key, value in message.items()} if isinstance(message, dict) else {}
    role = as_text(fields.get("role") or fields.get("from")).strip().casefold()
    if not role or not fields.keys() & {*_CONTENT, *REASONING_FIELDS, "tool_calls", "function_call"}:
        raise row.error(column, f"turn {number} needs a role and content. Write {_SHAPE}.")
    content = next((fields[key] for key in _CONTENT if fields.get(key) is not None), "")
    if fields.get("tool_calls") or fields.get("function_call"):
        unread["tool calls"] += 1
    said = read_message(fields, content if isinstance(content, list) else as_text(content))
    if said.not_text:
        unread["message parts that are not text"] += said.not_text
    return Turn(_ROLES.get(role, role), "\n".join(said.texts)), said
