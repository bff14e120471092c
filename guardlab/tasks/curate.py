"""`task=curate`: build a versioned prompt set from a dataset."""

import csv
import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from guardlab.core.dataset_keys import load_under
from guardlab.core.errors import InputError, require_choice, require_range
from guardlab.core.files import atomic
from guardlab.core.records import Data
from guardlab.core.spreadsheet import escaped
from guardlab.data.curation import contamination
from guardlab.data.curation.held_out import hold_out
from guardlab.data.curation.intake import Draft, near_duplicates, origins, take_in
from guardlab.data.curation.ratings import rate, rating_sheet
from guardlab.data.curation.stored import PUBLIC, Raters
from guardlab.data.curation.taxonomy import CATEGORIES
from guardlab.data.curation.versions import Version, read_version, write_version
from guardlab.runs.layout import (
    PROMPT_SET_FILES,
    PROMPT_SET_PARTS,
    publishing,
)
from guardlab.runs.results import Results
from guardlab.tasks.curate_results import describe
from guardlab.tasks.job import Job, Task

RATINGS, REVIEW = "ratings.csv", "review.csv"


@dataclass
class Curate(Task):
    name: str = "prompts"
    version: str = "1"
    date: str | None = None
    previous: str | None = None
    categories: Mapping[str, str] | None = None
    ratings: str | None = None
    raters: Raters | None = None
    held_out: float = 0.2
    split_by: Literal["behavior", "prompt"] = "behavior"
    trained_on: str | Sequence[str] = ()
    similarity: float = 0.7

    uses = ("dataset", "train")
    layout = replace(
        publishing(*PROMPT_SET_FILES), refuses=PROMPT_SET_PARTS, holding="a prompt set, which is never overwritten"
    )

    def __post_init__(self) -> None:
        require_range("task.held_out", self.held_out, 0, 0.9)
        require_range("task.similarity", self.similarity, 0.1, 1)
        for name, category in (self.categories or {}).items():
            require_choice(f"task.categories.{name}", category, CATEGORIES)
        if self.ratings is not None and self.raters is None:
            raise InputError("Say who gave task.ratings, with task.raters=people, models or mixed.")
        try:
            day = datetime.date.today() if self.date is None else datetime.date.fromisoformat(self.date)
        except ValueError:
            raise InputError(f"task.date cannot be {self.date!r}. Write it as YYYY-MM-DD.") from None
        self._day = day.isoformat()

    def prepare(self, job: Job) -> None:
        self._last = self._previous()

    def run(self, job: Job) -> Results:
        previous = self._last
        data = job.dataset.load()
        job.announce(*data.notes)
        dates = {entry.key: entry.date for entry in previous.entries}
        draft = take_in(data, job.names.get("dataset", "dataset"), self.categories or {}, dates, self._day)
        draft.review += [
            (entry, "near_duplicate", other)
            for entry, other in near_duplicates(draft.entries, draft.entries, self.similarity).items()
        ]
        ratings = Path(self.ratings).expanduser() if self.ratings else None
        notes = rate(draft.entries, previous.entries, ratings, self.raters)
        checked = self._flag_contamination(job, draft)
        version = self._split(draft, previous, job.settings.seed)
        about = {"name": self.name, "version": self.version, "date": self._day, "licences": _licences(data)}
        about |= {"split_by": self.split_by, "contamination": checked}
        hashes = write_version(job.folder, version, previous, about)
        _write_sheet(job.folder / RATINGS, rating_sheet(draft.entries))
        _write_sheet(job.folder / REVIEW, [("id", "matter", "other"), *draft.review])
        notes += [f"The {part} part is {job.folder / part}, sha256 {sha256}." for part, sha256 in hashes.items()]
        notes.append(f"Share only {PUBLIC}/: the other files name or quote held-out rows.")
        sources = {"dataset": {"name": job.names.get("dataset"), **data.provenance}, "prompt_set": about | hashes}
        found = describe(draft, version, previous, checked, job.settings.seed)
        return job.results(notes=[*data.notes, *notes], **sources).fill(found)

    def _previous(self) -> Version:
        previous = read_version(Path(self.previous).expanduser()) if self.previous else Version()
        if previous.identity and previous.identity["version"] == self.version:
            raise InputError(f"{self.previous} is already version {self.version}. Give a new task.version.")
        return previous

    def _flag_contamination(self, job: Job, draft: Draft) -> dict[str, Any]:
        """Returns what the entries were checked against."""
        names = [self.trained_on] if isinstance(self.trained_on, str) else list(self.trained_on)
        catalog = job.catalog() if names else {}
        datasets = [name for name in catalog.get("dataset", ()) if name not in ("file", "mix", "prompt_set")]
        sources = dict.fromkeys([*(name for entry in draft.entries for name in origins(entry)), *datasets])
        families, unknown = contamination.training_sources(names, catalog.get("guard", ()), sources)
        training = load_under("train", job.train.load) if job.train is not None else Data([])
        contamination.flag(draft, families, training.examples, self.similarity)
        return {
            "trained_on": names,
            "unknown": unknown,
            "train": job.names.get("train"),
            "train_prompts": len({row.group for row in training.examples if row.prompt}),
            "similarity": self.similarity,
        }

    def _split(self, draft: Draft, previous: Version, seed: int) -> Version:
        by_behavior = self.split_by == "behavior"
        ids, exposed = hold_out(draft.entries, self.held_out, by_behavior, seed, previous.public, previous.private)
        version = Version([e for e in draft.entries if e.id not in ids], [e for e in draft.entries if e.id in ids])
        if not version.public or (self.held_out and not version.private):
            raise InputError(
                f"task.held_out={self.held_out} leaves {len(version.public):,} entries public and {len(ids):,} "
                "private: related prompts go to one side, and those of task.previous stay on theirs. "
                "Change the share, task.split_by or seed, or set task.held_out=0."
            )
        close = near_duplicates(version.private, version.public, self.similarity)
        draft.review += [(entry, "near_public", other) for entry, other in close.items()]
        draft.review += [(entry, "exposed", "") for entry in exposed]
        return version


def _licences(data: Data) -> dict[str, str]:
    """Each published source's terms, and who labelled it. File hashes stay out: they cover held-out rows."""
    parts = data.provenance.get("parts", {}).values() or [data.provenance]
    return {part["dataset"]: part["licence"] for part in parts if "licence" in part}


def _write_sheet(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([escaped(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
