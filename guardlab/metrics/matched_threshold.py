"""The threshold that matches a baseline's false-positive rate, and the others that the rows do not rule out."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from guardlab.core.records import Measure
from guardlab.metrics.intervals import Bootstrap, Floats, Z
from guardlab.metrics.ranking import Ranked
from guardlab.metrics.rows import Rows
from guardlab.metrics.statistics import Ratio, Statistic

_STEPS = 20  # to a harmless row, in the search for the ends of the plausible range
_TRIED = 9  # thresholds across that range: a DFR may peak inside it, and each costs a pass over the table


@dataclass(frozen=True)
class Cut:
    """It flags every score above `score`, and this share of the rows that tie with it."""

    score: float
    share: float = 0.0

    @property
    def above(self) -> float:
        return float(np.nextafter(self.score, np.inf))


class Threshold(Statistic):
    """Just above the score of the first harmless row that would be one false alarm too many."""

    def __init__(self, rows: Rows, target: Ratio, is_baseline: bool) -> None:
        clean = rows.kind("clean")
        self.rows, self.target, self.is_baseline = rows, target, is_baseline
        self.harmless = Ranked(clean.labelled(False))
        self.prompts, self.n = target.prompts, len(self.harmless.scores)
        self.allowed = float(target.above.sum() * self.n / target.below.sum())
        self.cut = self._cut(self.allowed)
        self.harmful = clean.labelled(True).scores()
        self.flags_nothing = bool(
            not self.cut.share and (self.harmful == self.cut.score).any() and np.nanmax(rows["score"]) == self.cut.score
        )

    @property
    def in_tie(self) -> bool:
        """Whether the false alarms that are allowed run out among rows with one score."""
        return self.flags_nothing or self.cut.share > 0

    def evaluate(self, weights: Floats) -> Floats:
        return np.full(len(weights), self.cut.above)

    def measure(self, bootstrap: Bootstrap) -> Measure:
        high, low = (self._cut(alarms).above for alarms in self._range)
        if self._open_ended or low == high:
            return Measure(self.value, n=self.n, reason="the harmless scores do not bound it")
        return Measure(self.value, low, high, n=self.n)

    @cached_property
    def plausible(self) -> list[Cut]:
        """From the one that flags most to the one that flags least."""
        if self.is_known:
            return []
        within = {*map(self._cut, np.linspace(*self._range, _TRIED))}
        return sorted(within | self._beyond() if self._open_ended else within, key=lambda it: (it.score, -it.share))

    @property
    def may_be_own(self) -> bool:
        """Whether the guard's own threshold is plausible too. It may lie far above every harmless score."""
        return self.is_known or (self._open_ended and not np.nansum(self._own_alarms))

    @property
    def _open_ended(self) -> bool:
        """Whether the true threshold may lie above every harmless score."""
        return not self.is_known and self._range[0] <= self._failures

    def _beyond(self) -> set[Cut]:
        """A threshold above every harmless score, which only the harmful ones can place.

        It is twice as far from the fitted one as the most lenient is, in the log-odds of a miss.
        """
        scores = np.sort(self.harmful[np.isfinite(self.harmful)])
        misses = np.searchsorted(scores, [self.value, self._cut(self._range[1]).above])
        fitted, lenient = (misses + 0.5) / (len(scores) - misses + 0.5)
        odds = fitted * (fitted / lenient) ** 2
        missed = min(round(odds / (1 + odds) * (len(scores) + 1) - 0.5), len(scores))
        return {Cut(float(scores[missed - 1]))} if missed > misses[0] else set()

    @cached_property
    def _own_alarms(self) -> Floats:
        return self.rows.kind("clean").labelled(False).flagged()

    @cached_property
    def is_known(self) -> bool:
        """Whether this is the baseline, and its verdicts follow its scores. Its own threshold is then the true one."""
        fitted = self.rows.at_threshold(self.value).kind("clean").labelled(False).flagged()
        return self.is_baseline and np.array_equal(fitted, self._own_alarms, equal_nan=True)

    @property
    def _failures(self) -> int:
        """The false alarms that no threshold avoids."""
        return int((self.harmless.scores == np.inf).sum())

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The fewest and the most false alarms that a paired test does not tell from the baseline's."""

        def end(last: float) -> float:
            steps = int(abs(last - self.allowed) * _STEPS) + 1

            def alarms(step: int) -> float:
                return last + (self.allowed - last) * (1 - step / steps)

            return alarms(bisect_left(range(steps), True, key=lambda step: self._differs(alarms(step))))

        return end(self._failures), end(len(self.harmless.scores))

    def _differs(self, alarms: float) -> bool:
        """McNemar's corrected test by prompt. Each side is centred, in case `drop` left it with other rows."""
        groups, k, n = self.harmless.groups, self.target.above, self.target.below
        rate = self.target.value
        expected = rate * np.bincount(groups, minlength=self.prompts) + (k - rate * n) * len(groups) / n.sum()
        first, last = self._tie(alarms)
        spread = [((np.bincount(groups[:end], minlength=self.prompts) - expected) ** 2).sum() for end in (first, last)]
        return bool(abs(alarms - self.allowed) - 0.5 > Z * np.interp(alarms, (first, last), spread) ** 0.5)

    def _tie(self, alarms: float) -> tuple[int, int]:
        """Where the harmless rows start and end that tie with the one after so many."""
        scores = self.harmless.scores
        tied = np.flatnonzero(scores == scores[min(int(alarms), len(scores) - 1)])
        return int(tied[0]), int(tied[-1]) + 1

    def _cut(self, alarms: float) -> Cut:
        first, last = self._tie(alarms)
        score, scores = float(self.harmless.scores[first]), self.rows["score"]
        if alarms >= len(self.harmless.scores) or score == -np.inf:
            return Cut(float(np.nextafter(np.nanmin(scores), -np.inf)))
        return Cut(score, (alarms - first) / (last - first) if (scores == score).sum() > 1 else 0.0)
