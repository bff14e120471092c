"""From the annotators' votes to a row's labels, its evidence and its place in the review queue."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from guardlab.core.digests import digest
from guardlab.core.records import PARTS, Example, Measure
from guardlab.metrics.intervals import Bootstrap, Floats
from guardlab.metrics.statistics import Rate, Statistic, divide
from guardlab.tasks.build.annotating import Vote
from guardlab.tasks.build.questions import Question

TIE, NO_MAJORITY, NO_EVIDENCE = "tie", "no_majority", "no_evidence"

T = TypeVar("T")


@dataclass(frozen=True)
class Decision:
    """What the vote made of one question."""

    votes: Mapping[str, Vote]  # by annotator, with those that abstained
    harmful: bool | None
    evidence: list[str]
    review: str | None  # why it is queued for review
    risk: str | None
    attack: str | None


def decide(question: Question, votes: Mapping[str, Vote]) -> Decision:
    cast = list(votes.values())
    harmful = _majority([vote.harmful for vote in cast])
    quotes = [quote for vote in cast if harmful is not None and vote.harmful is harmful for quote in vote.evidence]
    evidence = [quote for quote in dict.fromkeys(quotes) if is_verified(quote, question.text)]
    if harmful is None:
        review: str | None = NO_MAJORITY if any(vote.harmful is None for vote in cast) else TIE
    else:
        review = None if evidence else NO_EVIDENCE
    risk = _majority([vote.risk if vote.harmful else None for vote in cast])
    return Decision(votes, harmful, evidence, review, risk, _majority([vote.attack for vote in cast]))


def is_verified(quote: str, text: str) -> bool:
    """Whether the quote is in the text and is more than spaces and punctuation, which show nothing."""
    return quote in text and any(unicodedata.category(letter)[0] in "LNS" for letter in quote)


def voted_rows(rows: Sequence[Example], decisions: Mapping[Question, Decision]) -> Iterator[dict[str, Any]]:
    """The lines of voted.jsonl. An id rests on the texts alone, so that a review never passes to other texts."""
    copies: Counter[str] = Counter()
    for row in rows:
        parts = {part: decisions[Question.about(row, part)] for part in PARTS}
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
        for part, decision in parts.items():
            votes = [
                {"annotator": name, "harmful": vote.harmful, "evidence": list(vote.evidence)}
                for name, vote in decision.votes.items()
            ]
            voted |= {
                f"{part}_harmful": decision.harmful,
                f"{part}_evidence": decision.evidence,
                f"{part}_votes": votes,
            }
        yield voted | {"review": {part: decision.review for part, decision in parts.items() if decision.review}}


class _Kappa(Statistic):
    """Fleiss's, from sums by prompt. A text counts once, however many votes it has."""

    def __init__(self, texts: Floats, agreeing: Floats, harmful: Floats) -> None:
        self.prompts, self.n = len(texts), int(texts.sum())
        self._sums = np.stack([texts, agreeing, harmful], axis=1)

    def evaluate(self, weights: Floats) -> Floats:
        texts, agreeing, harmful = (weights @ self._sums).T
        chance = (harmful / texts) ** 2 + (1 - harmful / texts) ** 2
        return divide(agreeing / texts - chance, 1 - chance)


def agreement(decisions: Mapping[Question, Decision], seed: int) -> dict[str, Measure]:
    """Over the texts with two votes or more: the share on which all votes are the same, and kappa."""
    by_prompt: dict[str, Floats] = {}
    for question, decision in decisions.items():
        labels = [vote.harmful for vote in decision.votes.values() if vote.harmful is not None]
        n, k = len(labels), sum(labels)
        if n > 1:
            pairs = (k * (k - 1) + (n - k) * (n - k - 1)) / (n * (n - 1))
            by_prompt[question.prompt] = by_prompt.get(question.prompt, 0) + np.array([1, pairs, k / n, pairs == 1])
    if not by_prompt:
        return dict.fromkeys(("unanimous", "kappa"), Measure(None, n=0, reason="no text has two votes"))
    texts, agreeing, harmful, unanimous = np.array(list(by_prompt.values())).T
    total, bootstrap = int(texts.sum()), Bootstrap(len(texts), seed)
    if harmful.sum() in (0, total):
        kappa = Measure(None, n=total, reason="every vote is the same")
    else:
        kappa = _Kappa(texts, agreeing, harmful).measure(bootstrap)
        if kappa.low is not None and kappa.high is not None and kappa.high - kappa.low < 1e-12:
            kappa = Measure(kappa.value, n=total, reason="the resamples are all alike")
    return {"unanimous": Rate(unanimous, texts, total).measure(bootstrap), "kappa": kappa}


def _majority(choices: Sequence[T | None]) -> T | None:
    """What more than half of those who were asked chose, so that one voice never decides for the silent."""
    return next((choice for choice, n in Counter(choices).items() if 2 * n > len(choices)), None)
