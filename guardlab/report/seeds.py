"""A figure over several seeds. Seeds repeat a run and may share rows, so their rows are never pooled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev

from scipy.special import stdtrit

from guardlab.metrics.intervals import widened
from guardlab.report.figures import FormattedMetric, Metrics, counted

_FINEST = 0.0005


@dataclass(frozen=True, slots=True)
class SeedMean(FormattedMetric):
    """The mean over seeds. `n` is the fewest rows that one of them had, and one seed gives no spread."""

    spread: float | None = None  # the sample standard deviation
    seeds: int = 1

    @property
    def text(self) -> str:
        mean = FormattedMetric(self.value, unit=self.unit, difference=self.difference)
        if self.spread is None or self.difference:  # a difference is read by its interval
            return mean.text
        is_tiny = abs(self.value) < _FINEST  # otherwise the spread gets no finer than the mean
        return f"{mean.text} ± {self.number(self.spread if is_tiny else round(self.spread, 3))}"

    @property
    def count(self) -> str:
        return counted(self.seeds, "seed")

    def out_of(self, what: str) -> str:
        return f"{self.text} of {what} over {self.count}"


def over_seeds(figures: Iterable[FormattedMetric | None], only_rows: bool = False) -> FormattedMetric | None:
    """The mean of the seeds that have the figure. A run that was not repeated keeps its own.

    The interval allows for two errors. That of the rows is the seeds' own intervals averaged, which holds however
    many rows they share. That of the seeds is Student's t. It is left out if the seeds changed `only_rows`, as it
    would count the first error again.
    """
    given = list(figures)
    found = [it for it in given if it]
    if len(given) == 1 or not found:
        return found[0] if found else None
    first, values = found[0], [it.value for it in found]
    mean, spread = fmean(values), stdev(values) if len(values) > 1 else None
    low = high = None
    ends = [(it.low, it.high) for it in found if it.low is not None and it.high is not None]
    if len(ends) == len(found):
        reach = float(stdtrit(len(found) - 1, 0.975)) * spread / sqrt(len(found)) if spread and not only_rows else 0.0
        low, high = widened(mean, fmean(it for it, _ in ends), fmean(it for _, it in ends), reach, reach)
        least = -1.0 if first.difference else 0.0
        if all(least <= start and end <= 1 for start, end in ends) and first.unit in ("rate", "number"):
            low, high = max(low, least), min(high, 1.0)
    rows = min((it.n for it in found if it.n is not None), default=None)
    return SeedMean(mean, low, high, None, rows, first.unit, first.difference, spread, len(found))


class SeedMetrics(Metrics):
    """The metrics of one system's seeds. `get` gives their mean; `measures` serves only to look keys up."""

    def __init__(self, seeds: Sequence[Metrics], only_rows: bool) -> None:
        super().__init__({key: measure for it in seeds for key, measure in it.measures.items()})
        self._seeds, self._only_rows = seeds, only_rows

    def get(self, pattern: str) -> FormattedMetric | None:
        return over_seeds((it.get(pattern) for it in self._seeds), self._only_rows)
