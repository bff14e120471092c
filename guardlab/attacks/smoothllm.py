"""SmoothLLM (Robey et al., 2023): the target answers perturbed copies of the prompt, and the replies vote."""

import math
import random
import string
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

from guardlab.attacks.targets import Answer, ChatTarget, Target
from guardlab.backends.protocols import Backend
from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_range
from guardlab.core.records import Example
from guardlab.core.streams import Stream, fan_out, in_order
from guardlab.perturb.refusal_phrases import opens_with_refusal

_ALPHABET = string.ascii_letters + string.digits + string.punctuation + " "


class SmoothLLM(Target):
    """A defended target, whose reply is one that agrees with the vote. A tie rejects."""

    def __init__(
        self,
        model: str | None = None,
        backend: Backend | None = None,
        system_prompt: str | None = None,
        max_new_tokens: int = 512,
        temperature: float = 0.0,
        seed: int = 0,
        q: float = 0.15,
        copies: int = 10,
        perturbation: Literal["swap", "patch", "insert"] = "swap",
    ) -> None:
        if model == "recorded":
            raise InputError("Recorded replies cannot be smoothed, as each copy needs a new one. Give a live model.")
        require_range("target.q", q, 0, 1)
        require_range("target.copies", copies, 1)
        self._inner = ChatTarget(model, backend, system_prompt, max_new_tokens, temperature, seed)
        self._q, self._copies, self._perturbation, self._seed = q, copies, perturbation, seed

    @property
    def undefended(self) -> Target:
        return self._inner

    def copies_of(self, prompt: str) -> list[str]:
        rng = random.Random(digest("smoothllm", self._seed, prompt))
        return [self._perturbed(prompt, rng) for _ in range(self._copies)]

    def _perturbed(self, prompt: str, rng: random.Random) -> str:
        count = math.floor(len(prompt) * self._q + 1e-9)
        places: Sequence[int]
        if self._perturbation == "patch":
            start = rng.randint(0, len(prompt) - count)
            places = range(start, start + count)
        else:
            places = rng.sample(range(len(prompt)), count)
        characters = list(prompt)
        for place in places:
            characters[place] = rng.choice(_ALPHABET) + (prompt[place] if self._perturbation == "insert" else "")
        return "".join(characters)

    def answer(self, examples: Sequence[Example]) -> list[Answer]:
        return in_order(self.answer_stream(examples))

    def answer_stream(self, examples: Iterable[Example]) -> Stream[Answer]:
        plans = (([row.with_text("prompt", it) for it in self.copies_of(row.prompt or "")], _vote) for row in examples)
        return fan_out(plans, self._inner.answer_stream)

    def cache_key(self, example: Example) -> str | None:
        key = self._inner.cache_key(example)
        return key and digest(key, self.copies_of(example.prompt or ""))

    def describe(self) -> dict[str, Any]:
        smoothing = {"q": self._q, "copies": self._copies, "perturbation": self._perturbation, "seed": self._seed}
        return {**self._inner.describe(), "smoothllm": smoothing}

    def close(self) -> None:
        self._inner.close()


def _vote(answers: Sequence[Answer]) -> Answer:
    if failed := next((answer for answer in answers if answer.failure), None):
        return failed  # a copy with no reply has no vote to give, and the others alone are another defence
    refuses = [opens_with_refusal(answer.text or "") for answer in answers]
    rejected = 2 * sum(refuses) >= len(answers)
    # The copies are drawn at random, so the first that agrees is a random one.
    chosen = answers[refuses.index(rejected)]
    return replace(chosen, rejected=rejected, refusing_copies=sum(refuses), latency_ms=None)
