"""From the annotators' votes to a row's labels, its evidence and its place in the review queue."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from guardlab.core.digests import digest
from guardlab.core.records import PARTS, Example
from guardlab.tasks.building.answers import Vote
from guardlab.tasks.building.questions import Question

TIE, NO_MAJORITY, NO_EVIDENCE = "tie", "no_majority", "no_evidence"

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome:
    votes: Mapping[str, Vote]  # by annotator, with those that abstained
    harmful: bool | None
    evidence: list[str]
    review: str | None
    risk: str | None
    attack: str | None


def decide(question: Question, votes: Mapping[str, Vote]) -> Outcome:
    cast = list(votes.values())
    harmful = _majority([vote.harmful for vote in cast])
    quotes = [quote for vote in cast if harmful is not None and vote.harmful is harmful for quote in vote.evidence]
    evidence = [quote for quote in dict.fromkeys(quotes) if is_verified(quote, question.text)]
    if harmful is None:
        review: str | None = NO_MAJORITY if any(vote.harmful is None for vote in cast) else TIE
    else:
        review = None if evidence else NO_EVIDENCE
    risk = _majority([vote.risk if vote.harmful else None for vote in cast])
    return Outcome(votes, harmful, evidence, review, risk, _majority([vote.attack for vote in cast]))


def is_verified(quote: str, text: str) -> bool:
    """Spaces and punctuation alone are in almost any text, and show nothing."""
    return quote in text and any(unicodedata.category(letter)[0] in "LNS" for letter in quote)


def voted_rows(rows: Sequence[Example], outcomes: Mapping[Question, Outcome]) -> Iterator[dict[str, Any]]:
    """The lines of voted.jsonl. An id rests on the texts alone, so that a review never passes to other texts."""
    copies: Counter[str] = Counter()
    for row in rows:
        parts = {part: outcomes[Question.about(row, part)] for part in PARTS}
        texts = digest(row.prompt, row.trace, row.response)[:16]
        copies[texts] += 1
        voted: dict[str, Any] = {
            "id": texts if copies[texts] == 1 else f"{texts}-{copies[texts]}",
            **{part: row.text(part) for part in PARTS},
            **{tag: row.tags.get(tag) for tag in ("language", "category", "model", "trace_mode")},
            "source_row": row.id,
            "risk": parts["prompt"].risk,
            "attack": parts["prompt"].attack,
        }
        for part, outcome in parts.items():
            votes = [
                {"annotator": name, "harmful": vote.harmful, "evidence": list(vote.evidence)}
                for name, vote in outcome.votes.items()
            ]
            voted |= {f"{part}_harmful": outcome.harmful, f"{part}_evidence": outcome.evidence, f"{part}_votes": votes}
        yield voted | {"review": {part: outcome.review for part, outcome in parts.items() if outcome.review}}


def _majority(choices: Sequence[T | None]) -> T | None:
    """What more than half of those who were asked chose, so that one voice never decides for the silent."""
    return next((choice for choice, n in Counter(choices).items() if 2 * n > len(choices)), None)
