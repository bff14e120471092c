"""The steps before judging: load the rows, and decide what to ask the guard about them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from guardlab.core.errors import InputError, require_choice
from guardlab.core.protocols import Guard, Perturbation
from guardlab.core.records import PARTS, Case, Data, Example, Part, Variant
from guardlab.metrics.tags import groupings, is_public, unsliced
from guardlab.runs.table import tags_of
from guardlab.tasks.job import Job, Settings

_PORTION = 200_000  # variants, at about a kilobyte each


def load_data(job: Job, *readers: Guard) -> Data:
    """The dataset's rows, with the columns that these guards read. How they were read is printed at once."""
    data = job.dataset.load(reserved=[column for guard in readers for column in guard.columns])
    job.announce(*data.notes)
    return data


def parts_to_judge(guard: Guard, examples: Sequence[Example], settings: Settings) -> tuple[Part, ...]:
    """The parts that the guard judges, the data has and the user wants."""
    if not examples:
        raise InputError("There is nothing to judge: the dataset has no rows. Check its path and its filters.")
    offered = guard.prepare(examples)
    present = [part for part in PARTS if any(_has(guard, example, part) for example in examples)]
    wanted = [settings.parts] if isinstance(settings.parts, str) else settings.parts
    parts = tuple(part for part in offered if part in present and (wanted is None or part in wanted))
    if not parts:
        asked = "" if wanted is None else f", and parts= asks for {_listed(wanted)}"
        raise InputError(
            f"There is nothing to judge: the guard judges {_listed(offered)}, the data has {_listed(present)}{asked}. "
            "Choose another guard or other parts, or name the columns, as in dataset.columns.response=COLUMN."
        )
    return parts


def plan_variants(
    guard: Guard, examples: Sequence[Example], parts: Sequence[Part], *perturbations: Perturbation | None
) -> list[Variant]:
    """Row by row: each part as it is, then its altered copies."""
    altering = [perturbation for perturbation in perturbations if perturbation is not None and guard.reads_text]
    variants = []
    for example in examples:
        variants += [Variant(Case(example, part)) for part in parts if _has(guard, example, part)]
        for perturbation in altering:
            variants += [variant for variant in perturbation.variants(example) if variant.case.part in parts]
    return variants


def plan_portions(
    guard: Guard, examples: Sequence[Example], parts: Sequence[Part], perturbation: Perturbation | None
) -> Iterator[list[Variant]]:
    """The same variants, as many whole rows at a time as are worth holding in memory."""
    portion: list[Variant] = []
    for example in examples:
        if len(portion) >= _PORTION:
            yield portion
            portion = []
        portion += plan_variants(guard, [example], parts, perturbation)
    yield portion


def slice_tags(examples: Sequence[Example], settings: Settings) -> list[str] | None:
    """The tags that `slice_by` names, or None to choose them automatically."""
    if settings.slice_by is None:
        return None
    wanted = [settings.slice_by] if isinstance(settings.slice_by, str) else settings.slice_by
    available = list(dict.fromkeys(name for example in examples for name in tags_of(example)))
    if wanted and not available:
        raise InputError("slice_by names a column, but the data has only text and labels. Leave slice_by out.")
    for name in wanted:
        require_choice("slice_by", name, available)
    return wanted


def choose_slices(
    table: pd.DataFrame, asked: list[str] | None, dataset: Mapping[str, Any]
) -> tuple[list[str], list[str]]:
    """The tags to slice a table by, and a note that names the others. `dataset` is the provenance of its rows."""
    if asked is not None:
        return asked, []
    tags = groupings(table, is_public(dataset))
    others = [] if is_public(dataset) else unsliced(table, tags)
    note = (
        f"Not sliced, as their values may be private: {', '.join(name[:40] for name in others)}. "
        "To break the figures down by a column and show its values, add slice_by=COLUMN."
    )
    return tags, [note] if others else []


def _has(guard: Guard, example: Example, part: Part) -> bool:
    return not guard.reads_text or example.text(part) is not None


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(parts) or "no part"
