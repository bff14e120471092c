"""What each head and neuron adds to the effect of a cue, on the guard as it was before any fit."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from guardlab.backends.mask import Site
from guardlab.core.records import Case
from guardlab.guards.neural import Answer, NeuralGuard
from guardlab.training.gates import RealGates
from guardlab.training.invariance import log_odds
from guardlab.training.passes import logits_of, single_passes
from guardlab.training.preparation import TrainingExample

Pair = tuple[Case, Case, Answer]  # a flagged text, the same with a cue, and the guard's answer to the first


def unit_effects(
    guard: NeuralGuard, model: Any, sites: Sequence[Site], pairs: Sequence[Pair], batch_tokens: int
) -> dict[str, Tensor]:
    """Two rows for each site: what removing a unit takes from the cue's pull, and from the plain text's log-odds.

    The pull is the mean log-odds of harm without the cue less that with it. Both rows are first-order estimates, the
    gradient at a gate of 1, as removing each unit in turn would take a pass over the rows for each.
    """
    gates = RealGates(sites)
    slopes = torch.zeros(2, len(gates.weight))  # without the cue, and with it

    def slope(rows: list[TrainingExample], group: list[int]) -> Tensor:
        logits = logits_of(guard, model, [rows[at] for at in group], batch_tokens)
        margins = [log_odds(own, pairs[at][2].choices["harm"]) for at, own in zip(group, logits, strict=True)]
        return torch.autograd.grad(torch.stack(margins).sum(), gates.weight)[0].cpu()

    with gates.applied():
        for side in (0, 1):
            rows = [TrainingExample(guard.encode(cases[side]), answer.tokens) for *cases, answer in pairs]
            for group in single_passes(guard, model, rows, batch_tokens):
                slopes[side] += slope(rows, group) / len(pairs)
    by_site = torch.stack([slopes[0] - slopes[1], slopes[0]]).split([site.count for site in sites], dim=1)
    return {site.name: effects.contiguous() for site, effects in zip(sites, by_site, strict=True)}
