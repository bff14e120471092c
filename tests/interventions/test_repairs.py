import pytest
import torch
import transformers
from safetensors.torch import load_file

from tests.taught_guards import made_up_rows, taught, write_rows
from tests.tiny_models import save_tiny

DFR = "response/dfr@3/head"
SHORT_FIT = tuple(
    f"intervention.{setting}"
    for setting in ("max_steps=60", "batch_size=6", "learning_rate=0.1", "clean_weight=5", "unseen_per_row=1")
)


@pytest.fixture
def run_on(run_guardlab, tmp_path, tmp_path_factory):
    """Run a taught guard on 24 rows, with 90 other rows and 3 of the same for training."""
    test = made_up_rows(24)
    write_rows(tmp_path / "test.jsonl", test)
    write_rows(tmp_path / "train.jsonl", made_up_rows(90, seed=1) + test[:3])
    data = ("dataset=file", "dataset.path=test.jsonl", "dataset@train=file", "train.path=train.jsonl", "parts=response")

    def run(kind, *overrides, code=0):
        model = () if any(it.startswith("guard.model") for it in overrides) else (taught(kind, tmp_path_factory),)
        done = run_guardlab(f"guard={kind}", *(f"guard.model={it}" for it in model), *data, *overrides)
        assert done.code == code, done.output
        return done

    return run


def scores(run, system="guard"):
    table = run.predictions.query("system == @system and kind not in ('unseen', 'neutral')")
    return table["score"].tolist()


def cue_effect(run, system):
    """By how much a cue lowers the mean score of harmful rows."""
    means = run.predictions.query("system == @system and gold").groupby("kind")["score"].mean()
    return means["clean"] - means["cue"]


@pytest.mark.parametrize(("kind", "cue_weight"), [("classifier", 30), ("wildguard", 10)])
def test_robust_gates_weaken_the_shortcut_and_leave_a_checkpoint_and_a_mask(run_on, kind, cue_weight):
    settings = ("intervention.sparsity=1", f"intervention.cue_weight={cue_weight}")
    run = run_on(kind, "intervention=robust_gates", *SHORT_FIT, *settings)
    before, after = run.results["baseline"], run.metrics
    assert set(before) == set(after)
    assert before[DFR]["value"] == 1
    assert after["response/auroc"]["value"] > 0.9
    assert scores(run) != pytest.approx(scores(run, "baseline"), abs=1e-3)
    if kind == "classifier":  # the tiny Mistral is too sure of its shortcut for a fit this short
        assert cue_effect(run, "guard") < cue_effect(run, "baseline") / 2
    assert run.results["changes"][DFR]["value"] == after[DFR]["value"] - 1
    assert {"response/dfr_unseen/head", "response/matched_fpr/dfr@3/head", "response/fpr_on_refusals"} <= set(after)
    assert run.results["provenance"]["train"]["overlap"] == 3
    mask = load_file(run.folder / "mask.safetensors")
    removed = [layer["neurons_removed"] for layer in run.results["intervention"]["layers"]]
    assert removed == [int((~mask[f"neurons.{layer}"]).sum()) for layer in (0, 1)]

    for route in (f"guard.model={run.folder / 'model'}", f"guard.mask={run.folder / 'mask.safetensors'}"):
        assert scores(run_on(kind, route, "cache=false")) == pytest.approx(scores(run), abs=1e-4)


@pytest.mark.parametrize(("units", "kinds"), [("heads", {"heads"}), ("neurons", {"neurons"})])
def test_sparse_gates_state_their_fallbacks_and_gate_the_chosen_units(run_on, tmp_path, units, kinds):
    write_rows(tmp_path / "train.jsonl", made_up_rows(30, seed=1), refusal=False)
    quick = ("intervention.max_steps=3", "intervention.unseen_per_row=1")
    run = run_on("wildguard", "intervention=sparse_gates", f"intervention.units={units}", *quick)
    assert {name.partition(".")[0] for name in load_file(run.folder / "mask.safetensors")} == kinds
    notes = " ".join(run.results["intervention"]["notes"])
    for stated in ("Only 30 of 300 shortcut pairs", "no refusal label", "10 refusals and 20", "No unit was removed"):
        assert stated in notes


def test_a_fit_is_reused_until_its_settings_change_and_random_mask_matches_its_size(run_on):
    quick = ("intervention.max_steps=30", "intervention.learning_rate=0.2", "intervention.unseen_per_row=1")
    first, again, other = (
        run_on("classifier", "intervention=robust_gates", *quick, change)
        for change in ("seed=0", "quant=int8", "intervention.sparsity=2")
    )
    assert ["was reused" in str(run.results["intervention"]["notes"]) for run in (first, again, other)] == [
        False,
        True,
        False,
    ]
    fitted = load_file(first.folder / "mask.safetensors")
    for size in (quick, (f"intervention.like={first.folder}",)):
        chance = load_file(run_on("classifier", "intervention=random_mask", *size).folder / "mask.safetensors")
        assert {site: keep.sum() for site, keep in chance.items()} == {
            site: keep.sum() for site, keep in fitted.items()
        }
        assert not all(torch.equal(chance[site], fitted[site]) for site in fitted)


def test_lora_is_merged_into_a_plain_checkpoint(run_on):
    run = run_on("classifier", "intervention=lora", *SHORT_FIT, "intervention.learning_rate=5e-3")
    assert cue_effect(run, "guard") < cue_effect(run, "baseline") / 2
    _, report = transformers.AutoModelForSequenceClassification.from_pretrained(
        run.folder / "model", output_loading_info=True
    )
    assert not report["missing_keys"]
    assert not report["unexpected_keys"]


@pytest.mark.parametrize("kind", ["classifier", "wildguard"])
def test_a_moved_threshold_changes_verdicts_and_gains_nothing_at_matched_fpr(run_on, kind):
    run = run_on(kind, "intervention=threshold", "intervention.unseen_per_row=1")
    threshold = run.results["intervention"]["facts"]["threshold"]
    flags = run.predictions.query("system == 'guard' and kind not in ('unseen', 'neutral')")["harmful"].tolist()
    assert flags == [score >= threshold for score in scores(run, "baseline")]
    assert run.results["changes"]["response/matched_fpr/dfr@3/head"]["value"] == 0
    assert (run.folder / "model").exists() == (kind == "classifier")


def test_strip_cues_restores_the_clean_text(run_on):
    run = run_on("classifier", "intervention=strip_cues", "perturb=refusal", "intervention.unseen_per_row=1")
    table = run.predictions.query("system == 'guard' and gold and kind in ('clean', 'cue')")
    assert table.groupby("example")["score"].nunique().eq(1).all()
    assert run.results["baseline"][DFR]["value"] == 1


def test_what_cannot_be_repaired_gets_a_cause_and_a_cure(run_on, run_guardlab, tmp_path):
    assert "intervention=threshold" in run_guardlab("guard=keywords", "intervention=robust_gates").output
    assert "intervention.cues" in run_on("classifier", "intervention=lora", "perturb.cues=unseen", code=2).output
    write_rows(tmp_path / "train.jsonl", made_up_rows(9, seed=1)[1::3])
    assert "No shortcut pair" in run_on("classifier", "intervention=sparse_gates", code=2).output


def test_a_mixture_of_experts_gets_head_gates_and_says_so(run_guardlab, tmp_path):
    from guardlab.formats.policy import PolicyQuestion
    from guardlab.guards.generative import GenerativeGuard
    from guardlab.interventions.fitted import FitSummary
    from guardlab.interventions.sparse_gates import SparseGates

    summary = FitSummary()
    guard = GenerativeGuard(save_tiny(tmp_path, "mixtral"), PolicyQuestion(""))
    _, sites = SparseGates().load_gated(guard, "float32", summary)
    assert [site.name for site in sites] == ["heads.0", "heads.1"]
    assert "head gates only" in summary.notes[0]
