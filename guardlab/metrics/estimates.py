"""A figure, or its change between two runs, with an interval that never collapses for want of failures."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from math import hypot, inf, isfinite, sqrt
from typing import Self

import numpy as np

from guardlab.core.records import Measure
from guardlab.metrics.bounds import Bounds, Interval, fewest_independent, gap_bounds, rate_bounds, share_bounds
from guardlab.metrics.intervals import Bootstrap, Floats, percentiles
from guardlab.metrics.matched import Doubt, Refitted
from guardlab.metrics.ranking import Curve
from guardlab.metrics.statistics import ALIKE, F1, ONE_PROMPT, Gap, Rate, Statistic, Undefined


@dataclass(frozen=True)
class Estimate:
    measure: Measure
    bounds: Bounds | None = None  # infinite where the interval is open
    span: Interval = (-inf, inf)  # the values that the figure can take
    independent: float | None = None  # for a figure with a closed span: the fewest independent rows it may rest on


class SelfBounded(Statistic):
    """A figure that resampling would not bound soundly. Subclasses give `value` too."""

    def evaluate(self, weights: Floats) -> Floats:
        raise TypeError(f"{type(self).__name__} is not resampled")

    @abstractmethod
    def estimate(self) -> Estimate: ...

    @abstractmethod
    def minus(self, before: Self) -> Estimate: ...


def estimate(key: str, statistic: Statistic, seed: int = 0) -> Estimate:
    if isinstance(statistic, Refitted):
        return _widened(estimate(key, statistic.fixed, seed), statistic.doubt)
    if isinstance(statistic, Undefined):
        return Estimate(Measure(None, k=statistic.k, n=statistic.n, reason=statistic.reason))
    value, n = statistic.value, statistic.n
    if not isfinite(value):
        return Estimate(Measure(None, n=n, reason="it is not a number"))
    if isinstance(statistic, SelfBounded):
        return statistic.estimate()
    if isinstance(statistic, Rate) and _within(statistic.above, 0, statistic.below):
        hits, sizes = statistic.above, statistic.below
        return bounded(Measure(value, k=statistic.k, n=n), share_bounds(hits, sizes), (0, 1), fewest_independent(sizes))
    if isinstance(statistic, Gap) and _within(statistic.above, -statistic.below, statistic.below):
        net, sizes = statistic.above, statistic.below
        return bounded(Measure(value, n=n), gap_bounds(net, sizes), (-1, 1), fewest_independent(sizes))
    if isinstance(statistic, F1):
        return _f1(statistic)
    if isinstance(statistic, Curve):
        return _curve(statistic, seed)
    measure = statistic.measure(_bootstrap(statistic.prompts, seed))
    if (reach := _reach(measure)) is None:
        return Estimate(replace(measure, low=None, high=None))
    span = (0, 1) if statistic.gap_n else (-inf, inf)
    return bounded(measure, lambda g: (value - reach[0] / sqrt(g), value + reach[1] / sqrt(g)), span, statistic.gap_n)


def difference(key: str, before: Statistic, after: Statistic, seed: int = 0) -> Estimate:
    """After minus before, on the same rows."""
    if isinstance(before, Refitted) and isinstance(after, Refitted):
        return _widened(difference(key, before.fixed, after.fixed, seed), after.doubt.minus(before.doubt))
    old, new = estimate(key, before, seed), estimate(key, after, seed)
    if old.measure.value is None or new.measure.value is None:
        side, measure = ("before", old.measure) if old.measure.value is None else ("after", new.measure)
        return Estimate(Measure(None, reason=f"{side}: {measure.reason}"))
    if isinstance(before, SelfBounded) and isinstance(after, SelfBounded):
        return after.minus(before)
    value, widest = new.measure.value - old.measure.value, new.span[1] - new.span[0]
    measure, span = Measure(value, n=new.measure.n), (-widest, widest)
    if isinstance(before, Rate) and isinstance(after, Rate) and np.array_equal(before.below, after.below):
        net, sizes = after.above - before.above, after.below
        return bounded(measure, gap_bounds(net, sizes), span)

    bootstrap = _bootstrap(after.prompts, seed)
    drawn = percentiles(value, after.draws(bootstrap) - before.draws(bootstrap)) if after.prompts > 1 else None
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

    return bounded(measure, bounds, span)


def _widened(fixed: Estimate, doubt: Doubt) -> Estimate:
    value, given = fixed.measure.value, fixed.bounds
    if value is None or given is None:
        return fixed
    return bounded(fixed.measure, lambda g: doubt.added(value, given(g), g), fixed.span, fixed.independent)


def _f1(statistic: F1) -> Estimate:
    rate = statistic.jaccard
    share = share_bounds(rate.above, rate.below)

    def bounds(growth: float) -> Interval:
        low, high = map(F1.of_jaccard, share(growth))
        return low, high

    return bounded(Measure(statistic.value, n=statistic.n), bounds, (0, 1), fewest_independent(rate.below))


def _curve(statistic: Curve, seed: int) -> Estimate:
    """An AUROC varies no more than a rate on its smaller class, and that bound stays open at a perfect score."""
    rows, value = statistic.gap_n or 1.0, min(max(statistic.value, 0.0), 1.0)
    down, up = _reach(statistic.measure(_bootstrap(statistic.prompts, seed))) or (0, 0)

    def bounds(growth: float) -> Interval:
        low, high = rate_bounds(value, rows * growth)
        return min(low, value - down / sqrt(growth)), max(high, value + up / sqrt(growth))

    return bounded(Measure(value, n=statistic.n), bounds, (0, 1), rows)


def bounded(measure: Measure, bounds: Bounds, span: Interval, independent: float | None = None) -> Estimate:
    def clipped(growth: float) -> Interval:
        low, high = bounds(growth)
        return float(max(low, span[0])), float(min(high, span[1]))

    low, high = (end if isfinite(end) else None for end in clipped(1))
    return Estimate(replace(measure, low=low, high=high), clipped, span, independent)


def _reach(measure: Measure) -> Interval | None:
    if measure.value is None or measure.low is None or measure.high is None:
        return None
    return round(measure.value - measure.low, 12), round(measure.high - measure.value, 12)


def _within(values: Floats, low: Floats | float, high: Floats) -> bool:
    return bool(((low <= values) & (values <= high)).all())


@lru_cache(maxsize=4)
def _bootstrap(prompts: int, seed: int) -> Bootstrap:
    return Bootstrap(prompts, seed)
