"""TEMPORARY: use `statistic.estimate(seed)` and `after.minus(before, seed)`."""

from guardlab.metrics.statistics import Estimate, Statistic


def estimate(key: str, statistic: Statistic, seed: int = 0) -> Estimate:
    return statistic.estimate(seed)


def difference(key: str, before: Statistic, after: Statistic, seed: int = 0) -> Estimate:
    return after.minus(before, seed)
