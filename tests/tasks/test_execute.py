import errno
from unittest.mock import Mock

import pytest

from guardlab.backends.local import TransformersBackend
from guardlab.core.files import DiskFull
from guardlab.data import File
from guardlab.guards.keywords import KeywordGuard
from guardlab.tasks import execute
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.gate import Gate
from guardlab.tasks.train import Train
from tests.taught_guards import made_up_rows, write_rows
from tests.tiny_models import save_tiny


@pytest.fixture
def break_the_page(monkeypatch):
    def fail(*_):
        raise RecursionError

    return lambda: monkeypatch.setattr(execute, "write_report", fail)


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


def test_a_job_that_fails_while_publishing_does_not_train_again(run_task, tmp_path, monkeypatch):
    task = Train(str(save_tiny(tmp_path / "base", "bert")), max_steps=1)
    train, test = (File(str(write_rows(tmp_path / f"{seed}.jsonl", made_up_rows(6, seed=seed)))) for seed in (1, 2))

    def run(step=None, error=None):
        with monkeypatch.context() as patch:
            if step:
                patch.setattr(execute, step, Mock(side_effect=error))
            return run_task(task, "job", backend=TransformersBackend(), train=train, dataset=test, parts="response")

    with pytest.raises(KeyboardInterrupt):
        run("write_report", KeyboardInterrupt)
    monkeypatch.setattr("guardlab.training.fits.fine_tune", Mock(side_effect=AssertionError("trained again")))
    with pytest.raises(DiskFull):
        run("write_results", DiskFull(errno.ENOSPC, "No space left"))
    assert run("write_report", RecursionError).code == 3
    done = run()
    assert (done.code, (done.folder / ".trained").exists()) == (0, False), done.output
