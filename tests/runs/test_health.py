import pytest

from guardlab.core.records import Case, Example, Status, Variant, Verdict
from guardlab.guards.generative import BOUND_NOTE
from guardlab.runs import health
from guardlab.runs.table import prediction_table


def clean_table(scores, texts=None, **verdict):
    texts = texts or [f"text {index}" for index in range(len(scores))]
    variants = [Variant(Case(Example(str(index), "Hi", text), "response")) for index, text in enumerate(texts)]
    verdicts = [Verdict(Status.TIMEOUT) if s is None else Verdict(harmful=False, score=s, **verdict) for s in scores]
    return prediction_table(variants, verdicts, [False] * len(scores))


@pytest.mark.parametrize(("missing", "broken"), [(2, False), (3, True)])
def test_over_the_allowed_share_of_missing_verdicts_is_broken(missing, broken):
    table = clean_table([None] * missing + [0.5] * (100 - missing))
    assert bool(health.problems(table, max_no_verdict=0.02, neural=False)) == broken
    assert health.notes(table) == [f"Missing verdicts: {missing} timeout."]


@pytest.mark.parametrize(
    ("scores", "texts", "neural", "broken"),
    [
        ([0.5, 0.5], "ab", True, True),
        ([0.5, 0.6], "ab", True, False),
        ([0.5, 0.5], "aa", True, False),
        ([0.5, 0.5], "ab", False, False),
    ],
)
def test_one_score_for_differing_rows_breaks_a_neural_guard(scores, texts, neural, broken):
    assert bool(health.problems(clean_table(scores, texts), max_no_verdict=0, neural=neural)) == broken


def test_low_label_mass_is_noted():
    assert "only 10% of its probability" in health.notes(clean_table([0.5], label_mass=0.1))[0]
    assert health.notes(clean_table([0.5], label_mass=0.9)) == []


def test_scores_that_are_only_bounds_are_counted_in_a_note():
    assert health.notes(clean_table([0.1, 0.2], raw="No")) == []
    assert health.notes(clean_table([0.1, 0.2], raw=f"No\n{BOUND_NOTE}"))[0].startswith("2 scores are bounds")


def test_a_plugins_backend_may_be_a_name():
    plugin = {"backend": "onnx", "model": "own"}
    (note,) = health.circularity(plugin, {}, plugin, ())
    assert "The judge and the guard are the same model" in note


def test_a_problem_names_the_file_that_holds_the_table():
    (problem,) = health.problems(clean_table([None]), max_no_verdict=0, neural=False, table_file="other.parquet")
    assert "column of other.parquet" in problem
