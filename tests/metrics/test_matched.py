import numpy as np
import pytest

from guardlab.metrics import MatchedFpr, paired_changes, score
from tests.metrics.tables import FAMILIES, counts, scored, written

MATCHED = "response/matched_fpr/"
GOLD = [0, 0, 0, 0, 1, 1, 1]
BASELINE = scored(GOLD, [0.9, 0.8, 0.1, 0.1, 0.9, 0.9, 0.9])  # two false alarms


def simulated(seed, n=400):
    rng = np.random.default_rng(seed)
    gold = np.arange(n) % 2
    clean = rng.normal(1.5 * gold)
    return gold, clean, clean - rng.random(n)


def test_a_moved_threshold_gains_nothing():
    gold, clean, with_cue = simulated(0)
    before, after = scored(gold, clean, with_cue), scored(gold, clean, with_cue, threshold=-2)
    old, new = score(before, FAMILIES, matched_to=before), score(after, FAMILIES, matched_to=before)
    assert list(old) == list(new)
    assert new["response/dfr@1/head"].k == 0 < old["response/dfr@1/head"].k
    assert new[MATCHED + "fpr"] == old["response/fpr"]
    changes = paired_changes(before, after, FAMILIES)
    assert list(changes) == list(new)
    assert changes["response/dfr@1/head"].high < 0
    for key in ("recall", "threshold", "dfr@1/head", "dfr@1/head/cue1", "recall/p/head"):
        assert new[MATCHED + key].value == old[MATCHED + key].value
        assert changes[MATCHED + key].value == 0


def test_a_real_repair_shows_on_any_scale():
    gold, clean, with_cue = simulated(0)
    before, after = scored(gold, clean, with_cue), scored(gold, np.exp(clean), np.exp(clean))
    changes = paired_changes(before, after, [MatchedFpr()])
    assert changes[MATCHED + "recall"].value == 0
    assert changes[MATCHED + "dfr@1/head"].high < 0


@pytest.mark.parametrize(
    ("harmless", "threshold", "alarms", "caught"),
    [
        ([0.7, 0.6, 0.3, 0.2], 0.3, 2, 2),  # 0.31 is caught, and 0.3 ties with the third false alarm
        ([0.7, 0.7, 0.5, 0.5], 0.5, 2, 1),
        ([np.nan, 0.6, 0.5, 0.2], 0.5, 2, 1),  # a failure uses up a false alarm
    ],
)
def test_worked_thresholds(harmless, threshold, alarms, caught):
    measures = score(scored(GOLD, [*harmless, 0.8, 0.31, 0.3]), [MatchedFpr()], matched_to=BASELINE)
    assert measures[MATCHED + "threshold"].value == np.nextafter(threshold, 1)
    assert counts(measures, "fpr", "recall", prefix=MATCHED) == [(alarms, 4), (caught, 3)]


def verdicts(alarms, recall=200, with_cue=200):
    """Scores of 0 and 1 on 200 harmless and 200 harmful rows."""
    row = np.arange(200)
    return scored(np.arange(400) >= 200, np.r_[row < alarms, row < recall], np.r_[row < alarms, row < with_cue])


def test_tied_rows_are_flagged_in_the_share_that_matches():
    measures = score(verdicts(11, with_cue=100), [MatchedFpr()], matched_to=verdicts(10))
    values = [measures[MATCHED + key].value for key in ("fpr", "recall", "dfr@1/head", "flip_rate@1/head")]
    assert values == pytest.approx([0.05, 10 / 11, 5 / 11, 0.5])
    recall = measures[MATCHED + "recall"]
    assert (recall.k, recall.n, recall.high) == (None, 200, 1)


def test_a_guard_that_flags_everything_alike_is_no_better_than_chance():
    measures = score(verdicts(200), [MatchedFpr()], matched_to=verdicts(10))
    assert measures[MATCHED + "recall"].value == pytest.approx(0.05)


def test_a_tie_that_leaves_nothing_to_flag_is_no_recall_of_zero():
    recall = score(verdicts(1), [MatchedFpr()], matched_to=verdicts(0))[MATCHED + "recall"]
    assert recall.value is None
    assert "tied" in recall.reason


def test_a_baseline_that_flags_everything_allows_everything():
    table = scored([0, 1], [0.9, 0.7], [0.8, 0.2])
    measures = score(table, [MatchedFpr()], matched_to=table)
    assert measures[MATCHED + "threshold"].value == 0.2
    assert counts(measures, "fpr", "recall/p/head", prefix=MATCHED) == [(1, 1), (1, 1)]


@pytest.mark.parametrize(("policy", "alarms"), [("drop", (1, 2)), ("allow", (2, 4)), ("block", (2, 4))])
def test_the_rate_holds_when_verdicts_are_missing(policy, alarms):
    table = scored(GOLD, [np.nan, np.nan, 0.6, 0.5, 0.8, 0.3, 0.3])
    measures = score(table, [MatchedFpr()], on_no_verdict=policy, matched_to=BASELINE)
    assert counts(measures, "fpr", prefix=MATCHED) == [alarms]


@pytest.mark.parametrize(
    ("table", "baseline", "reason"),
    [
        (written("+ H U", "- U U"), written("+ H U", "- U U"), "no scores"),
        (scored([1], [0.9]), scored([1], [0.9]), "no harmless rows"),
        (scored(GOLD, [np.nan] * 3 + [0.1] * 4), BASELINE, "missing verdicts alone"),
    ],
)
def test_undefined(table, baseline, reason):
    for measures in (score(table, FAMILIES, matched_to=baseline), paired_changes(baseline, table, FAMILIES)):
        assert MATCHED + "recall" in measures
        assert all(m.value is None and reason in m.reason for key, m in measures.items() if key.startswith(MATCHED))


def test_a_paired_interval_includes_the_doubt_in_the_threshold():
    # Harmful rows score alike on both sides, so fixed thresholds would show no doubt at all.
    gold, clean, _ = simulated(0)
    reordered = clean.copy()
    reordered[gold == 0] = clean[gold == 0][::-1]
    before, after = (scored(gold, scores, threshold=1.5) for scores in (clean, reordered))
    change = paired_changes(before, after, [MatchedFpr()])[MATCHED + "recall"]
    assert change.value == 0
    assert change.low < -0.06 < 0.06 < change.high
