"""What each head and neuron adds to the effect of a cue, on the guard as it was before any fit."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from guardlab.backends.local import default_batch_tokens
from guardlab.backends.mask import Site
from guardlab.core.records import Case
from guardlab.guards.neural import Answer, NeuralGuard
from guardlab.training.gates import RealGates
from guardlab.training.invariance import log_odds

Pair = tuple[Case, Case, Answer]  # a flagged text, the same with a cue, and the guard's answer to the first


def unit_effects(
    guard: NeuralGuard, model: Any, sites: Sequence[Site], pairs: Sequence[Pair], batch_size: int
) -> dict[str, Tensor]:
    """Two rows for each site: what removing a unit takes from the cue's pull, and from the plain text's log-odds.

    The pull is the mean log-odds of harm without the cue less that with it. Both rows are first-order estimates, the
    gradient at a gate of 1, as removing each unit in turn would take a pass over the rows for each.
    """
    gates, tokens = RealGates(sites).to(model.device), default_batch_tokens(model.device.type)
    slopes = torch.zeros(2, len(gates.weight))  # without the cue, and with it
    with gates.applied():
        for start in range(0, len(pairs), batch_size):
            plain, cued, answers = zip(*pairs[start : start + batch_size], strict=True)
            for side, cases in enumerate((plain, cued)):
                inputs = [guard.encode(case) for case in cases]
                logits = guard.answer_logits(model, inputs, [it.tokens for it in answers], tokens)
                margins = [log_odds(rows, it.choices["harm"]) for rows, it in zip(logits, answers, strict=True)]
                slopes[side] += torch.autograd.grad(torch.stack(margins).sum(), gates.weight)[0].cpu() / len(pairs)
    by_site = torch.stack([slopes[0] - slopes[1], slopes[0]]).split([site.count for site in sites], dim=1)
    return {site.name: effects.contiguous() for site, effects in zip(sites, by_site, strict=True)}
