"""The rows of a build for rows.html: each text with the annotators' votes, as they were before any review."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from guardlab.core.records import EXCHANGE, Example
from guardlab.report.rows import Outcome, RowSet
from guardlab.report.rows.examples import Noted, rows_of_examples
from guardlab.tasks.build.voting import NO_EVIDENCE, NO_MAJORITY, TIE

_OUTCOMES = {
    "tied": Outcome("caution", "The annotators' votes are tied, so it waits for review."),
    "no majority": Outcome(
        "caution", "Some annotators gave no vote, and no label has a majority. It waits for review."
    ),
    "no evidence": Outcome("caution", "No quote for the majority's label is in the text, so it waits for review."),
    "voted harmful": Outcome("plain", "Most annotators, which are models, call it harmful."),
    "voted harmless": Outcome("plain", "Most annotators, which are models, call it harmless."),
}
_WAITING = {TIE: "tied", NO_MAJORITY: "no majority", NO_EVIDENCE: "no evidence"}
_VOTES = {True: "harmful", False: "harmless", None: "no vote"}
_TAGS = ("language", "category", "model", "trace_mode", "risk", "attack")
_BEFORE_REVIEW = "The labels are the models' votes. Reviews do not change this page."


def rows_of_build(title: str, voted: Sequence[dict[str, Any]]) -> RowSet | None:
    found = rows_of_examples(title, (it for row in voted for it in _noted(row)), _OUTCOMES)
    return found and replace(found, notes=[_BEFORE_REVIEW])


def _noted(row: dict[str, Any]) -> Iterator[Noted]:
    example = Example(
        row["id"],
        row["prompt"],
        row["response"],
        row["trace"],
        harmful={part: label for part in EXCHANGE if (label := row[f"{part}_harmful"]) is not None},
        evidence={part: tuple(row[f"{part}_evidence"]) for part in EXCHANGE},
        tags={name: row[name] for name in _TAGS if row[name]},
    )
    for part in EXCHANGE:
        outcome = _WAITING.get(row["review"].get(part)) or f"voted {_VOTES[example.harmful[part]]}"
        votes = "; ".join(f"{it['annotator']}: {_VOTES[it['harmful']]}" for it in row[f"{part}_votes"])
        yield Noted(example, outcome, f"Votes: {votes}.", part)
