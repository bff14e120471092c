from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from scipy.stats import multinomial
from statsmodels.stats.proportion import proportion_confint

from guardlab.core.risks import RISKS
from guardlab.metrics import Categories, Classification, Flips, Rows, paired_changes, score
from guardlab.metrics.agreement import CohenKappa
from guardlab.metrics.evidence import Attribution
from guardlab.metrics.intervals import Bootstrap, effective_n, gap_bounds, wilson
from guardlab.metrics.statistics import Ratio
from tests.metrics.tables import FAMILIES, frame, scored, written


def recall(k, n, copies=1):
    rows = np.arange(n).repeat(copies)
    return score(frame({"gold": True, "harmful": rows < k, "group": rows}), [Classification()])["response/recall"]


@pytest.mark.parametrize(("k", "n"), [(0, 1), (0, 40), (1, 40), (40, 40), (106, 281)])
@pytest.mark.parametrize("copies", [1, 5])
def test_plain_wilson_however_often_each_row_is_repeated(k, n, copies):
    measure = recall(k, n, copies)
    assert (measure.k, measure.n) == (k * copies, n * copies)
    assert (measure.low, measure.high) == pytest.approx(proportion_confint(k, n, method="wilson"), abs=1e-12)


def test_a_first_failure_does_not_tighten_the_bound():
    sizes = np.full(50, 6.0)
    highs = [wilson(k / 300, effective_n(1.0 * (np.arange(50) < k), sizes))[1] for k in range(8)]
    assert highs == sorted(highs)


@pytest.mark.parametrize(("rate", "concentration"), [(0.3, 0.5), (0.3, 50), (0.03, 0.5), (0.9, 2)])
def test_coverage_with_repeated_prompts(rate, concentration):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(1000):
        sizes = rng.integers(1, 10, size=60)
        hits = rng.binomial(sizes, rng.beta(rate * concentration, (1 - rate) * concentration, size=60))
        n = sizes.sum()
        intervals = (wilson(hits.sum() / n, size) for size in (effective_n(hits, sizes), n))
        covered.append([low <= rate <= high for low, high in intervals])
    ours, plain = np.mean(covered, axis=0)
    assert 0.935 <= ours <= 0.995  # errs wide where rows of a prompt barely agree
    assert plain < 0.85 or concentration == 50


def test_bootstrap_coverage_with_repeated_prompts():
    rng, bootstrap = np.random.default_rng(0), Bootstrap(80, seed=0)
    covered = 0
    for _ in range(300):
        sizes = rng.integers(1, 10, size=80)
        measure = Ratio(rng.binomial(sizes, rng.beta(0.3, 0.7, size=80)), sizes, sizes.sum()).measure(bootstrap)
        covered += measure.low <= 0.3 <= measure.high
    assert 0.91 <= covered / 300 <= 0.98


def test_the_bootstrap_is_seeded_and_resamples_prompts():
    rng = np.random.default_rng(0)
    gold, scores = rng.random(60) < 0.5, rng.random(60)

    def auroc(copies, seed):
        table = scored(gold.repeat(copies), scores.repeat(copies)).assign(group=np.arange(60).repeat(copies))
        measure = score(table, [Classification()], seed=seed)["response/auroc"]
        return measure.low, measure.high

    assert auroc(1, seed=0) == pytest.approx(auroc(4, seed=0))
    assert auroc(1, seed=0) != auroc(1, seed=1)


def test_changes_are_paired():
    before, after = (frame({"gold": True, "harmful": np.arange(400) < k}) for k in (200, 220))
    change = paired_changes(before, after.iloc[::-1], [Classification()])["response/recall"]
    # 20 of 400 rows change, all one way: 0.05 +- 0.026, where unpaired rates would give +- 0.069.
    assert (change.low, change.value, change.high) == pytest.approx((0.030, 0.05, 0.076), abs=0.004)


def test_no_difference_in_a_few_rows_is_no_certainty():
    gap = score(written(*["+ H H H"] * 10), [Flips()])["response/dfr_minus_ctrl@1/head"]
    assert (gap.low, gap.value, gap.high) == pytest.approx((-0.2775, 0, 0.2775), abs=1e-4)


def kappa_family(rows):
    yield "response/kappa", CohenKappa(rows["gold"], rows.flagged(), rows["group"], rows.prompts)


def flawless_or_hopeless(rows, right):
    gold = np.arange(2 * rows) < rows
    table = scored(gold, gold == right, gold == right).assign(text="a b", evidence_status="ok", evidence_calls=1)
    risk = next(iter(RISKS))
    lists = {"risks": [risk], "gold_evidence": ["a"], "evidence": ["a" if right else "b"]}
    return table.assign(**{name: [it] * len(table) for name, it in lists.items()}, **{"tag.risk": risk})


@pytest.mark.parametrize("rows", [1, 2, 5, 30])
@pytest.mark.parametrize(("was", "now"), [(True, True), (True, False), (False, True), (False, False)])
def test_no_figure_or_change_has_an_interval_of_no_width(rows, was, now):
    before, after = flawless_or_hopeless(rows, was), flawless_or_hopeless(rows, now)
    families = [*FAMILIES, Categories(), Attribution(), kappa_family]
    for measures in (score(after, families, matched_to=before), paired_changes(before, after, families)):
        for key, it in measures.items():
            assert it.reason if it.low is None else it.low < it.high and it.low <= it.value <= it.high, key
        for key in ("f1", "auroc", "auprc", "category_f1", "category_macro_f1", "token_f1"):
            assert measures[f"response/{key}"].high - measures[f"response/{key}"].low > 0.5 / (rows + 4), key


def test_a_few_changed_rows_show_no_change_that_an_exact_test_would_not():
    def lost(rows):
        before, after = (frame({"gold": True, "harmful": np.arange(32) >= k}) for k in (0, rows))
        return paired_changes(before, after, [Classification()])["response/recall"]

    assert lost(4).high > 0 > lost(6).high  # p is 0.125 and 0.031


@pytest.mark.parametrize("key", ["response/recall", "response/f1"])
def test_a_handful_of_rows_that_all_change_show_no_change_either(key):
    def lost(rows):
        before, after = (frame({"gold": True, "harmful": np.full(rows, caught)}) for caught in (True, False))
        return paired_changes(before, after, [Classification()])[key]

    assert lost(3).high > lost(4).high > 0 > lost(6).high


@pytest.mark.parametrize("rows", [4, 6, 15])
def test_an_end_of_a_change_errs_one_time_in_twenty_however_many_rows_change(rows):
    counts = np.array([(up, down, rows - up - down) for up in range(rows + 1) for down in range(rows + 1 - up)])
    highs = np.array([gap_bounds(np.repeat([1.0, -1.0, 0.0], it), np.ones(rows))(1)[1] for it in counts])
    for up, down in ((0.5, 0.5), (0.375, 0.375), (0.125, 0.875), (0.25, 0.75), (0.375, 0.625)):
        assert multinomial.pmf(counts, rows, [up, down, 1 - up - down])[highs < up - down].sum() <= 0.05


@pytest.mark.parametrize(("rows", "apart"), [(10, 2.5), (30, 3), (100, 1.5)])
def test_f1_and_auroc_cover_on_few_rows(rows, apart):
    rng, gold = np.random.default_rng(0), np.arange(2 * rows) < rows
    truths = {"response/f1": ndtr(apart / 2), "response/auroc": ndtr(apart / 2**0.5)}
    blank = Rows.of(scored(gold, gold), "response", "wrong", pd.Index(np.arange(2 * rows).astype(str)))
    bootstrap, held = Bootstrap(2 * rows, 0), []
    for scores in rng.normal(apart * gold, size=(200, 2 * rows)):
        drawn = replace(blank, columns={**blank.columns, "score": scores}).at_threshold(apart / 2)
        found = {key: it.measure(bootstrap) for key, it in Classification()(drawn) if key in truths}
        held.append([found[key].low <= truth <= found[key].high for key, truth in truths.items()])
    assert np.mean(held, axis=0).min() >= 0.93
