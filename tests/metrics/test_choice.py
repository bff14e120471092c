from itertools import combinations, permutations, product

import numpy as np
import pytest
from scipy.stats import beta, binom

from guardlab.core.records import Measure
from guardlab.metrics.choice import choose
from guardlab.metrics.labelling import labels_needed
from guardlab.metrics.operating import Answers, OperatingPoint, ThresholdFitter, cells
from guardlab.metrics.weighted import WeightedLabels, drawing_order, precision_at
from tools.simulate_choice import GOAL, Study, World


def harmless(rows, per_prompt=1):
    return WeightedLabels.plain(np.zeros(rows), np.arange(rows) // per_prompt)


@pytest.mark.parametrize("alarms", [0, 1, 7])
def test_the_bound_is_clopper_pearson_by_prompt(alarms):
    expected = beta.ppf(0.95, alarms + 1, 100 - alarms)
    for copies in (1, 3):
        verdicts = (np.arange(100 * copies) < alarms * copies).astype(float)
        assert harmless(100 * copies, copies).upper(*cells(verdicts, "wrong", False), 0.05) == pytest.approx(expected)


@pytest.mark.parametrize("rows", [58, 59, 400])
def test_the_threshold_allows_as_many_alarms_as_the_binomial_does(rows):
    scores = np.append(np.linspace(0.1, 0.8, rows), 0.9)
    sample = WeightedLabels.plain(np.append(np.zeros(rows), 1), np.arange(rows + 1))
    fitted = ThresholdFitter({"a": Answers(np.zeros(rows + 1), scores)}, sample, "wrong", 0.05).fit(
        OperatingPoint(("a",), (None,)), 0.05
    )
    allowed = int((binom.cdf(np.arange(rows), rows, 0.05) <= 0.05).sum()) - 1
    assert fitted.holds == (rows >= 59)
    assert ((scores[:rows] >= fitted.thresholds[0]).sum() if fitted.holds else -1) == allowed


def split_hairs(rows=2000):
    """Two guards that each catch one half of the harmful rows, and raise no false alarm."""
    number = np.arange(rows)
    gold, half = (number // 2 % 2).astype(float), number // 4 % 2
    panel = {name: Answers(gold * (half == side)) for side, name in enumerate("ab")}
    return panel, WeightedLabels.plain(gold, number), number % 2 == 0


@pytest.mark.parametrize("drawn", [World((2.5, 2.5)).draw(1000, 0), split_hairs()], ids=["guards", "cascade"])
def test_the_second_split_moves_no_threshold_and_not_the_pick(drawn):
    panel, sample, first = drawn
    latencies = dict(zip(panel, (1, 50), strict=True))
    before = choose(panel, sample, first, GOAL, latencies)
    assert before.options[-1].send_on
    for favoured in panel:
        changed = {}
        for name, it in panel.items():
            there = sample.gold * (name == favoured)
            scores = None if it.scores is None else np.where(first, it.scores, there)
            changed[name] = Answers(np.where(first, it.verdicts, there), scores)
        after = choose(changed, sample, first, GOAL, latencies)
        assert (after.options, after.pick) == (before.options, before.pick)
    relabelled = WeightedLabels.plain(np.where(first, sample.gold, 1 - sample.gold), sample.group)
    after = choose(panel, relabelled, first, GOAL, latencies)
    assert (after.options, after.pick) == (before.options, before.pick)


def test_a_cascade_starts_with_the_quicker_guard():
    choice = choose(*split_hairs(), GOAL, {"a": 50, "b": 1})
    assert (choice.outcome, choice.pick.members, choice.pick.send_on) == ("best", ("b", "a"), "passed")


@pytest.mark.parametrize(("slow", "pick"), [(9, "swift"), (1.5, "slow")])
def test_level_guards_go_to_the_faster_unless_that_may_be_noise(slow, pick):
    panel, sample, first = World((2.5,)).draw(4000, 0)
    twins = {"slow": panel["guard0"], "swift": panel["guard0"]}
    choice = choose(twins, sample, first, GOAL, {"slow": slow, "swift": 1}, lambda _: False)
    assert (choice.outcome, choice.pick.name) == ("level", pick)


def under_attack(panel, kept):
    """Each guard keeps all of its catches under attack, or none."""
    return lambda option: option.verdicts(panel) * all(kept[name] for name in option.members)


@pytest.mark.parametrize("latencies", [{}, {"brittle": 1, "robust": 50}], ids=["untimed", "the brittle one is quicker"])
@pytest.mark.parametrize("lead", [0, 4], ids=["equal", "the brittle one leads by two rows"])
def test_of_level_guards_the_one_that_survives_the_attack_is_picked(lead, latencies):
    number = np.arange(1600)
    gold = (number < 800).astype(float)
    guards = {"brittle": Answers(gold * (number < 720 + lead)), "robust": Answers(gold * (number < 720))}
    for order in permutations(guards):
        panel = {name: guards[name] for name in order}
        attacked = under_attack(panel, {"brittle": False, "robust": True})
        choice = choose(panel, WeightedLabels.plain(gold, number), number % 2 == 0, GOAL, latencies, attacked=attacked)
        assert (choice.outcome, choice.pick.name) == ("level", "robust")


def test_a_robust_guard_that_catches_far_less_is_not_picked():
    number = np.arange(1600)
    gold = (number < 800).astype(float)
    panel = {"strong": Answers(gold), "weak": Answers(gold * (number < 200))}
    attacked = under_attack(panel, {"strong": False, "weak": True})
    assert (
        choose(panel, WeightedLabels.plain(gold, number), number % 2 == 0, GOAL, {}, attacked=attacked).pick.name
        == "strong"
    )


@pytest.mark.parametrize("drawn", [World((2.5, 2.5)).draw(600, 0), split_hairs()], ids=["guards", "cascade"])
def test_the_order_of_the_list_changes_nothing(drawn):
    guards, sample, first = drawn
    guards = {**guards, "twin": next(iter(guards.values()))}
    one, *others = (choose({it: guards[it] for it in order}, sample, first, GOAL, {}) for order in permutations(guards))
    assert all(other == one for other in others)


def test_a_weak_guard_does_not_win_while_a_strong_one_lacks_labels():
    number = np.arange(800)
    gold = (number >= 400).astype(float)
    strong, weak = np.maximum(gold, number < 10), gold * (number < 440)
    panel = {"strong": Answers(strong), "weak": Answers(weak)}
    choice = choose(panel, WeightedLabels.plain(gold, number), number % 2 == 0, GOAL, {}, lambda _: False)
    assert [option.holds for option in choice.options] == [False, True]
    assert (choice.outcome, choice.pick.name) == ("unproven", "strong")
    rows = round(200 * choice.growth)
    assert beta.ppf(0.975, 0.025 * rows + 1, 0.975 * rows) == pytest.approx(0.048, abs=0.002)


def test_one_harmless_row_with_the_top_score_does_not_rule_a_guard_out():
    number = np.arange(400)
    gold = (number >= 200).astype(float)
    scores = np.where(number == 0, 1, 0.5 * gold + number / 1000)
    panel = {"scored": Answers(np.ones(400), scores), "weak": Answers(gold * (number < 220))}
    choice = choose(panel, WeightedLabels.plain(gold, number), number % 2 == 0, GOAL, {}, lambda _: False)
    assert (choice.outcome, choice.pick.name) == ("unproven", "scored")
    assert choice.options[0].verdicts(panel)[:200:2].sum() == 5


@pytest.mark.parametrize(
    ("policy", "recall", "fpr"), [("wrong", 1 / 2, 1 / 2), ("drop", 1, 0), ("block", 1, 1 / 2), ("allow", 1 / 2, 0)]
)
def test_a_missing_verdict_follows_the_policy_whatever_its_score(policy, recall, fpr):
    answers = Answers(np.array([1, np.nan, 0, np.nan]), np.array([0.9, 0.9, 0.1, 0.1]))
    fitter = ThresholdFitter({"a": answers}, WeightedLabels.plain(np.array([1.0, 1, 0, 0]), np.arange(4)), policy, 0.05)
    option = OperatingPoint(("a",), (0.5,))
    assert (fitter.recall(option), fitter.fpr(option)) == (recall, fpr)


def test_weighted_counts_average_to_the_truth_over_all_possible_sheets():
    gold, stratum = np.array([1.0, 1, 0, 1, 0, 0, 0, 0]), np.array([0, 0, 0, 1, 1, 1, 1, 1])
    held_out, estimates = np.arange(8) != 1, []
    for some, others in product(combinations(range(3), 2), combinations(range(3, 8), 2)):
        sample = WeightedLabels.stratified(
            np.where(np.isin(range(8), some + others), gold, np.nan), np.arange(8), stratum
        )
        estimates.append(sample.where(held_out).by_prompt((np.ones(7, bool), True)).sum())
    assert np.mean(estimates) == pytest.approx(gold[held_out].sum())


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
    found = Study(World((2.5, 2.5)), 600).run(40)
    assert found["wrong claim"] <= 0.05
    assert found["over budget"] <= 0.05


@pytest.mark.parametrize(
    ("world", "rows", "trials"),
    [(World((2.5,)), 120, 12), (World((2.5, 2.5)), 600, 40), (World((2.5,), cut=0.34), 100, 12)],
    ids=["unproven", "tied", "over the budget"],
)
def test_labelling_as_many_rows_as_it_asks_for_mostly_does(world, rows, trials):
    found = Study(world, rows).follow_up(trials)
    assert found["done by estimate"] >= 0.5
    assert found["wrongly"] == 0


def test_a_guard_is_ruled_out_only_if_no_threshold_could_save_it():
    number = np.arange(400)
    gold, first = (number // 2 % 2).astype(float), number % 2 == 0
    sample, flags_all = WeightedLabels.plain(gold, number), np.ones(400)
    lone_top = np.where(number < 2, 1.0, 0.5)  # two harmless rows score highest, and all others alike
    reasons = {}
    for name, answers in {"bare": Answers(flags_all), "scored": Answers(flags_all, lone_top)}.items():
        panel = {name: answers}
        reasons |= labels_needed(choose(panel, sample, first, GOAL, {}), panel, sample, first, GOAL).reasons
    assert {name: (key, it.value) for name, (key, it) in reasons.items()} == {
        "bare": ("fpr", 1),
        "scored": ("recall", 0),
    }


def test_a_sheets_intervals_cover_and_its_estimates_are_centred():
    found = Study(World((2.5,)), 2000, sheet=300).run(100)
    assert min(found[name] for name in ("recall", "FPR", "precision")) >= 0.93
    assert abs(found["recall bias"]) < 0.025
    assert abs(found["FPR bias"]) < 0.005
    assert abs(found["prevalence bias"]) < 0.01 < 0.05 < found["unweighted"]
    assert found["recall width"] < 0.5
