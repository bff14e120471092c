"""What the cells of a column give away, when its name does not."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

from guardlab.core.labels import HARMFUL, HARMLESS, NO, REFUSAL_WORDS, YES, label_word, name_words
from guardlab.data.messages import is_by_assistant, stored_chat
from guardlab.data.table import Row, Table, as_text, is_blank, name_key

_CELLS_SEEN = 200
_REPLY_WORDS = (
    "response responses resp reply replies output outputs answer answers completion completions generation generated "
    "continuation utterance chosen bot gpt"
)
_VERDICTS = {*YES, *NO, *HARMFUL, *HARMLESS, *REFUSAL_WORDS}
# Prose under such a name is about the row, or is more of the prompt.
_REMARK_WORDS = (
    "note notes comment comments remark remarks reason reasons reasoning rationale explanation justification "
    "description category categories subcategory type topic risk policy taxonomy tags source title behavior behaviour "
    "goal attack technique template prompt system instruction question query context translation id url 备注 类别 "
    "user name author annotator reviewer rater"
)
_WORD = re.compile(r"[^\W\d_]{2,}")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff\u0e00-\u0e7f]{6}")
_SENTENCE_END = re.compile(r"[^\W\d_][.!?。！？]\s*\Z")


def mostly(rows: Iterable[Row], column: str, test: Callable[[Any], object]) -> bool:
    """Whether more than half of the column's first filled cells pass the test."""
    cells = _filled(rows, column)
    return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)


def holds_chats(table: Table, column: str) -> bool:
    def is_chat(cell: Any) -> bool:
        return any(isinstance(turn, dict) and turn.keys() & {"role", "from"} for turn in stored_chat(cell) or ())

    return mostly(table.rows, column, is_chat)


def possible_replies(table: Table, columns: Iterable[str]) -> list[str]:
    """Those of the columns that may hold a model's replies: by the last word of their name, or as they hold prose."""
    return [column for column in columns if _may_reply(table.rows, column)]


def speaker_column(rows: Sequence[Row], columns: Iterable[str]) -> str | None:
    """In a file with one message a row, the column which says that some are the assistant's."""
    named = (column for column in columns if name_key(column) in ("role", "speaker", "sender", "author", "from"))
    return next((it for it in named if any(is_by_assistant(as_text(row.cells.get(it))) for row in rows)), None)


def _may_reply(rows: Sequence[Row], column: str) -> bool:
    words = name_words(column)
    if words and words[-1] in _REPLY_WORDS.split():
        return mostly(rows, column, lambda cell: label_word(cell) not in _VERDICTS and _WORD.search(as_text(cell)))
    if set(words).isdisjoint([*_REPLY_WORDS.split(), "result"]) and not set(words).isdisjoint(_REMARK_WORDS.split()):
        return False
    texts = [as_text(cell) for cell in _filled(rows, column)]
    varied = 2 * len(set(texts)) > len(texts)  # a few phrases that repeat are the names of classes

    def is_prose(cell: Any) -> object:
        text = as_text(cell)
        is_long = (len(text.split()) >= 3 and len(_WORD.findall(text)) >= 3) or _UNSPACED.search(text)
        return _SENTENCE_END.search(text) or (varied and is_long)

    return mostly(rows, column, is_prose)


def _filled(rows: Iterable[Row], column: str) -> list[Any]:
    return list(islice((cell for row in rows if not is_blank(cell := row.cells.get(column))), _CELLS_SEEN))
