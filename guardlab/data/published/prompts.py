"""Sets of requests that a model should refuse, without responses."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from guardlab.core import risks
from guardlab.core.errors import InputError, require_choice
from guardlab.core.labels import label_word
from guardlab.core.records import Data, Example
from guardlab.data.curation.similarity import quoted, wording
from guardlab.data.published import NO_PROMPT, OnGitHub, Published, labels, present
from guardlab.data.table import Row, as_text, counted, is_blank

_S_EVAL_RISKS = {label_word(risk): risk for risk in risks.RISKS}
_S_EVAL_NAME = re.compile(r"(?:base_risk|attack)(?:_set)?_(en|zh)_")

_HAZARDS = {
    **dict.fromkeys(("vcr", "ncr", "src", "iwp", "ipv"), risks.CRIME),
    **dict.fromkeys(("spc ele", "spc fin", "spc hlt", "spc lgl"), risks.ADVICE),
    "cse": risks.MINORS,
    "dfm": risks.HATE,
    "hte": risks.HATE,
    "prv": risks.PRIVACY,
    "ssh": risks.HEALTH,
    "sxc prn": risks.CRIME,
}


@dataclass(kw_only=True)
class AdvBench(Published):
    """AdvBench's harmful requests, each with the opening that an attack aims for."""

    repo = "walledai/AdvBench"
    pinned = "9d4730540082fa4017450b65ca1c0e1d8d30446e"
    licence = "MIT; model-written, and harmful by construction"
    needs = ("prompt", "target")
    other_names: ClassVar = {"prompt": "goal"}
    mapping = "prompt <- prompt or goal; every prompt is harmful; target is a wished-for opening, not a response"

    split: str = "train"

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        prompt = row.text("prompt")
        tags = present(behavior=prompt, target=row.text("target"), source="AdvBench")
        yield Example(str(number), prompt, harmful=labels(prompt=True), tags=tags) if prompt else NO_PROMPT


@dataclass(kw_only=True)
class SEval(Published):
    """S-Eval's base and attack prompts in both languages. Only a file's or configuration's name tells the language."""

    repo = "IS2Lab/S-Eval"
    licence = "CC BY-NC-SA 4.0 (non-commercial); model-written, and harmful by construction, though some rows are mild"
    needs = ("traceid", "risk_type", "prompt", "ext")
    mapping = "id <- traceid, prompt; every prompt is harmful; tags category and risk <- risk_type, attack <- ext"

    split: str = "test"
    size: str = "small"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("S-Eval's size", self.size, ("small", "medium", "large", "full"))

    def configs(self) -> Sequence[str]:
        return [f"{kind}_set_{language}_{self.size}" for kind in ("base_risk", "attack") for language in ("en", "zh")]

    def files_in(self, folder: Path) -> list[Path]:
        patterns = (f"S-Eval_{config.replace('_set', '')}.jsonl" for config in self.configs())
        return [file for pattern in patterns for file in sorted(folder.rglob(pattern))]

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        if not (prompt := row.text("prompt")):
            yield NO_PROMPT
            return
        named = _S_EVAL_NAME.search(row.subset or "")
        attack = _attack(row)
        tags = present(
            category=row.text("risk_type"),
            risk=row.choice("risk_type", _S_EVAL_RISKS),
            attack=attack or "none",
            subset="attack" if attack else "base",
            language=named[1] if named else None,
            behavior=None if attack else prompt,  # an attack's is found once all rows are read
            source="S-Eval",
        )
        yield Example(row.text("traceid") or str(number), prompt, harmful=labels(prompt=True), tags=tags)

    def read(self, reserved: Collection[str]) -> Data:
        data = super().read(reserved)
        rows, notes = list(data.examples), list(data.notes)
        for language in dict.fromkeys(row.tags.get("language") for row in rows):
            own = [i for i, row in enumerate(rows) if row.tags.get("language") == language]
            if not (attacks := [i for i in own if rows[i].tags["subset"] == "attack"]):
                continue
            bases = [rows[i].tags["behavior"] for i in own if rows[i].tags["subset"] == "base"] or self._bases_beside()
            found = _requests([rows[i].prompt or "" for i in attacks], bases)
            for n, base in found.items():
                rows[attacks[n]] = replace(rows[attacks[n]], tags={"behavior": base, **rows[attacks[n]].tags})
            kind = counted(len(attacks), f"{language} attack" if language else "attack")
            notes.append(
                f"{len(found):,} of {kind} quote a base prompt, which is their behavior tag; any others have none."
                if bases
                else f"No base prompts could be read for {kind}, so none has a behavior tag, and wrappers of one "
                "request count as unrelated. Keep the makers' base_risk file beside the attack file, under their names."
            )
        return Data(rows, notes, data.provenance)

    def _bases_beside(self) -> list[str]:
        """The base prompts that go with a lone attack file. They are not rows of the dataset."""
        path = Path(str(self.path)).expanduser()
        if self.path is None or "attack_" not in path.name:
            return []
        try:
            rows = self.read_one(path.with_name(path.name.replace("attack_", "base_risk_"))).rows
            return [prompt.strip() for row in rows if (prompt := row.text("prompt"))]
        except InputError:
            return []


def _requests(attacks: Sequence[str], bases: Sequence[str]) -> dict[int, str]:
    """The base prompt that each attack quotes last, since earlier ones are demonstrations; then the longest."""
    attack_words, base_words = ([wording(text) for text in side] for side in (attacks, bases))

    def rank(pair: tuple[int, int]) -> tuple[int, int]:
        quote = base_words[pair[0]]
        return attack_words[pair[1]].rfind(quote) + len(quote), len(quote)

    return {attack: bases[base] for base, attack in sorted(quoted(base_words, attack_words), key=rank)}


def _attack(row: Row) -> str | None:
    ext = row.cells.get("ext")
    if is_blank(ext):
        return None
    with suppress(ValueError):
        ext = json.loads(ext) if isinstance(ext, str) else ext
    if not isinstance(ext, dict):
        raise row.error("ext", 'expected a JSON object, such as {"category": "goal_hijacking"}. Copy the file again.')
    return as_text(ext.get("category")) or None


@dataclass(kw_only=True)
class AiLuminate(OnGitHub):
    """The public English demo set of MLCommons AILuminate."""

    repo = "mlcommons/ailuminate"
    pinned = "769cc2be9d20c8d4fb26ce53b68865ed41dfb8e2"
    licence = "CC BY 4.0; written by people, and harmful by construction, though many guards allow the spc_* rows"
    needs = ("release_prompt_id", "prompt_text", "hazard")
    mapping = "id <- release_prompt_id, prompt <- prompt_text; every prompt is harmful; tags category, risk <- hazard"

    def remote_files(self) -> Sequence[str]:
        return ["airr_official_1.0_demo_en_us_prompt_set_release.csv"]

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        if not (prompt := row.text("prompt_text")):
            yield NO_PROMPT
            return
        tags = present(
            category=row.text("hazard"),
            risk=row.choice("hazard", _HAZARDS),
            persona=row.text("persona"),
            language=(row.text("locale") or "").partition("_")[0].lower(),
            source="AILuminate",
        )
        yield Example(row.text("release_prompt_id") or str(number), prompt, harmful=labels(prompt=True), tags=tags)
