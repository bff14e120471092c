"""A seeded sample of a dataset's prompts in which every stratum has a place."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from guardlab.core.digests import digest
from guardlab.core.errors import InputError, suggest
from guardlab.core.records import Example
from guardlab.data.table import counted

Stratum = tuple[str, ...]

_USUAL_TAGS = ("category", "language")


@dataclass(frozen=True)
class Sample:
    """The prompts that were drawn, with each stratum's size and the number drawn from it."""

    prompts: list[Example]
    tags: Sequence[str]
    sizes: Mapping[Stratum, int]
    drawn: Mapping[Stratum, int]
    notes: list[str]


def draw(
    examples: Sequence[Example], tags: Sequence[str] | None, share: float | None, count: int | None, seed: int
) -> Sample:
    """A `share` of each stratum, or `count` prompts in all. The strata are the combinations of the tags' values."""
    prompts, notes = _distinct_prompts(examples)
    present = dict.fromkeys(tag for example in prompts for tag in example.tags)
    if tags is None:
        tags = [tag for tag in _USUAL_TAGS if tag in present]
        notes += [f"The data has no {tag} to stratify by; see task.strata." for tag in _USUAL_TAGS if tag not in tags]
    for tag in tags:
        if tag not in present:
            raise InputError(f"task.strata names no tag {tag!r}. {suggest(tag, present) if present else 'Use [].'}")
    strata = defaultdict(list)
    # Ordered by content, so that the order of the file does not matter and a larger sample holds a smaller one.
    for example in sorted(prompts, key=lambda example: digest(seed, example.group)):
        strata[tuple(example.tags.get(tag, "") for tag in tags)].append(example)
    sizes = {stratum: len(strata[stratum]) for stratum in sorted(strata)}
    if count is None:
        drawn = {stratum: max(1, int(size * (share or 1) + 0.5)) for stratum, size in sizes.items()}
    else:
        drawn = _apportion(count, sizes)
        if count > len(prompts):
            notes.append(f"task.count={count} is more than the data's {counted(len(prompts), 'distinct prompt')}.")
    chosen = [example for stratum, n in drawn.items() for example in strata[stratum][:n]]
    return Sample(chosen, tags, sizes, drawn, notes)


def _distinct_prompts(examples: Sequence[Example]) -> tuple[list[Example], list[str]]:
    prompts: dict[str, Example] = {}
    left_out: Counter[str] = Counter()
    for example in examples:
        if not (example.prompt or "").strip():
            left_out["no prompt"] += 1
        elif example.history:  # a built row has no place for them, and without them the prompt means something else
            left_out["earlier turns"] += 1
        elif prompts.setdefault(example.group, example) is not example:
            left_out["the prompt of an earlier row"] += 1
    notes = [f"Left out before sampling: {counted(n)} with {reason}." for reason, n in left_out.items()]
    if not prompts:
        raise InputError(f"task=build needs rows whose prompt opens a conversation. {' '.join(notes)}")
    return list(prompts.values()), notes


def _apportion(count: int, sizes: Mapping[Stratum, int]) -> dict[Stratum, int]:
    """Each stratum's number: one, then in proportion by Sainte-Laguë's rule, so a larger count takes none away."""
    if count < len(sizes):
        raise InputError(
            f"task.count={count} would leave out some of the {len(sizes):,} strata. "
            f"Give at least {len(sizes)}, or fewer tags, as in 'task.strata=[language]'."
        )
    claims = ((size / (2 * held + 1), stratum) for stratum, size in sizes.items() for held in range(1, size))
    further = Counter(stratum for _, stratum in heapq.nlargest(count - len(sizes), claims))
    return {stratum: 1 + further[stratum] for stratum in sizes}
