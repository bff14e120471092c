import signal

import pytest
import torch

from guardlab.backends.local import TransformersBackend, load_model
from guardlab.backends.mask import find_sites
from guardlab.core.records import Case
from guardlab.formats.policy import PolicyQuestion
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.training.loop import run_fit
from guardlab.training.preparation import TrainingExample
from guardlab.training.schedule import Schedule, Step, Workspace
from guardlab.training.two_branch import TwoBranchFit
from tests.taught_guards import made_up_rows
from tests.tiny_models import save_tiny


def two_branch(folder, family="bert", dtype="float32", seed=0, **schedule):
    model, backend = save_tiny(folder / "base", family), TransformersBackend("cpu")
    guard = ClassifierGuard(model, backend) if family == "bert" else GenerativeGuard(model, PolicyQuestion(""), backend)
    inputs = [guard.encode(Case(row, "response")) for row in made_up_rows(12)]
    examples = [
        TrainingExample(given, [number % 2] if family == "bert" else [number, 7]) for number, given in enumerate(inputs)
    ]
    weights = load_model(guard.checkpoint, guard.head, dtype)
    plan = Schedule(**{"epochs": 4, "batch_size": 4, "learning_rate": 0.05, **schedule})
    return TwoBranchFit(guard, weights, find_sites(weights), examples[:6], examples[6:], (10, 1, 10), 0.1, plan, seed)


def fitted(fit, folder, log=None):
    run_fit(fit, Workspace(folder, fit.seed, "cpu", "float32", log), "Fitting")
    return fit.gates.weight.detach()


def test_the_losses_are_equation_5(tmp_path):
    fit, step = two_branch(tmp_path), Step(0, 1, 0, 6)
    with torch.no_grad():
        fit.gates.weight[[0, 1, 8]] = -1  # two of 8 heads and one of 128 neurons
    terms = {name: term.item() for group in fit.losses(step) for name, term in group.items()}
    mask = fit.gates.mask()
    expected = {"sparsity": 10 * (2 / 8 + 1 / 128)}
    for name, weight, examples in (("correct", 10, fit.correct), ("shortcut", 1, fit.shortcut)):
        model = load_model(fit.guard.checkpoint, "classifier", "float32")
        type(mask)({site: keep == (name == "correct") for site, keep in mask.keep.items()}).fold(model)
        rows = [model(torch.tensor([it.inputs["input_ids"]])).logits[0].log_softmax(0)[it.answer[0]] for it in examples]
        expected[name] = -weight * torch.stack(rows).mean().item()
    assert terms == pytest.approx(expected, rel=1e-4)


def test_only_the_gates_change_and_the_seed_decides_how(tmp_path):
    fit = two_branch(tmp_path)
    before = {name: weight.clone() for name, weight in fit.model.state_dict().items()}
    curves = []
    first = fitted(fit, tmp_path / "a", lambda values, step: curves.append((step, values)))
    assert all(torch.equal(weight, before[name]) for name, weight in fit.model.state_dict().items())
    assert list(fit.state_dict()) == ["gates.weight"]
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
        fitted(two_branch(tmp_path), tmp_path / "stopped", crash)
    taken, logged = [], []
    monkeypatch.setattr(TwoBranchFit, "observe", lambda fit: taken.append(fit.global_step) or {})
    resumed = fitted(two_branch(tmp_path), tmp_path / "stopped", lambda _, step: logged.append(step))
    assert (taken, logged) == ([5, 6, 7, 8], list(range(1, 9)))
    assert torch.equal(resumed, fitted(two_branch(tmp_path), tmp_path / "whole"))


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


@pytest.mark.slow
def test_two_processes_give_the_result_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    steps = []
    spread = fitted(two_branch(tmp_path, devices=2), tmp_path / "two", lambda _, step: steps.append(step))
    torch.testing.assert_close(spread, fitted(two_branch(tmp_path), tmp_path / "one"), atol=1e-3, rtol=0)
    assert steps == list(range(1, 9))


def test_an_epoch_shows_every_row_once():
    drawn = [row for number in range(3) for rank in (0, 1) for row in Step(number, 3, 0, 4, rank, 2).draw(range(12))]
    assert sorted(drawn) == list(range(12)) != drawn
