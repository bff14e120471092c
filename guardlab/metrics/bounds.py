"""Intervals to decide on. Each end should be wrong at most 5% of the time, at small counts and at zero too."""

from collections.abc import Callable
from math import hypot, sqrt

import numpy as np

from guardlab.metrics.intervals import Floats, effective_n, wilson

Interval = tuple[float, float]
Bounds = Callable[[float], Interval]  # the interval, had there been so many times the prompts

_ERROR = 0.05


def rate_bounds(rate: float, n: float) -> Interval:
    """Wilson's interval, stretched to the exact one-sided bounds. Alone, an end of it errs up to 21% of the time."""
    from scipy.special import betaincinv

    low, high = wilson(rate, n)
    hits, misses = rate * n, (1 - rate) * n
    return (
        min(low, float(betaincinv(hits, misses + 1, _ERROR))) if rate > 0 else 0.0,
        max(high, float(betaincinv(hits + 1, misses, 1 - _ERROR))) if rate < 1 else 1.0,
    )


def share_bounds(hits: Floats, sizes: Floats) -> Bounds:
    """For a rate, from each prompt's hits and rows."""
    total = float(sizes.sum())
    # Rows with weights of 1 or less are worth no more than their sum, as it may be the heaviest that fail.
    rate, rows = float(hits.sum()) / total, min(effective_n(hits, sizes), total)
    if sizes.max() == sizes[sizes > 0].min():
        return lambda growth: rate_bounds(rate, rows * growth)

    # The largest prompts may fail more often than the rest, and be too few to have shown it. For each size, these
    # are how many prompts are at least that large, and the share of all rows by which they could move the rate.
    _, rank = np.unique(-sizes, return_inverse=True)
    prompts, down, up = (np.cumsum(np.bincount(rank, values)) for values in (sizes > 0, hits, sizes - hits))
    fewest = min(fewest_independent(sizes), total)

    def bounds(growth: float) -> Interval:
        low, high = rate_bounds(rate, rows * growth)
        unseen, counted = 1 - _ERROR ** (1 / (prompts * growth)), 1 - _ERROR ** (1 / (fewest * growth))
        below, above = (sqrt(max(float((room * unseen).max() / total) ** 2 - counted**2, 0)) for room in (down, up))
        return max(rate - hypot(rate - low, below), 0.0), min(rate + hypot(high - rate, above), 1.0)

    return bounds


def gap_bounds(differences: Floats, sizes: Floats) -> Bounds:
    """For a difference of paired rates, from each prompt's net change and rows.

    The difference is the share of rows gained less the share lost. Their bounds are combined by the method of
    variance estimates recovery (MOVER), so with no changed row it is as wide as the bound on a rate of zero.
    """
    sides = (np.maximum(differences, 0), np.maximum(-differences, 0))
    gained, lost = (float(side.sum() / sizes.sum()) for side in sides)
    shares = [share_bounds(side, sizes) for side in sides]
    # A row that is gained is not lost, so the two shares move against each other.
    against = sqrt(gained * lost / ((1 - gained) * (1 - lost))) if gained and lost else 0.0

    def reach(one: float, other: float) -> float:
        return sqrt(one**2 + other**2 + 2 * against * one * other)

    def bounds(growth: float) -> Interval:
        (gained_low, gained_high), (lost_low, lost_high) = (share(growth) for share in shares)
        return (
            gained - lost - reach(gained - gained_low, lost_high - lost),
            gained - lost + reach(gained_high - gained, lost - lost_low),
        )

    return bounds


def fewest_independent(sizes: Floats) -> float:
    """What the rows are worth if those of a prompt always agree."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())
