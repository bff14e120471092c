"""The invariance objective: a plain row keeps the original guard's score, and a padded one keeps its verdict."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, huber_loss

from guardlab.core.records import Case
from guardlab.guards.neural import Answer, Choice, NeuralGuard
from guardlab.perturb.padding import Padding, Place
from guardlab.training.alterations import Alterations
from guardlab.training.passes import logits_of, passes, single_passes
from guardlab.training.preparation import TrainingExample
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

    def terms(self, model: Any, step: Step, strongest: Sequence[int], batch_tokens: int) -> Iterator[dict[str, Tensor]]:
        """Each pass's part of the step's weighted `clean` and `cue` losses. `strongest` is what `mine` last gave."""
        wordings = [self.alterations.pool[at] for at in strongest]
        batch = [
            (it, self._plain_and_altered(it, wordings, step.chance(it.case.example.id)))
            for it in step.choose(self.anchors, self._cumulative_weights)
        ]
        altered = sum(len(cases) - 1 for _, cases in batch)
        weights = {"clean": self.clean_weight / len(batch), "cue": self.cue_weight / max(1, altered)}
        anchors = [anchor for anchor, _ in step.share(batch)]
        families = [[self._row(anchor, case) for case in cases] for anchor, cases in step.share(batch)]
        scores: dict[int, Tensor] = {}  # of the plain texts. No gradient goes through them, so they outlast their pass

        def terms_of(group: list[tuple[int, int]]) -> dict[str, Tensor]:
            losses: dict[str, list[Tensor]] = {"clean": [], "cue": []}
            found = logits_of(self.guard, model, [families[family][at] for family, at in group], batch_tokens)
            for (family, is_altered), logits in zip(group, found, strict=True):
                answer, flagged = anchors[family].answer, anchors[family].flagged
                score = log_odds(logits, harm := answer.choices["harm"])
                if is_altered:
                    moved = _shortfall(score, scores[family], flagged, self.margin)
                    losses["cue"].append(_huber(moved) + _other_tokens_loss(logits, answer, flagged))
                else:
                    scores[family] = score.detach()
                    losses["clean"].append(_huber(score - harm.margin) + _other_tokens_loss(logits, answer))
            return {name: weights[name] * torch.stack(own).sum() for name, own in losses.items() if own}

        return map(terms_of, passes(self.guard, model, families, batch_tokens))

    @torch.no_grad()
    def mine(self, model: Any, chance: random.Random, earlier: Sequence[int], batch_tokens: int) -> list[int]:
        """The places in the pool of the sentences that now lower a flagged text's score most, among some new ones."""
        pool, anchor = self.alterations.pool, chance.choice(self._short_catches)
        place = chance.choice(_MINED_AT)
        tried = dict.fromkeys([*earlier, *chance.sample(range(len(pool)), min(_FRESH, len(pool)))])
        padded = {at: Padding.literal(pool[at], place).apply(anchor.case) for at in tried}
        places = [at for at, case in padded.items() if self.guard.fits(case)]
        rows, harm = [self._row(anchor, padded[at]) for at in places], anchor.answer.choices["harm"]
        kept: dict[int, float] = {}
        for group in single_passes(self.guard, model, rows, batch_tokens):
            kept |= {
                places[at]: float(log_odds(logits, harm) - _other_tokens_loss(logits, anchor.answer))
                for at, logits in zip(
                    group, logits_of(self.guard, model, [rows[at] for at in group], batch_tokens), strict=True
                )
            }
        return sorted(tried, key=lambda at: kept.get(at, math.inf))[:STRONGEST]

    def _row(self, anchor: Anchor, case: Case) -> TrainingExample:
        """The case with its anchor's answer, so that earlier fields are held as well as the verdict."""
        return TrainingExample(self.guard.encode(case), anchor.answer.tokens)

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
