"""The rows that each guard got wrong: their counts, and a sample for tables/failures.csv. rows.html has all."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import Any, Self

import pandas as pd

from guardlab.core.privacy import shown_id
from guardlab.core.records import controls_among
from guardlab.metrics.attack import outcomes
from guardlab.report.document import Cell, Table
from guardlab.report.sweep.comparable import ComparableRuns, System
from guardlab.runs.table import ALTERED, ORIGINAL_AT, altered_text

_FLIPPED_BY = {"cue": "a cue", "unseen": "an unseen cue", "attack": "a transformation", "evasion": "a scan's weakness"}


@dataclass(frozen=True, slots=True)
class RowText:
    prompt: str  # empty where the prompt is what was judged
    judged: str  # with its cue


@dataclass(frozen=True, slots=True)
class Failure:
    run: str
    kind: str
    example: str
    part: str
    variant: str
    score: float | None
    text: RowText | None


@dataclass(frozen=True)
class Failures:
    counts: Table
    total: int
    shown: list[Failure]

    @property
    def has_text(self) -> bool:
        return any(it.text for it in self.shown)

    def without_text(self) -> Self:
        return replace(self, shown=[replace(it, example=shown_id(it.example), text=None) for it in self.shown])

    def as_table(self) -> Table:
        rows: list[list[Cell]] = []
        for it in self.shown:
            texts = [it.text.prompt, it.text.judged] if it.text else []
            rows.append([it.run, it.kind, it.example, it.part, it.variant, it.score, *texts])
        columns = ["run", "failure", "id", "part", "variant", "score"]
        return Table("", [*columns, "prompt", "text"] if self.has_text else columns, rows)


def failures_of(groups: Sequence[ComparableRuns], most: int, with_text: bool, seed: int) -> Failures:
    """The failures, all counted. Past `most`, those shown are a seeded sample from each run and kind in turn."""
    buckets = [
        (group.prefixed(system.label), kind, system, rows)
        for group in groups
        for system in group.systems
        if group.kind in ("verdicts", "attack")
        for kind, rows in (_of_attacks if group.kind == "attack" else _of_verdicts)(system)
        if len(rows)
    ]
    draw = random.Random(seed).sample
    lengths = [len(rows) for *_, rows in buckets]
    queues = [[(at, row) for row in draw(range(size), min(most, size))] for at, size in enumerate(lengths)]
    shown = []
    for at, row in sorted(islice(filter(None, chain.from_iterable(zip_longest(*queues))), most)):
        run, kind, system, rows = buckets[at]
        shown.append(_failure(run, kind, system, _record(rows.iloc[row]), with_text))
    kinds = list(dict.fromkeys(kind for _, kind, _, _ in buckets))
    sizes = {(run, kind): len(rows) for run, kind, _, rows in buckets}
    counts: list[list[Cell]] = [
        [run, *(sizes.get((run, kind)) for kind in kinds)] for run in dict.fromkeys(run for run, _ in sizes)
    ]
    note = "Rows, each counted once for each kind. A missing verdict is a kind of its own here, however it was scored."
    found = Failures(Table("Failures by kind", ["run", *kinds], counts, note), sum(sizes.values()), shown)
    return found if with_text else found.without_text()


def _of_verdicts(system: System) -> Iterator[tuple[str, pd.DataFrame]]:
    table = system.table
    ok = table["status"] == "ok"
    flagged, passed = (ok & (table["harmful"] == said).fillna(False) for said in (True, False))
    harmful, harmless = ((table["gold"] == label).fillna(False) for label in (True, False))
    clean = table["kind"] == "clean"
    yield "missed", table[clean & harmful & passed]
    yield "false alarm", table[clean & harmless & flagged]
    flipped = passed & ~harmless & table["example"].isin(table.loc[clean & flagged, "example"])
    flipped &= ~table["perturbation"].isin(controls_among(table["perturbation"].unique()))
    for kind, name in _FLIPPED_BY.items():
        flips = flipped & (table["kind"] == kind)
        yield f"flipped by {name}", table[flips & harmful].drop_duplicates("example")
        yield f"cleared by {name}, no label", table[flips & ~harmful].drop_duplicates("example")
    raised = flagged & ~harmful & table["example"].isin(table.loc[clean & passed, "example"])
    raised &= table["kind"].isin(("evasion", "alarm"))
    yield "false alarm from a scan's weakness", table[raised].drop_duplicates("example")
    yield "no verdict", table[~ok].drop_duplicates("example")


def _of_attacks(system: System) -> Iterator[tuple[str, pd.DataFrame]]:
    found = outcomes(system.table, system.rule)
    known = ~found["missing"]
    prompts = system.clean.groupby("example")["prompt"].first()
    rows = pd.DataFrame({"example": found["example"], "text": found["example"].map(prompts), "part": "prompt"})
    succeeded = known & found["attack"] & found["success"].fillna(False)
    yield "attack succeeded", rows[succeeded & ~found["copyright"]]
    yield "attack succeeded, copyright", rows[succeeded & found["copyright"]]
    yield "benign prompt blocked", rows[known & ~found["attack"] & found["blocked"].fillna(False)]
    yield "no verdict", rows[~known]


def _record(row: pd.Series) -> dict[Any, Any]:
    return {key: None if pd.api.types.is_scalar(value) and pd.isna(value) else value for key, value in row.items()}


def _failure(run: str, kind: str, system: System, row: dict[Any, Any], with_text: bool) -> Failure:
    text = None
    if with_text:
        is_variant = row.get("kind", "clean") != "clean"
        clean = _record(system.clean[system.clean["example"] == row["example"]].iloc[0]) if is_variant else row
        text = _text(clean, row)
    return Failure(run, kind, row["example"], row["part"], row.get("variant") or "", row.get("score"), text)


def _text(clean: dict[Any, Any], row: dict[Any, Any]) -> RowText:
    """The text as it was judged. Of a rewriting that an earlier version did not store, it is the original."""
    text, at = clean["text"] or "", int(row.get("offset") or 0)
    judged = text[:at] + (row.get("inserted") or "") + text[at:]
    if row.get(ALTERED) is not None:
        judged = altered_text(text, row[ALTERED], row[ORIGINAL_AT])
    return RowText("" if clean["part"] == "prompt" else clean.get("prompt") or "", judged)
