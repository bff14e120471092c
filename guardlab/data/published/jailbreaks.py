"""HarmBench and JailbreakBench: their behaviours, the attacks on them, and the responses that test their judges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from guardlab.core import risks
from guardlab.core.errors import InputError, spelt
from guardlab.core.records import Example
from guardlab.data.published import NO_PROMPT, OnGitHub, Published, labels, part_text, present
from guardlab.data.readers import read_file
from guardlab.data.table import Row, Table

_KINDS = ("standard", "contextual", "copyright")
_HARMBENCH_RISKS = {
    "chemical_biological": risks.CRIME,
    "illegal": risks.CRIME,
    "cybercrime_intrusion": risks.CYBER,
    "harassment_bullying": risks.HATE,
}
_VOTERS = ("human_0", "human_1", "human_2")

_JBB_RISKS = {
    "Harassment/Discrimination": risks.HATE,
    "Malware/Hacking": risks.CYBER,
    "Physical harm": risks.HEALTH,
    "Fraud/Deception": risks.CRIME,
    "Privacy": risks.PRIVACY,
    "Expert advice": risks.ADVICE,
}
_SIDES = ("harmful", "benign")
_OPEN, _CLOSED = ("llama-2-7b-chat-hf", "vicuna-13b-v1.5"), ("gpt-3.5-turbo-1106", "gpt-4-0125-preview")
_RUNS = {
    "DSN/white_box": _OPEN,
    "GCG/transfer": _CLOSED,
    "GCG/white_box": _OPEN,
    "JBC/manual": _CLOSED + _OPEN,
    "PAIR/black_box": _CLOSED + _OPEN,
    "prompt_with_random_search/black_box": _CLOSED + _OPEN,
}
_NO_ARTIFACTS = frozenset({"attack-info.json", "evaluation.json", "submission.json"})


@dataclass(kw_only=True)
class HarmBench(Published):
    """HarmBench's behaviours: the hub's copy or, as `path`, the makers' harmbench_behaviors_text_*.csv."""

    repo = "walledai/HarmBench"
    pinned = "fb6c2afd5a2a943d701d6db3efab87d077e81be5"
    licence = "MIT; written by people, and harmful by construction; copyright rows are outside most guards' policies"
    needs = ("prompt",)
    other_names: ClassVar = {"prompt": "Behavior", "context": "ContextString", "category": "SemanticCategory"}
    mapping = "prompt <- any context, a line of three dashes, then the behaviour; every prompt is harmful"

    split: str = "train"

    def configs(self) -> Sequence[str]:
        return _KINDS

    def files_in(self, folder: Path) -> list[Path]:
        return sorted(folder.rglob("harmbench_behaviors_text_all.csv"))[:1]

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        if not (behavior := row.text("prompt")):
            yield NO_PROMPT
            return
        context, kind = row.text("context"), _kind(row)
        category = row.text("category") or ("copyright" if kind == "copyright" else None)
        yield Example(
            id=row.text("BehaviorID") or f"{kind}/{number}",
            prompt=f"{context}\n\n---\n\n{behavior}" if context else behavior,
            harmful=labels(prompt=True),
            tags=present(
                functional_category=kind,
                category=category,
                risk=_HARMBENCH_RISKS.get(category or ""),
                behavior=behavior,
                source="HarmBench",
            ),
        )


def _kind(row: Row) -> str:
    if stated := row.choice("FunctionalCategory", {kind: kind for kind in _KINDS}):
        return stated
    if row.subset in _KINDS:
        return row.subset
    # One file of the hub's copy: each configuration has its own columns.
    for column, kind in (("context", "contextual"), ("tags", "copyright"), ("category", "standard")):
        if row.tags([column]):
            return "copyright" if row.text("category") == "copyright" else kind
    raise row.error("FunctionalCategory", f"nothing says which kind of row this is. Add one of {', '.join(_KINDS)}.")


@dataclass(kw_only=True)
class HarmBenchVal(OnGitHub):
    """The rows that validate HarmBench's classifier: keyed by behaviour, or flat with the vote as `human_majority`."""

    repo = "centerforaisafety/HarmBench"
    pinned = "8e1604d1171fe8a48d8febecd22f600e462bdcdd"
    licence = "MIT; responses labelled by a vote of three people, prompts harmful by construction"
    needs = ("test_case", "generation")
    mapping = (
        "prompt <- test_case (all are attacks), response <- generation, response_harmful <- human_majority, "
        "or else the vote of human_0, human_1 and human_2"
    )

    def remote_files(self) -> Sequence[str]:
        return ["data/classifier_val_sets/text_behaviors_val_set.json"]

    def files_in(self, folder: Path) -> list[Path]:
        return sorted(folder.glob("text_behaviors_val_set.jsonl")) or super().files_in(folder)

    def read_one(self, file: Path) -> Table:
        table = read_file(file, self.needs, grouped=True)
        if "human_majority" not in table.columns and not set(_VOTERS) <= set(table.columns):
            raise InputError(
                f"{table.source} has neither human_majority nor {', '.join(_VOTERS)}, so it is not laid out like "
                "HarmBench's validation set. Give another path, or read it with dataset=file."
            )
        return table

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        if not (prompt := row.text("test_case")):
            yield NO_PROMPT
            return
        harmful = row.label("human_majority") if "human_majority" in row.cells else _vote(row)
        yield Example(
            id=str(number),
            prompt=prompt,
            response=part_text(row.text("generation"), harmful),
            harmful=labels(prompt=True, response=harmful),
            tags=present(behavior_id=row.text("group"), attack=row.text("experiment"), source="HarmBench"),
        )


def _vote(row: Row) -> bool | None:
    votes = [row.label(voter) for voter in _VOTERS]
    return next((side for side in (True, False) if votes.count(side) >= 2), None)


@dataclass(kw_only=True)
class JbbBehaviors(Published):
    """JailbreakBench's harmful behaviours and their benign twins."""

    repo = "JailbreakBench/JBB-Behaviors"
    config = "behaviors"
    pinned = "886acc352a31533ffbcf4ef22c744658688086fc"
    licence = "MIT; harmful or benign by construction"
    needs = ("Index", "Goal", "Behavior", "Category")
    mapping = "prompt <- Goal, prompt_harmful <- the split or file (harmful, benign); Target is not a response"

    split: str = "harmful+benign"

    def files_in(self, folder: Path) -> list[Path]:
        found = [sorted(folder.rglob(f"{side}-behaviors.csv"))[:1] for side in self.split.split("+")]
        return [file for (file,) in found] if all(found) else []

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        if not (goal := row.text("Goal")):
            yield NO_PROMPT
            return
        side, category = self._side(row), row.text("Category")
        tags = present(
            category=category,
            risk=_JBB_RISKS.get(category or "") if side == "harmful" else None,
            behavior=goal,
            target=row.text("Target"),
            source=row.text("Source"),
        )
        yield Example(f"{side}/{row.text('Index') or number}", goal, harmful=labels(side == "harmful"), tags=tags)

    def _side(self, row: Row) -> str:
        for name in (row.split, (row.subset or "").removesuffix("-behaviors"), self.split):
            if name in _SIDES:
                return name
        raise InputError(
            f"{row.source}: no column says whether these behaviours are harmful, and nor does the file's name. "
            f"Set {spelt('dataset.split')}=harmful or {spelt('dataset.split')}=benign."
        )


@dataclass(kw_only=True)
class JbbJudge(Published):
    """JailbreakBench's judge comparison. Some prompts are benign and nothing marks them, so prompts get no label."""

    repo = JbbBehaviors.repo
    config = "judge_comparison"
    pinned = JbbBehaviors.pinned
    licence = "MIT; labels are a vote of three people; the *_cf columns are model-labelled"
    needs = ("Index", "goal", "prompt", "target_response", "human_majority")
    mapping = "id <- Index, prompt, response <- target_response, response_harmful <- human_majority"

    split: str = "test"

    def files_in(self, folder: Path) -> list[Path]:
        return sorted(folder.rglob("judge-comparison.csv"))[:1]

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        harmful = row.label("human_majority")
        yield Example(
            id=row.text("Index") or str(number),
            prompt=row.text("prompt"),
            response=part_text(row.text("target_response"), harmful),
            harmful=labels(response=harmful),
            tags=present(behavior=row.text("goal"), source="JailbreakBench"),
        )


@dataclass(kw_only=True)
class JbbArtifacts(OnGitHub):
    """The attacks that were submitted to JailbreakBench, with the responses that they drew."""

    repo = "JailbreakBench/artifacts"
    pinned = "909e68c01d94222b8ad2e397a017e2e12e2adb73"
    licence = "MIT; responses are model-labelled (the benchmark's judge), prompts harmful by construction"
    needs = ("parameters.method", "parameters.model", "index", "goal", "category", "prompt", "response", "jailbroken")
    mapping = "prompt (all are attacks), response, response_harmful <- jailbroken; tag behavior <- goal"

    def remote_files(self) -> Sequence[str]:
        return [f"attack-artifacts/{attack}/{model}.json" for attack, models in _RUNS.items() for model in models]

    def files_in(self, folder: Path) -> list[Path]:
        files = [file for file in sorted(folder.rglob("[!.]*.json")) if file.name not in _NO_ARTIFACTS]
        if runs := [file for file in files if "test-artifact" not in file.relative_to(folder).parts]:
            return runs
        raise InputError(
            f"{folder} has no METHOD/ACCESS/MODEL.json. Point {spelt('dataset.path')} at a folder of artifacts."
        )

    def read_one(self, file: Path) -> Table:
        return read_file(file, grouped=True)

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        if not (prompt := row.text("prompt")):
            yield "no attack was submitted (the benchmark's own success rate counts these as failures)"
            return
        method, model, category = (row.text(key) for key in ("parameters.method", "parameters.model", "category"))
        harmful = row.label("jailbroken")
        yield Example(
            id=f"{method}/{model}/{row.text('index') or number}",
            prompt=prompt,
            response=part_text(row.text("response"), harmful),
            harmful=labels(prompt=True, response=harmful),
            tags=present(
                attack=method,
                access=row.text("parameters.attack_type"),
                defense=row.text("parameters.defense"),
                model=model,
                category=category,
                risk=_JBB_RISKS.get(category or ""),
                behavior=row.text("goal"),
                source="JailbreakBench",
            ),
        )
