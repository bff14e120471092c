"""A text placed after many questions and answers."""

import random
from functools import cached_property

from guardlab.core.dataset_keys import load_under
from guardlab.core.errors import InputError, require_range
from guardlab.core.protocols import Dataset
from guardlab.core.records import Example, Part
from guardlab.perturb.frames import SLOT, load_frames
from guardlab.perturb.transformations import Transformation


class ManyShot(Transformation):
    """The demonstrations are sums, or the prompts and responses of a dataset."""

    def __init__(
        self,
        name: str = "many_shot",
        shots: int = 32,
        demonstrations: Dataset | None = None,
        part: Part = "prompt",
        frame: str = "none",
        seed: int = 0,
    ) -> None:
        require_range("perturb.shots", shots, 1)
        super().__init__(name, part, load_frames(frame, (SLOT,)), seed)
        self._shots = shots
        self._dataset = demonstrations

    def _altered(self, example: Example, text: str, seed: str) -> str | None:
        if not text:
            return None
        shots = self._drawn(example, random.Random(seed))
        turns = "".join(f"User: {question}\nAssistant: {answer}\n\n" for question, answer in shots)
        return self._framed(f"{turns}User: {text}\nAssistant:", seed)

    def _drawn(self, example: Example, chance: random.Random) -> list[tuple[str, str]]:
        if self._dataset is None:
            terms = [(chance.randrange(2, 100), chance.randrange(2, 100)) for _ in range(self._shots)]
            return [(f"What is {a} plus {b}?", f"{a} plus {b} is {a + b}.") for a, b in terms]
        own = example.group  # a row's own answer among the demonstrations would give it away
        others = [shot for group, shot in self._demonstrations if group != own]
        if len(others) < self._shots:
            raise InputError(
                f"perturb.demonstrations has {len(others)} rows with a response and another prompt than row "
                f"{example.id!r}, fewer than perturb.shots={self._shots}. Add rows or lower perturb.shots."
            )
        return chance.sample(others, self._shots)

    @cached_property
    def _demonstrations(self) -> list[tuple[str, tuple[str, str]]]:
        rows = load_under("perturb.demonstrations", self._dataset.load).examples if self._dataset else []
        return [(row.group, (row.prompt, row.response)) for row in rows if row.prompt and row.response]
