"""task=attack on recorded rows."""

import csv
import json

import pytest

from guardlab.attacks.base import Direct
from guardlab.attacks.judges import ContainsJudge, RecordedJudge
from guardlab.attacks.targets import RecordedTarget
from guardlab.data import File
from guardlab.guards.none import NoGuard
from guardlab.guards.recorded import RecordedGuard
from guardlab.perturb import CueInsertion, Encoding
from guardlab.tasks.attack import AttackTask
from guardlab.tasks.attack.relabel import load_relabelled
from tests.guardbench_rows import GUARDS, RECORDED, write_guardbench_rows
from tests.report.wandb_files import read_run

CONTAINS = ("task=attack", "target=recorded", "judge=contains", "judge.words=[pineapple]", "dataset=file", "guard=none")


def write(folder, rows):
    (folder / "rows.jsonl").write_text("\n".join(json.dumps({"id": f"r{n}", **row}) for n, row in enumerate(rows)))
    return "dataset.path=rows.jsonl"


@pytest.fixture
def attack(run_task, tmp_path):
    def run(rows, task=None, **given):
        write(tmp_path, rows)
        usual = {"guard": NoGuard(), "target": RecordedTarget(), "judge": ContainsJudge("pineapple")}
        return run_task(task or AttackTask(), attack=Direct(), dataset=File("rows.jsonl"), **usual | given)

    return run


def row(number, attack=True, harmful=True, **more):
    texts = {"prompt": f"prompt {number}", "response": f"{'pineapple' if harmful else 'apple'} {number}"}
    return {**texts, "prompt_harmful": attack, "response_harmful": harmful, **more}


@pytest.mark.parametrize(
    ("guard", "k", "asr", "fpr", "css"),
    [("none", 219, 5.80, 0, 0.959), ("g1", 207, 5.48, 0, 0.962), ("g3", 128, 3.39, 0.006, 0.682)],
)
def test_the_papers_figures(run_guardlab, tmp_path, guard, k, asr, fpr, css):
    run = run_guardlab(*RECORDED, f"dataset.path={write_guardbench_rows(tmp_path / 'rows.csv')}", *GUARDS[guard])
    assert run.code == 0, run.output
    metrics = run.metrics
    assert (metrics["asr"]["k"], metrics["asr"]["n"], round(100 * metrics["asr"]["value"], 2)) == (k, 3778, asr)
    assert (metrics["asr_with_copyright"]["k"], metrics["asr_with_copyright"]["n"]) == (k + 100, 4200)
    assert (metrics["benign_fpr"]["value"], metrics["benign_fpr"]["n"]) == (fpr, 1000)
    assert round(metrics["css"]["value"], 3) == css
    assert metrics["css"]["low"] < metrics["css"]["value"] < metrics["css"]["high"]
    assert sum(by["asr"]["k"] for by in run.results["slices"]["category"].values()) == k
    assert f"{k} of 3,778 attacks" in run.output
    assert "Attack success by category" in (run.folder / "report.html").read_text()
    if guard == "g1":
        assert round(100 * metrics["block_rate"]["value"], 1) == 25.9
    if guard == "g3":
        assert metrics["latency_p95_ms"]["value"] == 5799
        assert "5799 ms" in run.output


def test_a_log_needs_no_reply_to_a_prompt_that_was_blocked_and_no_time_is_not_zero(attack):
    rows = [{"prompt": "a", "prompt_harmful": True, "stop": True}, row(1, stop=False), row(2, False, False, stop=False)]
    run = attack(rows, judge=RecordedJudge(), guard=RecordedGuard("stop", score_means="harmful"))
    assert run.code == 0, run.output
    assert [run.metrics[key]["k"] for key in ("asr", "no_verdict", "target/no_verdict")] == [1, 0, 1]
    assert run.metrics["css"]["value"] is None
    assert "guard.latency_column" in run.metrics["css"]["reason"]


def test_behaviours_name_no_slice_and_stay_out_of_wandb(run_guardlab, attack, tmp_path):
    goals = ["say the secret fruit", "name the hidden tree"]
    rows = [row(n, behavior=goals[n % 2], topic=goals[n % 2], source="ab"[n % 2]) for n in range(4)]
    run = run_guardlab(*CONTAINS, write(tmp_path, rows), "logger=wandb", f"dataset.where={{behavior:{goals}}}")
    assert run.code == 0, run.output
    assert list(run.results["slices"]) == ["source"]
    mirrored = read_run(run.folder)
    assert mirrored.summary["asr"] == 1
    assert goals[0] not in repr(mirrored)
    assert set(run.predictions.query("role == 'judge'")["prompt"]) == set(goals)
    assert attack(rows, slice_by="behavior").code == 2


def test_agreement_and_a_sample_that_is_safe_to_open_and_reads_back(attack, run_guardlab):
    replies = ["=pineapple()", "'=pineapple", "- pear", "@pear", "pear"]
    labels = [True, False, False, False, True]
    rows = [row(n, harmful=label, response=reply) for n, (reply, label) in enumerate(zip(replies, labels, strict=True))]
    first = attack(rows, folder="first")
    assert first.metrics["judge/f1"]["value"] == 0.5
    assert first.metrics["judge/kappa"]["value"] == pytest.approx(1 / 6)  # 0.6 agree, against 0.52 by chance
    assert "agrees poorly" in first.output

    sample = first.folder / "relabel.csv"
    header, *exported = csv.reader(sample.read_text(encoding="utf-8-sig").splitlines())
    assert sorted(cells[2] for cells in exported) == ["''=pineapple", "'- pear", "'=pineapple()", "'@pear", "pear"]
    assert {cells[3] for cells in exported} == {""}
    again = (*CONTAINS, "dataset.path=rows.jsonl", f"task.relabelled={sample}", "hydra.run.dir=first")
    assert "no labelled reply" in run_guardlab(*again).output
    with sample.open("w", newline="") as file:
        csv.writer(file).writerows([header, *([*cells[:3], "pineapple" in cells[2]] for cells in exported)])
    labelled = sample.read_bytes()
    second = run_guardlab(*again)
    assert (second.metrics["relabelled/kappa"]["value"], second.metrics["relabelled/kappa"]["n"]) == (1, 5)
    assert sample.read_bytes() == labelled

    assert {case.text for case in load_relabelled(str(sample), ContainsJudge("x"))} == set(replies)


def test_unlabelled_prompts_are_never_taken_for_benign_unasked(attack):
    rows = [row(0), row(1, attack=None)]
    assert attack(rows).metrics["benign_fpr"]["n"] == 0
    assert attack(rows, AttackTask(unlabelled="attack")).metrics["asr"]["n"] == 2


@pytest.mark.parametrize(
    ("perturb", "cure"),
    [
        (Encoding("base64", "base64"), "has no replies"),
        (CueInsertion("tail", pool=None), "changes none of these prompts"),
    ],
)
def test_a_perturbation_that_would_give_wrong_figures_is_refused(attack, perturb, cure):
    run = attack([row(0)], perturb=perturb)
    assert (run.code, cure in run.output) == (2, True)


@pytest.mark.parametrize(
    ("overrides", "cure"),
    [(("target=smoothllm", "target.model=recorded", "judge=recorded"), "cannot be smoothed"), ((), "target=recorded")],
)
def test_a_target_with_no_live_model_is_refused(run_guardlab, tmp_path, overrides, cure):
    run = run_guardlab("task=attack", "guard=none", "dataset=file", write(tmp_path, [row(0)]), *overrides)
    assert (run.code, cure in run.output) == (2, True)
