import pytest
from statsmodels.stats.contingency_tables import mcnemar as reference

from guardlab.metrics.agreement import mcnemar, paired_rows
from tests.metrics.tables import frame, written


@pytest.mark.parametrize(("better", "worse"), [(12, 0), (0, 1), (5, 5), (30, 41)])
def test_it_equals_statsmodels(better, worse):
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
