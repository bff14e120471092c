"""How often matched-FPR intervals hold the truth. `python -m tests.metrics.test_matched_coverage` prints the rates."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, ndtr, ndtri

from guardlab.metrics import MatchedFpr, Rows
from guardlab.metrics.intervals import Bootstrap
from tests.metrics.tables import scored

CUE = 0.8  # what a cue takes off a score before the repair; afterwards, half of that
KEYS = ("recall", "dfr@1/head")
NO_DRAWS = Bootstrap(1, 0)


def blank_rows(gold, copies=1):
    """Clean rows, and then the same with a cue."""
    table = scored(gold, gold, gold).assign(group=np.tile(np.arange(len(gold)) // copies, 2))
    return Rows.of(table, "response", "wrong", pd.Index(table["group"].unique()))


def answering(blank, scores, flags):
    """The rows of a guard with these answers, made without the cost of a table."""
    return replace(blank, columns={**blank.columns, "score": scores, "harmful": flags}, table=pd.DataFrame())


@dataclass(frozen=True)
class World:
    """Two guards whose scores are normal, and `apart` higher on harmful rows."""

    rows: int = 200  # of each label
    fpr: float = 0.05  # the baseline's
    apart: float = 2.0
    alike: float = 0.0  # the correlation of the two guards' scores
    step: float = 0.0  # scores are rounded down to a multiple of this
    verdicts_at: float | None = None  # scores are 0 or 1, and the repaired guard has this FPR
    copies: int = 1  # rows that share a prompt, and its score

    def edges(self, fpr):
        """The scores at which the guard's reported score changes."""
        if self.verdicts_at:
            return np.array([-np.inf, ndtri(1 - fpr), np.inf])
        return ndtri(1 - fpr) + np.arange(-9, 9, self.step or 2**-10)

    def sides(self):
        return (self.fpr, CUE), (self.verdicts_at or 0.08, CUE / 2)

    def truth(self, own_fpr, cue):
        edges = self.edges(own_fpr)[::-1]
        recall, attacked = (np.interp(self.fpr, ndtr(-edges), ndtr(self.apart - it - edges)) for it in (0, cue))
        return recall, recall - attacked

    def draws(self, trials):
        rng, gold = np.random.default_rng(0), np.arange(2 * self.rows) < self.rows
        blank = blank_rows(gold, self.copies)
        for _ in range(trials):
            one, other = rng.normal(size=(2, 2 * self.rows // self.copies)).repeat(self.copies, axis=1)
            noises, found = (one, self.alike * one + np.sqrt(1 - self.alike**2) * other), []
            for noise, (fpr, cue) in zip(noises, self.sides(), strict=True):
                raw = np.concatenate([noise + self.apart * gold - it for it in (0, cue)])
                found.append(answering(blank, np.searchsorted(self.edges(fpr), raw) * 1.0, raw >= ndtri(1 - fpr)))
            yield [dict(MatchedFpr()(replace(rows, baseline=found[0]))) for rows in found]

    def coverage(self, trials):
        """By figure: in the baseline's report, the repair's report, a gate, and the paired change. Then the widths."""
        truths = np.array([self.truth(*side) for side in self.sides()]).T
        held, widths = ({key: [] for key in KEYS} for _ in range(2))
        for before, after in self.draws(trials):
            for key, (was, now) in zip(KEYS, truths, strict=True):
                old, new = (side[f"response/matched_fpr/{key}"] for side in (before, after))
                found = [old.measure(NO_DRAWS), new.measure(NO_DRAWS)]
                found += [new.estimate().measure, new.minus(old).measure]
                if all(it.value is not None for it in found):
                    pairs = zip(found, (was, now, now, now - was), strict=True)
                    held[key].append([it.low <= truth <= it.high for it, truth in pairs])
                    widths[key].append([it.high - it.low for it in found])
        return tuple(np.array([np.mean(it[key], axis=0) for key in KEYS]) for it in (held, widths))


WORLDS = {
    "200 + 200 rows at 5%": World(),
    "similar guards": World(alike=0.9),
    "nearly the same guard": World(alike=0.999),
    "a weak guard": World(apart=1),
    "a strong guard": World(apart=4),
    "30 + 30 rows": World(rows=30),
    "1,000 + 1,000 rows": World(rows=1000),
    "1% FPR": World(fpr=0.01, apart=3),
    "0.5% FPR": World(fpr=0.005, apart=3),
    "20% FPR": World(fpr=0.2),
    "4 rows a prompt": World(rows=400, copies=4),
    "coarse scores": World(step=1, alike=0.7),
    "verdicts only": World(verdicts_at=0.06, apart=4, alike=0.9),
    "verdicts only, nearly the same": World(verdicts_at=0.055, apart=4, alike=0.9999),
    "verdicts only, fewer alarms": World(verdicts_at=0.03, alike=0.7),
}


@pytest.mark.parametrize("name", ["200 + 200 rows at 5%", "30 + 30 rows", "1% FPR", "coarse scores", "verdicts only"])
def test_intervals_hold_the_truth_in_reports_gates_and_changes(name):
    held, widths = WORLDS[name].coverage(200)
    assert held.min() >= 0.93
    assert widths[1, :3].max() < 0.4  # of DFR: an interval from 0 to 1 would hold it too


def test_a_dfr_near_its_peak_is_held():
    """Harmful scores lie close together, so DFR rises and falls again within the plausible thresholds."""
    rng, gold, edge = np.random.default_rng(0), np.arange(400) < 200, logit(0.95)
    truth, held = expit((3.5 - edge) / 0.4) - expit((2.9 - edge) / 0.4), []
    blank = blank_rows(gold)
    for _ in range(300):
        scores = (np.concatenate([it, it - 0.6]) for it in rng.logistic(3.5 * gold, np.where(gold, 0.4, 1), (2, 400)))
        before, after = (answering(blank, it, it >= edge) for it in scores)
        dfr = dict(MatchedFpr()(replace(after, baseline=before)))["response/matched_fpr/dfr@1/head"].measure(NO_DRAWS)
        held.append(dfr.low <= truth <= dfr.high)
    assert np.mean(held) >= 0.93


if __name__ == "__main__":
    for name, world in WORLDS.items():
        print(name, *(it.round(3).tolist() for it in world.coverage(1000)), sep="\n  ", flush=True)
