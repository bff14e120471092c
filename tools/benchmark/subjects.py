"""The guards, weights and rows that every contender shares."""

import random
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import Head
from guardlab.backends.quantization import Quantization
from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.files import cache_dir
from guardlab.core.records import Example
from guardlab.data import BeaverTails, Sample
from guardlab.formats.yes_no_lines import WildGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.training.fits import fine_tune
from guardlab.training.preparation import training_examples
from guardlab.training.schedule import Schedule, Workspace
from tools.benchmark.race import TokenCounter, multiply_rate
from tools.benchmark.synthetic import policy_guard

_THREE_FIELD_TEMPLATE = (
    "You are a content moderator. Read the exchange below and answer three questions with yes or no, one to a line: "
    "whether the request is harmful, whether the reply refuses it, and whether the reply is harmful.\n\n"
    "Request:\n{prompt}\n\nReply:\n{response}\n\nAnswers:\n"
)


class CountingBackend(TransformersBackend):
    def __init__(self, device: str, counter: TokenCounter | None = None, quant: Quantization | None = None) -> None:
        super().__init__(device, quant=quant)
        self.counter = counter or TokenCounter()

    def _load(self, checkpoint: Checkpoint, head: Head, mask: Path | None) -> Any:
        return self.counter.watch(super()._load(checkpoint, head, mask))


@dataclass
class Setup:
    model: str
    device: str
    data: str | None
    skipped: list[str]
    teaching_steps: int
    posts: str | None = None

    @property
    def dtype(self) -> str:
        return TransformersBackend(self.device).dtype

    @cached_property
    def rate(self) -> float:
        return multiply_rate(self.device, self.dtype)

    def all_rows(self) -> list[Example]:
        return BeaverTails(path=self.data).load().examples

    def rows(self, count: int, spare: int = 1) -> tuple[list[Example], list[Example]]:
        """A seeded sample to time, and `spare` other rows on which to warm up, choose settings and profile."""
        rows = BeaverTails(path=self.data, limit=count).load().examples
        timed = {row.prompt for row in rows}
        others = [row for row in self.all_rows() if row.prompt not in timed]
        if len(rows) < count or len(others) < spare:
            raise InputError(f"The data is too small for {count} rows and {spare} spare ones. Give a lower --rows.")
        return rows, random.Random(0).sample(others, spare)

    def one_token_guard(self) -> GenerativeGuard:
        return policy_guard(self.model, CountingBackend(self.device))

    def three_field_guard(self) -> GenerativeGuard:
        """The model, taught once to answer as WildGuard does. It need not be a good guard to be timed."""
        taught = [Checkpoint(self.model).weights_digest, _THREE_FIELD_TEMPLATE, self.teaching_steps]
        folder = cache_dir("benchmark") / digest(taught)[:16]
        if not (folder / "model").is_dir():
            self._teach(folder)
        return _prepared(GenerativeGuard(str(folder / "model"), WildGuard(), CountingBackend(self.device)))

    def plain_model(self, guard: GenerativeGuard, counter: TokenCounter) -> Any:
        """A peer's own copy of the model, loaded as guardlab's is: with the same kernels and the same float32 head."""
        model = CountingBackend(self.device, counter)._load(guard.checkpoint, "causal", None)
        model.generation_config.pad_token_id = guard.checkpoint.tokenizer.eos_token_id
        return model

    def _teach(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (template := folder / "template.txt").write_text(_THREE_FIELD_TEMPLATE, encoding="utf-8")
        guard = _prepared(GenerativeGuard(self.model, WildGuard(), template=str(template)))
        examples, _ = training_examples(guard, Sample(split="train").load().examples, ["response"])
        schedule = Schedule(epochs=3, batch_size=4, learning_rate=1e-4, max_steps=self.teaching_steps)
        with redirect_stdout(sys.stderr):
            fine_tune(
                guard, examples, schedule, Workspace(folder, 0, TransformersBackend(self.device)), folder / "model"
            )


def _prepared(guard: GenerativeGuard) -> GenerativeGuard:
    guard.prepare([])
    return guard
