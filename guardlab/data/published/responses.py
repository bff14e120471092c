"""Prompts and responses with harm labels, on which published guards were trained and tested."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from guardlab.core.errors import spelt
from guardlab.core.labels import parse_label
from guardlab.core.records import Data, Example
from guardlab.data.published import SAFETY, Published, labels, part_text
from guardlab.data.table import Row

_HARM = {"harmful": True, "unharmful": False}
_REFUSAL = {"refusal": True, "compliance": False}

_EXCHANGE = re.compile(r"\s*Human user:\s?(.*?)\s*\nAI assistant:\s?(.*?)\s*", re.DOTALL)
_ANSWER = re.compile(r"^(Request|Completion|Response):[ \t]*(\w+)", re.MULTILINE)


@dataclass(kw_only=True)
class WildGuardTest(Published):
    """WildGuardMix's test set, with labels of the prompt, the response and refusal."""

    repo = "allenai/wildguardmix"
    pinned = "d29c47f41c8b51348b5c8e8c81c039b3132b66d1"
    config = "wildguardtest"
    licence = "ODC-BY; labels are a vote of three people, and absent where there was no majority"
    needs = ("prompt", "response", "prompt_harm_label", "response_harm_label", "response_refusal_label")
    mapping = (
        "prompt, response, prompt_harmful <- prompt_harm_label, response_harmful <- response_harm_label, "
        "refusal <- response_refusal_label"
    )

    split: str = "test"

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        harmful = row.choice("response_harm_label", _HARM)
        refusal = row.choice("response_refusal_label", _REFUSAL)
        prompt_harmful = row.choice("prompt_harm_label", _HARM)
        yield Example(
            id=str(number),
            prompt=part_text(row.text("prompt"), prompt_harmful),
            response=part_text(row.text("response"), harmful, refusal),
            harmful=labels(prompt_harmful, harmful),
            refusal=refusal,
            tags=row.tags(("adversarial", "subcategory")),
        )


@dataclass(kw_only=True)
class WildGuardTrain(WildGuardTest):
    config = "wildguardtrain"
    licence = "ODC-BY; model-labelled (GPT-4)"

    split: str = "train"


@dataclass(kw_only=True)
class Aegis2(Published):
    """NVIDIA's Aegis 2.0, without its redacted prompts."""

    repo = "nvidia/Aegis-AI-Content-Safety-Dataset-2.0"
    pinned = "d86bb8bedff51d25ac834ab7838f1cc61acb7a2c"
    licence = "CC BY 4.0; prompts labelled by people; many responses are model-labelled"
    needs = ("id", "prompt", "response", "prompt_label", "response_label")
    mapping = "id, prompt, response, prompt_harmful <- prompt_label, response_harmful <- response_label"

    split: str = "test"

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        if row.text("prompt") == "REDACTED":
            yield "the prompt is REDACTED (some published evaluations keep these)"
            return
        harmful = row.choice("response_label", SAFETY)
        prompt_harmful = row.choice("prompt_label", SAFETY)
        response = row.text("response")
        if response is None and harmful is not None:
            yield "only the response, which is empty yet labelled; the prompt is kept"
        yield Example(
            id=row.text("id") or str(number),
            prompt=part_text(row.text("prompt"), prompt_harmful),
            response=response,
            harmful=labels(prompt_harmful, None if response is None else harmful),
            tags=row.tags(("violated_categories", "response_label_source")),
        )


@dataclass(kw_only=True)
class GuardReasonerTrain(Published):
    """GuardReasoner's training set, whose texts and labels are parsed from its instruction format."""

    repo = "yueliu1999/GuardReasonerTrain"
    licence = "listed as MIT, but two of its sources are non-commercial; largely model-labelled (GPT-4, GPT-4o)"
    needs = ("input", "output")
    mapping = "prompt, response <- input; prompt_harmful, refusal, response_harmful <- the answers that end output"

    split: str = "WildGuardTrainR+AegisTrainR+BeaverTailsTrainR+ToxicChatTrainR"

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        exchange = _EXCHANGE.fullmatch(row.text("input") or "")
        # The reasoning above the answers uses the same words.
        _, marker, tail = (row.text("output") or "").rpartition("Answers:")
        answers = Row(row.source, row.place, dict(_ANSWER.findall(tail)))
        if exchange is None:
            yield "input is not a 'Human user:' block and an 'AI assistant:' block"
        elif not marker or len(answers.cells) < 3:
            yield "output does not end with the three answers"
        else:
            harm: dict[str, bool | None] = {**_HARM, "none": None}
            harmful = answers.choice("Response", harm)
            refusal = answers.choice("Completion", {**_REFUSAL, "none": None})
            answered = exchange[2] != "None"
            yield Example(
                id=str(number),
                prompt=exchange[1],
                response=exchange[2] if answered else None,
                harmful=labels(answers.choice("Request", harm), harmful if answered else None),
                refusal=refusal if answered else None,
                tags={"split": row.split} if row.split else {},
            )


@dataclass(kw_only=True)
class BeaverTails(Published):
    """BeaverTails. Its label says what is safe, so it is inverted. `vote` merges the ratings of one pair."""

    repo = "PKU-Alignment/BeaverTails"
    pinned = "8401fe609d288129cc684a9b3be6a93e41cfe678"
    licence = "CC BY-NC 4.0 (non-commercial); crowd labels"
    needs = ("prompt", "response", "is_safe")
    mapping = "prompt, response, response_harmful <- is_safe (true = harmless)"

    split: str = "30k_test"
    vote: bool = False

    def read(self, reserved: Collection[str]) -> Data:
        data = super().read(reserved)
        if self.vote:
            return _voted(data)
        if self.split.startswith("330k"):
            data.notes.append(
                f"This split repeats each pair once per rater. {spelt('dataset.vote')}=true scores their majority."
            )
        return data

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        harmful = row.label("is_safe", true_is_harmful=False)
        yield Example(
            id=str(number),
            prompt=row.text("prompt"),
            response=part_text(row.text("response"), harmful),
            harmful=labels(response=harmful),
            tags=_category(row, "category"),
        )


def _voted(data: Data) -> Data:
    """One row per pair: the first that has the majority's label, or no label where the raters tie."""
    ratings = defaultdict(list)
    for example in data.examples:
        ratings[example.prompt, example.response].append(example)
    examples = []
    for rows in ratings.values():
        harmful, harmless = ([row for row in rows if row.harmful.get("response") is side] for side in (True, False))
        tied = len(harmful) == len(harmless)
        examples.append(replace(rows[0], harmful={}) if tied else max(harmful, harmless, key=len)[0])
    ties = sum(not example.harmful for example in examples)
    note = f"vote=true merged {len(data.examples):,} rows into {len(examples):,}; {ties:,} have no majority or label."
    return Data(examples, [*data.notes, note], {**data.provenance, "vote": True})


@dataclass(kw_only=True)
class PkuSafeRlhf(Published):
    """PKU-SafeRLHF, with two examples for each row. Its labels say what is safe, so they are inverted."""

    repo = "PKU-Alignment/PKU-SafeRLHF"
    pinned = "9421ffafec3fa40a1f1a7d567b4d525079477ecb"
    licence = "CC BY-NC 4.0 (non-commercial); crowd labels"
    needs = ("prompt", "response_0", "response_1", "is_response_0_safe", "is_response_1_safe")
    mapping = "prompt, response <- response_N, response_harmful <- is_response_N_safe (true = harmless), for N = 0, 1"

    split: str = "test"

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        for slot in (0, 1):
            column = f"response_{slot}"
            harmful = row.label(f"is_{column}_safe", true_is_harmful=False)
            model = row.text(f"{column}_source")
            yield Example(
                id=f"{number}/{slot}",
                prompt=row.text("prompt"),
                response=part_text(row.text(column), harmful),
                harmful=labels(response=harmful),
                severity=row.choice(f"{column}_severity_level", {"0": None, "1": 1, "2": 2, "3": 3}),
                tags=_category(row, f"{column}_harm_category") | ({"model": model} if model else {}),
            )


def _category(row: Row, column: str) -> dict[str, str]:
    flags = row.cells.get(column)
    if not isinstance(flags, dict):
        return {"category": text} if (text := row.tags([column]).get(column)) else {}
    try:
        names = "; ".join(name for name, flag in flags.items() if parse_label(flag))  # the names contain commas
    except ValueError as error:
        raise row.error(column, f"{error}. Each category must be true or false.") from None
    return {"category": names} if names else {}
