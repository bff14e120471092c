"""Intervals for rows that share prompts. There are two rules, on purpose.

A report describes, with a two-sided 95% interval: `wilson`, or `percentiles` of a `Bootstrap`. A gate decides, so each
end of its `Bounds` should be wrong at most 5% of the time, at small counts and at zero too. For 1 of 20, the lower end
is 0.9% in a report and 0.3% in a gate.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from math import hypot, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

Floats = NDArray[np.float64]
Interval = tuple[float, float]
Bounds = Callable[[float], Interval]  # a gate's interval, had there been so many times the prompts

RESAMPLES = 1000
Z = 1.959963984540054
_ERROR = 0.05  # of each end of a gate's interval
_CHUNK_CELLS = 2**19


def wilson(rate: float, n: float) -> Interval:
    """Wilson's score interval. `n` may be a fraction, as an effective sample size is."""
    centre = rate + Z**2 / (2 * n)
    margin = Z * sqrt(rate * (1 - rate) / n + Z**2 / (4 * n**2))
    scale = 1 + Z**2 / n
    return 0.0 if rate == 0 else (centre - margin) / scale, 1.0 if rate == 1 else (centre + margin) / scale


def effective_n(hits: Floats, sizes: Floats) -> float:
    """The effective sample size: how many independent rows the prompts are worth, from each one's hits and rows."""
    n = sizes.sum()
    rate = hits.sum() / n
    ceiling = (sizes**2).sum() / n  # the design effect if a prompt's rows always agree; 1 if none is shared
    if sizes.max() == n:
        return 1.0
    # A large prompt pulls the rate towards its own, which shrinks its residual by this factor.
    clustered = ((hits - rate * sizes) ** 2 / (1 - sizes / n)).sum()
    # Few hits say little about agreement and none say nothing, so the estimate starts from full agreement.
    # With a lighter start than this, a first failure would lower the upper bound.
    prior = 2 * ceiling
    effect = (clustered + prior * ceiling) / (n * rate * (1 - rate) + prior)
    return float(n / np.clip(effect, 1, ceiling))


def percentiles(value: float, draws: Floats) -> Interval | None:
    """The middle 95% of the draws in which the figure is defined, stretched if need be to hold its value."""
    defined = draws[np.isfinite(draws)]
    if not len(defined):
        return None
    low, high = np.quantile(defined, [0.025, 0.975])
    return min(float(low), value), max(float(high), value)


def widened(value: float, low: float, high: float, down: float, up: float) -> Interval:
    """The interval with a second, independent error added, which alone would reach so far down and up."""
    return value - hypot(value - low, down), value + hypot(high - value, up)


class Bootstrap:
    """Seeded draws of prompts with replacement. Figures that use the same one are paired."""

    def __init__(self, prompts: int, seed: int) -> None:
        self.prompts = prompts
        self.seed = seed

    def blocks(self) -> Iterator[NDArray[np.uint8]]:
        """How often each draw (row) holds each prompt (column), a few draws at a time."""
        rng = np.random.default_rng(self.seed % 2**64)
        count = max(1, min(RESAMPLES, RESAMPLES * self.prompts // _CHUNK_CELLS))
        for draws in map(len, np.array_split(np.arange(RESAMPLES), count)):
            picks = rng.integers(self.prompts, size=(draws, self.prompts)) + self.prompts * np.arange(draws)[:, None]
            yield np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.uint8)

    @cached_property
    def counts(self) -> NDArray[np.uint8]:
        """All the blocks, at a kilobyte a prompt."""
        return np.concatenate(list(self.blocks()))


def in_chunks(evaluate: Callable[[Floats], Floats], counts: NDArray[np.uint8], width: int) -> Floats:
    """Evaluate draws a few at a time, so that arrays of `width` cells a draw stay small."""
    step = max(1, _CHUNK_CELLS // max(width, counts.shape[1]))
    return np.concatenate([evaluate(counts[i : i + step].astype(float)) for i in range(0, len(counts), step)])


def rate_bounds(rate: float, n: float) -> Interval:
    """Wilson's interval, stretched to the exact one-sided bounds. Alone, an end of it errs up to 21% of the time."""
    low, high = wilson(rate, n)
    hits, misses = rate * n, (1 - rate) * n
    return (
        min(low, float(betaincinv(hits, misses + 1, _ERROR))) if rate > 0 else 0.0,
        max(high, float(betaincinv(hits + 1, misses, 1 - _ERROR))) if rate < 1 else 1.0,
    )


def share_bounds(hits: Floats, sizes: Floats) -> Bounds:
    """The bounds of a rate, from each prompt's hits and rows."""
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
    """The bounds of a difference of paired rates, from each prompt's net change and rows.

    The difference is the share of rows gained less the share lost. Their bounds are combined by the method of
    variance estimates recovery (MOVER), so with no changed row it is as wide as the bound on a rate of zero.
    Where most rows changed that is too narrow, so it is stretched to `sign_bounds`.
    """
    sides = (np.maximum(differences, 0), np.maximum(-differences, 0))
    gained, lost = (float(side.sum() / sizes.sum()) for side in sides)
    shares = [share_bounds(side, sizes) for side in sides]
    # A row that is gained is not lost, so the two shares move against each other.
    against = sqrt(gained * lost / ((1 - gained) * (1 - lost))) if gained and lost else 0.0

    by_sign = sign_bounds(gained, lost, fewest_independent(abs(differences)) if gained or lost else 0)

    def reach(one: float, other: float) -> float:
        return sqrt(one**2 + other**2 + 2 * against * one * other)

    def bounds(growth: float) -> Interval:
        (gained_low, gained_high), (lost_low, lost_high) = (share(growth) for share in shares)
        low, high = by_sign(growth)
        return (
            min(low, gained - lost - reach(gained - gained_low, lost_high - lost)),
            max(high, gained - lost + reach(gained_high - gained, lost - lost_low)),
        )

    return bounds


def sign_bounds(gained: float, lost: float, changed: float) -> Bounds:
    """The bounds of a net change, if each of so many prompts could have changed the other way.

    They leave out zero only where the sign test, which is McNemar's exact one, does.
    """

    def bounds(growth: float) -> Interval:
        if not (changed and (moved := gained + lost)):
            return 0.0, 0.0
        low, high = rate_bounds(gained / moved, changed * growth)
        return moved * (2 * low - 1), moved * (2 * high - 1)

    return bounds


def fewest_independent(sizes: Floats) -> float:
    """Kish's effective sample size: what the rows are worth if those of a prompt always agree."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())
