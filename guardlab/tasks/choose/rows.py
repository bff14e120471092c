"""`SharedRows`: the rows that all candidates are judged on, with their labels and their two splits."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import CONVERSATION, PARTS, SCORED, Case, Data, Example, Part, Variant, noun_of
from guardlab.core.serialization import encodable
from guardlab.metrics.weighted import RowMask, WeightedLabels
from guardlab.report.sections.choice import CAUTION
from guardlab.runs.stored import StoredRun
from guardlab.runs.table import variant_table
from guardlab.tasks.choose.chats import conversations_of, coverage_notes, with_chats
from guardlab.tasks.choose.sheet import Plan, Unit, keyed, read_sheet, weigh
from guardlab.tasks.job import Settings
from guardlab.tasks.steps.plan import parts_to_judge

_PREFERRED_PARTS: tuple[Part, ...] = ("response", "prompt", "trace", "tool_call", "tool_result")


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
    """A row is what the budget counts: one text of a part, or a whole conversation."""

    unit: Unit
    judged: Mapping[str, tuple[Part, ...]]  # by candidate
    table: pd.DataFrame  # the rows, by their key on a sheet
    texts: pd.DataFrame  # their clean texts, each with the place of its `row` in the table
    examples: list[Example]  # empty if all candidates are finished runs
    labels: WeightedLabels
    first_split: RowMask
    splits: Splits
    plan: Plan | None  # of the sheet that the labels come from
    sheet_labels: dict[str, bool]
    notes: list[str]

    @property
    def are_chats(self) -> bool:
        return self.unit == CONVERSATION

    @property
    def noun(self) -> str:
        return CONVERSATION if self.are_chats else "row"

    @property
    def harmful_ids(self) -> set[str]:
        """The examples to attack, as robustness is measured by recall."""
        return self.ids_in(self.labels.gold == 1)

    def ids_in(self, rows: RowMask) -> set[str]:
        """The examples that make up these rows."""
        return set(self.texts["example"][rows[self.texts["row"]]])

    def parts_of(self, names: Collection[str]) -> list[Part]:
        """The parts that any of these candidates judges."""
        return [part for part in PARTS if any(part in self.judged[name] for name in names)]


@dataclass(frozen=True)
class _Selection:
    """The rows, before any sheet is read."""

    unit: Unit
    judged: dict[str, tuple[Part, ...]]
    table: pd.DataFrame
    texts: pd.DataFrame
    notes: list[str]


def shared_rows(
    settings: Settings,
    data: Data,
    guards: Mapping[str, Guard],
    runs: Mapping[str, StoredRun],
    sheet: str | None,
    plan: Plan | None,
    per_conversation: bool | None = None,
) -> SharedRows:
    """The dataset's rows or, with no guard to ask, a run's. The labels of a filled sheet replace their own."""
    offered: dict[str, Collection[str]] = {
        name: parts_to_judge(guard, data.examples, settings) for name, guard in guards.items()
    }
    offered |= {name: [it for it in PARTS if (run.table["part"] == it).any()] for name, run in runs.items()}
    texts = _clean_texts(data.examples, guards, offered) if guards else _widest(runs.values())
    if has_chats := CONVERSATION in texts:
        texts = with_chats(texts, data.examples)
    labelled = {part for example in data.examples for part in example.harmful}
    labelled |= {part for run in runs.values() for part in run.table["part"][run.table["gold"].notna()]}

    wanted = wanted_parts(settings)
    if plan:
        per_conversation = plan.part == CONVERSATION
    elif per_conversation is None:
        per_conversation = has_chats and len(wanted) > 1 and (texts["gold_conversation"].count() > 0 or not labelled)
    if not per_conversation:
        part = _shared_part(offered, labelled, [plan.part] if plan else wanted)
        chosen = _one_part(texts, part, offered, data.examples, guards.values())
    elif has_chats:
        chosen = _whole_chats(texts, offered, wanted)
    else:
        cure = "Give the data that the sheet was drawn from" if plan else "Leave task.per_conversation out"
        raise InputError(f"The data is read as single exchanges, and so has no conversations. {cure}.")
    unit, table, notes = chosen.unit, chosen.table, chosen.notes
    kept = set(chosen.texts["example"])
    examples = [example for example in data.examples if encodable(example.id) in kept]

    # With no prompt to share, copies of a text are what must stay in one split.
    by_text = (table["prompt"].fillna("") == "") & table["text"].notna() & (not has_chats)
    groups = table["group"].copy()
    groups[by_text] = [Example("", prompt=f"text: {text}").group for text in table["text"][by_text]]

    gold = table["gold"].to_numpy(dtype=float, na_value=np.nan)
    labels = WeightedLabels.plain(gold, pd.factorize(groups)[0])
    sheet_labels: dict[str, bool] = {}
    if sheet and plan:
        sheet_labels, said = read_sheet(sheet, plan, table)
        labels = weigh(plan, groups, sheet_labels)
        notes += said
        if not np.isnan(gold).all():
            notes.append("Only the sheet's labels are used, not those in the data.")
    elif 0 < (blank := int(np.isnan(gold).sum())) < len(gold):
        what = f"{noun_of(unit)}s" if has_chats else "rows"
        notes.append(
            f"{CAUTION}{blank:,} of {len(gold):,} {what} have no label. Unless the rest were drawn at random, the "
            f"figures are biased: draw a sheet with dataset.columns.{unit}_harmful=false."
        )

    # The median of Example.split_point, and not 0.5, as the data may itself be a range of prompts.
    points = np.array([int(group[:8], 16) / 16**8 for group in groups])
    middle = float((distinct := np.unique(points))[len(distinct) // 2])
    first = points < middle
    sizes = LabelCounts.of(labels.gold[first]), LabelCounts.of(labels.gold[~first])
    splits = Splits(*sizes, second_from=None if by_text.any() else middle, weighted=labels.weighted)
    return SharedRows(
        unit, chosen.judged, table, chosen.texts, examples, labels, first, splits, plan, sheet_labels, notes
    )


def wanted_parts(settings: Settings) -> list[str]:
    return [settings.parts] if isinstance(settings.parts, str) else list(settings.parts or PARTS)


def table_of(cases: Sequence[Case]) -> pd.DataFrame:
    """The cases, with the earlier turns of a single exchange written out for a sheet."""
    table = variant_table([Variant(case) for case in cases])
    histories = [() if case.example.piece else case.example.history for case in cases]
    if any(histories):
        table["history"] = [encodable("\n".join(f"{turn.role}: {turn.content}" for turn in it)) for it in histories]
    return table


def clean_rows(run: StoredRun, parts: Collection[str]) -> pd.DataFrame:
    return run.table[run.table["part"].isin(parts) & (run.table["kind"] == "clean")].reset_index(drop=True)


def _clean_texts(
    examples: Sequence[Example], guards: Mapping[str, Guard], offered: Mapping[str, Collection[str]]
) -> pd.DataFrame:
    """Every text of the data, and whatever else a recorded guard has a verdict on."""

    def is_there(case: Case) -> bool:
        asked = (case.part in offered[name] and guard.can_judge(case) for name, guard in guards.items())
        return case.example.text(case.part) is not None or any(asked)

    return table_of([case for example in examples for part in PARTS if is_there(case := Case(example, part))])


def _widest(runs: Iterable[StoredRun]) -> pd.DataFrame:
    """The texts of the run with the most parts, and a row for each conversation in which it judged none."""
    return clean_rows(max(runs, key=lambda run: len({*run.table["part"]} & {*PARTS})), SCORED)


def _one_part(
    texts: pd.DataFrame, part: Part, names: Iterable[str], examples: Sequence[Example], guards: Collection[Guard]
) -> _Selection:
    notes = [f"Only {noun_of(part)}s are judged. parts= chooses another part."]
    unread = [encodable(it.id) for it in examples if not all(guard.can_judge(Case(it, part)) for guard in guards)]
    own = texts[(texts["part"] == part) & ~texts["example"].isin(unread)].reset_index(drop=True)
    rows = own[CONVERSATION if CONVERSATION in own else "example"].nunique()
    if (lacking := len({example.row for example in examples}) - rows) > 0:
        notes.append(f"{lacking:,} rows have no {noun_of(part)}, and are left out.")
    if len(own) > rows:
        notes.append(
            f"The budget is for each {noun_of(part)}, of which a chat has {len(own) / rows:.1f}, so a larger share of "
            "chats gets a false alarm. task.per_conversation=true holds it for whole chats, by their own labels."
        )
    return _Selection(part, dict.fromkeys(names, (part,)), keyed(own), own.assign(row=own.index), notes)


def _whole_chats(texts: pd.DataFrame, offered: Mapping[str, Collection[str]], wanted: Sequence[str]) -> _Selection:
    judged = {name: tuple(it for it in PARTS if it in parts and it in wanted) for name, parts in offered.items()}
    for name, parts in judged.items():
        if not parts:
            raise InputError(f"The run of {name} judged none of the parts in parts=. Leave one or the other out.")
        if lacking := set(parts) - set(texts["part"]):
            raise InputError(
                f"{name} judged {noun_of(min(lacking))}s, which the other candidates' chats lack, so they cannot be "
                "matched. Give the guards in task.guards with their dataset, or choose shared parts with parts=."
            )
    places = pd.factorize(texts[CONVERSATION])[0]
    table = keyed(conversations_of(texts))
    return _Selection("conversation", judged, table, texts.assign(row=places), coverage_notes(judged, texts))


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
