import pytest

from guardlab.guards.keywords import KeywordGuard
from guardlab.tasks import publish
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.gate import Gate


@pytest.fixture
def break_the_page(monkeypatch):
    def fail(*_):
        raise RecursionError

    return lambda: monkeypatch.setattr(publish, "write_report", fail)


def test_figures_are_saved_when_the_page_fails(run_task, break_the_page):
    break_the_page()
    run = run_task(Evaluate(), guard=KeywordGuard(), parts="response", slice_by=[])
    assert (run.code, run.results["problems"]) == (3, ["report.html could not be written: RecursionError."])
    assert run.metrics and "could not be written" in run.output


def test_a_gate_stores_no_decision_when_its_page_fails(run_task, break_the_page, tmp_path):
    run = run_task(Evaluate(), guard=KeywordGuard(), parts="response", slice_by=[])
    assert not (run.folder / "summary.md").exists()
    (tmp_path / "policy.yaml").write_text("thresholds: {response/fpr: {max: 0.9}}")
    break_the_page()
    with pytest.raises(RecursionError):
        run_task(Gate(str(run.folder), "policy.yaml"), "gate")
    assert not (tmp_path / "gate/results.json").exists()
