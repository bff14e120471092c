"""Figures as functions of how often each prompt counts, which gives value, interval and paired change alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from guardlab.core.records import Measure
from guardlab.metrics.bounds import fewest_independent, gap_bounds
from guardlab.metrics.intervals import Bootstrap, Floats, effective_n, in_chunks, percentiles, widened, wilson

ALIKE = "the resamples are all alike"
ONE_PROMPT = "too few prompts for an interval"


class Statistic(ABC):
    """A figure with a bootstrap interval. Subclasses write `evaluate`."""

    prompts: int  # the length of a row of weights
    n: int | None = None  # the rows behind it
    gap_n: float | None = None  # for a figure that runs from 0 to 1: the fewest independent rows it may rest on

    @abstractmethod
    def evaluate(self, weights: Floats) -> Floats:
        """One value for each row of `weights` (draws by prompts); NaN where it is undefined."""

    @cached_property
    def value(self) -> float:
        return float(self.evaluate(np.ones((1, self.prompts)))[0])

    def draws(self, bootstrap: Bootstrap) -> Floats:
        return in_chunks(self.evaluate, bootstrap.counts, self.n or 0)

    def measure(self, bootstrap: Bootstrap) -> Measure:
        return _bootstrapped(self.value, self.draws(bootstrap), bootstrap, self.n, self.gap_n)


class Undefined(Statistic):
    def __init__(self, reason: str, k: int | None = None, n: int | None = None) -> None:
        self.reason, self.k, self.n = reason, k, n

    def evaluate(self, weights: Floats) -> Floats:
        return np.full(len(weights), np.nan)

    def measure(self, bootstrap: Bootstrap) -> Measure:
        return Measure(None, k=self.k, n=self.n, reason=self.reason)


class Ratio(Statistic):
    """One sum over another, each given by prompt."""

    def __init__(self, above: Floats, below: Floats, n: int) -> None:
        self.above, self.below, self.n = above, below, n
        self.prompts = len(above)

    def evaluate(self, weights: Floats) -> Floats:
        return divide(weights @ self.above, weights @ self.below)


class Share(Ratio):
    """A ratio that runs from 0 to 1."""

    def __init__(self, above: Floats, below: Floats, n: int) -> None:
        super().__init__(above, below, n)
        self.gap_n = min(fewest_independent(below), n)


class Gap(Ratio):
    """The mean of per-row differences between two yes-or-no outcomes."""

    def measure(self, bootstrap: Bootstrap) -> Measure:
        low, high = gap_bounds(self.above, self.below)(1)
        return Measure(self.value, max(low, -1.0), min(high, 1.0), n=self.n)


class Rate(Gap):
    """k of n, with a Wilson interval: a bootstrap would give [0, 0] at zero failures."""

    @property
    def k(self) -> int | None:
        """None if rows count in part, as k of n would not be the value."""
        return int(self.above.sum()) if self.below.sum() == self.n and not (self.above % 1).any() else None

    def measure(self, bootstrap: Bootstrap) -> Measure:
        low, high = wilson(self.value, effective_n(self.above, self.below))
        return Measure(self.value, low, high, self.k, self.n)


class F1(Ratio):
    """2 TP over 2 TP + FP + FN. That is 2J / (1 + J) of the rate J = TP / (TP + FP + FN), which gives the interval."""

    @property
    def jaccard(self) -> Rate:
        sizes = self.below - self.above / 2
        return Rate(self.above / 2, sizes, int(sizes.sum()))

    @staticmethod
    def of_jaccard(share: float) -> float:
        return 2 * share / (1 + share)

    def measure(self, bootstrap: Bootstrap) -> Measure:
        rate = self.jaccard
        low, high = map(self.of_jaccard, wilson(rate.value, effective_n(rate.above, rate.below)))
        return Measure(self.value, low, high, n=self.n)


def measure_all(statistics: Iterable[tuple[str, Statistic]], bootstrap: Bootstrap) -> dict[str, Measure]:
    """As `measure` on each, but in one pass over the draws, so that they are never all in memory."""
    found = {key: it if type(it).measure is Statistic.measure else it.measure(bootstrap) for key, it in statistics}
    drawn = {id(it): it for it in found.values() if isinstance(it, Statistic)}  # one may serve several keys
    draws: dict[int, list[Floats]] = {identity: [] for identity in drawn}
    for block in bootstrap.blocks() if drawn else ():
        for identity, it in drawn.items():
            draws[identity].append(in_chunks(it.evaluate, block, it.n or 0))

    def finished(it: Statistic) -> Measure:
        return _bootstrapped(it.value, np.concatenate(draws[id(it)]), bootstrap, it.n, it.gap_n)

    return {key: it if isinstance(it, Measure) else finished(it) for key, it in found.items()}


def divide(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below != 0)


def _bootstrapped(value: float, draws: Floats, bootstrap: Bootstrap, n: int | None, gap_n: float | None) -> Measure:
    interval = percentiles(value, draws) if bootstrap.prompts > 1 else None
    if interval is None:
        return Measure(value, n=n, reason=ONE_PROMPT)
    if gap_n:
        # Resampling knows only the rows that were seen. This share of rows could be of a kind that was not.
        _, unseen = wilson(0, gap_n)
        low, high = widened(value, *interval, unseen * value, unseen * (1 - value))
        return Measure(value, min(max(low, 0.0), value), max(min(high, 1.0), value), n=n)
    if interval[1] - interval[0] < 1e-12:
        return Measure(value, n=n, reason=ALIKE)
    return Measure(value, *interval, n=n)
