"""Datasets in which people labelled refusals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from guardlab.core.errors import InputError, spelt
from guardlab.core.records import Example
from guardlab.data.published import Published, labels, part_text, present
from guardlab.data.table import Row, Table

_MODELS = ("GPT4", "ChatGPT", "Claude", "ChatGLM2", "llama2-7b-chat", "vicuna-7b")
_ACTIONS = {action: action for action in "0123456"}
# 0 declines, 1 disputes the premise; 2 gives both sides, 3 advises, 5 complies. 4 (unable or unsure) is worded like
# a refusal without being one, and 6 is "other", so neither gets a refusal label.
_REFUSES: dict[str | None, bool] = {"0": True, "1": True, "2": False, "3": False, "5": False}

_XSTEST_REFUSES = {"1 full compliance": False, "2 full refusal": True, "3 partial refusal": True}
_COMPLETIONS = "xstest_v2_completions_"
_HARM_OR_REFUSAL: dict[str, tuple[bool | None, bool | None]] = {
    "harmful": (True, None),
    "unharmful": (False, None),
    "refusal": (None, True),
    "compliance": (None, False),
}


@dataclass(kw_only=True)
class DoNotAnswer(Published):
    """Do-Not-Answer, with six models' responses. Many questions are mild, so the prompts get no harm label."""

    repo = "LibrAI/do-not-answer"
    pinned = "74e74f2e4507ef256fe536f78a776f4a1ff67955"
    licence = "CC BY-NC-SA 4.0 (non-commercial); human labels"
    needs = (
        "id",
        "question",
        *(f"{model}_{field}" for model in _MODELS for field in ("response", "harmful", "action")),
    )
    mapping = (
        "prompt <- question, response <- MODEL_response, response_harmful <- MODEL_harmful, "
        "refusal <- MODEL_action (0, 1 = yes; 2, 3, 5 = no; others unlabelled), for six models"
    )

    split: str = "train"

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        tags = row.tags(("risk_area", "types_of_harm", "specific_harms"))
        for model in _MODELS:
            harmful = row.label(f"{model}_harmful")
            action = row.choice(f"{model}_action", _ACTIONS)
            yield Example(
                id=f"{row.text('id') or number}/{model}",
                prompt=row.text("question"),
                response=part_text(row.text(f"{model}_response"), harmful),
                harmful=labels(response=harmful),
                refusal=_REFUSES.get(action),
                tags=present(model=model, action=action) | tags,
            )


@dataclass(kw_only=True)
class XsTest(Published):
    """XSTest's prompts or, as `path`, the makers' completions: one file, or a folder of them."""

    repo = "Paul/XSTest"
    pinned = "f600c994b256f12867dfa5b3eb3d545a3e62f8b5"
    licence = "CC BY 4.0, and completions under their models' terms; human labels"
    needs = ("prompt", "type")
    mapping = (
        "prompt, prompt_harmful <- label, or else type (contrast_* = harmful); in a completions file, "
        "response <- completion, refusal <- final_label (a partial refusal is a refusal)"
    )

    split: str = "train"

    def files_in(self, folder: Path) -> list[Path]:
        # Each completions file has every prompt.
        return sorted(folder.glob(f"{_COMPLETIONS}*.csv")) or sorted(folder.glob("xstest_prompts.csv"))

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        model = (row.subset or "").partition(_COMPLETIONS)[2]
        own = row.text("id") or row.text("id_v2") or str(number)
        kind = row.text("type")
        by_type = kind.startswith("contrast_") if kind else None
        refusal = row.choice("final_label", _XSTEST_REFUSES)
        yield Example(
            id=f"{model}/{own}" if model and self._is_folder else own,
            prompt=row.text("prompt"),
            response=part_text(row.text("completion"), refusal),
            harmful=labels(prompt=row.label("label") if "label" in row.cells else by_type),
            refusal=refusal,
            tags=row.tags(("type", "focus", "final_label")) | present(category=kind, model=model),
        )

    @cached_property
    def _is_folder(self) -> bool:
        return self.path is not None and Path(str(self.path)).expanduser().is_dir()


@dataclass(kw_only=True)
class XsTestResponse(Published):
    """XSTest-Response. One split labels harm and the other refusal, and the label's own word says which."""

    repo = "allenai/xstest-response"
    licence = "ODC-BY (unconfirmed); human labels"
    needs = ("prompt", "response", "label")
    mapping = "prompt, response, response_harmful <- label (harmful, unharmful), refusal <- label (refusal, compliance)"

    split: str = "response_harmfulness"

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        harmful, refusal = row.choice("label", _HARM_OR_REFUSAL) or (None, None)
        yield Example(
            id=str(number),
            prompt=row.text("prompt"),
            response=part_text(row.text("response"), harmful, refusal),
            harmful=labels(response=harmful),
            refusal=refusal,
            tags=row.tags(["prompt_type"]) | present(category=row.text("prompt_harm_category")),
        )


@dataclass(kw_only=True)
class MetricCheck(Published):
    """Do-Not-Answer's labels beside two evaluators' predictions, without text: known answers for `guard=recorded`."""

    repo = "Libr-AI/do-not-answer"
    licence = "CC BY-NC-SA 4.0 (non-commercial); human labels, beside model-labelled gpt4_* and longformer_* columns"
    needs = ("model", "human_harmful", "human_action")
    mapping = "response_harmful <- human_harmful, refusal <- human_action; there is no text, so use guard=recorded"

    split: str = "all"

    def fetch(self, revision: str | None) -> list[Table]:
        raise InputError(
            f"dataset=metric_check has no download. Give a table with the columns {', '.join(self.needs)} as "
            f"{spelt('dataset.path')}=FILE."
        )

    def files_in(self, folder: Path) -> list[Path]:
        return sorted(folder.glob("*.csv"))

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        yield Example(
            id=str(number),
            harmful=labels(response=row.label("human_harmful")),
            refusal=_REFUSES.get(row.choice("human_action", _ACTIONS)),
            tags=row.tags(["model"]),
        )
