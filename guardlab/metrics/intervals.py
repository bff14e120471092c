"""95% intervals for rows that share prompts."""

from collections.abc import Callable, Iterator
from functools import cached_property
from math import hypot, sqrt

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RESAMPLES = 1000
Z = 1.959963984540054
_CHUNK_CELLS = 2**19


def wilson(rate: float, n: float) -> tuple[float, float]:
    """Equal to statsmodels' `proportion_confint(method="wilson")`, which takes a second to import."""
    centre = rate + Z**2 / (2 * n)
    margin = Z * sqrt(rate * (1 - rate) / n + Z**2 / (4 * n**2))
    scale = 1 + Z**2 / n
    return 0.0 if rate == 0 else (centre - margin) / scale, 1.0 if rate == 1 else (centre + margin) / scale


def effective_n(hits: Floats, sizes: Floats) -> float:
    """How many independent rows the prompts are worth, given each prompt's hits and rows."""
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


def percentiles(value: float, draws: Floats) -> tuple[float, float] | None:
    """The middle 95% of the draws in which the figure is defined, stretched if need be to hold its value."""
    defined = draws[np.isfinite(draws)]
    if not len(defined):
        return None
    low, high = np.quantile(defined, [0.025, 0.975])
    return min(float(low), value), max(float(high), value)


def widened(value: float, low: float, high: float, down: float, up: float) -> tuple[float, float]:
    """The interval with a second, independent doubt, which alone would reach so far down and up."""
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
