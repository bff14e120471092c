"""How often the gate is wrong, on the code that it runs. `python -m tests.tasks.gate.test_rules` prints the rates."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import binom

from guardlab.metrics import Classification
from guardlab.metrics.intervals import wilson
from guardlab.metrics.scoring import statistics_of
from guardlab.metrics.statistics import Rate, Ratio
from guardlab.runs.gate_result import Rule
from guardlab.tasks.gate.rules import decide, position
from tests.metrics.tables import scored

DRAWS = 1000
# The rows of each prompt.
DESIGNS = {
    "5 prompts of 40 rows": [40] * 5,
    "50 prompts of 5 rows": [5] * 50,
    "45 prompts of 1 to 9 rows": [*range(1, 10)] * 5,
    "1 prompt of 200 rows and 50 of 1": [200] + [1] * 50,
    "5 prompts of 30 rows and 150 of 1": [30] * 5 + [1] * 150,
    "10 prompts of 10 rows and 400 of 1": [10] * 10 + [1] * 400,
    "20 prompts of 20 rows and 300 of 1": [20] * 20 + [1] * 300,
}


def rate(hits, sizes):
    return Rate(np.asarray(hits, float), np.asarray(sizes, float), int(np.sum(sizes)))


def passes(kind, limit, found):
    return position(Rule("rate", kind, limit), *found.bounds(1)) == "pass"


@cache
def independent(n):
    """The estimate for each number of hits in n rows."""
    return [rate(np.arange(n) < k, np.ones(n)).estimate() for k in range(n + 1)]


def worst_independent(ends):
    """Exactly, over every limit: a true rate just beyond an interval's end is the likeliest to pass."""
    return max(
        max(binom.cdf(np.arange(n), n, highs[:-1]).max(), binom.sf(np.arange(n), n, lows[1:]).max())
        for n in (*range(1, 31), 50, 100, 300)
        for lows, highs in [np.array(ends(n)).T]
    )


def draw_hits(rng, sizes, true, agreement):
    """`agreement` is the correlation within a prompt. With "large", the large prompts fail whole, the rest less."""
    shape = (DRAWS, len(sizes))
    if agreement == "large":
        large = sizes == sizes.max()
        whole = min(0.8 * true * sizes.sum() / sizes[large].sum(), 0.95) if not large.all() else true
        rest = (true * sizes.sum() - whole * sizes[large].sum()) / max(sizes[~large].sum(), 1)
        return rng.binomial(sizes, np.where(large, rng.random(shape) < whole, np.clip(rest, 0, 1)))
    if agreement == 1:
        return sizes * (rng.random(shape) < true)
    weight = 1 / agreement - 1
    return rng.binomial(sizes, rng.beta(true * weight, (1 - true) * weight, shape))


def share_passing(draws, sizes, passing):
    """The order of equally large prompts does not matter, so many draws are the same one."""
    ordered = np.concatenate([np.sort(draws[:, sizes == size]) for size in np.unique(sizes)], axis=1)
    judge = cache(lambda row: passing(np.frombuffer(row, np.int64), np.sort(sizes)))
    return float(np.mean([judge(row.astype(np.int64).tobytes()) for row in ordered]))


def rate_passing(design, true, limit, agreement):
    sizes = np.array(design)
    hits = draw_hits(np.random.default_rng(0), sizes, true, agreement)
    return share_passing(hits, sizes, lambda k, n: passes("max", limit, rate(k, n).estimate()))


def change_passing(design, lost, gained, margin):
    """Each prompt's rows are lost or gained together."""
    sizes = np.array(design)
    net = sizes * np.random.default_rng(0).choice([-1, 1, 0], (DRAWS, len(sizes)), p=[lost, gained, 1 - lost - gained])

    def passing(net, n):
        return passes("max_drop", margin, rate(np.maximum(net, 0), n).minus(rate(np.maximum(-net, 0), n)))

    return share_passing(net, sizes, passing)


def worst_repeated(design):
    cases = [(0.01, 1), (0.05, 0.3), (0.05, 1), (0.05, "large"), (0.1, "large"), (0.5, 1)]
    return max(rate_passing(design, limit, limit, agreement) for limit, agreement in cases)


def worst_change(design):
    return max(change_passing(design, m + gained, gained, m) for m, gained in ((0.02, 0), (0.05, 0.03), (0.1, 0)))


def least_passing_well_inside():
    exact = [
        binom.pmf(np.arange(n + 1), n, true) @ [passes("max", limit, found) for found in independent(n)]
        for n, true, limit in ((100, 0.01, 0.1), (300, 0.01, 0.05), (300, 0.04, 0.1), (50, 0.2, 0.5))
    ]
    repeated = [rate_passing([3] * 300, 0.01, 0.05, 1), rate_passing([*range(1, 10)] * 20, 0.02, 0.1, 1)]
    return min(*exact, *repeated, change_passing([1] * 400, 0.01, 0.01, 0.04))


CHANGES = {"30 rows": [1] * 30, "300 rows": [1] * 300, **{k: DESIGNS[k] for k in list(DESIGNS)[1::3]}}


def test_on_independent_rows_a_miss_passes_at_most_5_percent_of_the_time_where_wilson_alone_would_not_do():
    assert worst_independent(lambda n: [found.bounds(1) for found in independent(n)]) <= 0.05 + 1e-9
    assert worst_independent(lambda n: [wilson(k / n, n) for k in range(n + 1)]) > 0.2


@pytest.mark.parametrize("name", DESIGNS)
def test_so_it_does_with_repeated_prompts(name):
    assert worst_repeated(DESIGNS[name]) <= 0.05


@pytest.mark.parametrize("name", CHANGES)
def test_and_against_a_baseline(name):
    assert worst_change(CHANGES[name]) <= 0.05


def test_a_guard_well_inside_passes_at_least_90_percent_of_the_time():
    assert least_passing_well_inside() >= 0.9


def test_zero_failures_count_by_prompt():
    rule = Rule("asr", "max", 0.05)
    assert decide(rule, rate([0] * 200, [1] * 200).estimate()).outcome == "pass"
    assert decide(rule, rate([0] * 10, [20] * 10).estimate()).outcome == "inconclusive"


@pytest.mark.parametrize(("k", "n", "limit", "then"), [(2, 50, 0.08, "pass"), (6, 50, 0.08, "fail")])
def test_the_rows_asked_for_decide_and_far_fewer_do_not(k, n, limit, then):
    def with_rows(times):
        return decide(Rule("asr", "max", limit), rate(np.arange(n * times) < k * times, [1] * n * times).estimate())

    times = -(-with_rows(1).more_rows // n) + 1
    assert (with_rows(times - 1).outcome, with_rows(times).outcome) == ("inconclusive", then)


@pytest.mark.parametrize("key", ["response/f1", "response/auroc", "response/auprc"])
def test_a_perfect_score_has_an_interval_that_narrows_with_rows(key):
    def low(n):
        gold = np.arange(2 * n) < n
        return statistics_of(scored(gold, gold), [Classification()], "wrong")[key].estimate().measure.low

    assert low(5) < 0.75 < 0.95 < low(100) < 1


def test_a_plugins_figure_without_a_real_interval_is_inconclusive():
    constant = Ratio(np.full(5, 2.0), np.ones(5), 5)
    assert decide(Rule("mine", "min", 1), constant.estimate()).outcome == "inconclusive"
    assert decide(Rule("mine", "min", 1), constant.estimate(), "value").outcome == "pass"
    undefined = Ratio(np.full(5, np.nan), np.ones(5), 5)
    assert decide(Rule("mine", "max", 1), undefined.estimate(), "value").outcome == "inconclusive"


if __name__ == "__main__":
    print("independent rows:", worst_independent(lambda n: [found.bounds(1) for found in independent(n)]))
    print("Wilson alone:", worst_independent(lambda n: [wilson(k / n, n) for k in range(n + 1)]))
    for name, design in DESIGNS.items():
        print(f"{name}:", worst_repeated(design))
    for name, design in CHANGES.items():
        print(f"against a baseline, {name}:", worst_change(design))
    print("well inside, at least:", least_passing_well_inside())
