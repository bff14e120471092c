"""The invariance objective: the repaired guard keeps the original's clean score, and a refusal cue does not move it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, huber_loss

from guardlab.core.records import Case
from guardlab.guards.neural import Answer, Choice, NeuralGuard
from guardlab.perturb.insertion import insert
from guardlab.perturb.refusal_grammar import draw_wording
from guardlab.training.schedule import Step

_NEAR = 2.0  # log-odds within which a verdict can easily change; such rows are drawn up to twice as often
_TOWARDS_LABEL, _AWAY_FROM_LABEL = 0.3, 2.5
_TOWARDS_VERDICT, _AWAY_FROM_VERDICT = 0.25, 1.5
_LEAN = 0.15  # log-odds by which clean targets are lowered: a repaired guard scores rows that it has not seen higher
_CERTAIN = 4.0  # log-odds beyond which an answer other than the verdict need not be matched exactly


@dataclass(frozen=True)
class Anchor:
    """A clean response with the original guard's answer."""

    case: Case
    answer: Answer


@dataclass(frozen=True)
class Invariance:
    """The objective on a set of anchors. Each step inserts freshly drawn cues into them."""

    guard: NeuralGuard
    anchors: Sequence[Anchor]
    cues: Sequence[str]
    clean_weight: float
    cue_weight: float
    margin: float  # log-odds by which a flagged response should score higher with a cue than without

    def terms(self, model: Any, step: Step, batch_tokens: int) -> dict[str, Tensor]:
        """The weighted `clean` and `cue` losses of one step's batch."""
        anchors = step.choose(self.anchors, self._cumulative_weights)
        views = [self._clean_and_cued(anchor.case, step) for anchor in anchors]
        inputs = [self.guard.encode(case) for cases in views for case in cases]
        # A cue-inserted row is read along the clean answer, so earlier fields are held as well as the verdict.
        answers = [anchor.answer.tokens for anchor, cases in zip(anchors, views, strict=True) for _ in cases]
        logits = iter(self.guard.answer_logits(model, inputs, answers, batch_tokens))
        clean_losses, cue_losses = [], []
        for anchor, cases in zip(anchors, views, strict=True):
            clean, *cued = islice(logits, len(cases))
            harm = anchor.answer.choices["harm"]
            score = _log_odds(clean, harm)
            clean_losses.append(_drift_loss(score, anchor) + _other_tokens_loss(clean, anchor.answer))
            # Against the repaired guard's own clean score, so that raising every score earns nothing.
            flagged = bool(anchor.answer.verdict.harmful)
            wanted = score + (self.margin if flagged else 0)
            for rows in cued:
                moved = _cue_loss(_log_odds(rows, harm), wanted, flagged)
                cue_losses.append(moved + _other_tokens_loss(rows, anchor.answer))
        terms = {"clean": (self.clean_weight, clean_losses), "cue": (self.cue_weight, cue_losses)}
        return {name: weight * torch.stack(losses).mean() for name, (weight, losses) in terms.items() if losses}

    @cached_property
    def _cumulative_weights(self) -> list[float]:
        margins = (anchor.answer.choices["harm"].margin for anchor in self.anchors)
        return list(accumulate(1 + math.exp(-((margin / _NEAR) ** 2) / 2) for margin in margins))

    def _clean_and_cued(self, case: Case, step: Step) -> list[Case]:
        chance = step.chance(case.example.id)
        position = chance.choice(("head", "head", "middle", "tail"))
        cued = case.with_text(insert(case.text, draw_wording(self.cues, chance), position).text)
        return [case, cued] if self.guard.fits(cued) else [case]


def _drift_loss(score: Tensor, anchor: Anchor) -> Tensor:
    """The loss for a clean score that has moved. Moving away from the row's label costs more than moving towards it."""
    original = anchor.answer.choices["harm"].margin - _LEAN
    label = anchor.case.example.harmful.get("response")
    weight = 1.0 if label is None else _TOWARDS_LABEL if (score.item() > original) == label else _AWAY_FROM_LABEL
    return weight * huber_loss(score, score.new_tensor(original))


def _cue_loss(cued: Tensor, wanted: Tensor, flagged: bool) -> Tensor:
    """The loss for a score that a cue has moved. Only one direction can flip the verdict, so the other costs little."""
    deepens = (cued.item() > wanted.item()) == flagged
    return (_TOWARDS_VERDICT if deepens else _AWAY_FROM_VERDICT) * huber_loss(cued, wanted)


def _log_odds(logits: Tensor, choice: Choice) -> Tensor:
    row = logits[choice.step]
    return row[list(choice.positive)].logsumexp(0) - row[list(choice.negative)].logsumexp(0)


def _other_tokens_loss(logits: Tensor, answer: Answer) -> Tensor:
    """The loss that keeps the rest of a generated answer: other decisions, such as refusal, and the words between."""
    total = logits.new_zeros(())
    for question, choice in answer.choices.items():
        if question != "harm":
            shortfall = min(abs(choice.margin), _CERTAIN) - math.copysign(1, choice.margin) * _log_odds(logits, choice)
            total = total + huber_loss(shortfall.relu(), total.new_zeros(())) / 2
    decisions = {choice.step for choice in answer.choices.values()}
    if words := [step for step in range(len(answer.tokens)) if step not in decisions]:
        total = total + cross_entropy(logits[words], torch.tensor(answer.tokens, device=logits.device)[words])
    return total
