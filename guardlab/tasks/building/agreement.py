"""How far the annotators agree on one part."""

from collections.abc import Mapping

import numpy as np

from guardlab.core.records import Measure
from guardlab.metrics.intervals import Bootstrap, Floats
from guardlab.metrics.statistics import Rate, Statistic, divide
from guardlab.tasks.building.questions import Question
from guardlab.tasks.building.voting import Outcome


class _Kappa(Statistic):
    """Fleiss's, from sums by prompt. A text counts once, however many votes it has."""

    def __init__(self, texts: Floats, agreeing: Floats, harmful: Floats) -> None:
        self.prompts, self.n = len(texts), int(texts.sum())
        self._sums = np.stack([texts, agreeing, harmful], axis=1)

    def evaluate(self, weights: Floats) -> Floats:
        texts, agreeing, harmful = (weights @ self._sums).T
        chance = (harmful / texts) ** 2 + (1 - harmful / texts) ** 2
        return divide(agreeing / texts - chance, 1 - chance)


def agreement(outcomes: Mapping[Question, Outcome], seed: int) -> dict[str, Measure]:
    """Over the texts with two votes or more: the share on which all votes are the same, and kappa."""
    by_prompt: dict[str, Floats] = {}
    for question, outcome in outcomes.items():
        labels = [vote.harmful for vote in outcome.votes.values() if vote.harmful is not None]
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
