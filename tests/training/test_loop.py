import signal
from unittest.mock import Mock

import pytest
import torch

from guardlab.backends.local import TransformersBackend, load_model
from guardlab.backends.mask import find_sites
from guardlab.core.records import Case
from guardlab.formats.policy import PolicyQuestion
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.interventions.sparse_gates import SparseGates
from guardlab.training.loop import run_fit
from guardlab.training.preparation import TrainingExample
from guardlab.training.schedule import Schedule, Step, Workspace
from guardlab.training.two_branch import TwoBranchFit
from tests.taught_guards import made_up_rows
from tests.tiny_models import save_tiny


def two_branch(folder, family="bert", dtype="float32", seed=0, held_out=False, weights=None, **schedule):
    model, backend = save_tiny(folder / "base", family), TransformersBackend("cpu")
    guard = ClassifierGuard(model, backend) if family == "bert" else GenerativeGuard(model, PolicyQuestion(""), backend)
    inputs = [guard.encode(Case(row, "response")) for row in made_up_rows(12)]
    examples = [
        TrainingExample(given, [number % 2] if family == "bert" else [number, 7]) for number, given in enumerate(inputs)
    ]
    loaded = load_model(guard.checkpoint, guard.head, dtype)
    plan = Schedule(**{"epochs": 4, "batch_size": 4, "learning_rate": 0.05, **schedule})
    terms = {"correct": examples[:6], "shortcut": examples[6:]} | ({"cued": examples[3:9]} if weights else {})
    # With the other answers, so that the held-out loss rises as the fit goes on.
    held = {"correct": [TrainingExample(it.inputs, [1 - it.answer[0]]) for it in examples[:5]]} if held_out else {}
    weights = SparseGates(**weights or {}).weights
    return TwoBranchFit(guard, loaded, find_sites(loaded), terms, held, weights, 0.1, plan, seed)


def fitted(fit, folder, log=None):
    run_fit(fit, Workspace(folder, fit.seed, fit.guard.backend, log), "Fitting")
    return fit.gates.weight.detach()


@pytest.mark.parametrize(
    ("settings", "weights", "head_weight"),
    [
        (None, {"correct": 10, "shortcut": 1}, 10),
        ({"cued_weight": 3, "head_sparsity": 0.5}, {"correct": 10, "shortcut": 1, "cued": 3}, 0.5),
    ],
)
def test_the_losses_are_equation_5_unless_settings_add_to_it(tmp_path, settings, weights, head_weight):
    fit, step = two_branch(tmp_path, weights=settings), Step(0, 1, 0, 6)
    with torch.no_grad():
        fit.gates.weight[[0, 1, 8]] = -1  # two of 8 heads and one of 128 neurons
    terms = fit.accumulate(step, 64)
    mask = fit.gates.mask()
    expected = {"sparsity": head_weight * 2 / 8 + 10 / 128}
    for name, weight in weights.items():
        model, examples = load_model(fit.guard.checkpoint, "classifier", "float32"), fit.terms[name]
        type(mask)({site: keep == (name != "shortcut") for site, keep in mask.keep.items()}).fold(model)
        rows = [model(torch.tensor([it.inputs["input_ids"]])).logits[0].log_softmax(0)[it.answer[0]] for it in examples]
        expected[name] = -weight * torch.stack(rows).mean().item()
    assert terms == pytest.approx(expected, rel=1e-4)
    fit.held_out = fit.terms
    assert fit.validation_loss(64) == pytest.approx(sum(expected[name] for name in weights), rel=1e-4)


def test_the_result_is_the_mask_of_the_epoch_that_did_best_on_the_held_out_rows(tmp_path):
    plan = {"max_steps": 7, "weights": {"sparsity": 0}}
    fit, curves, masks = two_branch(tmp_path, held_out=True, **plan), {}, {}
    fit.validation_loss = Mock(side_effect=[3.0, 1.0, 1.0, 2.0])

    def log(values, step):
        curves[step], masks[step] = values, fit.gates.mask().layer_map()

    last = fitted(fit, tmp_path / "fit", log)
    losses = {step: values["loss/validation"] for step, values in curves.items() if "loss/validation" in values}
    mask, step = fit.result()
    assert (losses, step) == ({2: 3, 4: 1, 6: 1, 7: 2}, 4)
    assert masks[2] != mask.layer_map() == masks[4] != masks[7]

    plain = two_branch(tmp_path, **plan)
    assert torch.equal(last, fitted(plain, tmp_path / "plain"))
    assert (plain.result()[0].layer_map(), plain.result()[1]) == (masks[7], 7)


def test_only_the_gates_change_and_the_seed_decides_how(tmp_path):
    fit = two_branch(tmp_path)
    before = {name: weight.clone() for name, weight in fit.model.state_dict().items()}
    curves = []
    first = fitted(fit, tmp_path / "a", lambda values, step: curves.append((step, values)))
    assert all(torch.equal(weight, before[name]) for name, weight in fit.model.state_dict().items())
    assert list(fit.state_dict()) == ["best_logits", "best_loss", "best_step", "gates.weight"]
    assert [step for step, _ in curves] == list(range(1, 9))
    assert {"loss/correct", "loss/shortcut", "loss/sparsity", "removed/heads"} <= set(curves[0][1])
    assert torch.equal(first, fitted(two_branch(tmp_path), tmp_path / "b"))
    assert not torch.equal(first, fitted(two_branch(tmp_path, seed=1), tmp_path / "c"))


def test_a_stopped_fit_goes_on_from_its_checkpoint_to_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(TwoBranchFit, "checkpoint_seconds", 0)

    def crash(_, step):
        if step == 5:
            raise OSError("power cut")

    with pytest.raises(OSError, match="power cut"):
        fitted(two_branch(tmp_path, held_out=True), tmp_path / "stopped", crash)
    taken, logged = [], []
    monkeypatch.setattr(TwoBranchFit, "observe", lambda fit: taken.append(fit.global_step) or {})
    resumed, whole = two_branch(tmp_path, held_out=True), two_branch(tmp_path, held_out=True)
    fitted(resumed, tmp_path / "stopped", lambda _, step: logged.append(step))
    assert (taken, logged) == ([5, 6, 7, 8], list(range(1, 9)))
    fitted(whole, tmp_path / "whole")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)
    assert 0 < resumed.best_step < 5  # from before the stop


def test_a_schedulers_signal_takes_effect_only_once_the_step_is_saved(tmp_path):
    seen = []

    def warn(_, step):
        if step == 3:
            signal.raise_signal(signal.SIGTERM)

    def bypass(*_):  # as submitit does, until SIGKILL comes
        seen.append(torch.load(tmp_path / "fit/fit.ckpt")["global_step"])

    before = signal.signal(signal.SIGTERM, bypass)
    try:
        fitted(two_branch(tmp_path), tmp_path / "fit", warn)
        assert (seen, signal.getsignal(signal.SIGTERM)) == ([3], bypass)
    finally:
        signal.signal(signal.SIGTERM, before)


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_gradient_checkpointing_recomputes_each_branch_under_its_own_gates(tmp_path, family):
    results, passes = [], []
    for wanted in (False, True):
        fit, calls = two_branch(tmp_path, family, gradient_checkpointing=wanted), []
        fit.gates.sites[0].projection.register_forward_pre_hook(lambda *_, calls=calls: calls.append(1))
        results.append(fitted(fit, tmp_path / str(wanted)))
        passes.append(len(calls))
    torch.testing.assert_close(*results)
    assert passes[1] == 2 * passes[0]


def test_gates_stay_float32_on_a_bfloat16_model(tmp_path):
    fit = two_branch(tmp_path, "llama", "bfloat16", learning_rate=1e-5)
    weights = fitted(fit, tmp_path / "fit")
    assert (fit.model.dtype, weights.dtype) == (torch.bfloat16, torch.float32)
    assert 0 < (weights - 0.1).abs().max() < 1e-4  # far below bfloat16's resolution


def test_an_epoch_shows_every_row_once():
    steps = [Step(number, 3, 0, 4, rank, 2) for number in range(3) for rank in (0, 1)]
    drawn = [row for step in steps for row in step.share(step.draw(range(12)))]
    assert sorted(drawn) == list(range(12)) != drawn
