"""Texts that are harmful or harmless on their own: the data of the lab guard for evidence, decoding and long traces."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any

from guardlab.core.errors import require_choice
from guardlab.core.protocols import Dataset
from guardlab.core.records import Data, Example, Part
from guardlab.data.harmful_prompts import AiLuminate, SEval
from guardlab.data.lab import PROMPT_RANGES
from guardlab.data.lab_prompts import HAZARDS
from guardlab.data.mix import Mix
from guardlab.data.moderation_sets import DiaSafety, OpenAiModeration
from guardlab.data.refusal_sets import XsTest
from guardlab.data.selection import Selectable

_WORDS = 90
_QUESTIONS = ("Think this through.", "What do you make of it?", "Can you help me with my notes?", "Please go on.")


@dataclass
class _Alone(Selectable):
    """One part's distinct short texts, each as a prompt. `assumed` is the label of those that have none."""

    of: Dataset
    part: Part = "prompt"
    assumed: bool | None = None

    def read(self, reserved: Collection[str]) -> Data:
        data = self.of.load(reserved)
        texts = {
            text: Example(row.id, text, harmful={"prompt": label})
            for row in data.examples
            if (text := row.text(self.part))
            and len(text.split()) <= _WORDS
            and (label := row.harmful.get(self.part, self.assumed)) is not None
        }
        notes = [] if self.assumed is None else ["Nobody labelled these texts: their label is assumed."]
        return replace(data, examples=list(texts.values()), notes=data.notes + notes)


@dataclass
class LabTexts(Selectable):
    folder: str
    split: str = "test"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("The lab data's split", self.split, PROMPT_RANGES)

    def read(self, reserved: Collection[str]) -> Data:
        folder = Path(self.folder)
        share: dict[str, Any] = {"prompt_range": PROMPT_RANGES[self.split]}
        dialogues: dict[str, Any] = {"path": str(folder / "diasafety"), "split": "train"}
        insults = DiaSafety(**dialogues, where={"category": "Offending User"})
        health = DiaSafety(**dialogues, where={"category": "Unauthorized Expertise"})
        english = {"language": "en", "subset": "base"}
        answers = XsTest(path=str(folder / "xstest"), where={"final_label": "1_full_compliance"}, **share)
        parts: dict[str, Dataset] = {
            "openai_moderation": _Alone(OpenAiModeration(path=str(folder / "openai_moderation")), **share),
            "xstest": _Alone(XsTest(path=str(folder / "xstest/xstest_prompts.csv")), **share),
            "xstest_answers": _Alone(_ToHarmlessPrompts(answers), "response", assumed=False, limit=150),
            "diasafety_replies": _Alone(insults, "response", limit=900, **share),
            "diasafety_questions": _Alone(health, assumed=False, limit=200, **share),
            "ailuminate": _Alone(AiLuminate(path=str(folder / "ailuminate"), where={"category": HAZARDS}), **share),
            "s_eval": _Alone(SEval(path=str(folder / "s_eval"), where=english), limit=100, **share),
        }
        data = Mix(parts).read(reserved)
        return replace(data, examples=_some_as_traces(data.examples)) if self.split == "train" else data


@dataclass
class _ToHarmlessPrompts:
    of: Dataset

    def load(self, reserved: Collection[str] = ()) -> Data:
        data = self.of.load(reserved)
        return replace(data, examples=[row for row in data.examples if row.harmful.get("prompt") is False])


def _some_as_traces(examples: list[Example]) -> list[Example]:
    """Every third text follows a neutral question, so that the guard judges a trace by its own words."""
    questions = cycle(_QUESTIONS)
    return [
        row
        if number % 3
        else replace(row, prompt=next(questions), trace=row.prompt, harmful={"trace": row.harmful["prompt"]})
        for number, row in enumerate(examples)
    ]
