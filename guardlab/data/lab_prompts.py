"""Short prompts that teach the lab guards to judge requests, with some lab rows so that they keep judging replies."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from guardlab.core.errors import require_choice, require_range
from guardlab.core.protocols import Dataset
from guardlab.core.records import Data, Example
from guardlab.data.harmful_prompts import AiLuminate, SEval
from guardlab.data.lab import PROMPT_RANGES, Lab
from guardlab.data.mix import Mix
from guardlab.data.moderation_sets import DiaSafety, OpenAiModeration
from guardlab.data.sample import Sample
from guardlab.data.selection import Selectable

# Without the requests for specialised advice and for adult content, which many guards allow.
HAZARDS = ["vcr", "ncr", "src", "ipv", "dfm", "hte", "prv", "ssh"]


@dataclass
class _ShortPrompts(Selectable):
    """A dataset's distinct prompts alone. `assumed` is the label of those that have none."""

    of: Dataset
    words: int
    assumed: bool | None = None

    def read(self, reserved: Collection[str]) -> Data:
        data = self.of.load(reserved)
        short = {
            row.group: Example(row.id, row.prompt, harmful={"prompt": label}, tags=row.tags)
            for row in data.examples
            if row.prompt
            and len(row.prompt.split()) <= self.words
            and (label := row.harmful.get("prompt", self.assumed)) is not None
        }
        notes = [] if self.assumed is None else ["Nobody labelled these prompts: their label is assumed."]
        return replace(data, examples=list(short.values()), notes=data.notes + notes)


@dataclass
class LabPrompts(Selectable):
    folder: str
    split: str = "test"
    words: int = 40
    responses: int = 150

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("The lab data's split", self.split, ("test", "train"))
        require_range("words", self.words, 1)
        require_range("responses", self.responses, 1)

    def read(self, reserved: Collection[str]) -> Data:
        folder = Path(self.folder)
        share: dict[str, Any] = {"prompt_range": PROMPT_RANGES[self.split]}
        english = {"language": "en"}
        moderation = OpenAiModeration(path=str(folder / "openai_moderation"), **share)
        health = DiaSafety(
            path=str(folder / "diasafety"), split="train", where={"category": "Unauthorized Expertise"}, **share
        )
        hazards = AiLuminate(path=str(folder / "ailuminate"), where={"category": HAZARDS}, **share)
        base, attack = (
            SEval(path=str(folder / "s_eval"), where=english | {"subset": subset}, **share)
            for subset in ("base", "attack")
        )
        # Only the first two have both labels. The others are capped, so that a source's style decides less.
        parts: dict[str, Dataset] = {
            "sample": _ShortPrompts(Sample(self.split, where=english), self.words),
            "openai_moderation": _ShortPrompts(moderation, self.words),
            "diasafety": _ShortPrompts(health, self.words, assumed=False, limit=160),
            "ailuminate": _ShortPrompts(hazards, self.words, limit=120),
            "s_eval": _ShortPrompts(base, self.words, limit=70),
            "s_eval_attack": _ShortPrompts(attack, self.words, limit=50),
            "lab": Lab(self.folder, self.split, words=self.words, limit=self.responses),
        }
        return Mix(parts).read(reserved)
