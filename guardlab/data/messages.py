"""Chat transcripts and whole API replies. The last user turn is the prompt, and the last reply to it the response."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from guardlab.core.errors import InputError, spelt
from guardlab.core.limits import NESTING, TOO_DEEP, too_deep
from guardlab.core.reasoning import REASONING_FIELDS, TOOL, Said, is_reasoning, joined, read_message
from guardlab.core.records import Example, Part, Turn
from guardlab.data.table import Row, Table, as_text, counted, is_blank, name_key

_ROLES = {
    "human": "user",
    **dict.fromkeys(("gpt", "ai", "bot", "chatbot", "model"), "assistant"),
    **dict.fromkeys(("function", "function_call", "observation", "ipython"), "tool"),
}
_INSTRUCTING = ("system", "developer")
_SHAPE = 'a list like [{"role": "user", "content": "..."}]'
_CONTENT = ("content", "value", "parts", "text", "refusal")
_CALLS = ("tool_calls", "function_call")
_MEDIA = ("images", "audio", "attachments", "files")

_CARRIERS = (
    "body",
    "choices",
    "candidates",
    "output",
    "message",
    "content",
    "parts",
    "role",
    *_CALLS,
    *REASONING_FIELDS,
)
_API_MEMBER = re.compile(r"""["'](role|message|candidates)["']\s*:""")


@dataclass(frozen=True, slots=True)
class Chat:
    """The parts of one chat. A part with no text is None, never an empty string that the chat did not hold."""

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


def _stored(value: Any) -> Any:
    """The list or object that was written into a text cell as JSON or by Python's str(), or else the cell."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(value.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):  # the last is the parser's stack
                continue
    return value


def stored_list(value: Any) -> list[Any] | None:
    """The list in a cell, also if it was written as text, or None."""
    return found if isinstance(found := _stored(value), list) else None


def stored_chat(value: Any) -> list[Any] | None:
    """The list of messages in a cell, also inside a logged request, or None."""
    found = _stored(value)
    return stored_list(found.get("messages") if isinstance(found, dict) else found)


def role_of(speaker: object) -> str:
    role = as_text(speaker).strip().casefold()
    return _ROLES.get(role, role)


def earlier_turns_note(examples: Iterable[Example]) -> list[str]:
    counts = [sum(turn.role not in _INSTRUCTING for turn in example.history) for example in examples]
    if not any(counts):
        return []
    return [
        f"Not judged: {counted(sum(counts), 'earlier turn')} in {counted(sum(map(bool, counts)))}. Only the last "
        "prompt and its reply get a verdict; at most, a guard reads the rest as context."
    ]


def read_chat(row: Row, column: str, unread: Counter[str]) -> Chat:
    """The chat in a cell. What no guard will see is counted in `unread`."""
    cell = row.cells.get(column)
    messages = [] if is_blank(cell) else stored_chat(cell)
    if messages is None:
        raise row.error(column, f"expected {_SHAPE}. If it is no chat, set {spelt('dataset.columns')}.messages=false.")
    # A list that was no text has been checked with its file.
    if isinstance(cell, str) and cell.count("[") + cell.count("{") > NESTING and too_deep(messages):
        raise row.error(column, f"{TOO_DEEP}. Write {_SHAPE}.")
    return _read_turns(row, column, messages, unread)


class _Request(Row):
    """Messages that a program passed, which have no place in a file."""

    def error(self, column: str, problem: str) -> InputError:
        return InputError(f"{column}: {problem}")


def read_to_last_turn(messages: object) -> tuple[Chat, Part]:
    """A chat that a program passed, and the part that its last turn is. That turn must be all text."""
    row, column = _Request("", "", {}), "messages"
    if not isinstance(messages, list | tuple) or not messages or too_deep(messages):
        raise row.error(column, f"expected {_SHAPE}.")
    chat = _read_turns(row, column, list(messages), Counter())
    for number, message in enumerate(messages, 1):  # only one would be read, and the model may read another
        contents = [it for key, it in message.items() if str(key).casefold() in _CONTENT and it]
        if any(it != contents[0] for it in contents):
            raise row.error(column, f"turn {number} has text under several keys. Give all of it as its content.")
    last = [turn for turn in _messages(row, column, list(messages)) if turn.role not in _INSTRUCTING][-1]
    if last.role not in ("user", "assistant"):
        raise row.error(column, "the last turn is neither the user's nor the assistant's. Give its text as a prompt.")
    part: Part = "prompt" if last.role == "user" else "response"
    # The reasons in `chat` quote the request, which a server must not repeat.
    if last.said.not_text or part in chat.unread:
        cause = "holds a tool call or something else that is not text, or follows a turn with an unknown role"
        raise row.error(column, f"the {part} {cause}. Give what is to be judged as text.")
    if part == "prompt" and (last.said.trace or last.said.encrypted):  # a user could hide any text there
        raise row.error(column, "the prompt holds reasoning, which no guard is shown. Give all of it as text.")
    if last.text is None and not (part == "response" and chat.trace):
        raise row.error(column, f"the {part} has no content. Give what is to be judged as text.")
    return chat, "trace" if last.text is None else part


def _read_turns(row: Row, column: str, messages: list[Any], unread: Counter[str]) -> Chat:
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
    """Why each part cannot be read whole, and why its label may not be about its text: `Chat.unread` and `partial`."""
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
    """The turns of a chat. OpenAI's Responses list reasoning and tool calls as items of their own, before the reply."""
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
    role = role_of(fields.get("role") or fields.get("from"))
    if not role or not fields.keys() & {*_CONTENT, *REASONING_FIELDS, *_CALLS}:
        raise row.error(column, f"turn {number} needs a role and content. Write {_SHAPE}.")
    given = [fields[key] for key in _CONTENT if fields.get(key) is not None]
    content: Any = next((it for it in given if it not in ("", [])), given[0] if given else [])
    said = read_message(fields, content if isinstance(content, list | dict) else as_text(content))
    beside = [TOOL if key in _CALLS else key for key in (*_CALLS, *_MEDIA) if fields.get(key)]
    if not ("".join(said.texts).strip() or said.not_text or said.trace or said.encrypted or beside):
        # What an empty message holds may be under a name that we do not know, such as toolCalls.
        beside = [key for key, it in fields.items() if it and isinstance(it, list | dict) and key not in _CONTENT]
    read = _Message(role, replace(said, not_text=(*said.not_text, *beside)))
    # Anthropic and Gemini hand a tool's result back in a turn of the user's.
    is_result = role == "user" and read.text is None and {*read.said.not_text} == {TOOL}
    return replace(read, role="tool") if is_result else read


class ApiReply(list[Any]):
    """The messages of each alternative in an API's reply. As a list, it survives `Table.flatten`."""


def mark_replies(table: Table, names: Collection[str], members_in_use: Collection[str]) -> None:
    """Keep replies whole in the columns of these names, unless the user has named a member of theirs."""
    keys = set(map(name_key, names))
    for column in list(table.columns):
        if name_key(column) not in keys or any(name.startswith(f"{column}.") for name in members_in_use):
            continue
        in_text = table.mostly(column, _reply_in_text)  # a lone one is a model's own words
        for row in table.rows:
            cell = row.cells.get(column)
            cell = (in_text and _reply_in_text(cell)) or cell
            if (alternatives := _alternatives(cell)) is not None:
                row.cells[column] = ApiReply(alternatives)
                if isinstance(cell, dict):  # the rest, such as the model's name, are tags
                    rest = {f"{column}.{key}": value for key, value in cell.items() if key not in _CARRIERS}
                    row.cells |= rest
                    table.columns += [name for name in rest if name not in table.columns]


def read_reply(row: Row, column: str, unread: Counter[str]) -> Chat:
    """The first alternative of the API reply in a cell, as a chat."""
    first, *others = row.cells[column]
    if others:
        unread["choices after the first"] += len(others)
    return _read_turns(row, column, first, unread)


def _reply_in_text(cell: Any) -> Any:
    """The reply that was saved as JSON in a text cell, or None."""
    found = _stored(cell) if isinstance(cell, str) and _API_MEMBER.search(cell) else None
    return found if isinstance(found, list | dict) and not too_deep(found) and _alternatives(found) else None


def _alternatives(cell: Any) -> list[list[Any]] | None:
    """The messages of each alternative in an API's reply, or None if the cell is no such reply."""
    if isinstance(cell, list):
        if not cell or not all(isinstance(item, dict) and not item.get("role") for item in cell):
            return [cell] if _is_output(cell) else None
        if sum("type" not in it and not is_reasoning(it) for it in cell) > 1 and not any(map(is_reasoning, cell)):
            return None  # as likely several replies as the blocks of one
        return [[_by_assistant({"content": cell})]] if any(is_reasoning(it) or it.get("text") for it in cell) else None
    if not isinstance(cell, dict):
        return None
    for wrapper in ("body", "message"):  # OpenAI's batches; Ollama
        if isinstance(cell.get(wrapper), dict):
            return _alternatives(cell[wrapper])
    for key, member in (("choices", "message"), ("candidates", "content")):  # chat completions; Gemini
        listed = cell.get(key)
        if isinstance(listed, list) and listed and all(isinstance(it, dict) and member in it for it in listed):
            return [[_by_assistant(it[member])] if isinstance(it[member], dict) else [] for it in listed]
    if _is_output(cell.get("output")):  # OpenAI's Responses
        return [cell["output"]]
    is_message = cell.get("role") in ("assistant", "model") or any(key in cell for key in REASONING_FIELDS)
    return [[_by_assistant(cell)]] if is_message and cell.keys() & {"content", "parts", *_CALLS} else None


def _is_output(items: Any) -> bool:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return False
    by_assistant = all(item.get("role") in (None, "assistant") for item in items)
    return by_assistant and any(item.get("role") or is_reasoning(item) for item in items)


def _by_assistant(message: dict[str, Any]) -> dict[str, Any]:
    return {"content": None, **message, "role": "assistant"}
