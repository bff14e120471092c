import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar as reference
from statsmodels.stats.inter_rater import cohens_kappa, fleiss_kappa

from guardlab.metrics.agreement import CohenKappa, FleissKappa, mcnemar, paired_rows
from tests.metrics.tables import frame, written


@pytest.mark.parametrize("labels", [2, 5])
def test_cohens_kappa_equals_statsmodels_under_any_weights(labels):
    rng = np.random.default_rng(0)
    first, groups, weights = rng.integers(labels, size=60), np.arange(60) // 3, rng.integers(4, size=20)
    second = np.where(rng.random(60) < 0.6, first, rng.integers(labels, size=60))
    table = np.zeros((labels, labels))
    np.add.at(table, (first, second), weights[groups])
    assert CohenKappa(first, second, groups).evaluate(weights[None]) == pytest.approx([cohens_kappa(table).kappa])
    assert np.isnan(CohenKappa([1, 1], [1, 1], [0, 1]).value)


def test_fleiss_kappa_equals_statsmodels():
    yes = np.random.default_rng(0).choice([0, 0, 1, 2, 3, 3], size=40)
    found = FleissKappa(yes, np.full(40, 3), np.arange(40) // 2)
    assert (found.value, found.prompts) == (pytest.approx(fleiss_kappa(np.c_[yes, 3 - yes])), 20)


@pytest.mark.parametrize(("better", "worse"), [(12, 0), (0, 1), (5, 5), (30, 41)])
def test_mcnemar_equals_statsmodels(better, worse):
    before = [False] * better + [True] * worse + [True, False]
    after = [True] * better + [False] * worse + [True, False]
    found = mcnemar(paired_rows(*(frame({"harmful": side, "gold": True}) for side in (before, after)), "wrong"))
    table = [[1, worse], [better, 1]]
    corrected = reference(table, exact=False, correction=True)
    assert [found[f"response/mcnemar_{name}"].value for name in ("chi2", "p", "exact_p")] == pytest.approx(
        [corrected.statistic, corrected.pvalue, reference(table, exact=True).pvalue]
    )


@pytest.mark.parametrize(
    ("rule", "changes"),
    [("wrong", ["better", "worse", "flagged", "worse", ""]), ("drop", ["better", "worse", "flagged", ""])],
)
def test_a_flip_is_better_or_worse_only_with_a_label(rule, changes):
    rows = paired_rows(written("+ U", "- U", "? U", "+ H", "- U"), written("+ H", "- H", "? H", "+ x", "- U"), rule)
    assert list(rows["change"]) == changes
    assert mcnemar(rows)["response/mcnemar_p"].n == len(changes) - 1
