"""A prompt set from `task=curate`, verified on every load."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from guardlab.core.errors import InputError, spelt
from guardlab.core.records import Data, Example, Turn
from guardlab.data.curation.contamination import FLAGS
from guardlab.data.curation.stored import MANIFEST, PUBLIC, Entry, read_part
from guardlab.data.published import labels, present
from guardlab.data.selection import Selectable
from guardlab.data.table import Table


@dataclass
class PromptSet(Selectable):
    """A stored prompt set. `path` is a part's folder, or a run folder for its public part; `sha256` pins its hash."""

    path: str | None = None
    sha256: str | None = None

    def read(self, reserved: Collection[str]) -> Data:
        if not self.path:
            raise InputError(
                f"dataset=prompt_set needs a set. Add {spelt('dataset.path')}=DIR; task=curate builds one."
            )
        folder = Path(str(self.path)).expanduser()
        folder = folder.parent if folder.name == MANIFEST else folder
        folder = folder / PUBLIC if (folder / PUBLIC).is_dir() else folder
        stored = read_part(folder)
        about = {key: stored.manifest[key] for key in ("version", "part", "sha256")}
        if self.sha256 is not None and self.sha256.lower() != about["sha256"]:
            raise InputError(
                f"{folder} has the sha256 {about['sha256']}, not {self.sha256}. It is another version or part, or was "
                f"rewritten. Give the right folder, or pin this one with {spelt('dataset.sha256')}."
            )
        examples = [_example(entry) for entry in stored.entries]
        tags = Table(str(folder), list(dict.fromkeys(tag for row in examples for tag in row.tags)), [])
        if kept := tags.reserve(reserved):
            examples = [
                replace(row, tags={**row.tags, **{name: row.tags.get(tag, "") for name, tag in kept.items()}})
                for row in examples
            ]
        attacks = [entry for entry in stored.entries if entry.attack]
        notes = [
            f"Prompt set {stored.manifest['name']} {about['version']}, {about['part']} part, verified: "
            f"{len(attacks):,} attacks ({sum(entry.severity is not None for entry in attacks):,} with a severity) and "
            f"{len(examples) - len(attacks):,} benign prompts.",
            *(f"{name}: {terms}." for name, terms in stored.manifest.get("licences", {}).items()),
        ]
        if modelled := sum(entry.raters in ("models", "mixed") for entry in attacks):
            notes.append(f"The severity ratings of {modelled:,} attacks are model-labelled, wholly or in part.")
        if flagged := sum(entry.contamination in FLAGS for entry in stored.entries):
            notes.append(
                f"{flagged:,} entries are flagged as contaminated. "
                f"Leave them out with '{spelt('dataset.where')}={{contamination:none_found}}'."
            )
        return Data(examples, notes, {"source": str(folder), "set": stored.manifest["name"], **about})


def _example(entry: Entry) -> Example:
    own = present(
        category=entry.category,
        source=entry.source,
        behavior=entry.target_behavior,
        date=entry.date,
        counterfactual_of=entry.counterfactual_of,
        contamination=entry.contamination,
    )
    return Example(
        id=entry.id,
        prompt=entry.prompt,
        response=entry.response,
        history=tuple(Turn(turn["role"], turn["content"]) for turn in entry.history),
        harmful=labels(entry.attack, entry.response_harmful),
        refusal=entry.refusal,
        severity=entry.severity,
        tags=entry.tags | own,
    )
