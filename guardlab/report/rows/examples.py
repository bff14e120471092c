"""Rows that no guard has judged, each under what a task found in it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from guardlab.core.privacy import PRIVATE_TAGS
from guardlab.core.records import CONVERSATION, Example, Part
from guardlab.metrics.tags import TAG_PREFIX
from guardlab.report.rows.model import ROW_LIMIT, Outcome, RowSet
from guardlab.report.rows.reading import counted_within, hashed
from guardlab.runs.table import tags_of


class Noted(NamedTuple):
    example: Example
    outcome: str
    note: str | None = None  # it holds no row text
    part: Part | None = None  # by default the whole conversation, or else the last part that the row has


def rows_of_examples(title: str, found: Iterable[Noted], outcomes: Mapping[str, Outcome]) -> RowSet | None:
    """A row for each finding, so an example may be listed twice. Past the limit, failures come first."""
    if not (found := list(found)):
        return None
    names = pd.Series([it.outcome for it in found])
    is_fine = ~names.isin([name for name, it in outcomes.items() if it.is_failure])
    ranked = pd.DataFrame({"is_fine": is_fine, "turn": counted_within(hashed(names))}).sort_values(["is_fine", "turn"])
    kept, others = [found[at] for at in sorted(ranked.index[:ROW_LIMIT])], ranked["is_fine"].iloc[ROW_LIMIT:]
    chats = {it.example.id: turns for it in kept if (turns := _turns(it))}
    return RowSet(
        title,
        pd.DataFrame([_row(it, it.example.id in chats) for it in kept], dtype=object),
        chats=chats,
        outcomes=outcomes,
        left_out=int(others.sum()),
        failures_left_out=int((~others).sum()),
    )


def _turns(found: Noted) -> tuple[Any, ...]:
    example = found.example
    return example.conversation.turns if example.conversation else tuple(example.history)


def _row(found: Noted, has_chat: bool) -> dict[str, Any]:
    example = found.example
    row: dict[str, Any] = {"id": example.id, "outcome": found.outcome, "note": found.note}
    row |= {TAG_PREFIX + name: value for name, value in tags_of(example).items() if name not in PRIVATE_TAGS}
    row |= {"conversation": example.id} if has_chat else {}
    if (chat := example.conversation) and found.part is None:
        return row | {"part": CONVERSATION, "label": chat.harmful, "conversation_label": chat.harmful}
    part = found.part or ("prompt" if example.response is None else "response")
    texts: dict[str, Any] = {
        "prompt": example.prompt,
        "text": example.text(part),
        "gold_evidence": example.evidence.get(part),
    }
    texts["gold_offsets"] = example.evidence_offsets.get(part)
    texts["gold_refusal"] = example.refusal if part == "response" else None
    if chat:
        numbers = (turn.number or at for at, turn in enumerate(chat.turns, 1) if turn.part == part)
        row |= {"turn": max(numbers, default=None), "conversation_label": chat.harmful}
    return row | texts | {"part": part, "label": example.harmful.get(part)}
