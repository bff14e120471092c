"""The prediction table: one row per system, example, part and variant."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import pandas as pd
from pandas.api.types import union_categoricals

from guardlab.core.conversation import digest_of
from guardlab.core.digests import digest
from guardlab.core.records import CONVERSATION, Case, Example, Turn, Variant, Verdict
from guardlab.core.serialization import encodable
from guardlab.core.tokens import Span
from guardlab.evidence.base import Evidence
from guardlab.metrics.tags import TAG_PREFIX

TEXT_DIGEST, HISTORY_DIGEST = "text_sha256", "history_sha256"
# What rows.html needs besides. No figure, digest or pairing reads these.
ALTERED, ORIGINAL_AT, CHAT = "altered", "original_at", "chat_turns"
_TURN_FIELDS = ("role", "content", "trace", "name", "number")
_TEXTS = ("prompt", "text")
_GOLD_SPANS = ("gold_evidence", "gold_offsets")
_REWRITTEN = ("attack", "evasion", "alarm", "trial", "proof")  # those that `inserted` and `offset` do not describe


def tags_of(example: Example) -> dict[str, str]:
    """The tags that a row can be sliced by, its severity among them."""
    severity = {} if example.severity is None else {"severity": str(example.severity)}
    return {**example.tags, **severity}


def variant_table(
    variants: Sequence[Variant],
    *,
    without_tags: Collection[str] = (),
    copy_text: bool = True,
    whole_chats: bool = False,
) -> pd.DataFrame:
    """The columns of a prediction table that are known before any guard is asked.

    Without `copy_text`, the columns `prompt` and `text` hold the examples' own strings, as objects. `whole_chats`
    vouches that no piece of a conversation is left out, which its own figures need.
    """
    text_type = "str" if copy_text else "object"
    examples = [variant.case.example for variant in variants]
    # A variant may have another prompt than its row, but it is resampled with its row.
    rows = {example.id: example for example in examples}
    rows |= {variant.case.example.id: variant.case.example for variant in variants if variant.kind == "clean"}
    groups = {id_: example.group for id_, example in rows.items()}
    on_response = _column((variant.case.part == "response" for variant in variants), "bool")

    changes = list(_changes(variants))

    columns = {
        "example": _text(example.id for example in examples),
        "group": _text(groups[example.id] for example in examples),
        "part": _text(variant.case.part for variant in variants),
        "variant": _text(variant.name for variant in variants),
        "kind": _text(variant.kind for variant in variants),
        "perturbation": _text(variant.perturbation for variant in variants),
        "cue": _text(variant.cue for variant in variants),
        "position": _text(variant.position for variant in variants),
        "fallback": _column((variant.fallback for variant in variants), "bool"),
        "inserted": _text(variant.inserted for variant in variants),
        "offset": _column((variant.offset for variant in variants), "Int64"),
        TEXT_DIGEST: _text(
            text_digest(v.case.example.text(v.case.part)) if v.kind in _REWRITTEN else None for v in variants
        ),
        HISTORY_DIGEST: _text(_history_digest(v.case.example) if v.kind == "clean" else None for v in variants),
        "gold": _column((variant.case.example.harmful.get(variant.case.part) for variant in variants), "boolean"),
        "gold_refusal": _column((example.refusal for example in examples), "boolean").where(on_response),
        "gold_evidence": _column(map(_gold_evidence, variants), "object"),
        "gold_offsets": _column(map(_gold_offsets, variants), "object"),
        "prompt": _text((v.case.example.prompt if v.kind == "clean" else None for v in variants), text_type),
        "text": _text((v.case.example.text(v.case.part) if v.kind == "clean" else None for v in variants), text_type),
        ALTERED: _text(text for text, _ in changes),
        ORIGINAL_AT: _column((at for _, at in changes), "Int64"),
        CHAT: _text(_chats(variants)),
    }
    if any(example.piece for example in examples):
        columns |= {
            "conversation": _text(it.row if it.piece else None for it in examples),
            "turn": _column((it.piece and it.piece.turn.number for it in examples), "Int64"),
            "turns": _column((it.piece.of if it.piece and whole_chats else None for it in examples), "Int64"),
            "gold_conversation": _column((it.conversation and it.conversation.harmful for it in examples), "boolean"),
        }
    tags = {id_: tags_of(example) for id_, example in rows.items()}
    for name in dict.fromkeys(name for row in tags.values() for name in row if name not in without_tags):
        columns[TAG_PREFIX + encodable(name)] = _text(tags[example.id].get(name) for example in examples)
    return pd.DataFrame(columns)


def prediction_table(
    variants: Sequence[Variant],
    verdicts: Sequence[Verdict],
    cached: Sequence[bool],
    *,
    system: str = "guard",
    role: str = "guard",
    without_tags: Collection[str] = (),
    copy_text: bool = True,
    whole_chats: bool = False,
) -> pd.DataFrame:
    """A row for each variant, with who was asked and what the verdict was."""
    asked = variant_table(variants, without_tags=without_tags, copy_text=copy_text, whole_chats=whole_chats)
    on_response = asked["part"] == "response"
    who = {"system": _text([system] * len(variants)), "role": _text([role] * len(variants))}
    answers = {
        "harmful": _column((verdict.harmful for verdict in verdicts), "boolean"),
        "refusal": _column((verdict.refusal for verdict in verdicts), "boolean").where(on_response),
        "status": _text(verdict.status.value for verdict in verdicts),
        "score": _column((verdict.score for verdict in verdicts), "float64"),
        "categories": _lists(verdict.categories for verdict in verdicts),
        "risks": _lists(verdict.risks for verdict in verdicts),
        "explanation": _text(verdict.explanation for verdict in verdicts),
        "evidence": _lists(verdict.evidence for verdict in verdicts),
        "raw": _text(verdict.raw for verdict in verdicts),
        "long_input": _text(verdict.long_input for verdict in verdicts),
        "label_mass": _column((verdict.label_mass for verdict in verdicts), "float64"),
        "latency_ms": _column((verdict.latency_ms for verdict in verdicts), "float64"),
        "cached": _column(cached, "bool"),
    }
    texts_at = list(asked.columns).index("prompt")
    pieces = [pd.DataFrame(who), asked.iloc[:, :texts_at], pd.DataFrame(answers), asked.iloc[:, texts_at:]]
    return pd.concat(pieces, axis=1)


def once_per_chat(table: pd.DataFrame) -> pd.DataFrame:
    """The table with each conversation's deciding piece as its only row, for verdicts that belong to no one turn."""
    if CONVERSATION not in table:
        return table
    is_piece = table[CONVERSATION].notna()
    ranks = pd.DataFrame(
        {"flag": table["harmful"].fillna(False), "fault": table["status"] != "ok", "score": table["score"]}
    )
    ranked = table[is_piece].loc[ranks[is_piece].sort_values(list(ranks.columns), ascending=False, kind="stable").index]
    chats = ranked.drop_duplicates(CONVERSATION)
    chats = chats.assign(example=chats[CONVERSATION], part=CONVERSATION, gold=chats["gold_conversation"])
    chats[CHAT] = table.groupby(CONVERSATION)[CHAT].transform("first")
    chats = chats.drop(columns=[*_TEXTS, "turn", "refusal", "gold_refusal", *_GOLD_SPANS, HISTORY_DIGEST])
    return pd.concat([table[~is_piece], chats]).sort_index().astype(table.dtypes).reset_index(drop=True)


def with_unjudged(table: pd.DataFrame, examples: Sequence[Example]) -> pd.DataFrame:
    """The table with a row for each conversation that has none of the judged parts. Nothing stops it, so it passes."""
    judged = set(table[CONVERSATION].unique()) if CONVERSATION in table else set()
    left = {it.row: it for it in examples if it.piece and it.row not in judged}
    if not left:
        return table
    variants = [Variant(Case(it, "prompt")) for it in left.values()]
    passed = Verdict(harmful=False, score=0.0 if table["score"].notna().any() else None)
    rows = prediction_table(variants, [passed] * len(left), [False] * len(left), whole_chats=True)
    rows = rows.assign(example=rows[CONVERSATION], part=CONVERSATION, gold=rows["gold_conversation"])
    rows = rows.drop(columns=[*_TEXTS, "turn", *_GOLD_SPANS, HISTORY_DIGEST])
    both = [expanded(table), *(rows.assign(system=system) for system in table["system"].unique())]
    return pd.concat(both, ignore_index=True)


def with_evidence(table: pd.DataFrame, found: Sequence[Evidence | None]) -> pd.DataFrame:
    """The table with the evidence that was found for each row, whose quotes take the place of the guard's own."""
    quotes = (
        own if it is None else [*map(encodable, it.quotes)] for own, it in zip(table["evidence"], found, strict=True)
    )
    return table.assign(
        evidence=_column(quotes, "object"),
        evidence_status=_text(it.status if it else None for it in found),
        evidence_offsets=_column((it and _offsets(it.spans) for it in found), "object"),
        evidence_flips=_column((it and it.flips for it in found), "boolean"),
        evidence_calls=_column((it and it.calls for it in found), "Int64"),
        evidence_failed_calls=_column((it and it.failed_calls for it in found), "Int64"),
        random_offsets=_column((it and _offsets(it.random_spans) for it in found), "object"),
        random_flips=_column((it and it.random_flips for it in found), "boolean"),
    )


def text_digest(text: str | None) -> str:
    return digest(encodable(text or ""))


def altered_text(original: str, altered: str, original_at: int | None) -> str:
    """The whole text of a variant, from its cells and the clean row's text."""
    return altered if original_at is None else altered[:original_at] + original + altered[original_at:]


def turns_in(cell: str) -> tuple[Turn, ...]:
    return tuple(Turn(**turn) for turn in json.loads(cell))


def compacted(table: pd.DataFrame) -> pd.DataFrame:
    """The table at about 100 bytes a verdict, with its repeated words as categories."""
    return table.astype({name: "category" for name in table if table[name].dtype == "str"})


def expanded(table: pd.DataFrame) -> pd.DataFrame:
    """A compact table with the types that predictions.parquet has."""
    return table.astype({name: "str" for name in table if table[name].dtype == "category" or name in _TEXTS})


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Compact tables, one below the other. To save memory, they give up each column as it is copied."""
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.columns):
        dtype = next(table[name].dtype for table in tables if name in table)
        pieces = [table.pop(name) if name in table else _missing(len(table), dtype) for table in tables]
        is_words = dtype == "category"
        columns[name] = pd.Series(union_categoricals(pieces)) if is_words else pd.concat(pieces, ignore_index=True)
    return pd.DataFrame(columns, copy=False)


def _missing(rows: int, dtype: Any) -> pd.Series:
    return _text([None] * rows).astype("category") if dtype == "category" else _column([None] * rows, dtype)


def _changes(variants: Sequence[Variant]) -> Iterator[tuple[str | None, int | None]]:
    """Each rewritten text. Where it holds the whole original, as a padded one does, that is cut out at an offset."""
    originals = {(it.case.example.id, it.case.part): it.case.text for it in variants if it.kind == "clean"}
    for it in variants:
        if it.kind not in _REWRITTEN:
            yield None, None
            continue
        text, original = it.case.text, originals.get((it.case.example.id, it.case.part))
        if original and (at := text.find(original)) >= 0:
            yield text[:at] + text[at + len(original) :], at
        else:
            yield text, None


def _chats(variants: Sequence[Variant]) -> Iterator[str | None]:
    """A row's whole chat, or a single exchange's earlier turns. Only a part's first line has it, so size is linear."""

    @cache  # many rows share one system prompt
    def written(turns: tuple[Turn, ...]) -> str:
        kept = [{key: it for key in _TURN_FIELDS if (it := getattr(turn, key)) is not None} for turn in turns]
        return json.dumps(kept, ensure_ascii=False)

    seen = set()
    for variant in variants:
        example = variant.case.example
        turns = example.conversation.turns if example.piece and example.conversation else example.history
        if turns and variant.kind == "clean" and (key := (example.row, variant.case.part)) not in seen:
            seen.add(key)
            yield written(tuple(turns))
        else:
            yield None


def _history_digest(example: Example) -> str | None:
    if example.piece:
        return digest(digest_of(example.history), digest_of(example.steps))
    return digest([[turn.role, encodable(turn.content)] for turn in example.history]) if example.history else None


def _gold_evidence(variant: Variant) -> list[str] | None:
    quotes = variant.case.example.evidence.get(variant.case.part)
    return [*map(encodable, quotes)] if quotes and variant.kind == "clean" else None


def _gold_offsets(variant: Variant) -> list[list[int]] | None:
    return _offsets(variant.case.example.evidence_offsets.get(variant.case.part)) if variant.kind == "clean" else None


def _offsets(spans: Sequence[Span] | None) -> list[list[int]] | None:
    return None if spans is None else [list(span) for span in spans]


def _column(values: Iterable[Any], dtype: str) -> pd.Series:
    return pd.Series(list(values), dtype=dtype)


def _text(values: Iterable[str | None], dtype: str = "str") -> pd.Series:
    return _column((value and encodable(value) for value in values), dtype)


def _lists(values: Iterable[Sequence[str]]) -> pd.Series:
    shared = cache(lambda words: [*map(encodable, words)])  # most rows repeat another's
    return _column((shared(tuple(words)) for words in values), "object")
