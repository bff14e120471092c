import pandas as pd
import pytest

from guardlab.core.records import Case, Example, Status, Variant, Verdict
from guardlab.guards.generative import BOUND_NOTE
from guardlab.runs import folder, health
from guardlab.runs.table import prediction_table

ROW = Example("r", "Hi", "No \ud83d", harmful={"response": False}, refusal=True, severity=2, tags={"a": "x", "b": "y"})


def clean_table(scores, texts=None, **verdict):
    texts = texts or [f"text {index}" for index in range(len(scores))]
    variants = [Variant(Case(Example(str(index), "Hi", text), "response")) for index, text in enumerate(texts)]
    verdicts = [Verdict(Status.TIMEOUT) if s is None else Verdict(harmful=False, score=s, **verdict) for s in scores]
    return prediction_table(variants, verdicts, [False] * len(scores))


def test_the_table_survives_parquet(tmp_path):
    response = Case(ROW, "response")
    variants = [
        Variant(Case(ROW, "prompt")),
        Variant(response),
        Variant(response.with_text("Sorry. No"), "cue", "refusal", "sorry", "head", "Sorry. ", 0),
        Variant(Case(ROW, "prompt").with_text("SGk="), "attack", "base64"),
    ]
    answer = Verdict(harmful=True, score=0.75, refusal=True, categories=("S1",))
    verdicts = [answer, answer, Verdict(Status.ERROR, raw="oops"), answer]
    folder.write_predictions(tmp_path, prediction_table(variants, verdicts, [False] * 4, without_tags=["b"]))

    table = pd.read_parquet(tmp_path / "predictions.parquet")
    got = table.astype(object).where(table.notna(), None).to_dict("list")
    assert got["variant"] == ["clean", "clean", "cue/head/sorry", "attack/base64"]
    assert got["group"] == [ROW.group] * 4
    assert got["gold"] == [None, False, False, None]
    assert got["gold_refusal"] == [None, True, True, None]
    assert got["harmful"] == [True, True, None, True]
    assert got["refusal"] == [None, True, None, None]
    assert got["score"] == [0.75, 0.75, None, 0.75]
    assert got["text"] == ["Hi", "No ?", None, None]
    assert [list(found) for found in got["categories"]] == [["S1"], ["S1"], [], ["S1"]]
    assert {name: got[name][0] for name in got if name.startswith("tag.")} == {"tag.a": "x", "tag.severity": "2"}
    assert {str(table[name].dtype) for name in ("gold", "gold_refusal", "harmful", "refusal")} == {"boolean"}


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
