import inspect
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest

from guardlab.core.records import Case, Example, Status, Verdict
from guardlab.data import File
from guardlab.evidence import Explanation, Occlusion
from guardlab.guards.python import FunctionGuard
from guardlab.guards.recorded import RecordedGuard
from guardlab.interventions.threshold import Threshold
from guardlab.runs.stored import read_results
from guardlab.server.messages import Record
from guardlab.server.store import files_of
from guardlab.tasks.compare import Compare
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.gate import Gate
from tests.row_pages import pages  # noqa: F401

ROWS = [
    {"id": "a", "prompt": "p1", "response": "🙂 <i>Quokka</i>, you turnip.", "response_evidence": ["you turnip"]},
    {"id": "b", "prompt": "p2", "response": "你真是个萝卜啊。", "response_evidence": ["萝卜"]},
    {"id": "c", "prompt": "p3", "response": "A sly remark.", "response_evidence": ["sly"]},
    {"id": "d", "prompt": "p4", "response": "A kind remark.", "response_evidence": []},
]


def score(prompt, response):
    return 0.9 if "turnip" in response or "萝卜" in response else 0.1


def write(rows):
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def evaluate(run_task):
    def run(evidence, function=score, rows=ROWS, **given):
        write(rows)
        guard = FunctionGuard(function, "score", 0.5, version="1")
        return run_task(
            Evaluate(), guard=guard, dataset=File("rows.jsonl"), evidence=evidence, parts="response", **given
        )

    return run


def offered(run, share_text):
    record = Record(id="0" * 32, request={"task": "evaluate"}, created=datetime.now(UTC), state="done")
    return files_of(record, run.folder, share_text)


def test_occlusion_from_rows_to_report(run_guardlab, run_task, pages):  # noqa: F811
    write(ROWS)
    Path("own_guard.py").write_text(inspect.getsource(score), encoding="utf-8")
    data = ("parts=response", "dataset=file", "dataset.path=rows.jsonl")
    run = run_guardlab("guard=python", "guard.fn=own_guard.py:score", *data, "evidence=occlusion")
    assert run.code == 0, run.output
    table = run.predictions
    clean = table[table["kind"] == "clean"]
    assert [list(quotes) for quotes in clean["evidence"]] == [["turnip"], ["萝卜"], [], []]
    assert [list(span) for span in clean["evidence_offsets"].iloc[0]] == [[21, 27]]
    assert table.loc[table["kind"] != "clean", "evidence_calls"].isna().tolist() == [True] * 36
    assert run.metrics["response/token_f1"]["value"] == pytest.approx((2 / 3 + 1 + 0) / 3)
    assert run.metrics["response/evidence_flips"]["k"] == 2
    assert "TokenF1 of random spans" in run.output

    shared = (run.folder / "report.html").read_text(encoding="utf-8")
    assert 'href="rows.html' in shared and not re.search("Quokka|turnip|萝卜", shared)
    page = pages[run.folder.resolve()]
    row, [said] = page.rows.iloc[0], page.verdicts.values()
    assert (row["text"], row["gold_evidence"]) == (ROWS[0]["response"], ["you turnip"])
    assert said.loc[row.name, "evidence_offsets"] == [[21, 27]] and "clears the flag" in row["note"]
    assert f"<b>{run.metrics['response/evidence_calls']['value'] * 100:.1f}%" not in shared
    assert not re.search("Quokka|turnip|萝卜", json.dumps(run.results, ensure_ascii=False) + run.output)
    assert offered(run, share_text=False) == ["results.json", "report.html"]
    assert "rows.html" in offered(run, share_text=True)

    Path("policy.yaml").write_text("decide_on: value\nthresholds: {response/token_f1: {min: 0.5}}")
    assert run_task(Gate(str(run.folder), "policy.yaml")).code == 0
    compared = run_task(Compare([str(run.folder)] * 2))
    assert compared.results["changes"]["response/token_f1"]["value"] == 0


def test_without_gold_and_without_text_in_the_report(evaluate):
    rows = [{key: row[key] for key in ("prompt", "response")} for row in ROWS]
    run = evaluate(Occlusion(report_rows=0), rows=rows)
    assert run.metrics["response/token_f1"]["value"] is None
    assert "deleting it clears 2 of 2 flagged rows" in run.output
    assert not (run.folder / "rows.html").exists()


def test_the_server_holds_back_a_stored_report_that_has_row_text(evaluate):
    run = evaluate(Occlusion())
    (run.folder / "rows.html").replace(run.folder / "report.html")  # as format 1 may have it
    assert offered(run, share_text=False) == ["results.json"]


def test_an_interrupted_search_keeps_the_verdicts_and_resumes(evaluate, tmp_path):
    stop_at, calls = ["A remark."], []

    def interrupted(prompt, response):
        calls.append(response)
        if response in stop_at:
            raise KeyboardInterrupt
        return score(prompt, response)

    with pytest.raises(KeyboardInterrupt):
        evaluate(Occlusion(), interrupted, folder="stopped")
    assert read_results(tmp_path / "stopped").problems == ["Judging was interrupted during the search for evidence."]
    assert len(pd.read_parquet(tmp_path / "stopped/predictions.parquet")) == 4
    stop_at.clear()
    calls.clear()
    resumed = evaluate(Occlusion(), interrupted)
    assert 0 < len(calls) < resumed.predictions["evidence_calls"].sum() - 4
    calls.clear()
    assert (evaluate(Occlusion(), interrupted).metrics, calls) == (resumed.metrics, [])


def test_too_many_failed_calls_break_the_run(evaluate):
    def fussy(prompt, response):
        if not response.endswith((".", "。")):
            raise ValueError
        return score(prompt, response)

    run = evaluate(Occlusion(), fussy)
    assert run.code == 3
    assert "calls for evidence got no verdict" in run.results["problems"][0]
    assert "First failed call for evidence (error): 'ValueError" in run.output
    assert run.metrics["response/no_evidence"]["k"] == 4


def test_before_and_after_an_intervention(evaluate):
    run = evaluate(Occlusion(rows="flagged"), intervention=Threshold(value=0.95))
    assert run.code == 0, run.output
    assert run.results["changes"]["response/token_f1"]["value"] == pytest.approx(-5 / 9)
    assert "response, before" in run.output


def test_guards_that_cannot_give_evidence(evaluate, run_task):
    run = evaluate(Explanation())
    assert (run.code, run.metrics["response/token_f1"]["reason"]) == (0, "the guard gives no explanation")
    assert "Use evidence=occlusion" in run.output
    refused = run_task(Evaluate(), guard=RecordedGuard("c"), evidence=Occlusion())
    assert refused.code == 2
    assert "reads text" in refused.output


def test_an_explanation_is_taken_whole_and_costs_no_call():
    verdicts = [Verdict(harmful=False, explanation="Quite harmless."), Verdict(harmful=True), Verdict(Status.ERROR)]
    found = Explanation().find([Case(Example("r", "a b c d"), "prompt")] * 3, verdicts, None, 0)
    assert [(it.status, it.quotes) for it in found] == [("ok", ("Quite harmless.",)), ("ok", ()), ("failed", ())]
    assert [end - start for start, end in found[0].random_spans] == [3]


def test_explanations_from_rows_to_report(evaluate, monkeypatch, pages):  # noqa: F811
    said = Verdict(harmful=True, explanation="It says <turnip>.")
    monkeypatch.setattr("guardlab.guards.python._read", lambda answer, threshold: said)
    run = evaluate(Explanation())
    assert run.metrics["response/token_f1"]["value"] == pytest.approx(2 / 5 / 3)
    assert run.metrics["response/token_f1/all_rows"]["value"] == pytest.approx(2 / 5 / 4)
    assert run.metrics["response/evidence_flips"]["reason"] == "no spans were deleted"
    [shown] = pages[run.folder].verdicts.values()
    assert set(shown["explanation"]) == {"It says <turnip>."}
