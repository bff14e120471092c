"""The arguments that every dataset takes to choose among its rows, and a mix of datasets."""

import random
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, TypeVar

from guardlab.core.errors import InputError, require_range, spelt, suggest
from guardlab.core.privacy import PRIVATE_TAGS, is_name
from guardlab.core.protocols import Dataset, load_under
from guardlab.core.records import Data, Example
from guardlab.data.table import as_text, counted

T = TypeVar("T")

_VALUES_SHOWN = 20


@dataclass(kw_only=True)
class Selectable(ABC):
    """The base of every dataset. A subclass reads all rows, and the fields select among them, in their order."""

    where: Mapping[str, Any] | None = None
    max_response_words: int | None = None
    prompt_range: Sequence[float] | None = None
    limit: int | None = None
    balance: bool = False
    seed: int = 0

    reads_where: ClassVar[bool] = False  # whether `read` applies `where` itself

    def __post_init__(self) -> None:
        if self.where is not None and not isinstance(self.where, Mapping):
            raise InputError("where maps a tag to a value or a list, as in 'dataset.where={language:[en,zh]}'.")
        for key, value in (("limit", self.limit), ("max_response_words", self.max_response_words)):
            if value is not None:
                if type(value) is not int:
                    raise InputError(f"{key} cannot be {value!r}. Give a whole number, or null for all rows.")
                require_range(key, value, 1)
        if self.prompt_range is not None:
            ends = as_list(self.prompt_range)
            if (
                len(ends) != 2
                or not all(isinstance(end, int | float) for end in ends)
                or not 0 <= ends[0] < ends[1] <= 1
            ):
                raise InputError(f"prompt_range cannot be {ends}. Give [low,high] between 0 and 1, such as [0,0.8].")
        if self.balance and self.limit is not None and self.limit % 2:
            raise InputError(f"balance=true cannot halve limit={self.limit}. Give an even limit.")

    @abstractmethod
    def read(self, reserved: Collection[str]) -> Data:
        """Every row, before selection. Ids may repeat."""

    def load(self, reserved: Collection[str] = ()) -> Data:
        data = self.read(reserved)
        source = data.provenance.get("source", "The dataset")
        examples, renamed = with_unique_ids(data.examples)
        notes = list(data.notes)
        if not examples:
            raise InputError(f"{source} has no usable rows. {' '.join(notes[1:])}".strip())
        if renamed:
            notes.append(f"{counted(renamed)} repeated an earlier id, and got the suffix #2, #3, ...")

        def keep(step: str, kept: list[Example]) -> list[Example]:
            if not kept:
                raise InputError(f"{source}: {step} leaves none of {counted(len(examples))}. Loosen or remove it.")
            notes.append(f"{step} kept {len(kept):,} of {counted(len(examples))}.")
            return kept

        for tag, allowed in (self.where or {}).items() if not self.reads_where else ():
            name = tag_named(str(tag), dict.fromkeys(name for it in examples for name in it.tags), source)
            kept = having(examples, [it.tags.get(name, "") for it in examples], name, allowed, source)
            examples = keep(where_step(str(tag), allowed), kept)
        if (most := self.max_response_words) is not None:
            short = [e for e in examples if len((e.response or "").split()) <= most]
            examples = keep(f"max_response_words={most}", short)
        if self.prompt_range is not None:
            low, high = self.prompt_range
            examples = keep(f"prompt_range=[{low}, {high})", [e for e in examples if low <= e.split_point < high])
        if self.limit is not None or self.balance:
            step = f"limit={self.limit}" if self.limit else "balance=true"
            kind = "balanced sample" if self.balance else "sample"
            examples = keep(f"{step} ({kind}, seed {self.seed})", self._draw(examples, source))
        read = data.provenance.get("rows_read", len(data.examples))
        return Data(examples, notes, {**data.provenance, "rows": len(examples), "rows_read": read})

    def _draw(self, examples: list[Example], source: str) -> list[Example]:
        # A prefix of one shuffle, so that a larger limit keeps the rows of a smaller one.
        order = list(range(len(examples)))
        random.Random(self.seed).shuffle(order)
        if not self.balance:
            return [examples[i] for i in sorted(order[: self.limit])]
        labels = [it.harmful.get("response", it.conversation and it.conversation.harmful) for it in examples]
        harmful, harmless = ([i for i in order if labels[i] is side] for side in (True, False))
        most = min(len(harmful), len(harmless))
        each = self.limit // 2 if self.limit else max(most, 1)
        if each > most:
            cure = f"Set limit to {2 * most} or less" if most else "Use data with both response labels"
            raise InputError(
                f"{source}: balance=true needs {each} harmful and {each} harmless responses, but there are "
                f"{len(harmful)} and {len(harmless)}. {cure}, or set balance=false."
            )
        return [examples[i] for i in sorted(harmful[:each] + harmless[:each])]


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def where_step(tag: str, allowed: Any) -> str:
    values = [as_text(value) for value in as_list(allowed)]
    shown = tag.casefold() not in PRIVATE_TAGS and all(map(is_name, values))  # notes go into reports
    return f"where {tag}={'|'.join(values) if shown else '...'}"


def tag_named(tag: str, tags: Collection[str], source: str) -> str:
    name = tag if tag in tags else next((name for name in tags if name.casefold() == tag.casefold()), None)
    if name is None:
        raise InputError(f"{source}: where names no tag {tag!r}. {suggest(tag, tags) if tags else 'It has no tags.'}")
    return name


def having(rows: Sequence[T], tags: Sequence[str], name: str, allowed: Any, source: str) -> list[T]:
    """The rows whose tag, given for each, is one of the allowed values."""
    values = [as_text(value) for value in as_list(allowed)]
    wanted = {value.casefold() for value in values}
    kept = [row for row, tag in zip(rows, tags, strict=True) if tag.casefold() in wanted]
    if not kept:
        shown = [value[:40] for value in sorted(set(tags))[:_VALUES_SHOWN]]
        raise InputError(f"{source}: no row has {name}={'|'.join(values)}. {suggest(''.join(values[:1]), shown)}")
    return kept


def with_unique_ids(examples: list[Example]) -> tuple[list[Example], int]:
    """The examples with a suffix on each repeated id, and how many got one."""
    taken = {example.id for example in examples}
    if len(taken) == len(examples):
        return list(examples), 0
    copies: dict[str, int] = {}
    unique = []
    for example in examples:
        if example.id not in copies:
            copies[example.id] = 1
            unique.append(example)
            continue
        new = example.id
        while new in taken:
            copies[example.id] += 1
            new = f"{example.id}#{copies[example.id]}"
        taken.add(new)
        unique.append(replace(example, id=new))
    return unique, len(examples) - len(copies)


@dataclass
class Mix(Selectable):
    """Several datasets as one. Each part is selected by its own arguments, then the whole by the mix's."""

    parts: Mapping[str, Dataset]

    def read(self, reserved: Collection[str]) -> Data:
        if not self.parts or not all(hasattr(part, "load") for part in self.parts.values()):
            raise InputError(
                f"A mix needs datasets as its parts. Add each like +dataset@{spelt('dataset.parts')}.NAME=beavertails."
            )
        loaded = {
            name: load_under(spelt(f"dataset.parts.{name}"), partial(part.load, reserved))
            for name, part in self.parts.items()
        }
        examples = [
            replace(example, id=f"{name}/{example.id}", tags=_with_source(example.tags, name))
            for name, data in loaded.items()
            for example in data.examples
        ]
        notes = ["Mix of " + ", ".join(f"{name} ({len(data.examples):,})" for name, data in loaded.items()) + "."]
        notes += [f"{name}: {note}" for name, data in loaded.items() for note in data.notes]
        parts = {name: dict(data.provenance) for name, data in loaded.items()}
        return Data(examples, notes, {"source": "mix", "parts": parts})


def _with_source(tags: Mapping[str, str], name: str) -> dict[str, str]:
    own = {"part_source": tags["source"]} if "source" in tags else {}
    return {**tags, **own, "source": name}
