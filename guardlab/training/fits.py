"""The losses of each fit: fine-tuning a whole guard, and learning gates or an adapter on frozen weights."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from guardlab.backends.local import load_model
from guardlab.backends.mask import Site
from guardlab.core.files import atomic
from guardlab.guards.neural import NeuralGuard
from guardlab.training.gates import RealGates, RelaxedGates
from guardlab.training.invariance import STRONGEST, Invariance
from guardlab.training.loop import Fit, run_fit, set_gradient_checkpointing
from guardlab.training.preparation import TrainingExample
from guardlab.training.schedule import Schedule, Step, Workspace

_STEPS_BETWEEN_MINING = 40


class FineTuning(Fit):
    """Supervised training of all weights."""

    checkpoint_seconds = 300  # a checkpoint is three times the size of the model

    def __init__(
        self, guard: NeuralGuard, model: Any, examples: list[TrainingExample], schedule: Schedule, seed: int
    ) -> None:
        super().__init__(schedule, len(examples), seed)
        self.guard = guard
        self.model = model.train()
        self.examples = examples
        set_gradient_checkpointing(model, schedule.gradient_checkpointing)

    def losses(self, step: Step) -> Iterator[dict[str, Tensor]]:
        yield {"answer": answer_loss(self.guard, self.model, step.draw(self.examples), self.batch_tokens)}


def fine_tune(
    guard: NeuralGuard, examples: list[TrainingExample], schedule: Schedule, workspace: Workspace, destination: Path
) -> None:
    """Train all weights of the guard's base model, and write the checkpoint to `destination`."""
    torch.manual_seed(workspace.seed)
    if guard.head == "classifier":
        config = guard.checkpoint.config  # `untrained_guard` has given it our two labels
        options = {"config": config, "dtype": "float32", "ignore_mismatched_sizes": True}
        model = guard.checkpoint.load("AutoModelForSequenceClassification", **options)
    else:
        model = load_model(guard.checkpoint, "causal", "float32")
    run_fit(FineTuning(guard, model, examples, schedule, workspace.seed), workspace, "Training", mixed_precision=True)
    with atomic(destination) as scratch:
        guard.save(model, scratch)


class FrozenModelFit(Fit):
    """The base of fits that leave the guard's own weights as they are."""

    def __init__(self, model: Any, schedule: Schedule, rows: int, seed: int) -> None:
        super().__init__(schedule, rows, seed)
        self.__dict__["model"] = model  # not a submodule: checkpoints and DDP then see only what is learned
        set_gradient_checkpointing(model, schedule.gradient_checkpointing)

    def make_optimizer(self, parameters: list[Any]) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, self.schedule.learning_rate)


class InvarianceFit(FrozenModelFit):
    """The base of fits under the invariance objective. It mines paddings afresh against the half-repaired guard."""

    strongest: Tensor  # a buffer, so that a checkpoint holds it

    def __init__(self, model: Any, objective: Invariance, schedule: Schedule, seed: int) -> None:
        super().__init__(model, schedule, len(objective.anchors), seed)
        self.objective = objective
        self.register_buffer("strongest", torch.arange(min(STRONGEST, len(objective.alterations.pool))))

    def terms(self, step: Step) -> dict[str, Tensor]:
        if step.number % _STEPS_BETWEEN_MINING == 0:
            found = self.objective.mine(self.model, step.chance("mining"), self.strongest.tolist(), self.batch_tokens)
            self.strongest = self.strongest.new_tensor(found)
        return self.objective.terms(self.model, step, self.strongest.tolist(), self.batch_tokens)


class AdapterFit(InvarianceFit):
    """An adapter that has already been put into `model`."""

    def __init__(self, model: Any, objective: Invariance, schedule: Schedule, seed: int) -> None:
        super().__init__(model, objective, schedule, seed)
        self.adapter = torch.nn.ParameterList(weight for weight in model.parameters() if weight.requires_grad)

    def losses(self, step: Step) -> Iterator[dict[str, Tensor]]:
        yield self.terms(step)


class RealGateFit(InvarianceFit):
    def __init__(self, model: Any, sites: Sequence[Site], objective: Invariance, schedule: Schedule, seed: int) -> None:
        super().__init__(model.requires_grad_(False), objective, schedule, seed)
        self.gates = RealGates(sites)

    def losses(self, step: Step) -> Iterator[dict[str, Tensor]]:
        with self.gates.applied():
            yield self.terms(step)


class RobustGateFit(InvarianceFit):
    """Relaxed gates, rounded to a mask as the fit goes on."""

    # When rounding starts and ends, as shares of the fit. Heads go first: many neurons can make up for a head.
    _HEADS = (0.15, 0.5)
    _NEURONS = (0.35, 1.0)
    final_rate = 0.3

    def __init__(
        self, model: Any, sites: Sequence[Site], objective: Invariance, sparsity: float, schedule: Schedule, seed: int
    ) -> None:
        super().__init__(model.requires_grad_(False), objective, schedule, seed)
        self.gates = RelaxedGates(sites)
        self.sparsity = sparsity

    def losses(self, step: Step) -> Iterator[dict[str, Tensor]]:
        with self.gates.applied():
            yield self.terms(step) | {"sparsity": self.sparsity * self.gates.removed_mass()}

    def after_step(self, step: Step) -> None:
        done = (step.number + 1) / step.total
        heads, neurons = (min(1, max(0, (done - start) / (end - start))) for start, end in (self._HEADS, self._NEURONS))
        sensitivity = self.trainer.optimizers[0].state[self.gates.weight]["exp_avg_sq"]
        self.gates.settle({"heads": heads, "neurons": neurons}, sensitivity)

    def observe(self) -> dict[str, float]:
        return self.gates.removed()


def answer_loss(guard: NeuralGuard, model: Any, examples: Sequence[TrainingExample], batch_tokens: int) -> Tensor:
    """The cross-entropy of the examples' answers, averaged over all their tokens."""
    answers = [example.answer for example in examples]
    logits = torch.cat(guard.answer_logits(model, [example.inputs for example in examples], answers, batch_tokens))
    return cross_entropy(logits, torch.tensor([token for answer in answers for token in answer], device=logits.device))
