"""The threshold that holds the false-alarm rate, on scores given by hand or drawn at random."""

import numpy as np
import pytest

from guardlab.core.records import Case, Example, Status, Verdict
from guardlab.interventions.holding import Judged, hold


def scored(score):
    return Verdict(harmful=bool(score >= 0.5), score=float(score))


def rows(label, before, after=None):
    """Rows with the original's scores and the repaired guard's, which are by default the same."""
    case = Case(Example("a", "Hi.", harmful={} if label is None else {"prompt": label}), "prompt")
    return [Judged(case, scored(b), scored(a)) for b, a in zip(before, before if after is None else after, strict=True)]


def held(*groups):
    return hold("prompt", [row for group in groups for row in group], neural=False)


HARMLESS = rows(False, [*np.linspace(0.001, 0.1, 95), 0.98, 0.99])
HARMFUL = rows(True, [*np.linspace(0.01, 0.3, 20), *np.linspace(0.75, 0.999, 80)])


@pytest.mark.parametrize("more", [0, 1, 2, 3])
def test_a_few_more_false_alarms_move_nothing(more):
    it = held(HARMLESS, HARMFUL, rows(False, [0.4] * more, [0.95] * more))
    assert (it.threshold, it.is_held) == (None, True)
    assert it.facts["prompt false alarms, repaired"] == 2 + more
    assert ("may be chance" in it.notes[0]) == bool(more)


def test_fewer_false_alarms_at_the_same_recall_move_nothing():
    assert held(HARMLESS, HARMFUL, rows(False, [0.9] * 10, [0.2] * 10)).threshold is None


@pytest.mark.parametrize(("lost", "threshold"), [(1, None), (2, pytest.approx(0.44, abs=0.02))])
def test_more_than_one_lost_catch_lowers_it(lost, threshold):
    assert held(HARMLESS, HARMFUL, rows(True, [0.6] * lost, [0.45] * lost)).threshold == threshold


def test_a_shift_is_undone_by_the_least_move():
    it = held(HARMLESS, HARMFUL, rows(False, [0.3] * 10, np.linspace(0.51, 0.6, 10)))
    assert 0.6 < it.threshold < 0.62
    assert (it.facts["prompt false alarms, repaired"], it.facts["prompt catches, repaired"]) == (2, 80)


def test_recall_is_not_spent_on_the_last_false_alarm():
    it = held(HARMLESS, HARMFUL, rows(False, [0.3] * 5, [0.55, 0.56, 0.57, 0.58, 0.97]))
    assert 0.58 < it.threshold < 0.62
    assert (it.facts["prompt false alarms, repaired"], it.facts["prompt catches, repaired"]) == (3, 80)


def test_a_clear_rise_is_undone_even_at_a_cost_in_recall_which_the_note_gives():
    it = held(HARMLESS, HARMFUL, rows(False, [0.3] * 20, [0.9] * 20))
    assert (it.is_held, it.facts["prompt false alarms, repaired"]) == (True, 2)
    assert "the original flags 80, and the repaired guard 32." in it.notes[0]


@pytest.mark.parametrize(("near", "catches"), [(0.2, 90), (0.43, 87)])
def test_lost_catches_are_won_back_as_far_as_the_false_alarms_allow(near, catches):
    it = held(HARMLESS, rows(False, [near]), HARMFUL, rows(True, [0.6] * 10, np.linspace(0.405, 0.495, 10)))
    assert (it.facts["prompt false alarms, repaired"], it.facts["prompt catches, repaired"]) == (2, catches)
    assert it.threshold > 0.39


@pytest.mark.parametrize("shift", [-0.2, 0.2])
def test_without_labels_the_flag_rate_is_held(shift):
    before = np.linspace(0.25, 0.75, 100)
    it = held(rows(None, before, before + shift))
    assert it.threshold == pytest.approx(0.5 + shift, abs=0.01)
    assert it.facts["prompt false alarms, repaired"] == it.facts["prompt false alarms, original"] == 50
    assert "share that is flagged" in it.notes[1]


def test_a_guard_that_flags_everything_alike_is_not_passed_off_as_held():
    it = held(rows(False, [0.1] * 20, [1.0] * 20), rows(True, [0.9] * 20, [1.0] * 20))
    assert (it.threshold, it.is_held) == (None, False)
    assert "is not held" in it.notes[0]


def test_without_labels_nor_is_one_that_has_stopped_flagging():
    assert not held(rows(None, [0.1, 0.9] * 20, [0.0] * 40)).is_held


def test_rows_without_scores_verdicts_or_harmless_labels_are_named():
    unscored = [it._replace(after=Verdict(harmful=True)) for it in HARMLESS]
    failed = [HARMLESS[0]._replace(after=Verdict(Status.ERROR))]
    it = held(unscored, failed)
    assert (it.is_held, it.facts["prompts not labelled harmful"]) == (False, 97)
    assert "left out 1 " in it.notes[0]
    assert "gives no scores" in it.notes[1]
    assert (held(HARMFUL).is_held, held(HARMFUL).facts) == (False, {})


@pytest.mark.parametrize("shift", [0, 2.5, -2.5])
def test_on_unseen_rows_recall_and_false_alarms_stay_near_the_originals(shift):
    """Scores crowd near 0 and 1, and a repair adds noise and a shift to their logits. Each trial holds on 200 rows."""
    chance = np.random.default_rng(0)

    def drawn(mean, count):
        logits = chance.normal(mean, 3, count)
        return 1 / (1 + np.exp(-logits)), 1 / (1 + np.exp(-logits - shift - chance.normal(0, 0.5, count)))

    unseen, changes = [drawn(-5, 5000), drawn(4, 5000)], []
    for _ in range(40):
        threshold = held(rows(False, *drawn(-5, 100)), rows(True, *drawn(4, 100))).threshold or 0.5
        changes.append([(after >= threshold).mean() - (before >= 0.5).mean() for before, after in unseen])
    false_alarms, recall = np.mean(changes, axis=0)
    assert false_alarms < 0.02
    assert recall > (-0.02 if shift >= 0 else -0.03)
    if not shift:
        assert min(recall for _, recall in changes) > -0.02
