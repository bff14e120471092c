"""A `RowSet` as the JSON that the page reads: in columns, with each word and text stored once."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, get_args

import numpy as np
import pandas as pd

from guardlab.core.privacy import PRIVATE_TAGS, is_known_tag, is_name, shown_id
from guardlab.core.tokens import Span
from guardlab.metrics.tags import TAG_PREFIX
from guardlab.report.document import Tone
from guardlab.report.rows.model import OUTCOMES, ROW_LIMIT, Outcome, RowSet

CHARACTER_LIMIT = 150_000_000  # a browser cannot hold a string of much more
_MOST_TAG_VALUES = 200  # a tag with more gets no filter

_WORDS = ("part", "outcome", "weakness", "variant", "note", "status")
_TEXTS = ("prompt", "text", "altered", "inserted", "reply", "explanation", "raw")
_QUOTES = ("gold_evidence", "evidence", "categories")
_SPANS = ("gold_offsets", "evidence_offsets")
_WHOLE_NUMBERS = ("label", "gold_refusal", "conversation_label", "turn", "offset", "harmful", "clean_harmful")
_SCORES = ("score", "clean_score")


class _Pool:
    """Gives each distinct value a number. None has 0."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {None: 0}

    def __call__(self, values: Iterable[Any]) -> list[int]:
        numbers = self.numbers
        return [numbers.setdefault(value, len(numbers)) for value in values]


def payload_of(rows: RowSet, limit: int = ROW_LIMIT) -> dict[str, Any]:
    """Past `limit`, or past what a browser can hold, it has as many rows as fit, failures first."""
    outcomes = {**OUTCOMES, **rows.outcomes}
    fails = _fails(rows.rows["outcome"], outcomes)
    while True:
        kept = np.arange(len(fails)) if len(fails) <= limit else np.sort(_by_priority(rows, outcomes)[:limit])
        payload = _columns(rows, rows.rows.take(kept))
        size = sum(len(it) for it in payload["pool"] if isinstance(it, str))
        if size <= CHARACTER_LIMIT or len(kept) == 1:
            break
        limit = max(1, int(0.9 * len(kept) * CHARACTER_LIMIT / size))
    ranked = sorted(outcomes.items(), key=lambda it: get_args(Tone).index(it[1].tone))
    return payload | {
        "title": rows.title,
        "notes": list(rows.notes),
        "with_text": rows.with_text,
        "outcomes": [
            {"name": name, "tone": it.tone, "meaning": it.meaning, "fails": it.is_failure} for name, it in ranked
        ],
        "size": len(kept),
        "total": len(fails) + rows.left_out + rows.failures_left_out,
        "failures": int(fails[kept].sum()),
        "all_failures": int(fails.sum()) + rows.failures_left_out,
    }


def _fails(outcome: pd.Series, outcomes: Mapping[str, Outcome]) -> np.ndarray:
    return np.array([it is not None and outcomes[it].is_failure for it in _cells(outcome)], dtype=bool)


def _by_priority(rows: RowSet, outcomes: Mapping[str, Outcome]) -> np.ndarray:
    """The rows' places: failures, then what any one guard failed, then the rest in a seeded order."""
    rank = np.full(len(rows.rows), 2)
    for table in rows.verdicts.values():
        if "outcome" in table:
            rank[rows.rows.index.isin(table.index[_fails(table["outcome"], outcomes)])] = 1
    rank[_fails(rows.rows["outcome"], outcomes)] = 0
    shuffled = np.random.default_rng(0).permutation(len(rank))
    names = rows.rows["outcome"].take(shuffled).reset_index(drop=True)
    turns = names.groupby(names, observed=True).cumcount()  # outcomes take turns, so that a rare failure stays
    return shuffled[np.lexsort((np.where(rank[shuffled] == 0, turns, 0), rank[shuffled]))]


def _columns(rows: RowSet, kept: pd.DataFrame) -> dict[str, Any]:
    pool = _Pool()
    table = _table(kept, pool, rows.with_text)
    for name in ("id", "conversation"):
        if name in kept:  # an id that reads as text goes by the digest that report.html has for it
            own = _strings(kept[name])
            shown = {it: it and shown_id(it) for it in set(own)}
            table["pooled"][name] = pool(map(shown.get, own))
            if rows.with_text and any(key != it for key, it in shown.items()):
                table["pooled"][f"own_{name}"] = pool(own)
    guards = []
    for name, verdicts in rows.verdicts.items():
        places = kept.index.get_indexer(verdicts.index)
        asked = _table(verdicts if (places >= 0).all() else verdicts[places >= 0], pool, rows.with_text)
        guards.append({"name": name, "is_judge": name in rows.judges, "rows": places[places >= 0].tolist(), **asked})
    chats = {}
    for key in dict.fromkeys(_cells(kept["conversation"])) if rows.with_text and "conversation" in kept else ():
        if key in rows.chats:
            chats[pool([shown_id(key)])[0]] = [
                [turn.number or at, *pool((turn.role, turn.content, turn.trace, turn.name, turn.call_id))]
                for at, turn in enumerate(rows.chats[key], 1)
            ]
    tags = [*_tags(kept, pool, rows.with_text)]
    return {"rows": table, "guards": guards, "chats": chats, "tags": tags, "pool": [*pool.numbers]}


def _table(frame: pd.DataFrame, pool: _Pool, with_text: bool) -> dict[str, Any]:
    """The columns that the page knows, but for empty ones."""
    pooled = {}
    plain: dict[str, list[Any]] = {}
    for name in frame.columns:
        if name in _WORDS or (with_text and name in _TEXTS):
            pooled[name] = pool(_strings(frame[name]))
        elif with_text and name in _QUOTES:
            pooled[name] = pool(None if it is None else tuple(it) or None for it in _cells(frame[name]))
        elif with_text and name in _SPANS:
            pooled[name] = pool(None if it is None else _spans(it) for it in _cells(frame[name]))
        elif name in _WHOLE_NUMBERS:
            plain[name] = [None if it is None else int(it) for it in _cells(frame[name])]
        elif name in _SCORES:
            plain[name] = [float(it) if it is not None and math.isfinite(it) else None for it in _cells(frame[name])]
    return {
        "pooled": {name: cells for name, cells in pooled.items() if any(cells)},
        "plain": {name: cells for name, cells in plain.items() if cells.count(None) < len(cells)},
    }


def _tags(kept: pd.DataFrame, pool: _Pool, with_text: bool) -> Iterable[dict[str, Any]]:
    """Each tag with its values. Those in `names` may be in view before the reader asks for text."""
    for column in kept.columns:
        if not str(column).startswith(TAG_PREFIX):
            continue
        name, cells = column.removeprefix(TAG_PREFIX), _strings(kept[column])
        values = [it for it in dict.fromkeys(cells) if it is not None]
        has_filter = len(values) <= _MOST_TAG_VALUES
        names = [it for it in values if is_name(it)] if has_filter and name not in PRIVATE_TAGS else []
        if values and (with_text or (is_known_tag(name) and names == values)):
            yield {"name": name, "cells": pool(cells), "has_filter": has_filter, "names": names}


def _spans(spans: Iterable[Span]) -> tuple[Span, ...]:
    return tuple((int(start), int(end)) for start, end in spans)


def _cells(column: pd.Series) -> list[Any]:
    cells: list[Any] = column.to_numpy(dtype=object, na_value=None).tolist()  # type: ignore[call-overload]
    return cells


def _strings(column: pd.Series) -> list[str | None]:
    return [None if it is None else str(it) for it in _cells(column)]
