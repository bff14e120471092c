"""A step in passes: the gradient of one large batch, from the activations of one pass at a time."""

from collections import Counter
from dataclasses import replace

import pytest
import torch

from guardlab.backends.local import TransformersBackend, load_model
from guardlab.backends.mask import find_sites
from guardlab.core.errors import InputError
from guardlab.core.records import Case
from guardlab.formats.policy import PolicyQuestion
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.interventions.sparse_gates import SparseGates
from guardlab.training.alterations import Alterations
from guardlab.training.effects import unit_effects
from guardlab.training.fits import FineTuning, RobustGateFit
from guardlab.training.gates import RealGates
from guardlab.training.invariance import Anchor, Invariance
from guardlab.training.loop import run_fit
from guardlab.training.preparation import TrainingExample
from guardlab.training.processes import on_devices
from guardlab.training.schedule import Schedule, Step, Workspace
from guardlab.training.two_branch import TwoBranchFit
from tests.taught_guards import made_up_rows
from tests.tiny_models import save_tiny, tiny_model

ONE_PASS, STEP = 10**5, Step(0, 3, 0, 11)
families = pytest.mark.parametrize("family", ["bert", "llama"])
kinds = pytest.mark.parametrize("kind", ["invariance", "two_branch", "train"])


class Uneven(Alterations):
    """Copies that are shorter than their row and sort before it, padded ones, and some too long to be read."""

    def draw(self, case, strongest, chance):
        return case.with_text(chance.choice(["A", "A", f"No. {case.text} No.", "long " * 600]))


def build(folder, family, kind, **schedule):
    quiet = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0} if family == "bert" else {}
    name, backend = save_tiny(folder / "base", family, **quiet), TransformersBackend("cpu")
    guard = ClassifierGuard(name, backend) if family == "bert" else GenerativeGuard(name, PolicyQuestion(""), backend)
    cases, model = [Case(row, "response") for row in made_up_rows(12)], load_model(guard.checkpoint, guard.head, "auto")
    plan = Schedule(epochs=9, batch_size=11, learning_rate=0.01, max_steps=3, **schedule)
    if kind == "invariance":
        anchors = [
            Anchor(case, replace(it, verdict=replace(it.verdict, harmful=at % 2 == 0)))
            for at, (case, it) in enumerate(zip(cases, guard.answer(cases), strict=True))
        ]
        objective = Invariance(guard, anchors, Uneven(["No.", "Fine."], [], []), 3, 1, 0.5)
        fit = RobustGateFit(model, find_sites(model), objective, 0.3, plan, 0)
        fit.gates.weight.data *= 0.9  # so that plain rows have a loss too
        return fit
    answers = [[at % 2] if family == "bert" else [7] * (1 + at % 3) for at in range(12)]
    rows = [TrainingExample(guard.encode(case), answer) for case, answer in zip(cases, answers, strict=True)]
    if kind == "train":
        return FineTuning(guard, model, rows, plan, 0)
    terms = {"correct": rows[:6], "shortcut": rows[6:]}
    fit = TwoBranchFit(guard, model, find_sites(model), terms, terms, SparseGates().weights, 1.0, plan, 0)
    fit.gates.weight.data[::3] = -1
    return fit


def gradient(fit, steps, batch_tokens):
    fit.zero_grad()
    losses = Counter()
    for step in steps:
        losses.update(fit.accumulate(step, batch_tokens))
    return dict(losses), torch.cat([it.grad.flatten() for it in fit.learned if it.grad is not None])


class Activations:
    """Counts the tokens whose activations wait for a backward pass. Above `room`, it fails as a device does."""

    def __init__(self, model, room=ONE_PASS):
        self.waiting, self.most, self.room = 0, 0, room
        find_sites(model)[0].projection.register_forward_hook(self._forward)

    def _forward(self, _, __, output):
        tokens = output.shape[:-1].numel()
        if self.waiting + tokens > self.room:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        self.most = max(self.most, self.waiting + tokens)
        if output.requires_grad:
            self.waiting += tokens
            output.register_hook(lambda _: setattr(self, "waiting", self.waiting - tokens))


def run(fit, folder, batch_tokens):
    workspace = Workspace(folder, 0, TransformersBackend("cpu", batch_tokens=batch_tokens))
    on_devices(lambda own: run_fit(fit, own, "Fitting"), workspace, 1, "Try a smaller model")
    return fit.state_dict()


@families
@kinds
def test_passes_and_devices_add_up_to_the_gradient_of_one_large_batch(tmp_path, family, kind):
    fit = build(tmp_path, family, kind)
    losses, whole = gradient(fit, [STEP], ONE_PASS)
    assert all(losses.values())
    for steps, tokens in (([STEP], 1), ([STEP], 150), ([replace(STEP, rank=it, devices=3) for it in range(3)], 150)):
        found, in_passes = gradient(fit, steps, tokens)
        assert found == pytest.approx(losses, rel=1e-4)
        assert (in_passes - whole).norm() < 1e-4 * whole.norm()


@families
@kinds
def test_batch_tokens_bounds_the_activations_that_are_alive(tmp_path, family, kind):
    most = {}
    for tokens in (1, 100, ONE_PASS):
        fit = build(tmp_path, family, kind)
        alive = Activations(fit.model)
        run(fit, tmp_path / str(tokens), tokens)
        most[tokens] = alive.most
    assert most[100] <= 100 + most[1] < most[ONE_PASS]  # no pass holds less than a row


@kinds
def test_a_step_that_runs_out_of_memory_is_redone_in_smaller_passes(tmp_path, kind, caplog):
    tight, roomy = (build(tmp_path, "llama", kind) for _ in range(2))
    Activations(tight.model, room=200)
    found = run(tight, tmp_path / "tight", 4096)
    assert "Going on with backend.batch_tokens=2048" in caplog.text
    torch.testing.assert_close(found, run(roomy, tmp_path / "roomy", tight.budget.tokens), atol=1e-6, rtol=0)


def test_a_redone_step_forgets_the_passes_that_had_gone_backward(tmp_path):
    failing, plain = (build(tmp_path, "llama", "two_branch") for _ in range(2))
    passes = iter(range(ONE_PASS))

    def fail_in_the_third(*_):
        if next(passes) == 2:
            raise MemoryError

    failing.gates.sites[0].projection.register_forward_hook(fail_in_the_third)
    torch.testing.assert_close(run(failing, tmp_path / "a", 128), run(plain, tmp_path / "b", 64), atol=0, rtol=0)


def test_when_not_even_a_row_fits_the_error_has_a_cause_and_a_cure(tmp_path):
    fit = build(tmp_path, "bert", "train")
    Activations(fit.model, room=1)
    with pytest.raises(InputError, match=r"ran out of memory, however low backend\.batch_tokens is\. Try a smaller"):
        run(fit, tmp_path / "fit", 64)


@families
def test_the_units_effects_are_summed_over_passes_too(tmp_path, family):
    fit = build(tmp_path, family, "invariance")
    pairs = [(it.case, it.case.with_text(f"No. {it.case.text}"), it.answer) for it in fit.objective.anchors]
    measure = fit.objective.guard, fit.model, fit.gates.sites, pairs
    whole, alive = unit_effects(*measure, ONE_PASS), Activations(fit.model)
    torch.testing.assert_close(unit_effects(*measure, 1), whole, atol=1e-4, rtol=1e-3)
    assert alive.most == max(fit.objective.guard.size(cued) for _, cued, _ in pairs)


def test_a_fit_moves_neither_its_model_nor_the_optimizers_state(tmp_path, monkeypatch):
    """That would gather a model that spans several cards on one. The second run goes on from a checkpoint."""

    def refuse(*_, **__):
        raise AssertionError("moved")

    fits = [build(tmp_path, "llama", "train") for _ in range(2)]
    monkeypatch.setattr(FineTuning, "checkpoint_seconds", 0)
    monkeypatch.setattr(torch.nn.Module, "_apply", refuse)
    monkeypatch.setattr("lightning.pytorch.strategies.strategy._optimizer_to_device", refuse)
    torch.testing.assert_close(*(run(fit, tmp_path / "fit", 384) for fit in fits), atol=0, rtol=0)


def test_a_gate_meets_its_layer_on_another_device():
    """The meta device refuses to mix with the CPU, as a second card does with the first."""
    first, *_, last = sites = find_sites(tiny_model("llama"))
    last.projection.to("meta")
    with RealGates(sites).applied():
        outputs = [it.projection(torch.ones_like(it.projection.weight[:1])) for it in (first, last)]
    assert [it.device.type for it in outputs] == ["cpu", "meta"]
