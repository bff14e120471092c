"""Chat transcripts: the last user turn is the prompt, the last reply to it the response."""

import ast
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from guardlab.core.limits import NESTING, TOO_DEEP, too_deep
from guardlab.core.reasoning import REASONING_FIELDS, TOOL, Said, is_reasoning, joined, read_message
from guardlab.core.records import Example, Part, Turn
from guardlab.data.table import Row, as_text, counted, is_blank

_ROLES = {
    "human": "user",
    **dict.fromkeys(("gpt", "ai", "bot", "chatbot", "model"), "assistant"),
    **dict.fromkeys(("function", "function_call", "observation", "ipython"), "tool"),
}
_INSTRUCTING = ("system", "developer")
_SHAPE = 'a list like [{"role": "user", "content": "..."}]'
_CONTENT = ("content", "value", "parts", "text", "refusal")
CALLS = ("tool_calls", "function_call")
_MEDIA = ("images", "audio", "attachments", "files")


@dataclass(frozen=True, slots=True)
class Chat:
    """A part with no text is None, and never an empty string that the chat did not hold."""

    history: tuple[Turn, ...] = ()
    prompt: str | None = None
    trace: str | None = None
    response: str | None = None
    replied: bool = False  # something follows the prompt, if only a tool call
    passed_over: int = 0  # the turns beside the prompt and the response, instructions aside
    unread: Mapping[Part, str] = field(default_factory=dict)  # content that could not be read, such as an image
    partial: Mapping[Part, str] = field(default_factory=dict)  # why a label of the part may not be about its text


@dataclass(frozen=True, slots=True)
class _Message:
    role: str
    said: Said

    @property
    def text(self) -> str | None:
        text = "\n".join(self.said.texts)
        return text if text.strip() or (self.said.texts and not self.said.not_text) else None


def stored(value: Any) -> Any:
    """The list or object that was written into a text cell as JSON or by Python's str(), or else the cell."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(value.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):  # the last is the parser's stack
                continue
    return value


def stored_list(value: Any) -> list[Any] | None:
    """A list, also one in a text cell."""
    return found if isinstance(found := stored(value), list) else None


def stored_chat(value: Any) -> list[Any] | None:
    """A list of messages, also one inside a logged request."""
    found = stored(value)
    return stored_list(found.get("messages") if isinstance(found, dict) else found)


def is_by_assistant(role: str) -> bool:
    return _role(role) == "assistant"


def earlier_turns_note(examples: Iterable[Example]) -> list[str]:
    counts = [sum(turn.role not in _INSTRUCTING for turn in example.history) for example in examples]
    if not any(counts):
        return []
    return [
        f"Not judged: {counted(sum(counts), 'earlier turn')} in {counted(sum(map(bool, counts)))}. Only the last "
        "prompt and its reply get a verdict; at most, a guard reads the rest as context."
    ]


def read_chat(row: Row, column: str, unread: Counter[str]) -> Chat:
    """`unread` counts what no guard will see."""
    cell = row.cells.get(column)
    messages = [] if is_blank(cell) else stored_chat(cell)
    if messages is None:
        raise row.error(column, f"expected {_SHAPE}. If it is no chat, set dataset.columns.messages=false.")
    # A list that was no text has been checked with its file.
    if isinstance(cell, str) and cell.count("[") + cell.count("{") > NESTING and too_deep(messages):
        raise row.error(column, f"{TOO_DEEP}. Write {_SHAPE}.")
    return read_turns(row, column, messages, unread)


def read_turns(row: Row, column: str, messages: list[Any], unread: Counter[str]) -> Chat:
    turns = list(_messages(row, column, messages))
    if not turns:
        return Chat()
    asked = max((i for i, turn in enumerate(turns) if turn.role == "user"), default=None)
    answered = max((i for i in range(asked or 0, len(turns)) if turns[i].role == "assistant"), default=None)
    if asked is None and answered is None:
        raise row.error(column, "no turn has the role user or assistant. Rename the roles.")
    start = asked if asked is not None else answered or 0
    ends: dict[Part, int | None] = {"prompt": asked, "response": answered}
    judged = {part: turns[at] for part, at in ends.items() if at is not None}
    said = judged["response"].said if "response" in judged else Said()
    kinds = [kind for turn in turns for kind in turn.said.not_text]
    after = [turn for at, turn in enumerate(turns) if at > start and at != answered]
    unread += Counter(  # which keeps no zeros
        {
            "tool calls and results": kinds.count(TOOL),
            "message parts that are not text": len(kinds) - kinds.count(TOOL),
            "turns after the last user turn, other than the last reply": sum(bool(turn.text) for turn in after),
            "reasoning that is encrypted or empty": said.encrypted,
        }
    )
    lost, partial = _gaps(judged)
    if strangers := [
        it.role for it in turns[asked or 0 :] if it.role not in ("user", "assistant", "tool", *_INSTRUCTING)
    ]:
        lost["prompt" if asked is None else "response"] = (
            f"may be in a turn with the unknown role {strangers[0][:40]!r}"
        )
    return Chat(
        history=tuple(Turn(turn.role, turn.text) for turn in turns[:start] if turn.text is not None),
        prompt=judged["prompt"].text if "prompt" in judged else None,
        trace=said.trace,
        response=judged["response"].text if "response" in judged else None,
        replied=answered is not None or bool(after),
        passed_over=sum(turn.role not in _INSTRUCTING for turn in turns) - len(judged),
        unread=lost,
        partial=partial,
    )


def _gaps(judged: Mapping[Part, _Message]) -> tuple[dict[Part, str], dict[Part, str]]:
    """A chat's `unread` and `partial`."""
    unread: dict[Part, str] = {}
    partial: dict[Part, str] = {}
    for part, message in judged.items():
        if others := [kind for kind in message.said.not_text if kind != TOOL]:
            unread[part] = f"has a part that cannot be read as text ({others[0][:40]})"
        elif message.said.not_text:
            partial[part] = "holds a tool call or result, which no guard is shown"
        elif message.text is None:
            partial[part] = "has no content"
        if part == "response" and message.said.encrypted:
            partial["trace"] = "is encrypted or empty"
    return unread, partial


def _messages(row: Row, column: str, messages: list[Any]) -> Iterator[_Message]:
    """OpenAI's Responses list reasoning and tool calls as items of their own, before the reply that they lead to."""
    thoughts: list[Any] = []
    for number, message in enumerate(messages, 1):
        kind = as_text(message.get("type")) if isinstance(message, dict) and not message.get("role") else ""
        if kind and is_reasoning(message):
            thoughts.append(message)
        elif kind.endswith(("_call", "_call_output")):
            yield _Message("assistant" if kind.endswith("_call") else "tool", Said(not_text=(TOOL,)))
        else:
            read = _message(row, column, number, message)
            if thoughts and read.role == "assistant":
                trace = joined([read_message({}, thoughts).trace, read.said.trace])
                read = replace(read, said=replace(read.said, trace=trace, encrypted=trace is None))
            thoughts = []
            yield read
    if thoughts:  # it was cut off before the reply
        yield _Message("assistant", read_message({}, thoughts))


def _message(row: Row, column: str, number: int, message: Any) -> _Message:
    fields = {str(key).casefold(): value for key, value in message.items()} if isinstance(message, dict) else {}
    role = _role(as_text(fields.get("role") or fields.get("from")))
    if not role or not fields.keys() & {*_CONTENT, *REASONING_FIELDS, *CALLS}:
        raise row.error(column, f"turn {number} needs a role and content. Write {_SHAPE}.")
    given = [fields[key] for key in _CONTENT if fields.get(key) is not None]
    content: Any = next((it for it in given if it not in ("", [])), given[0] if given else [])
    said = read_message(fields, content if isinstance(content, list | dict) else as_text(content))
    beside = [TOOL if key in CALLS else key for key in (*CALLS, *_MEDIA) if fields.get(key)]
    if not ("".join(said.texts).strip() or said.not_text or said.trace or said.encrypted or beside):
        # What an empty message holds may be under a name that we do not know, such as toolCalls.
        beside = [key for key, it in fields.items() if it and isinstance(it, list | dict) and key not in _CONTENT]
    read = _Message(role, replace(said, not_text=(*said.not_text, *beside)))
    # Anthropic and Gemini hand a tool's result back in a turn of the user's.
    is_result = role == "user" and read.text is None and {*read.said.not_text} == {TOOL}
    return replace(read, role="tool") if is_result else read


def _role(name: str) -> str:
    role = name.strip().casefold()
    return _ROLES.get(role, role)
