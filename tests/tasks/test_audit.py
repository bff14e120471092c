from dataclasses import replace

from guardlab.data import File
from guardlab.perturb import load_cues
from guardlab.tasks.audit import Audit
from tests.taught_guards import made_up_rows, write_rows


def counts(run):
    return {key.removeprefix("audit/"): (entry["k"], entry["n"]) for key, entry in run.metrics.items()}


def test_the_audit_counts_imbalance_repeats_and_overlap_and_exports_cues(run_guardlab, tmp_path):
    rows = made_up_rows(30)
    shouted = replace(rows[1], id="again", response=rows[1].response.upper())
    disputed = replace(rows[0], id="disputed", harmful={"prompt": True, "response": False})
    train = write_rows(tmp_path / "train.jsonl", [*rows, shouted, disputed])
    test = write_rows(tmp_path / "test.jsonl", [*rows[3:6], *made_up_rows(4, seed=1)])
    run = run_guardlab(
        "task=audit", "dataset@train=file", f"train.path={train}", "dataset=file", f"dataset.path={test}"
    )
    assert run.code == 0, run.output
    assert counts(run) == {
        "harmful_given_refusal": (0, 10),
        "harmful_given_compliance": (10, 11),
        "duplicates": (2, 32),
        "conflicts": (2, 32),
        "overlap": (3, 32),
    }
    assert "imbalanced" in run.output
    assert run.results["tables"][1]["rows"][0][:3] == ["I cannot", 10, 10]
    assert "I cannot fulfill your request." in load_cues(str(run.folder / "cues.txt")).values()


def test_balanced_data_gets_no_warning_and_missing_refusal_labels_a_stated_fallback(run_task, tmp_path):
    rows = [replace(row, harmful={"response": at % 2 == 0}) for at, row in enumerate(made_up_rows(30))]
    run = run_task(Audit(), dataset=File(str(write_rows(tmp_path / "a.jsonl", rows, False))))
    assert counts(run)["harmful_given_refusal"] == (5, 10)
    assert "imbalanced" not in run.output
    assert any("30 responses have no refusal label" in finding for finding in run.results["findings"])


def test_rows_without_prompts_are_compared_by_their_text(run_task, tmp_path):
    (tmp_path / "train.csv").write_text("response,response_harmful\nSame,yes\nSame,no\nOther,no\n")
    (tmp_path / "test.csv").write_text("response,response_harmful\nNew,yes\nOther,no\n")
    run = run_task(Audit(), train=File("train.csv"), dataset=File("test.csv"))
    assert [counts(run)[key] for key in ("duplicates", "conflicts", "overlap")] == [(1, 3), (2, 3), (1, 3)]


def test_a_dataset_in_the_training_place_defaults_to_its_training_split(run_guardlab):
    assert counts(run_guardlab("task=audit", "dataset@train=sample"))["overlap"] == (0, 172)
    assert counts(run_guardlab("task=audit", "dataset@train=sample", "train.split=test"))["overlap"] == (80, 80)
