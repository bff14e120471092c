"""Figures as functions of how often each prompt counts, which gives value, interval and paired change alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from guardlab.core.records import Measure
from guardlab.metrics.intervals import Bootstrap, Floats, effective_n, in_chunks, percentiles, unanimous_gap, wilson


class Statistic(ABC):
    """A figure with a bootstrap interval. Subclasses write `evaluate`."""

    prompts: int  # the length of a row of weights
    n: int | None = None  # the rows behind it
    gap_n: float | None = None  # for rates and their differences: the fewest independent rows it may rest on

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


class Gap(Ratio):
    """The mean of per-row differences between two yes-or-no outcomes."""

    def __init__(self, above: Floats, below: Floats, n: int) -> None:
        super().__init__(above, below, n)
        self.gap_n = n**2 / float((below**2).sum())


class Rate(Gap):
    """k of n, with a Wilson interval: a bootstrap would give [0, 0] at zero failures."""

    def measure(self, bootstrap: Bootstrap) -> Measure:
        low, high = wilson(self.value, effective_n(self.above, self.below))
        return Measure(self.value, low, high, int(self.above.sum()), self.n)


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


def change(before: Statistic, after: Statistic, bootstrap: Bootstrap) -> Measure:
    """After minus before, both computed on the same draws of prompts."""
    for side, statistic in (("before", before), ("after", after)):
        if isinstance(statistic, Undefined):
            return Measure(None, reason=f"{side}: {statistic.reason}")
    gap_n = min(before.gap_n, after.gap_n) if before.gap_n and after.gap_n else None
    draws = after.draws(bootstrap) - before.draws(bootstrap)
    return _bootstrapped(after.value - before.value, draws, bootstrap, after.n if after.n == before.n else None, gap_n)


def divide(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below != 0)


def _bootstrapped(value: float, draws: Floats, bootstrap: Bootstrap, n: int | None, gap_n: float | None) -> Measure:
    interval = percentiles(value, draws) if bootstrap.prompts > 1 else None
    if interval is None:
        return Measure(value, n=n, reason="too few prompts for an interval")
    if gap_n and abs(value) <= 1 and interval[1] - interval[0] < 1e-12:
        interval = unanimous_gap(value, gap_n)
    return Measure(value, *interval, n=n)
