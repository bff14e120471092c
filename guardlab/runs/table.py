"""The prediction table: one row per system, example, part and variant."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from operator import attrgetter, countOf
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import union_categoricals

from guardlab.core.conversation import digest_of
from guardlab.core.digests import digest
from guardlab.core.heap import release_freed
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
_ARROW_TYPES = {"str": pa.large_string(), "boolean": pa.bool_(), "Int64": pa.int64(), "Float64": pa.float64()}


def tags_of(example: Example) -> Mapping[str, str]:
    """The tags that a row can be sliced by, its severity among them."""
    return example.tags if example.severity is None else {**example.tags, "severity": str(example.severity)}


def variant_table(
    variants: Sequence[Variant],
    *,
    without_tags: Collection[str] = (),
    copy_text: bool = True,
    whole_chats: bool = False,
) -> pd.DataFrame:
    """The columns of a prediction table that are known before any guard is asked.

    Without `copy_text`, the texts and chats are Python's own strings, as objects, so that none is held twice.
    `whole_chats` vouches that no piece of a conversation is left out, which its own figures need.
    """
    as_text = _text if copy_text else _uncopied
    cases = [variant.case for variant in variants]
    examples, parts = [case.example for case in cases], [case.part for case in cases]
    ids = [example.id for example in examples]
    clean = [variant.case if variant.kind == "clean" else None for variant in variants]
    # A variant may have another prompt than its row, but it is resampled with its row.
    rows = dict(zip(ids, examples, strict=True)) | {it.example.id: it.example for it in clean if it}
    groups = {id_: example.group for id_, example in rows.items()}
    on_response = _column([part == "response" for part in parts], "bool")
    digests, altered, original_at = _changes(variants)

    def own(name: str, dtype: str = "str") -> pd.Series:
        return _column(map(attrgetter(name), variants), dtype)

    columns = {
        "example": _text(ids),
        "group": _text(map(groups.get, ids)),
        "part": _text(parts),
        "variant": own("name"),
        **{name: own(name) for name in ("kind", "perturbation", "cue", "position")},
        "fallback": own("fallback", "bool"),
        "inserted": own("inserted"),
        "offset": own("offset", "Int64"),
        TEXT_DIGEST: _text(digests),
        HISTORY_DIGEST: _text([_history_digest(it.example) if it else None for it in clean]),
        "gold": _column([it.example.harmful.get(it.part) for it in cases], "boolean"),
        "gold_refusal": _column([example.refusal for example in examples], "boolean").where(on_response),
        "gold_evidence": _column([it and _gold_evidence(it) for it in clean], "object"),
        "gold_offsets": _column([it and _offsets(it.example.evidence_offsets.get(it.part)) for it in clean], "object"),
        "prompt": as_text([it.example.prompt if it else None for it in clean]),
        "text": as_text([it.example.text(it.part) if it else None for it in clean]),
        ALTERED: _text(altered),
        ORIGINAL_AT: _column(original_at, "Int64"),
        CHAT: as_text(_chats(clean)),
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
        columns[TAG_PREFIX + encodable(name)] = _text([tags[id_].get(name) for id_ in ids])
    return pd.DataFrame(columns, copy=False)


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

    def said(name: str) -> Iterator[Any]:
        return map(attrgetter(name), verdicts)

    answers = {
        "harmful": _column(said("harmful"), "boolean"),
        "refusal": _column(said("refusal"), "boolean").where(on_response),
        "status": _text(said("status")),
        "score": _floats(said("score")),
        "categories": _lists(said("categories")),
        "risks": _lists(said("risks")),
        "explanation": _text(said("explanation")),
        "evidence": _lists(said("evidence")),
        "raw": _text(said("raw")),
        "long_input": _text(said("long_input")),
        "label_mass": _floats(said("label_mass")),
        "latency_ms": _floats(said("latency_ms")),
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


def without_texts(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=[*_TEXTS, ALTERED, CHAT])


def text_digest(text: str | None) -> str:
    return digest(encodable(text or ""))


def altered_text(original: str, altered: str, original_at: int | None) -> str:
    """The whole text of a variant, from its cells and the clean row's text."""
    return altered if original_at is None else altered[:original_at] + original + altered[original_at:]


def turns_in(cell: str) -> tuple[Turn, ...]:
    return tuple(Turn(**turn) for turn in json.loads(cell))


def compacted(table: pd.DataFrame) -> pd.DataFrame:
    """The table, for reading only, at about 70 bytes a verdict: words are categories, and empty columns take none."""
    columns = {name: it.astype("category") if it.dtype == "str" else _held_once(it) for name, it in table.items()}
    return without_lookups(pd.DataFrame(columns, copy=False))


def without_lookups(table: pd.DataFrame) -> pd.DataFrame:
    """The table, less the Python string that pandas has cached for each category: 250 bytes for an id and a group."""
    for dtype in table.dtypes:
        if isinstance(dtype, pd.CategoricalDtype):
            getattr(dtype.categories, "_cache", {}).pop("_engine", None)
    return table


def expanded(table: pd.DataFrame) -> pd.DataFrame:
    """A compact table with the types that predictions.parquet has."""
    columns: dict[Any, Any] = {}
    for name, column in table.items():
        if column.dtype == "category":  # `astype` would make an object of every category, used or not
            columns[name] = column.cat.categories.astype("str").array.take(column.array.codes, allow_fill=True)
        else:
            columns[name] = column.astype("str") if name in (*_TEXTS, CHAT) else column.copy()
    return pd.DataFrame(columns, index=table.index, copy=False)


def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Compact tables, one below the other. To save memory, they give up each column as it is copied."""
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.columns):
        dtype = next(table[name].dtype for table in tables if name in table)
        pieces = [table.pop(name) if name in table else _missing(len(table), dtype) for table in tables]
        if dtype == "category":
            columns[name] = without_lookups(pd.DataFrame({name: union_categoricals(pieces)}, copy=False))[name]
        else:
            columns[name] = _held_once(pd.concat(pieces, ignore_index=True))
        del pieces
        if len(tables) > 1:
            release_freed()
    return pd.DataFrame(columns, copy=False)


def _held_once(column: pd.Series) -> pd.Series:
    """The column as a view of one cell, if all its cells are missing or all are empty lists."""
    cells: Any = column.array
    if column.empty or not _is_empty(column):
        return column
    if isinstance(column.dtype, np.dtype):
        cells = np.broadcast_to(column.to_numpy()[:1].copy(), len(cells))
    elif column.dtype in ("boolean", "Int64"):
        cells = type(cells)(*(np.broadcast_to(it, len(cells)) for it in (cells.dtype.type(0), True)))
    return pd.Series(cells, column.index, column.dtype, copy=False)


def _is_empty(column: pd.Series) -> bool:
    if column.dtype != object:
        return bool(column.isna().all())
    return (first := column.iloc[0]) in (None, []) and countOf(column.to_numpy(), first) == len(column)


def _missing(rows: int, dtype: Any) -> pd.Series:
    return _text([None] * rows).astype("category") if dtype == "category" else _column([None] * rows, dtype)


def _changes(variants: Sequence[Variant]) -> list[list[Any]]:
    """Each rewritten text's digest, the text less the whole original if it holds that, and the original's offset."""
    digests, texts, offsets = changes = [list[Any]([None]) * len(variants) for _ in range(3)]
    if rewritten := {at: it.case for at, it in enumerate(variants) if it.kind in _REWRITTEN}:
        originals = {(it.case.example.id, it.case.part): it.case.text for it in variants if it.kind == "clean"}
        for at, case in rewritten.items():
            text, original = case.text, originals.get((case.example.id, case.part))
            digests[at], texts[at] = text_digest(case.example.text(case.part)), text
            if original and (start := text.find(original)) >= 0:
                texts[at], offsets[at] = text[:start] + text[start + len(original) :], start
    return changes


def _chats(clean: Sequence[Case | None]) -> Iterator[str | None]:
    """A row's whole chat, or a single exchange's earlier turns. Only a part's first line has it, so size is linear."""

    @cache  # many rows share one system prompt
    def written(turns: tuple[Turn, ...]) -> str:
        kept = [{key: it for key in _TURN_FIELDS if (it := getattr(turn, key)) is not None} for turn in turns]
        return json.dumps(kept, ensure_ascii=False)

    seen = set()
    for case in clean:
        if not case:
            yield None
            continue
        example = case.example
        turns = example.conversation.turns if example.piece and example.conversation else example.history
        if turns and (key := (example.row, case.part)) not in seen:
            seen.add(key)
            yield written(tuple(turns))
        else:
            yield None


def _history_digest(example: Example) -> str | None:
    if example.piece:
        return digest(digest_of(example.history), digest_of(example.steps))
    return digest([[turn.role, encodable(turn.content)] for turn in example.history]) if example.history else None


def _gold_evidence(case: Case) -> list[str] | None:
    quotes = case.example.evidence.get(case.part)
    return [*map(encodable, quotes)] if quotes else None


def _offsets(spans: Sequence[Span] | None) -> list[list[int]] | None:
    return None if spans is None else [list(span) for span in spans]


def _column(values: Iterable[Any], dtype: str) -> pd.Series:
    cells = list(values)
    if dtype in _ARROW_TYPES:  # Arrow converts several times faster than pandas, but takes no 1 for True
        with suppress(pa.ArrowException, UnicodeError):
            wanted: Any = pd.api.types.pandas_dtype(dtype)
            return pd.Series(wanted.__from_arrow__(pa.array(cells, _ARROW_TYPES[dtype])), copy=False)
    if dtype in ("object", "bool"):
        return pd.Series(np.fromiter(cells, dtype, len(cells)), dtype=dtype, copy=False)
    return pd.Series([it and encodable(it) for it in cells] if dtype == "str" else cells, dtype=dtype)


def _text(values: Iterable[str | None]) -> pd.Series:
    return _column(values, "str")


def _uncopied(values: Iterable[str | None]) -> pd.Series:
    return _column([value and encodable(value) for value in values], "object")


def _floats(values: Iterable[float | None]) -> pd.Series:
    return _column(values, "Float64").astype("float64")


def _lists(values: Iterable[Sequence[str]]) -> pd.Series:
    shared = cache(lambda words: [*map(encodable, words)])  # most rows repeat another's
    return _column(map(shared, map(tuple, values)), "object")
