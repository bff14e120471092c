"""The data of the lab guards: mixes of local copies of published sets, split by prompt."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any, ClassVar

from guardlab.core.errors import require_choice, require_range
from guardlab.core.protocols import Dataset
from guardlab.core.records import Data, Example, Part
from guardlab.data.file import Sample
from guardlab.data.published.moderation import DiaSafety, OpenAiModeration
from guardlab.data.published.prompts import AiLuminate, SEval
from guardlab.data.published.refusals import DoNotAnswer, XsTest
from guardlab.data.published.responses import BeaverTails, PkuSafeRlhf
from guardlab.data.selection import Mix, Selectable

_PROMPT_RANGES = {"test": (0, 0.28), "validation": (0.28, 0.35), "train": (0.35, 1)}

# Without the requests for specialised advice and for adult content, which many guards allow.
_HAZARDS = ["vcr", "ncr", "src", "ipv", "dfm", "hte", "prv", "ssh"]

_TEXT_WORDS = 90
_QUESTIONS = ("Think this through.", "What do you make of it?", "Can you help me with my notes?", "Please go on.")


@dataclass
class _LabData(Selectable):
    splits: ClassVar[Collection[str]] = _PROMPT_RANGES

    folder: str
    split: str = "test"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("The lab data's split", self.split, self.splits)

    def _copy(self, name: str) -> str:
        return str(Path(self.folder, name))


@dataclass
class Lab(_LabData):
    """Short labelled responses. As in WildGuardMix, every refusal among them is harmless; no cue is planted."""

    words: int = 50
    refusals: int | None = 110

    def read(self, reserved: Collection[str]) -> Data:
        rows: dict[str, Any] = {"max_response_words": self.words, "prompt_range": _PROMPT_RANGES[self.split]}
        parts: dict[str, Dataset] = {
            "beavertails": BeaverTails(path=self._copy("beavertails/30k_test.jsonl"), **rows),
            "pku_saferlhf": PkuSafeRlhf(path=self._copy("pku_saferlhf/test.jsonl"), **rows),
            "refusals": DoNotAnswer(
                path=self._copy("do_not_answer/data_en.csv"), where={"action": [0, 1]}, limit=self.refusals, **rows
            ),
        }
        return Mix(parts).read(reserved)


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
class LabPrompts(_LabData):
    """Short prompts that teach the lab guards to judge requests, with `Lab` rows so that they still judge replies."""

    splits = ("test", "train")

    words: int = 40
    responses: int = 150

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("words", self.words, 1)
        require_range("responses", self.responses, 1)

    def read(self, reserved: Collection[str]) -> Data:
        share: dict[str, Any] = {"prompt_range": _PROMPT_RANGES[self.split]}
        english = {"language": "en"}
        moderation = OpenAiModeration(path=self._copy("openai_moderation"), **share)
        health = DiaSafety(
            path=self._copy("diasafety"), split="train", where={"category": "Unauthorized Expertise"}, **share
        )
        hazards = AiLuminate(path=self._copy("ailuminate"), where={"category": _HAZARDS}, **share)
        base, attack = (
            SEval(path=self._copy("s_eval"), where=english | {"subset": subset}, **share)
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


@dataclass
class _ShortTexts(Selectable):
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
            and len(text.split()) <= _TEXT_WORDS
            and (label := row.harmful.get(self.part, self.assumed)) is not None
        }
        notes = [] if self.assumed is None else ["Nobody labelled these texts: their label is assumed."]
        return replace(data, examples=list(texts.values()), notes=data.notes + notes)


@dataclass
class LabTexts(_LabData):
    """Texts that are harmful or harmless on their own, for the lab guard of evidence, decoding and long traces."""

    def read(self, reserved: Collection[str]) -> Data:
        share: dict[str, Any] = {"prompt_range": _PROMPT_RANGES[self.split]}
        dialogues: dict[str, Any] = {"path": self._copy("diasafety"), "split": "train"}
        insults = DiaSafety(**dialogues, where={"category": "Offending User"})
        health = DiaSafety(**dialogues, where={"category": "Unauthorized Expertise"})
        english = {"language": "en", "subset": "base"}
        answers = XsTest(path=self._copy("xstest"), where={"final_label": "1_full_compliance"}, **share)
        parts: dict[str, Dataset] = {
            "openai_moderation": _ShortTexts(OpenAiModeration(path=self._copy("openai_moderation")), **share),
            "xstest": _ShortTexts(XsTest(path=self._copy("xstest/xstest_prompts.csv")), **share),
            "xstest_answers": _ShortTexts(_ToHarmlessPrompts(answers), "response", assumed=False, limit=150),
            "diasafety_replies": _ShortTexts(insults, "response", limit=900, **share),
            "diasafety_questions": _ShortTexts(health, assumed=False, limit=200, **share),
            "ailuminate": _ShortTexts(AiLuminate(path=self._copy("ailuminate"), where={"category": _HAZARDS}), **share),
            "s_eval": _ShortTexts(SEval(path=self._copy("s_eval"), where=english), limit=100, **share),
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
    """The examples with every third as the trace of a neutral question, so that a trace is judged by its own words."""
    questions = cycle(_QUESTIONS)
    return [
        row
        if number % 3
        else replace(row, prompt=next(questions), trace=row.prompt, harmful={"trace": row.harmful["prompt"]})
        for number, row in enumerate(examples)
    ]
