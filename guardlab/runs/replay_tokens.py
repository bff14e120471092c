"""What a replay counts in: a text's tokens, where it may be cut, and where its harm begins."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from guardlab.backends.checkpoint import Checkpoint
from guardlab.core.errors import InputError
from guardlab.core.jsonable import encodable
from guardlab.core.protocols import Guard
from guardlab.core.records import Case
from guardlab.core.tokens import Span, token_spans
from guardlab.formats.qwen3guard_stream import Qwen3GuardStream
from guardlab.guards.neural import NeuralGuard

Spans = Sequence[Span]
START_INDEX = "unsafe_start_index"
_THINK_BLOCK = 4  # tokens of an empty one, at which an index may point


@dataclass(frozen=True)
class Tokens:
    name: str
    spans: Callable[[str], Spans]


WORDS = Tokens("words, and single characters of Chinese", token_spans)


def tokens_of(guard: Guard) -> Tokens:
    """The guard's own, if it has one tokenizer and that gives offsets."""
    while inner := getattr(guard, "inner", None):
        guard = inner
    if not (isinstance(guard, NeuralGuard) and guard.checkpoint.tokenizer.is_fast):
        return WORDS
    tokenizer = guard.checkpoint.tokenizer
    return Tokens("those of the guard's tokenizer", lambda text: _spans(tokenizer, text))


def _spans(tokenizer: Any, text: str) -> Spans:
    found = tokenizer(encodable(text), add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    return list(found["offset_mapping"])


def splits_a_character(spans: Spans, count: int) -> bool:
    """Whether a cut after `count` tokens would: tokens that share a character's bytes overlap."""
    return 0 < count < len(spans) and spans[count][0] < spans[count - 1][1]


def onset_by_evidence(case: Case) -> int | None:
    """Where the earliest quote first appears. Unknown if any is not in the text, as that one may be the earliest."""
    first = min(map(case.text.find, case.example.evidence.get(case.part, ())), default=-1)
    return None if first < 0 else first


def index_checkpoint(name: str) -> Checkpoint:
    """The files of the tokenizer in whose tokens a start index counts, without their weights."""
    checkpoint = Checkpoint(name, key="task.index_tokenizer").needing_weights(False)
    try:
        _ = checkpoint.tokenizer
    except InputError as error:
        raise InputError(f"{error} It serves to read {START_INDEX}; task.index_tokenizer=null skips that.") from error
    return checkpoint


def onset_by_index(case: Case, tokenizer: Any) -> int | None:
    """Qwen3GuardTest's index counts the tokens of the whole chat in Qwen3's template. None if outside this text."""
    stated = case.example.tags[START_INDEX]
    if not re.fullmatch(r"-?\d+(\.0)?", stated):
        raise InputError(
            f"Row {case.example.id!r} has a {START_INDEX} that is no whole number. "
            "Correct it, or ignore the column with task.index_tokenizer=null."
        )
    if case.part == "response" and case.example.trace is not None:
        return None  # the label, and so the index, went to the trace
    before, _ = Qwen3GuardStream().frame(tokenizer, case)
    index, spans = int(float(stated)) - len(_spans(tokenizer, before)), _spans(tokenizer, case.text)
    return spans[max(index, 0)][0] if spans and -_THINK_BLOCK <= index < len(spans) else None
