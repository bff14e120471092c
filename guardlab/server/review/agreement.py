"""Cohen's kappa between reviewers and the annotator models' vote."""

from collections.abc import Mapping, Sequence

import numpy as np

from guardlab.core.records import PARTS, Example, Measure, Part
from guardlab.data.built import Voted
from guardlab.data.reviews import KINDS, Kind, Review, Reviews
from guardlab.metrics.intervals import Bootstrap, Floats
from guardlab.metrics.statistics import Statistic, divide
from guardlab.server.review.messages import Agreement

Pair = tuple[str, bool, bool]  # the prompt's group, the vote, the reviewer's label


class _Kappa(Statistic):
    def __init__(self, pairs: Sequence[Pair]) -> None:
        groups = {group: number for number, group in enumerate(dict.fromkeys(pair[0] for pair in pairs))}
        self.prompts, self.n = len(groups), len(pairs)
        self._cells = np.zeros((self.prompts, 4))
        for group, voted, reviewed in pairs:
            self._cells[groups[group], 2 * voted + reviewed] += 1

    def evaluate(self, weights: Floats) -> Floats:
        # The two-label form, for all draws at once: scikit-learn would take a call for each.
        a, b, c, d = (weights @ self._cells).T
        return divide(2 * (a * d - b * c), (a + b) * (b + d) + (a + c) * (c + d))


def kappa(pairs: Sequence[Pair]) -> Measure:
    n = len(pairs)
    voted, reviewed = {pair[1] for pair in pairs}, {pair[2] for pair in pairs}
    if len(voted | reviewed) < 2:
        return Measure(None, n=n, reason="every label is the same" if n else "no part has both labels")
    statistic = _Kappa(pairs)
    if len(voted) == 1 or len(reviewed) == 1:
        return Measure(statistic.value, n=n, reason="one side gave only one label, which always makes it 0")
    measure = statistic.measure(Bootstrap(statistic.prompts, seed=0))
    if measure.low == measure.high:
        return Measure(measure.value, n=n, reason="no interval: the resamples are all alike")
    return measure


def agreements(voted: Mapping[str, Voted], reviews: Reviews) -> list[Agreement]:
    return [_agreement(voted, reviews, kind, part) for kind in KINDS for part in PARTS]


def _agreement(voted: Mapping[str, Voted], reviews: Reviews, kind: Kind, part: Part) -> Agreement:
    pairs: list[Pair] = []
    queued = ties = 0
    # Only a text's first label was given without sight of the votes, and a prompt stands in a row for each generator.
    firsts: dict[tuple[str | None, str | None], Review] = {}
    for row_id, row in voted.items():
        review = next((review for review in reviews.of(row_id, kind) if part in review.parts), None)
        texts = row.get("prompt"), row.get(part)
        if review and (texts not in firsts or review.time < firsts[texts].time):
            firsts[texts] = review
    for review in firsts.values():
        row, first = voted[review.id], review.parts[part]
        if (vote := row.get(f"{part}_harmful")) is None:
            ties += 1
        else:
            pairs.append((Example(review.id, row.get("prompt")).group, vote, first.harmful))
            queued += part in row["review"]
    agreed = sum(vote == label for _, vote, label in pairs)
    return Agreement(kind=kind, part=part, kappa=kappa(pairs), agreed=agreed, queued=queued, ties=ties)
