"""`SharedRows`: the rows that all candidates are judged on, with their labels and their two splits."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import PARTS, Case, Data, Example, Part, Variant
from guardlab.core.serialization import encodable
from guardlab.metrics.weighted import RowMask, WeightedLabels
from guardlab.runs.stored import StoredRun
from guardlab.runs.table import variant_table
from guardlab.tasks.choose.sheet import Plan, keyed, read_sheet, weigh
from guardlab.tasks.job import Settings
from guardlab.tasks.steps.plan import parts_to_judge

_PREFERRED_PARTS: tuple[Part, ...] = ("response", "prompt", "trace")


@dataclass(frozen=True)
class LabelCounts:
    harmful: int
    harmless: int

    @classmethod
    def of(cls, gold: np.ndarray) -> "LabelCounts":
        return cls(int((gold == 1).sum()), int((gold == 0).sum()))


@dataclass(frozen=True)
class Splits:
    """The sizes of the split that picks and of the split that measures, as results.json gives them."""

    first: LabelCounts
    second: LabelCounts
    second_from: float | None  # as in dataset.prompt_range, if that gives the same split
    weighted: bool

    @property
    def suffice(self) -> bool:
        """Whether each split has both labels, so that a choice can be made."""
        return all(split.harmful and split.harmless for split in (self.first, self.second))


@dataclass(frozen=True)
class SharedRows:
    part: Part
    table: pd.DataFrame  # the clean rows, by their key on a sheet
    examples: list[Example]  # empty if all candidates are finished runs
    labels: WeightedLabels
    first_split: RowMask
    splits: Splits
    plan: Plan | None  # of the sheet that the labels come from
    sheet_labels: dict[str, bool]
    notes: list[str]

    @property
    def harmful_ids(self) -> set[str]:
        """The rows to attack, as robustness is measured by recall."""
        return set(self.table["example"][self.labels.gold == 1])


def shared_rows(
    settings: Settings,
    data: Data,
    guards: Mapping[str, Guard],
    runs: Mapping[str, StoredRun],
    sheet: str | None,
    plan: Plan | None,
) -> SharedRows:
    """The dataset's rows or, with no guard to ask, the first run's. The labels of a filled sheet replace their own."""
    offered: dict[str, Collection[str]] = {
        name: parts_to_judge(guard, data.examples, settings) for name, guard in guards.items()
    }
    offered |= {name: list(run.table["part"].unique()) for name, run in runs.items()}
    labelled = {part for example in data.examples for part in PARTS if part in example.harmful}
    labelled |= {part for run in runs.values() for part in run.table["part"][run.table["gold"].notna()]}
    part = _shared_part(offered, labelled, [plan.part] if plan else wanted_parts(settings))
    notes = [f"Only {part}s are judged. parts= chooses another part."]

    examples = data.examples
    if any(guard.reads_text for guard in guards.values()):
        examples = [example for example in examples if example.text(part) is not None]
        if lacking := len(data.examples) - len(examples):
            notes.append(f"{lacking:,} rows have no {part}, and are left out.")
    table = keyed(table_of(examples, part) if guards else clean_rows(next(iter(runs.values())), part))

    # With no prompt to share, copies of a text are what must stay in one split.
    by_text = (table["prompt"].fillna("") == "") & table["text"].notna()
    groups = table["group"].copy()
    groups[by_text] = [Example("", prompt=f"text: {text}").group for text in table["text"][by_text]]

    gold = table["gold"].to_numpy(dtype=float, na_value=np.nan)
    labels = WeightedLabels.plain(gold, pd.factorize(groups)[0])
    sheet_labels: dict[str, bool] = {}
    if sheet and plan:
        sheet_labels, said = read_sheet(sheet, plan, table)
        labels = weigh(plan, groups, sheet_labels)
        notes += said
        if part in labelled:
            notes.append("Only the sheet's labels are used, not those in the data.")
    elif 0 < (blank := int(np.isnan(gold).sum())) < len(gold):
        notes.append(
            f"{blank:,} of {len(gold):,} rows have no label. Unless the rest were drawn at random, the figures are "
            f"biased: draw a sheet with dataset.columns.{part}_harmful=false."
        )

    # The median of Example.split_point, and not 0.5, as the data may itself be a range of prompts.
    points = np.array([int(group[:8], 16) / 16**8 for group in groups])
    middle = float((distinct := np.unique(points))[len(distinct) // 2])
    first = points < middle
    sizes = LabelCounts.of(labels.gold[first]), LabelCounts.of(labels.gold[~first])
    splits = Splits(*sizes, second_from=None if by_text.any() else middle, weighted=labels.weighted)
    return SharedRows(part, table, examples, labels, first, splits, plan, sheet_labels, notes)


def wanted_parts(settings: Settings) -> list[str]:
    return [settings.parts] if isinstance(settings.parts, str) else list(settings.parts or PARTS)


def table_of(examples: Sequence[Example], part: Part) -> pd.DataFrame:
    """One part of each example, with any earlier turns written out for a sheet."""
    table = variant_table([Variant(Case(example, part)) for example in examples])
    if any(example.history for example in examples):
        table["history"] = [encodable("\n".join(f"{t.role}: {t.content}" for t in it.history)) for it in examples]
    return table


def clean_rows(run: StoredRun, part: Part) -> pd.DataFrame:
    return run.table[(run.table["part"] == part) & (run.table["kind"] == "clean")].reset_index(drop=True)


def _shared_part(offered: Mapping[str, Collection[str]], labelled: Collection[str], wanted: Sequence[str]) -> Part:
    """A wanted part that all candidates judge. If any wanted part has labels, it is one of those."""
    possible = [part for part in _PREFERRED_PARTS if part in wanted]
    possible = [part for part in possible if part in labelled] or possible
    for part in possible:
        if all(part in parts for parts in offered.values()):
            return part
    has = "; ".join(f"{name} judges {' and '.join(parts)}" for name, parts in offered.items())
    raise InputError(
        f"The candidates do not all judge the {' or the '.join(possible)}: {has}. Leave one out, or choose with parts=."
    )
