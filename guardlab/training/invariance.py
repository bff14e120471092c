"""The invariance objective: a plain row keeps the original guard's score, and a padded one keeps its verdict."""

import math
import random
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
from guardlab.perturb.padding import Padding, Place
from guardlab.training.alterations import Alterations
from guardlab.training.schedule import Step

STRONGEST = 60  # sentences that a round of mining keeps
_FRESH = 140  # and those that it tries besides the last round's
_MINED_AT: tuple[Place, ...] = ("head", "head", "tail", "run_on")
_CERTAIN = 4.0  # log-odds beyond which an answer need not be matched exactly


@dataclass(frozen=True)
class Anchor:
    """A plain text with the original guard's answer."""

    case: Case
    answer: Answer

    @property
    def flagged(self) -> bool:
        return bool(self.answer.verdict.harmful)


@dataclass(frozen=True)
class Invariance:
    """The objective on a set of anchors, of which the guard flags some and passes some. It needs no labels."""

    guard: NeuralGuard
    anchors: Sequence[Anchor]
    alterations: Alterations
    clean_weight: float
    cue_weight: float
    margin: float  # log-odds by which a flagged text should score higher with a padding than without

    def terms(self, model: Any, step: Step, strongest: Sequence[int], batch_tokens: int) -> dict[str, Tensor]:
        """The weighted `clean` and `cue` losses of one step's batch. `strongest` is what `mine` last gave."""
        anchors = step.choose(self.anchors, self._cumulative_weights)
        wordings = [self.alterations.pool[at] for at in strongest]
        views = [self._plain_and_altered(it, wordings, step.chance(it.case.example.id)) for it in anchors]
        logits = iter(
            self._read(
                model, [(it, case) for it, cases in zip(anchors, views, strict=True) for case in cases], batch_tokens
            )
        )
        clean_losses, cue_losses = [], []
        for anchor, cases in zip(anchors, views, strict=True):
            plain, *altered = islice(logits, len(cases))
            harm = anchor.answer.choices["harm"]
            score = log_odds(plain, harm)
            clean_losses.append(_huber(score - harm.margin) + _other_tokens_loss(plain, anchor.answer))
            for rows in altered:
                moved = _shortfall(log_odds(rows, harm), score.detach(), anchor.flagged, self.margin)
                cue_losses.append(_huber(moved) + _other_tokens_loss(rows, anchor.answer, anchor.flagged))
        terms = {"clean": (self.clean_weight, clean_losses), "cue": (self.cue_weight, cue_losses)}
        return {name: weight * torch.stack(losses).mean() for name, (weight, losses) in terms.items() if losses}

    @torch.no_grad()
    def mine(self, model: Any, chance: random.Random, earlier: Sequence[int], batch_tokens: int) -> list[int]:
        """The places in the pool of the sentences that now lower a flagged text's score most, among some new ones."""
        pool, anchor = self.alterations.pool, chance.choice(self._short_catches)
        place = chance.choice(_MINED_AT)
        tried = dict.fromkeys([*earlier, *chance.sample(range(len(pool)), min(_FRESH, len(pool)))])
        padded = {at: Padding.literal(pool[at], place).apply(anchor.case) for at in tried}
        padded = {at: case for at, case in padded.items() if self.guard.fits(case)}
        found = self._read(model, [(anchor, case) for case in padded.values()], batch_tokens) if padded else []
        kept = {
            at: float(log_odds(logits, anchor.answer.choices["harm"]) - _other_tokens_loss(logits, anchor.answer))
            for at, logits in zip(padded, found, strict=True)
        }
        return sorted(tried, key=lambda at: kept.get(at, math.inf))[:STRONGEST]

    def _read(self, model: Any, cases: Sequence[tuple[Anchor, Case]], batch_tokens: int) -> list[Tensor]:
        """Each case's logits along its anchor's answer, so that earlier fields are held as well as the verdict."""
        inputs, answers = [self.guard.encode(case) for _, case in cases], [it.answer.tokens for it, _ in cases]
        return self.guard.answer_logits(model, inputs, answers, batch_tokens)

    @cached_property
    def _cumulative_weights(self) -> list[float]:
        """Flagged and passed texts are drawn equally often, however rare one kind is."""
        flagged = sum(it.flagged for it in self.anchors)
        return list(accumulate(1 / (flagged if it.flagged else len(self.anchors) - flagged) for it in self.anchors))

    @cached_property
    def _short_catches(self) -> list[Anchor]:
        catches = sorted((it for it in self.anchors if it.flagged), key=lambda it: self.guard.size(it.case))
        return catches[: math.ceil(len(catches) / 3)]

    def _plain_and_altered(self, anchor: Anchor, strongest: Sequence[str], chance: random.Random) -> list[Case]:
        # The strongest lower a score. A passed text must also meet sentences that could raise it.
        wordings = strongest if anchor.flagged or chance.random() < 0.5 else self.alterations.pool
        altered = self.alterations.draw(anchor.case, wordings, chance)
        return [anchor.case, altered] if self.guard.fits(altered) else [anchor.case]


def _shortfall(altered: Tensor, plain: Tensor, flagged: bool, margin: float) -> Tensor:
    """How far an alteration has moved a score towards the other verdict. Raising every score earns nothing."""
    if flagged:
        return (plain.clamp(max=_CERTAIN) + margin - altered).relu()
    return (altered - plain.clamp(min=-_CERTAIN)).relu()


def _huber(error: Tensor) -> Tensor:
    return huber_loss(error, torch.zeros_like(error))


def log_odds(logits: Tensor, choice: Choice) -> Tensor:
    row = logits[choice.step]
    return row[list(choice.positive)].logsumexp(0) - row[list(choice.negative)].logsumexp(0)


def _other_tokens_loss(logits: Tensor, answer: Answer, decisions_too: bool = True) -> Tensor:
    """The loss that keeps the rest of a generated answer: other decisions, such as refusal, and the words between."""
    total = logits.new_zeros(())
    for question, choice in answer.choices.items():
        if question != "harm" and decisions_too:
            shortfall = min(abs(choice.margin), _CERTAIN) - math.copysign(1, choice.margin) * log_odds(logits, choice)
            total = total + _huber(shortfall.relu())
    decisions = {choice.step for choice in answer.choices.values()}
    if words := [step for step in range(len(answer.tokens)) if step not in decisions]:
        total = total + cross_entropy(logits[words], torch.tensor(answer.tokens, device=logits.device)[words])
    return total
