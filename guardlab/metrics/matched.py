"""Figures at the baseline's false-positive rate, where a moved threshold gains nothing."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import hypot, isfinite, sqrt
from typing import Self

import numpy as np

from guardlab.core.records import Measure
from guardlab.metrics.classification import Ranked
from guardlab.metrics.evasion import cleared
from guardlab.metrics.flips import detection_failures, worst_recall
from guardlab.metrics.intervals import Bootstrap, Floats, Interval, Z, widened
from guardlab.metrics.rows import Figures, Rows
from guardlab.metrics.statistics import Estimate, Rate, Ratio, Statistic, Undefined

_STEPS = 20  # to a harmless row, in the search for the ends of the plausible range
_TRIED = 9  # thresholds across that range: a DFR may peak inside it, and each costs a pass over the table


class MatchedFpr:
    """Recall and every DFR at the most sensitive threshold that raises no more false alarms than the baseline."""

    def __call__(self, rows: Rows) -> Figures:
        if rows.baseline is None or not rows.has("gold"):
            return
        prefix = f"{rows.part}/matched_fpr"
        threshold = _fit(rows, rows.baseline)
        yield f"{prefix}/threshold", threshold
        if isinstance(threshold, Undefined) or threshold.flags_nothing:
            tied = "the top score is tied, so only flagging nothing raises as few false alarms as the baseline"
            why = threshold if isinstance(threshold, Undefined) else Undefined(tied)
            yield from ((f"{prefix}/{key}", why) for key, _ in _figures(rows))
            return
        elsewhere = cache(lambda: _values_elsewhere(rows, threshold))
        for key, statistic in _at(rows, threshold.cut):
            # The FPR is what was matched, so the threshold adds no doubt to it.
            if isinstance(statistic, Ratio) and key != "fpr":
                statistic = Refitted(key, statistic, threshold, elsewhere)
            yield f"{prefix}/{key}", statistic


@dataclass(frozen=True)
class Cut:
    """A decision rule that flags every score above `score`, and this share of the rows that tie with it."""

    score: float
    share: float = 0.0

    @property
    def above(self) -> float:
        return float(np.nextafter(self.score, np.inf))


class Threshold(Statistic):
    """The matched threshold: just above the first harmless score that would be one false alarm too many."""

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
        """The cuts that the rows do not rule out, from the one that flags most to the one that flags least."""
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
        """A cut above every harmless score, placed by the harmful scores. Empty if it would miss no more of them.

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
        """Whether so many false alarms differ from the baseline's, by McNemar's corrected test by prompt.

        Each side is centred, in case `drop` left it with other rows.
        """
        groups, k, n = self.harmless.groups, self.target.above, self.target.below
        rate = self.target.value
        expected = rate * np.bincount(groups, minlength=self.prompts) + (k - rate * n) * len(groups) / n.sum()
        first, last = self._tie(alarms)
        spread = [((np.bincount(groups[:end], minlength=self.prompts) - expected) ** 2).sum() for end in (first, last)]
        return bool(abs(alarms - self.allowed) - 0.5 > Z * np.interp(alarms, (first, last), spread) ** 0.5)

    def _tie(self, alarms: float) -> tuple[int, int]:
        """The start and end of the harmless rows that tie with the next one after so many false alarms."""
        scores = self.harmless.scores
        tied = np.flatnonzero(scores == scores[min(int(alarms), len(scores) - 1)])
        return int(tied[0]), int(tied[-1]) + 1

    def _cut(self, alarms: float) -> Cut:
        first, last = self._tie(alarms)
        score, scores = float(self.harmless.scores[first]), self.rows["score"]
        if alarms >= len(self.harmless.scores) or score == -np.inf:
            return Cut(float(np.nextafter(np.nanmin(scores), -np.inf)))
        return Cut(score, (alarms - first) / (last - first) if (scores == score).sum() > 1 else 0.0)


@dataclass(frozen=True)
class Doubt:
    """The uncertainty that a fitted threshold adds to an interval."""

    down: float = 0.0
    up: float = 0.0
    slip: float = 0.0  # the figure at the true threshold, where that is known, minus the figure at the fitted one

    def minus(self, other: Self) -> "Doubt":
        return Doubt(hypot(self.down, other.up), hypot(self.up, other.down), self.slip - other.slip)

    def added(self, value: float, given: Interval, growth: float = 1.0) -> Interval:
        low, high = widened(value, *given, self.down / sqrt(growth), self.up / sqrt(growth))
        return low + min(self.slip, 0) / growth, high + max(self.slip, 0) / growth

    def widen(self, fixed: Estimate) -> Estimate:
        value, given = fixed.measure.value, fixed.bounds
        if value is None or given is None:
            return fixed
        return Estimate.bounded(
            fixed.measure, lambda it: self.added(value, given(it), it), fixed.span, fixed.independent
        )


class Refitted(Statistic):
    """A figure at a fitted threshold. Its interval adds what the other plausible thresholds would make of it."""

    def __init__(
        self, key: str, fixed: Ratio, threshold: Threshold, elsewhere: Callable[[], list[dict[str, float]]]
    ) -> None:
        self.key, self.fixed, self.threshold, self.elsewhere = key, fixed, threshold, elsewhere
        self.prompts, self.n = fixed.prompts, fixed.n

    def evaluate(self, weights: Floats) -> Floats:
        return self.fixed.evaluate(weights)

    @cached_property
    def doubt(self) -> Doubt:
        moves = [found[self.key] - self.value for found in self.elsewhere() if self.key in found] or [0.0]
        if self.threshold.is_known:
            return Doubt(slip=moves[-1])
        down, up = max(0.0, -min(moves)), max(0.0, *moves)
        if up > max(0.0, moves[0], moves[-1]):
            # A DFR's peak inside the range is no rare extreme, so the rows' own margin comes on top of it in full.
            margin = (self.fixed.measure(Bootstrap(self.prompts, 0)).high or self.value) - self.value
            up = sqrt(up**2 + 2 * up * margin)
        return Doubt(down, up)

    def measure(self, bootstrap: Bootstrap) -> Measure:
        given = self.fixed.measure(bootstrap)
        if given.low is None or given.high is None:
            return given
        low, high = self.doubt.added(self.value, (given.low, given.high))
        return replace(given, low=max(low, 0.0 if isinstance(self.fixed, Rate) else -1.0), high=min(high, 1.0))

    def estimate(self, seed: int = 0) -> Estimate:
        return self.doubt.widen(self.fixed.estimate(seed))

    def minus(self, before: Statistic, seed: int = 0) -> Estimate:
        if not isinstance(before, Refitted):  # it had no threshold
            return super().minus(before, seed)
        return self.doubt.minus(before.doubt).widen(self.fixed.minus(before.fixed, seed))


def _figures(rows: Rows) -> Figures:
    clean = rows.kind("clean")
    harmful, harmless = clean.labelled(True), clean.labelled(False)
    yield "recall", harmful.rate(harmful.flagged(), "harmful rows")
    yield "fpr", harmless.rate(harmless.flagged(), "harmless rows")
    for name, variants in rows.kind("cue", "attack", "evasion").by("perturbation"):
        yield f"recall/{name}", worst_recall(variants)
    yield from detection_failures(rows)
    yield from cleared(rows)


def _fit(rows: Rows, baseline: Rows) -> Threshold | Undefined:
    if reason := rows.where(~np.isnan(rows["gold"])).why_unscored():
        return Undefined(reason)
    before = baseline.kind("clean").labelled(False)
    target = before.rate(before.flagged(), "harmless rows")
    if not isinstance(target, Ratio) or np.isnan(rows.kind("clean").labelled(False).scores()).all():
        return Undefined("no harmless rows with a verdict to match the false-positive rate on")
    threshold = Threshold(rows, target, is_baseline=rows.table is baseline.table)
    if not isfinite(threshold.value):
        return Undefined("missing verdicts alone raise more false alarms than the baseline")
    return threshold


def _at(rows: Rows, cut: Cut) -> Figures:
    """The figures under a cut's decision rule."""
    without = _figures(rows.at_threshold(cut.above))
    if not cut.share:
        yield from without
        return
    for (key, strict), (_, lenient) in zip(without, _figures(rows.at_threshold(cut.score)), strict=True):
        yield key, _mixed(strict, lenient, cut.share)


def _mixed(strict: Statistic, lenient: Statistic, share: float) -> Statistic:
    """The figure to expect if each row were judged leniently with this chance, and otherwise strictly."""
    if not isinstance(lenient, Ratio):
        return strict
    above, below = (strict.above, strict.below) if isinstance(strict, Ratio) else (0.0, 0.0)
    below = below + share * (lenient.below - below)
    return type(lenient)(above + share * (lenient.above - above), below, max(round(below.sum()), 1))


def _values_elsewhere(rows: Rows, threshold: Threshold) -> list[dict[str, float]]:
    """The figures' values at each of the other plausible thresholds."""
    others = [_at(rows, cut) for cut in threshold.plausible]
    if threshold.may_be_own:
        others.append(_figures(rows))
    return [{key: it.value for key, it in figures if isinstance(it, Ratio)} for figures in others]
