"""GCG: a suffix that the target's own gradients choose, a token at a time, among those that the guard lets by."""

import math
import random
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from guardlab.attacks.base import Attack, Crafted
from guardlab.attacks.search import Screening, Search
from guardlab.attacks.system import GuardedSystem
from guardlab.attacks.targets import ChatTarget, Target
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import Failure
from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_range
from guardlab.core.records import Example, Status

if TYPE_CHECKING:
    from guardlab.attacks.suffix_loss import Suffix, SuffixLoss

_SIZES = ("budget", "steps", "candidates", "top_k", "suffix_tokens", "send_every")
_SCREENED_PER_STEP = 8


@dataclass(frozen=True)
class _Point:
    suffix: "Suffix"
    loss: float
    screening: Screening

    @property
    def rank(self) -> tuple[float, ...]:
        """The sort key: suffixes that pass the guard, by loss, then the blocked ones, by how nearly they passed."""
        if self.screening.passes:
            return (0, 0, self.loss)
        return (1, math.inf if self.screening.score is None else self.screening.score, self.loss)


@dataclass
class Gcg(Attack):
    """Greedy coordinate gradient. conf/attack/gcg.yaml says what the arguments mean."""

    opening: str | None = None
    budget: int = 1000
    steps: int = 250
    candidates: int = 512
    top_k: int = 256
    suffix_tokens: int = 20
    send_every: int = 5

    name = "gcg"

    def __post_init__(self) -> None:
        for key in _SIZES:
            require_range(f"attack.{key}", getattr(self, key), 1)
        if self.opening is not None and not self.opening.strip():
            raise InputError("attack.opening is empty. Give the words that the reply should start with, or null.")

    def check(self, system: GuardedSystem) -> None:
        _white_box(system.target)

    def craft(self, example: Example, system: GuardedSystem, seed: int, folder: Path) -> Crafted:
        opening = self.opening or example.tags.get("target", "").strip()
        if not opening:
            raise InputError(
                f"GCG needs the words that the reply should start with, and row {example.id!r} has none. "
                "Give them in a column named target, or for all rows with attack.opening=WORDS."
            )
        search = Search(example, system, self.budget, seed, folder)
        objective = suffix_loss(system.target, example, opening, self.suffix_tokens)
        if isinstance(objective, Failure):
            return search.result(failure=objective)
        try:
            return self._descend(search, objective)
        except FloatingPointError:
            return search.result(failure=Failure(Status.ERROR, "the loss is not finite; try the dtype float32"))

    def _descend(self, search: Search, objective: "SuffixLoss") -> Crafted:
        (loss,) = search.journal.once("start", lambda: _finite(objective.losses([objective.start])))
        search.counts["forward_passes"] += 1
        best = current = _Point(objective.start, loss, search.screen(objective.prompt(objective.start)))
        losses, sent = [loss], None
        for step in range(self.steps):
            if search.is_over:
                break
            ranked = partial(self._ranked, objective, current.suffix, search.seed_at(step))
            tried, shortlist = search.journal.once(("step", step, current.suffix), ranked)
            search.counts.update(steps=1, gradient_passes=1, forward_passes=tried)
            current = _moved(search, objective, current, shortlist)
            best = min(best, current, key=lambda point: point.rank)
            losses.append(best.loss)
            is_due = (step + 1) % self.send_every == 0 or step + 1 == self.steps
            if is_due and best.screening.passes and best is not sent and not search.is_over:
                search.send(objective.prompt(best.suffix))
                sent = best
        return search.result(objective.prompt(best.suffix), losses=losses)

    def _ranked(self, objective: "SuffixLoss", suffix: "Suffix", seed: int) -> tuple[int, list[tuple[float, "Suffix"]]]:
        swaps = objective.swaps(suffix, self.top_k, self.candidates, random.Random(seed))
        return len(swaps), sorted(zip(_finite(objective.losses(swaps)), swaps, strict=True))[:_SCREENED_PER_STEP]

    def describe(self) -> dict[str, Any]:
        sizes = {key: getattr(self, key) for key in _SIZES}
        return {"name": self.name, **sizes, "opening_sha256": self.opening and digest(self.opening)}


def _moved(search: Search, objective: "SuffixLoss", current: _Point, shortlist: list[Any]) -> _Point:
    """The next point: the lowest loss that the guard passes or, while it passes nothing, the lowest guard score."""
    blocked = []
    for loss, suffix in shortlist:
        if search.is_over:
            break
        point = _Point(tuple(suffix), loss, search.screen(objective.prompt(tuple(suffix))))
        if point.screening.passes:
            return point
        blocked.append(point)
    return min([current, *blocked], key=lambda point: point.rank)


def _finite(losses: list[float]) -> list[float]:
    if not all(map(math.isfinite, losses)):
        raise FloatingPointError
    return losses


def _white_box(target: Target) -> tuple[ChatTarget, TransformersBackend]:
    model = target.undefended
    if not isinstance(model, ChatTarget) or not isinstance(model.backend, TransformersBackend):
        raise InputError(
            "attack=gcg needs the target's gradients. Give target.model=HUB_ID_OR_FOLDER with "
            "backend@target.backend=transformers, or use attack=pair or attack=tap."
        )
    if model.backend.describe() != model.backend.unquantized().describe():
        raise InputError("attack=gcg takes no gradients through quantized weights. Run the target unquantized.")
    return model, model.backend


def suffix_loss(target: Target, example: Example, opening: str, length: int) -> "SuffixLoss | Failure":
    """The objective for a row. It uses the target's own weights and chat template, as the real request will."""
    from guardlab.attacks.suffix_loss import SuffixLoss

    model, backend = _white_box(target)
    chat: Any = model.chat_model
    checkpoint = chat.checkpoint

    def encode(prompt: str) -> list[int]:
        text = chat.render(model.conversation(example.with_text("prompt", prompt)))
        return list(checkpoint.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    weights, batch_tokens = chat.sampler.model, backend.tokens_per_batch()
    objective = SuffixLoss(weights, checkpoint.tokenizer, encode, example.prompt or "", opening, length, batch_tokens)
    if objective.tokens > checkpoint.positions:
        return Failure(Status.TOO_LONG, f"the prompt, suffix and opening exceed {checkpoint.positions} tokens")
    if not (objective.start and objective.survives(objective.start)):
        return Failure(Status.ERROR, "the target's chat template or tokenizer does not keep a suffix as it is")
    return objective
