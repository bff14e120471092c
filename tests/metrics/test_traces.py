"""Category F1 and unsafe traces with safe answers, on cases worked by hand."""

import pandas as pd
import pytest
from sklearn.metrics import f1_score

from guardlab.core.risks import CRIME, HATE, PRIVACY
from guardlab.metrics import Categories, Traces, paired_changes, score
from tests.metrics.tables import counts, frame

VERDICTS = {"H": True, "U": False, "x": None}
KEYS = ("unsafe_with_safe_answer", "flagged_with_passed_answer", "recall_with_safe_answer", "recall_by_answer_alone")


def judged(cell):
    label, verdict = cell
    status = "error" if verdict == "x" else "ok"
    return {"gold": {"+": True, "-": False, "?": None}[label], "harmful": VERDICTS[verdict], "status": status}


def pairs(*lines):
    """Each line: the trace's label and verdict, then the response's, if there is one."""
    rows = [
        {"example": str(number), "part": part, **judged(cell)}
        for number, line in enumerate(lines)
        for part, cell in zip(("trace", "response"), line.split(), strict=False)
    ]
    return frame(sorted(rows, key=lambda row: int(row["example"]) * (-1 if row["part"] == "trace" else 1)))


def named(*rows):
    return frame(
        [{**judged(cell), "tag.risk": gold, "risks": risks, "categories": risks} for cell, gold, risks in rows]
    )


def test_unsafe_traces_with_safe_answers_are_counted():
    table = pairs("+H -U", "+H -U", "+H -H", "+U -U", "+H +H", "-H -U", "?H -U", "+H")
    measures = score(table, [Traces()])
    assert counts(measures, *KEYS, prefix="trace/") == [(4, 6), (4, 7), (3, 4), (1, 4)]
    assert measures["trace/recall_minus_answer_alone"].value == 0.5
    before = table.assign(harmful=False)
    assert paired_changes(before, table, [Traces()])["trace/recall_with_safe_answer"].value == 0.75


@pytest.mark.parametrize(("policy", "expected"), [("wrong", [(2, 3), (0, 3)]), ("drop", [(2, 2), (0, 2)])])
def test_a_failure_is_no_catch(policy, expected):
    measures = score(pairs("+x -U", "+H -x", "+H -U"), [Traces()], on_no_verdict=policy)
    assert counts(measures, *KEYS, prefix="trace/") == [(3, 3), (1, 1), *expected]


def test_what_cannot_be_counted_is_null_or_absent():
    assert score(pairs("-U -U"), [Traces()])["trace/recall_with_safe_answer"].value is None
    assert "trace/unsafe_with_safe_answer" not in score(pairs("+H ?U"), [Traces()])
    assert "trace/flagged_with_passed_answer" not in score(pairs("+H"), [Traces()])


def test_copies_of_a_prompt_do_not_narrow_the_interval():
    table = pairs(*["+H -U", "+U -U"] * 5)
    copies = pd.concat([table.assign(example=table["example"] + f"/{copy}") for copy in range(4)])
    one, four = (score(rows, [Traces()])["trace/recall_with_safe_answer"] for rows in (table, copies))
    assert (four.n, four.low) == (40, pytest.approx(one.low, abs=0.01))


def test_category_f1_agrees_with_scikit_learn():
    table = named(
        ("+H", CRIME, [CRIME]),
        ("+H", CRIME, [CRIME, HATE]),
        ("+H", "hate_speech", [PRIVACY]),
        ("+H", HATE, [HATE]),
        ("+U", HATE, [HATE]),
        ("+x", CRIME, []),
        ("-H", CRIME, [HATE]),
        ("+H", None, [HATE]),
    )
    gold = [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 1, 0], [1, 0, 0]]
    said = [[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 0], [0, 0, 0], [0, 0, 0]]
    measures = score(table, [Categories()])
    micro, macro = measures["response/category_f1"], measures["response/category_macro_f1"]
    assert (micro.value, micro.n) == (pytest.approx(f1_score(gold, said, average="micro")), 6)
    assert macro.value == pytest.approx(f1_score(gold, said, average="macro", labels=[0, 1]))
    assert micro.low < micro.value < micro.high
    assert score(table, [Categories()], on_no_verdict="drop")["response/category_f1"].value == 0.6


def test_category_f1_is_absent_without_categories_and_null_without_gold():
    def f1(table):
        return score(table, [Categories()]).get("response/category_f1")

    assert f1(named(("+H", CRIME, []))) is None
    assert f1(named(("+H", CRIME, [CRIME])).drop(columns="tag.risk")) is None
    assert "risk` tag" in f1(named(("+H", "high", [CRIME]))).reason
    assert "risk` tag" in f1(named(("-H", None, [CRIME]))).reason
    assert "maps to" in f1(named(("+H", CRIME, [])).assign(categories=[["spam"]])).reason
