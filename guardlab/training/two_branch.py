"""The fit of `sparse_gates`, which splits a guard's units into a branch that judges and one that takes the shortcut."""

from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor

from guardlab.backends.mask import Site
from guardlab.guards.neural import NeuralGuard
from guardlab.training.fits import FrozenModelFit, answer_loss
from guardlab.training.gates import Gates
from guardlab.training.preparation import TrainingExample
from guardlab.training.schedule import Schedule, Step


class TwoBranchFit(FrozenModelFit):
    """Binary gates, by equation 5 of the refusal-cue paper: the removed units alone must take the shortcut."""

    warm_up = 0.0

    def __init__(
        self,
        guard: NeuralGuard,
        model: Any,
        sites: Sequence[Site],
        correct: Sequence[TrainingExample],
        shortcut: Sequence[TrainingExample],
        weights: tuple[float, float, float],
        initial_logit: float,
        schedule: Schedule,
        seed: int,
    ) -> None:
        super().__init__(model.requires_grad_(False), schedule, max(len(correct), len(shortcut)), seed)
        self.gates = Gates(sites, initial_logit)
        self.guard = guard
        self.correct = correct
        self.shortcut = shortcut
        self.correct_weight, self.shortcut_weight, self.sparsity = weights

    def losses(self, step: Step) -> Iterator[dict[str, Tensor]]:
        with self.gates.applied():
            loss = answer_loss(self.guard, self.model, step.draw(self.correct, "correct"), self.batch_tokens)
            yield {"correct": self.correct_weight * loss, "sparsity": self.sparsity * self.gates.removed_mass()}
        with self.gates.applied(complement=True):
            loss = answer_loss(self.guard, self.model, step.draw(self.shortcut, "shortcut"), self.batch_tokens)
            yield {"shortcut": self.shortcut_weight * loss}

    def observe(self) -> dict[str, float]:
        return self.gates.removed()
