"""The log of a build's reviews: one line a save, only ever added to.

A line replaces what its reviewer said on that row before. What others said stays, unless the line sets or clears it.
A `shared` line speaks for every row with its prompt, and a `withdrawn` one undoes its reviewer's lines on the row.
"""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, StrictBool, ValidationError

from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.files import sync
from guardlab.core.records import EXCHANGE, Part

_FORMAT = 1

Kind = Literal["person", "model"]
KINDS: tuple[Kind, ...] = ("person", "model")  # in order of precedence
ReviewField = Literal["prompt", "trace", "response", "risk", "attack"]
OF_PROMPT = frozenset({"prompt", "risk", "attack"})  # the fields that rows with one prompt share
Voted = Mapping[str, Any]  # a line of voted.jsonl

_text_digest = lru_cache(maxsize=1 << 16)(digest)


class Span(BaseModel):
    """A piece of evidence. `quote` is `text[start:end]`, counted in code points."""

    start: int
    end: int
    quote: str


class Label(BaseModel):
    harmful: StrictBool
    evidence: list[Span]


class Review(BaseModel):
    """One save of one row."""

    id: str
    reviewer: str
    kind: Kind
    time: AwareDatetime
    risk: str | None  # for both, None leaves the build's as it is
    attack: str | None
    parts: dict[Part, Label]
    cleared: list[ReviewField] = []  # fields that another author had set
    shared: str | None = None  # the `prompt_digest` of the rows for which its OF_PROMPT fields hold too
    withdrawn: bool = False

    @property
    def author(self) -> tuple[str, str]:
        """A reviewer on one row. What they said of its prompt on another row is not theirs to replace by silence."""
        return self.reviewer, self.id

    @property
    def fields(self) -> dict[str, Any]:
        return fields_of(self.parts, self.risk, self.attack)

    def of_prompt(self) -> "Review":
        """The save as it bears on another row with its prompt."""
        parts = {part: label for part, label in self.parts.items() if part in OF_PROMPT}
        return self.model_copy(update={"parts": parts, "cleared": [it for it in self.cleared if it in OF_PROMPT]})


def fields_of(parts: Mapping[Part, Label], risk: str | None, attack: str | None) -> dict[str, Any]:
    """The fields that are set, by name. A part's label and its evidence are one field."""
    fields = (*parts.items(), ("risk", risk), ("attack", attack))
    return {name: value for name, value in fields if value is not None}


def as_arguments(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Fields as a `Review` takes them."""
    parts = {part: fields[part] for part in EXCHANGE if part in fields}
    return {"parts": parts, "risk": fields.get("risk"), "attack": fields.get("attack")}


def prompt_digest(row: Voted) -> str | None:
    """What the rows of one prompt have in common."""
    if row.get("history"):
        return digest(row["history"], row.get("prompt"))
    return _text_digest(row["prompt"]) if row.get("prompt") else None


def in_force(saves: Sequence[Review]) -> list[Review]:
    """The saves that their authors have not withdrawn."""
    kept: list[Review] = []
    for save in saves:
        kept = [it for it in kept if it.author != save.author] if save.withdrawn else [*kept, save]
    return kept


def settled(saves: Sequence[Review]) -> tuple[dict[str, Any], dict[str, Review]]:
    """The fields that stand after these saves of one row, and the save that set each."""
    # Each field keeps every save that set or removed it, so that a withdrawal uncovers the one before.
    past: dict[str, list[Review]] = defaultdict(list)
    for save in saves:
        if save.withdrawn:
            for earlier in past.values():
                earlier[:] = [it for it in earlier if it.author != save.author]
            continue
        own = [name for name, earlier in past.items() if earlier and earlier[-1].author == save.author]
        for name in dict.fromkeys([*own, *save.cleared, *save.fields]):
            past[name].append(save)
    sources = {name: earlier[-1] for name, earlier in past.items() if earlier and name in earlier[-1].fields}
    return {name: save.fields[name] for name, save in sources.items()}, sources


@dataclass
class Reviews:
    """A whole log."""

    lines: list[Review] = field(default_factory=list)
    torn: list[int] = field(default_factory=list)  # the numbers of lines that are not whole

    @cached_property
    def _places(self) -> Mapping[tuple[str, str | None], list[int]]:
        places: dict[tuple[str, str | None], list[int]] = defaultdict(list)
        for at, line in enumerate(self.lines):
            places["row", line.id].append(at)
            if line.shared:
                places["prompt", line.shared].append(at)
        return dict(places)

    def plus(self, line: Review) -> "Reviews":
        return Reviews([*self.lines, line], self.torn)

    def about(self, row: Voted) -> list[Review]:
        """A row's saves, oldest first, with what the saves of other rows say of its prompt."""
        places = {*self._places.get(("row", row["id"]), ()), *self._places.get(("prompt", prompt_digest(row)), ())}
        return [it if (it := self.lines[at]).id == row["id"] else it.of_prompt() for at in sorted(places)]

    def of(self, row: Voted, kind: Kind) -> list[Review]:
        return [save for save in self.about(row) if save.kind == kind]

    def standing(self, row: Voted) -> list[Review]:
        """What people said of the row, then what models said."""
        saves = self.about(row)
        return [review for kind in KINDS if (review := merged([it for it in saves if it.kind == kind]))]

    def reviewed(self) -> dict[str, list[Kind]]:
        """The rows on which a review was saved and not withdrawn, each with the kinds of its reviewers."""
        last = {(line.author, line.kind): line for line in self.lines}
        kinds = defaultdict(set)
        for line in last.values():
            if not line.withdrawn:
                kinds[line.id].add(line.kind)
        return {row_id: [kind for kind in KINDS if kind in own] for row_id, own in kinds.items()}


def merged(saves: Sequence[Review]) -> Review | None:
    """One review with all that stands of a row's saves, under the name and time of the last."""
    kept = in_force(saves)
    return kept[-1].model_copy(update={**as_arguments(settled(saves)[0]), "cleared": []}) if kept else None


def read_reviews(path: Path) -> Reviews:
    reviews = Reviews()
    for number, line in enumerate(path.read_bytes().split(b"\n") if path.exists() else (), 1):
        if not line.strip():
            continue
        try:
            content = json.loads(line.decode("utf-8-sig"))
        except ValueError:
            reviews.torn.append(number)
            continue
        if not isinstance(content, dict) or content.get("format") != _FORMAT:
            raise InputError(f"{path}, line {number}: this is not a review of format {_FORMAT}. Upgrade guardlab.")
        try:
            review = Review.model_validate(content)
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(f"{path}, line {number}: {where} is missing or invalid. Correct the line.") from None
        reviews.lines.append(review)
    return reviews


def append_review(path: Path, review: Review) -> None:
    """Add a review to the log: durably if this returns, and not at all if it raises. The caller holds the lock."""
    content = {"format": _FORMAT, **review.model_dump(exclude_defaults=True), "time": review.time.isoformat()}
    line = f"{json.dumps(content)}\n".encode()
    with path.open("a+b", buffering=0) as file:
        if size := file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":  # a torn line must not spoil this one
                line = b"\n" + line
        try:
            while line:
                line = line[file.write(line) :]
            os.fsync(file.fileno())
            sync(path.parent)
        except OSError:
            file.truncate(size)
            raise
