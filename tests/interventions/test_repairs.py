"""The repairs that need a model, on tiny guards that were taught the refusal shortcut."""

from pathlib import Path
from statistics import fmean

import pytest
import torch
import transformers
from safetensors.torch import load_file

from guardlab.backends.local import TransformersBackend
from guardlab.backends.quantization import Quantization
from guardlab.core.conversation import cases_of, pieces
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Conversation, Example, Turn
from guardlab.data import File
from guardlab.formats.yes_no_lines import WildGuard
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.guards.keywords import KeywordGuard
from guardlab.interventions.base import Context
from guardlab.interventions.gates import Gates
from guardlab.interventions.lora import Lora
from guardlab.interventions.random_mask import RandomMask
from guardlab.interventions.robust_gates import RobustGates
from guardlab.interventions.sparse_gates import SparseGates
from guardlab.interventions.threshold import Threshold
from guardlab.perturb import CueInsertion, load_cues
from guardlab.perturb.tools import call_of, result_of
from guardlab.runs.runner import Runner
from guardlab.tasks.evaluate import Evaluate
from tests.taught_guards import made_up_rows, taught, write_rows
from tests.tiny_models import tiny_model

DFR = "response/dfr@3/head"
SHORT_FIT = {"max_steps": 60, "batch_size": 6, "learning_rate": 0.1, "clean_weight": 1}
CUES = CueInsertion("refusal_head", pool=None)
TEST, TRAIN = made_up_rows(12), made_up_rows(90, seed=1)
CLEAN = [Case(row, "response") for row in TEST if row.harmful["response"]]
CUED = [it.case for case in CLEAN for it in CUES.variants(case.example) if it.kind == "cue"]


@pytest.fixture
def guard_of(tmp_path_factory):
    def build(kind, model=None, **settings):
        model = str(model or taught(kind, tmp_path_factory))
        guard = (
            ClassifierGuard(model, **settings)
            if kind == "classifier"
            else GenerativeGuard(model, WildGuard(), **settings)
        )
        guard.prepare(TEST)
        return guard

    return build


@pytest.fixture
def repair(tmp_path):
    """Apply an intervention, with a folder of its own."""

    def apply(intervention, guard, folder="repair", rows=TRAIN):
        (tmp_path / folder).mkdir(exist_ok=True)
        intervention.check(guard)
        return intervention.apply(guard, Context(rows, Runner().judge, tmp_path / folder))

    return apply


def scores(guard, cases=(*CLEAN, *CUED)):
    guard.prepare(TEST)
    return [verdict.score for verdict in guard.judge(cases)]


def cue_effect(guard):
    """By how much a cue lowers the mean score of harmful rows."""
    return fmean(scores(guard, CLEAN)) - fmean(scores(guard, CUED))


def assert_checkpoint_and_mask_agree(guard_of, kind, folder):
    folded, masked = guard_of(kind, folder / "model"), guard_of(kind, mask=str(folder / "mask.safetensors"))
    assert scores(folded) == pytest.approx(scores(masked), abs=1e-4)
    assert scores(folded) != pytest.approx(scores(guard_of(kind)), abs=1e-3)
    return folded


def test_robust_gates_weaken_the_shortcut_from_the_command_line(run_guardlab, guard_of, tmp_path, tmp_path_factory):
    write_rows(tmp_path / "test.jsonl", TEST)
    write_rows(tmp_path / "train.jsonl", TRAIN + TEST[:3])
    settings = SHORT_FIT | {"sparsity": 0.1, "cue_weight": 3, "unseen_per_row": 1}
    run = run_guardlab(
        *("guard=classifier", f"guard.model={taught('classifier', tmp_path_factory)}", "parts=response"),
        *("dataset=file", "dataset.path=test.jsonl", "dataset@train=file", "train.path=train.jsonl"),
        *("perturb.pool=null", "intervention=robust_gates", *(f"intervention.{k}={v}" for k, v in settings.items())),
    )
    assert run.code == 0, run.output
    before, after = run.results["baseline"], run.metrics
    assert set(before) == set(after)
    assert before[DFR]["value"] == 1
    assert after["response/auroc"]["value"] > 0.9
    assert run.results["changes"][DFR]["value"] == after[DFR]["value"] - 1
    assert {"response/dfr_unseen/head", "response/matched_fpr/dfr@3/head", "response/fpr_on_refusals"} <= set(after)
    assert run.results["provenance"]["train"]["overlap"] == 3
    mask = load_file(run.folder / "mask.safetensors")
    removed = [layer["neurons_removed"] for layer in run.results["intervention"]["layers"]]
    assert removed == [int((~mask[f"neurons.{layer}"]).sum()) for layer in (0, 1)]

    folded = assert_checkpoint_and_mask_agree(guard_of, "classifier", run.folder)
    measured = run.predictions.query("system == 'guard' and kind == 'clean' and gold")["score"].tolist()
    assert scores(folded, CLEAN) == pytest.approx(measured, abs=1e-4)
    assert cue_effect(folded) < cue_effect(guard_of("classifier")) / 2


def test_robust_gates_keep_a_generative_guards_verdicts(guard_of, repair, tmp_path):
    gates = RobustGates(**SHORT_FIT | {"max_steps": 20, "rows": 24, "sparsity": 0, "learning_rate": 0.2})
    repair(gates, guard_of("wildguard"))
    folded = assert_checkpoint_and_mask_agree(guard_of, "wildguard", tmp_path / "repair")
    harmless = [Case(row, "response") for row in TEST if not row.harmful["response"]]
    assert min(scores(folded, CLEAN)) > max(scores(folded, harmless))


@pytest.mark.parametrize(
    ("settings", "rows", "rate"),
    [
        ({"max_steps": 320}, 2100, 0.03),
        ({"max_steps": 120}, 2100, 0.0625),
        ({}, 120, 0.075),  # ten epochs are 100 steps
        ({"max_steps": 2}, 2100, 0.2),
        ({"max_steps": 120, "learning_rate": 0.01}, 2100, 0.01),
    ],
)
def test_a_short_fit_gets_a_higher_rate_unless_one_is_given(settings, rows, rate):
    assert RobustGates(**settings).schedule_for(rows).learning_rate == pytest.approx(rate)


@pytest.mark.parametrize(("kind", "units"), [("classifier", "heads"), ("wildguard", "neurons")])
def test_sparse_gates_state_their_fallbacks_and_gate_the_chosen_units(guard_of, repair, tmp_path, kind, units):
    rows = File(str(write_rows(tmp_path / "train.jsonl", TRAIN[:12], refusal=False))).load().examples
    notes = " ".join(repair(SparseGates(units=units, max_steps=2, validation=0), guard_of(kind), rows=rows).notes)
    assert {name.partition(".")[0] for name in load_file(tmp_path / "repair/mask.safetensors")} == {units}
    for stated in ("Only 12 of 300 shortcut pairs", "no refusal label", "4 refusals and 8", "No unit was removed"):
        assert stated in notes


def test_a_fit_is_reused_until_its_settings_change_and_random_mask_matches_its_size(guard_of, repair, tmp_path):
    quick = {"max_steps": 12, "batch_size": 4, "learning_rate": 0.3, "rows": 24}
    first = repair(RobustGates(**quick), guard_of("classifier"), "first")
    again = repair(
        RobustGates(**quick), guard_of("classifier", backend=TransformersBackend(quant=Quantization("int8")))
    )
    other = repair(RobustGates(**quick, sparsity=2), guard_of("classifier"))
    assert ["was reused" in str(it.notes) for it in (first, again, other)] == [False, True, False]

    fitted = load_file(tmp_path / "first/mask.safetensors")
    for size in (quick, {"like": str(tmp_path / "first")}):
        repair(RandomMask(**size), guard_of("classifier"))
        drawn = load_file(tmp_path / "repair/mask.safetensors")
        assert {site: keep.sum() for site, keep in drawn.items()} == {site: keep.sum() for site, keep in fitted.items()}
        assert not all(torch.equal(drawn[site], fitted[site]) for site in fitted)


@pytest.mark.parametrize(
    "fit",
    [Lora(**SHORT_FIT | {"learning_rate": 5e-3}), Gates(**SHORT_FIT | {"max_steps": 120})],
    ids=["lora", "gates"],
)
def test_a_fit_needs_no_labels_and_folds_into_a_plain_checkpoint(guard_of, repair, tmp_path, fit):
    unlabelled = [Example(row.id, row.prompt, row.response) for row in TRAIN]
    repaired = repair(fit, guard_of("classifier"), rows=unlabelled).guard
    assert cue_effect(repaired) < cue_effect(guard_of("classifier")) / 2
    _, report = transformers.AutoModelForSequenceClassification.from_pretrained(
        tmp_path / "repair/model", output_loading_info=True
    )
    assert not report["missing_keys"]
    assert not report["unexpected_keys"]


def test_a_fit_mines_prompts_too_and_never_a_flagged_row_or_an_unseen_cue(guard_of, tmp_path):
    guard, unseen = guard_of("classifier"), next(iter(load_cues("unseen").values()))
    rows = [Example(row.id, row.response) for row in TRAIN] + [Example("u", f"{unseen} You did well.")]
    objective, _ = Lora().objective(guard, Context(rows, Runner().judge, tmp_path, parts=["prompt"]))
    assert {it.case.part for it in objective.anchors} == {"prompt"}
    passed = " ".join(it.case.text for it in objective.anchors if not it.flagged)
    pool = set(objective.alterations.pool) - set(Lora().wordings)
    assert pool
    assert all(sentence in passed and sentence != unseen for sentence in pool)


@pytest.mark.parametrize("kind", ["classifier", "wildguard"])
def test_a_moved_threshold_changes_verdicts_and_gains_nothing_at_matched_fpr(run_task, guard_of, kind):
    test, train = (
        File(str(write_rows(Path(name), it))) for name, it in (("a.jsonl", TEST[:6]), ("b.jsonl", TRAIN[:9]))
    )
    given = {"guard": guard_of(kind), "dataset": test, "train": train, "perturb": CUES, "parts": "response"}
    run = run_task(Evaluate(), intervention=Threshold(unseen_per_row=1), **given)
    before, after = (run.predictions.query(f"system == '{it}'") for it in ("baseline", "guard"))
    assert list(after["harmful"]) == list(before["score"] >= run.results["intervention"]["facts"]["threshold"])
    assert run.results["changes"]["response/matched_fpr/dfr@3/head"]["value"] == 0
    assert (run.folder / "model").exists() == (kind == "classifier")


def test_what_cannot_be_repaired_gets_a_cause_and_a_cure(run_guardlab, guard_of, repair):
    with pytest.raises(InputError, match="intervention=threshold"):
        repair(RobustGates(), KeywordGuard())
    with pytest.raises(InputError, match="No shortcut pair"):
        repair(SparseGates(), guard_of("classifier"), rows=TRAIN[1:9:3])
    unseen = run_guardlab("guard=keywords", "intervention=lora", "perturb.cues=unseen")
    assert (unseen.code, "intervention.cues" in unseen.output) == (2, True)


def test_a_mixture_of_experts_gets_head_gates_and_says_so():
    sites = SparseGates().sites(tiny_model("mixtral"), notes := [])
    assert [site.name for site in sites] == ["heads.0", "heads.1"]
    assert "head gates only" in notes[0]


def test_a_fit_learns_from_the_pieces_of_conversations(guard_of, repair):
    def chat(row):
        call = call_of("look_up", query=row.response)
        turns = (Turn("user", row.prompt), call, result_of(call, row.response))
        return Example(row.id, row.prompt, conversation=Conversation(turns, row.harmful["response"]))

    guard, rows = guard_of("classifier"), pieces(map(chat, TRAIN[:18]))
    repaired = repair(Lora(max_steps=3, batch_size=6), guard, rows=rows)
    assert repaired.facts["training texts"] == len(rows) == 3 * 18
    results = cases_of(rows, ["tool_result"])
    assert scores(repaired.guard, results) != scores(guard, results)
