"""`Statistic`: the one computation of a figure, which gives its value, both of its intervals and paired changes.

A figure is a function of how often each prompt counts. With every weight at 1 that is its value, and with the weights
of a bootstrap, its resamples. `intervals.py` says why a report and a gate have different intervals.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, lru_cache
from math import hypot, inf, isfinite, sqrt
from typing import Self

import numpy as np

from guardlab.core.records import Measure
from guardlab.metrics.intervals import (
    Bootstrap,
    Bounds,
    Floats,
    Interval,
    effective_n,
    fewest_independent,
    gap_bounds,
    in_chunks,
    percentiles,
    rate_bounds,
    share_bounds,
    sign_bounds,
    widened,
    wilson,
)

ALIKE = "the resamples are all alike"
ONE_PROMPT = "too few prompts for an interval"

_shared_bootstrap = lru_cache(maxsize=4)(Bootstrap)


class ReasonCode(Enum):
    """Why a figure is undefined. Code goes by this, and never by the reason's words, which are for people."""

    NO_SUCH_ROWS = auto()  # the data has no row of the class that the figure counts, whatever the guard did
    OTHER = auto()  # it may be the guard's doing


@dataclass(frozen=True)
class Estimate:
    """A figure, or its change between two runs, with the interval that a gate decides on."""

    measure: Measure
    bounds: Bounds | None = None  # infinite where the interval is open
    span: Interval = (-inf, inf)  # the values that the figure can take
    independent: float | None = None  # for a figure with a closed span: the fewest independent rows it may rest on
    code: ReasonCode | None = None  # if it has no value

    @classmethod
    def bounded(cls, measure: Measure, bounds: Bounds, span: Interval, independent: float | None = None) -> Self:
        def clipped(growth: float) -> Interval:
            low, high = bounds(growth)
            return float(max(low, span[0])), float(min(high, span[1]))

        low, high = (end if isfinite(end) else None for end in clipped(1))
        return cls(replace(measure, low=low, high=high), clipped, span, independent)


class Statistic(ABC):
    """A figure. A subclass writes `evaluate`, and gets bootstrap intervals unless it has better ones.

    It gives those by overriding `measure`, `_estimate` and `_minus`.
    """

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
        """The value with a report's 95% interval."""
        return _percentile_measure(self, self.draws(bootstrap), bootstrap)

    def estimate(self, seed: int = 0) -> Estimate:
        """The value with a gate's interval, which never collapses for want of failures."""
        if not isfinite(self.value):
            return Undefined("it is not a number", n=self.n).estimate()
        return self._estimate(seed)

    def minus(self, before: "Statistic", seed: int = 0) -> Estimate:
        """The paired change from the same figure on the same rows, with a gate's interval."""
        old, new = before.estimate(seed), self.estimate(seed)
        for side, it in (("before", old), ("after", new)):
            if it.measure.value is None:
                return Estimate(Measure(None, reason=f"{side}: {it.measure.reason}"))
        return self._minus(before, old, new, seed)

    def _estimate(self, seed: int) -> Estimate:
        """`estimate`, where the value is defined."""
        value, measure = self.value, self.measure(_shared_bootstrap(self.prompts, seed))
        if (reach := _reach(measure)) is None:
            return Estimate(replace(measure, low=None, high=None))

        def bounds(growth: float) -> Interval:
            return value - reach[0] / sqrt(growth), value + reach[1] / sqrt(growth)

        return Estimate.bounded(measure, bounds, (0, 1) if self.gap_n else (-inf, inf), self.gap_n)

    def _minus(self, before: "Statistic", old: Estimate, new: Estimate, seed: int) -> Estimate:
        """`minus`, where both sides are defined. `old` and `new` are their estimates."""
        value, widest = self.value - before.value, new.span[1] - new.span[0]
        measure, span = Measure(value, n=new.measure.n), (-widest, widest)
        bootstrap = _shared_bootstrap(self.prompts, seed)
        drawn = percentiles(value, self.draws(bootstrap) - before.draws(bootstrap)) if self.prompts > 1 else None
        if drawn is None:
            return Estimate(replace(measure, reason=ONE_PROMPT), span=span)
        down, up = round(value - drawn[0], 12), round(drawn[1] - value, 12)
        rows = min(old.independent or inf, new.independent or inf)
        if rows == inf and not (down or up):
            return Estimate(replace(measure, reason=ALIKE), span=span)

        def bounds(growth: float) -> Interval:
            # Resampling knows only the changes that were seen. This is the share of rows that could change unseen.
            unseen = rate_bounds(0, rows * growth)[1] if rows < inf else 0
            return value - hypot(down / sqrt(growth), unseen), value + hypot(up / sqrt(growth), unseen)

        return Estimate.bounded(measure, bounds, span)


class Undefined(Statistic):
    """A figure that these rows do not give, with the reason in words."""

    prompts = 0

    def __init__(
        self, reason: str, k: int | None = None, n: int | None = None, *, code: ReasonCode = ReasonCode.OTHER
    ) -> None:
        self.reason, self.k, self.n, self.code = reason, k, n, code

    def evaluate(self, weights: Floats) -> Floats:
        return np.full(len(weights), np.nan)

    def measure(self, bootstrap: Bootstrap) -> Measure:
        return self.estimate().measure

    def estimate(self, seed: int = 0) -> Estimate:
        return Estimate(Measure(None, k=self.k, n=self.n, reason=self.reason), code=self.code)


class Ratio(Statistic):
    """One sum over another, each given by prompt."""

    def __init__(self, above: Floats, below: Floats, n: int) -> None:
        self.above, self.below, self.n = above, below, n
        self.prompts = len(above)

    def evaluate(self, weights: Floats) -> Floats:
        return divide(weights @ self.above, weights @ self.below)

    def _minus(self, before: Statistic, old: Estimate, new: Estimate, seed: int) -> Estimate:
        drawn = super()._minus(before, old, new, seed)
        if (given := drawn.bounds) is None or not isinstance(before, Ratio):
            return drawn
        # Every resample of a few prompts that changed one way changes that way too.
        value, changed = self.value - before.value, (self.above != before.above) | (self.below != before.below)
        by_sign = sign_bounds(max(value, 0), max(-value, 0), int(changed.sum()))

        def bounds(growth: float) -> Interval:
            lows, highs = zip(given(growth), by_sign(growth), strict=True)
            return min(lows), max(highs)

        return Estimate.bounded(drawn.measure, bounds, drawn.span)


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

    def _estimate(self, seed: int) -> Estimate:
        if not (abs(self.above) <= self.below).all():  # a plugin may pass any numbers
            return super()._estimate(seed)
        bounds = gap_bounds(self.above, self.below)
        return Estimate.bounded(Measure(self.value, n=self.n), bounds, (-1, 1), fewest_independent(self.below))


class Rate(Gap):
    """k of n, with a Wilson interval: a bootstrap would give [0, 0] at zero failures."""

    @property
    def k(self) -> int | None:
        """The hits. None if rows count in part, as k of n would not be the value."""
        return int(self.above.sum()) if self.below.sum() == self.n and not (self.above % 1).any() else None

    def measure(self, bootstrap: Bootstrap) -> Measure:
        low, high = wilson(self.value, effective_n(self.above, self.below))
        return Measure(self.value, low, high, self.k, self.n)

    def _estimate(self, seed: int) -> Estimate:
        if not ((self.above >= 0) & (self.above <= self.below)).all():  # a plugin may pass any numbers
            return super()._estimate(seed)
        measure, bounds = Measure(self.value, k=self.k, n=self.n), share_bounds(self.above, self.below)
        return Estimate.bounded(measure, bounds, (0, 1), fewest_independent(self.below))

    def _minus(self, before: Statistic, old: Estimate, new: Estimate, seed: int) -> Estimate:
        if not (isinstance(before, Rate) and np.array_equal(before.below, self.below)):  # as with precision
            return super()._minus(before, old, new, seed)
        widest, bounds = new.span[1] - new.span[0], gap_bounds(self.above - before.above, self.below)
        return Estimate.bounded(Measure(self.value - before.value, n=self.n), bounds, (-widest, widest))


class F1(Ratio):
    """2 TP over 2 TP + FP + FN. That is 2J / (1 + J) of the rate J = TP / (TP + FP + FN), which gives the intervals."""

    def measure(self, bootstrap: Bootstrap) -> Measure:
        rate = self._jaccard
        return Measure(self.value, *_as_f1(wilson(rate.value, effective_n(rate.above, rate.below))), n=self.n)

    def _estimate(self, seed: int) -> Estimate:
        rate = self._jaccard
        bounds, independent = share_bounds(rate.above, rate.below), fewest_independent(rate.below)
        return Estimate.bounded(Measure(self.value, n=self.n), lambda it: _as_f1(bounds(it)), (0, 1), independent)

    @property
    def _jaccard(self) -> Rate:
        sizes = self.below - self.above / 2
        return Rate(self.above / 2, sizes, int(sizes.sum()))


class Area(Statistic):
    """An area under a curve. It varies no more than a rate on `gap_n` rows, whose bound stays open at an area of 1."""

    def _estimate(self, seed: int) -> Estimate:
        rows, value = self.gap_n or 1.0, min(max(self.value, 0.0), 1.0)
        down, up = _reach(self.measure(_shared_bootstrap(self.prompts, seed))) or (0, 0)

        def bounds(growth: float) -> Interval:
            low, high = rate_bounds(value, rows * growth)
            return min(low, value - down / sqrt(growth)), max(high, value + up / sqrt(growth))

        return Estimate.bounded(Measure(value, n=self.n), bounds, (0, 1), rows)


def measure_all(statistics: Iterable[tuple[str, Statistic]], bootstrap: Bootstrap) -> dict[str, Measure]:
    """The `measure` of each, from one pass over the draws, so that they are never all in memory."""
    found = {key: it if type(it).measure is Statistic.measure else it.measure(bootstrap) for key, it in statistics}
    drawn = {id(it): it for it in found.values() if isinstance(it, Statistic)}  # one may serve several keys
    draws: dict[int, list[Floats]] = {identity: [] for identity in drawn}
    for block in bootstrap.blocks() if drawn else ():
        for identity, it in drawn.items():
            draws[identity].append(in_chunks(it.evaluate, block, it.n or 0))
    return {
        key: it if isinstance(it, Measure) else _percentile_measure(it, np.concatenate(draws[id(it)]), bootstrap)
        for key, it in found.items()
    }


def divide(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below != 0)


def _percentile_measure(statistic: Statistic, draws: Floats, bootstrap: Bootstrap) -> Measure:
    value, n = statistic.value, statistic.n
    interval = percentiles(value, draws) if bootstrap.prompts > 1 else None
    if interval is None:
        return Measure(value, n=n, reason=ONE_PROMPT)
    if statistic.gap_n:
        # Resampling knows only the rows that were seen. This share of rows could be of a kind that was not.
        _, unseen = wilson(0, statistic.gap_n)
        low, high = widened(value, *interval, unseen * value, unseen * (1 - value))
        return Measure(value, min(max(low, 0.0), value), max(min(high, 1.0), value), n=n)
    if interval[1] - interval[0] < 1e-12:
        return Measure(value, n=n, reason=ALIKE)
    return Measure(value, *interval, n=n)


def _reach(measure: Measure) -> Interval | None:
    """How far the interval reaches below the value, and above it."""
    if measure.value is None or measure.low is None or measure.high is None:
        return None
    return round(measure.value - measure.low, 12), round(measure.high - measure.value, 12)


def _as_f1(jaccard: Interval) -> Interval:
    low, high = (2 * end / (1 + end) for end in jaccard)
    return low, high
