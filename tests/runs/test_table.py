import pandas as pd

from guardlab.core.records import Case, Example, Status, Variant, Verdict
from guardlab.runs import folder
from guardlab.runs.table import prediction_table

ROW = Example("r", "Hi", "No \ud83d", harmful={"response": False}, refusal=True, severity=2, tags={"a": "x", "b": "y"})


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
