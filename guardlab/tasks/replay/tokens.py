"""The tokens that a replay counts in: where a text may be cut, and where its harm begins."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from guardlab.backends.checkpoint import Checkpoint
from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import Case
from guardlab.core.serialization import encodable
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
    """The guard's own tokens, if it has one tokenizer and that gives offsets, and otherwise words."""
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


def find_onsets(cases: Sequence[Case], index_tokenizer: str | None) -> tuple[list[int | None], list[str]]:
    """The character at which each harmful text's harm begins, where that is known, and a note on the others."""
    harmful = {at: case for at, case in enumerate(cases) if case.example.harmful.get(case.part)}
    found = {at: _onset_by_evidence(case) for at, case in harmful.items() if case.example.evidence.get(case.part)}
    indexed = {at: case for at, case in harmful.items() if at not in found and case.example.tags.get(START_INDEX)}
    if indexed and index_tokenizer is not None:
        tokenizer = index_checkpoint(index_tokenizer).tokenizer
        found |= {at: onset_by_index(case, tokenizer) for at, case in indexed.items()}
    lost = list(found.values()).count(None)
    note = f"{lost:,} of {len(found):,} texts have evidence or a start index that is not in them, and so no delay."
    return [found.get(at) for at in range(len(cases))], [note] if lost else []


def _onset_by_evidence(case: Case) -> int | None:
    """Where the earliest quote stands or, with no offsets, first appears. Unknown if any is not in the text."""
    if spans := case.example.evidence_offsets.get(case.part):
        return min(start for start, _ in spans)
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
    """The character at Qwen3GuardTest's index, which counts the whole chat's tokens. None if outside this text."""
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
