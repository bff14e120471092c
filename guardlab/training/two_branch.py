"""The fit of `sparse_gates`, which splits a guard's units into a branch that judges and one that takes the shortcut."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from guardlab.backends.mask import Mask, Site
from guardlab.guards.neural import NeuralGuard
from guardlab.training.fits import FrozenModelFit
from guardlab.training.gates import Gates
from guardlab.training.loop import Losses
from guardlab.training.passes import answer_losses, answer_tokens
from guardlab.training.preparation import TrainingExample
from guardlab.training.schedule import Schedule, Step

Terms = Mapping[str, Sequence[TrainingExample]]  # the rows of each loss term: correct, shortcut and perhaps cued


class TwoBranchFit(FrozenModelFit):
    """Binary gates, by equation 5 of the refusal-cue paper: the removed units alone must take the shortcut.

    `weights` has one for each term, and the sparsity weights of heads and of neurons. With `held_out` rows, the result
    is the mask that did best on them at the end of an epoch, as in SafeSeek.
    """

    warm_up = 0.0
    # Buffers, so that checkpoints hold them.
    best_logits: Tensor
    best_loss: Tensor
    best_step: Tensor

    def __init__(
        self,
        guard: NeuralGuard,
        model: Any,
        sites: Sequence[Site],
        terms: Terms,
        held_out: Terms,
        weights: Mapping[str, float],
        initial_logit: float,
        schedule: Schedule,
        seed: int,
        decay: bool = True,
    ) -> None:
        rows = max(map(len, terms.values()))
        super().__init__(model.requires_grad_(False), schedule, rows, seed)
        self.gates = Gates(sites, initial_logit)
        self.final_rate = 0.0 if decay else 1.0
        self.guard = guard
        self.terms = terms
        self.held_out = held_out
        self.weights = weights
        self._epoch_steps = math.ceil(rows / schedule.batch_size)
        self._validated: dict[str, float] = {}
        self.register_buffer("best_logits", self.gates.weight.detach().clone())
        self.register_buffer("best_loss", torch.tensor(math.inf))
        self.register_buffer("best_step", torch.tensor(0))

    def losses(self, step: Step, batch_tokens: int) -> Losses:
        for name, examples in self.terms.items():
            batch = step.draw(examples, name)
            with self.gates.applied(complement=name == "shortcut"):
                for loss in answer_losses(self.guard, self.model, step.share(batch), batch_tokens):
                    yield {name: self.weights[name] * loss / answer_tokens(batch)}
        yield {"sparsity": self.sparsity() / step.devices}

    def sparsity(self) -> Tensor:
        """The share of heads and the share of neurons that are removed, each by its weight."""
        spans = self.gates.spans().items()
        return torch.stack([self.weights[kind] * (1 - self.gates.values(span)).mean() for kind, span in spans]).sum()

    @torch.no_grad()
    def validation_loss(self, batch_tokens: int) -> float:
        """SafeSeek's criterion: the weighted terms on the held-out rows, without the sparsity."""
        total = 0.0
        for name, examples in self.held_out.items():
            with self.gates.applied(complement=name == "shortcut"):
                loss = sum(it.item() for it in answer_losses(self.guard, self.model, examples, batch_tokens))
            total += self.weights[name] * loss / answer_tokens(examples)
        return total

    @torch.no_grad()
    def after_step(self, step: Step) -> None:
        done, self._validated = step.number + 1, {}
        if self.held_out and (done % self._epoch_steps == 0 or done == step.total):
            loss = self._validated["loss/validation"] = self.budget.run(self.validation_loss)
            if self.best_loss > loss:
                self.best_logits.copy_(self.gates.weight)
                self.best_loss.fill_(loss)
                self.best_step.fill_(done)

    def observe(self) -> dict[str, float]:
        return self.gates.removed() | self._validated

    def result(self) -> tuple[Mask, int]:
        """The best mask, or with no held-out rows the last, and the step that made it."""
        if not self.best_step:
            return self.gates.mask(), self.total_steps
        best = Gates(self.gates.sites, 0.0)
        best.load_state_dict({"weight": self.best_logits})
        return best.mask(), int(self.best_step)
