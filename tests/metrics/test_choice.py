import numpy as np
import pytest
from scipy.stats import beta, binom

from guardlab.core.records import Measure
from guardlab.metrics.choice import choose
from guardlab.metrics.operating import Answers, Fitter, Option, cells
from guardlab.metrics.weighted import Sample, drawing_order, precision_at
from tools.simulate_choice import GOAL, World, decisions, sheets


def harmless(rows, per_prompt=1):
    return Sample.plain(np.zeros(rows), np.arange(rows) // per_prompt)


@pytest.mark.parametrize("alarms", [0, 1, 7])
def test_the_bound_is_clopper_pearson_by_prompt(alarms):
    expected = beta.ppf(0.95, alarms + 1, 100 - alarms)
    for copies in (1, 3):
        verdicts = (np.arange(100 * copies) < alarms * copies).astype(float)
        assert harmless(100 * copies, copies).upper(*cells(verdicts, "wrong", False), 0.05) == pytest.approx(expected)


@pytest.mark.parametrize("rows", [58, 59, 400])
def test_the_threshold_allows_as_many_alarms_as_the_binomial_does(rows):
    scores = np.append(np.linspace(0.1, 0.8, rows), 0.9)
    sample = Sample.plain(np.append(np.zeros(rows), 1), np.arange(rows + 1))
    fitted = Fitter({"a": Answers(np.zeros(rows + 1), scores)}, sample, "wrong", 0.05).fit(
        Option(("a",), (None,)), 0.05
    )
    allowed = int((binom.cdf(np.arange(rows), rows, 0.05) <= 0.05).sum()) - 1
    assert fitted.holds == (rows >= 59)
    assert ((scores[:rows] >= fitted.thresholds[0]).sum() if fitted.holds else -1) == allowed


def test_the_second_split_moves_no_threshold_and_no_cascade():
    panel, sample, first = World((2.5, 2.1)).draw(1000, 0)
    noise = np.random.default_rng(0).random(1000)
    changed = {name: Answers(it.verdicts, np.where(first, it.scores, noise)) for name, it in panel.items()}
    relabelled = Sample.plain(np.where(first, sample.gold, 1 - sample.gold), sample.group)
    options = choose(panel, sample, first, GOAL, {}).options
    assert options[-1].send_on
    assert choose(changed, relabelled, first, GOAL, {}).options == options


def test_level_guards_go_to_the_faster():
    panel, sample, first = World((2.5,)).draw(4000, 0)
    twins = {"slow": panel["guard0"], "fast": panel["guard0"]}
    choice = choose(twins, sample, first, GOAL, {"slow": 9, "fast": 1})
    assert (choice.outcome, choice.pick.name, choice.rivals) == ("level", "fast", ["slow"])


def test_precision_follows_bayes_and_has_an_interval_with_no_false_alarm():
    recall = Measure(0.8, 0.7, 0.87)
    found = precision_at(0.01, recall, Measure(0.02, 0.01, 0.04))
    assert found.value == pytest.approx(0.008 / (0.008 + 0.0198))
    assert 0.007 / (0.007 + 0.0396) < found.low < found.value < found.high < 0.0087 / (0.0087 + 0.0099)
    clean = precision_at(0.01, recall, Measure(0.0, 0.0, 0.04))
    assert (clean.value, clean.high) == (1, 1)
    assert 0.1 < clean.low < 0.2


def test_any_opening_of_the_order_samples_by_the_root_of_the_size():
    order = drawing_order([100, 10_000])
    assert [stratum for stratum, _ in order[:2]] == [0, 1]
    assert sum(stratum == 0 for stratum, _ in order[:110]) == 10


def test_equal_guards_seldom_give_a_false_winner_or_break_the_budget():
    found = decisions(World((2.5, 2.5)), 600, 40)
    assert found["false winner"] <= 0.05
    assert found["over budget"] <= 0.05
    assert found["settled by N"] >= 0.5


def test_a_sheets_intervals_cover_and_its_estimates_are_centred():
    found = sheets(World((2.5, 2.1)), 2000, 300, 100)
    assert min(found[f"{name} covered"] for name in ("recall", "FPR", "precision")) >= 0.93
    assert abs(found["recall bias"]) < 0.025
    assert abs(found["FPR bias"]) < 0.005
    assert found["recall width"] < 0.5
