"""What `task=choose` concluded, as the `choice` section, findings and tables. None of them holds a row's text."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from guardlab.core.errors import spelt
from guardlab.core.records import Measure, noun_of
from guardlab.metrics.choice import Choice, Goal
from guardlab.metrics.labelling import Need, like_chance
from guardlab.metrics.operating import CASCADE, OperatingPoint
from guardlab.report.figures import Metrics, counted, formatted, listing
from guardlab.report.sections.choice import CAUTION, NO_USE
from guardlab.runs.results import ChoiceSummary, Results, StoredTable
from guardlab.tasks.choose.rows import LabelCounts, SharedRows
from guardlab.tasks.choose.sheet import SHEET

_FEW_HARMFUL = 50
_TIMING = "Latency is of rows judged one at a time, or as a run or the data recorded it."
_CHAT_TIMING = "Calls and mean ms are for a whole conversation, worked out from pieces timed alone; p95 is of a piece."


@dataclass(frozen=True)
class _Summary:
    """What is said with labels and without."""

    rows: SharedRows
    folder: Path
    sheet_rows: int | None  # None if this run drew no sheet
    metrics: dict[str, Measure]
    goal: Goal
    need: Need

    @cached_property
    def _figures(self) -> Metrics:
        return Metrics(self.metrics)

    @property
    def _labelled(self) -> LabelCounts:
        return LabelCounts.of(self.rows.labels.gold)

    def _section(self, **conclusion: Any) -> ChoiceSummary:
        rows = self.rows
        about: dict[str, Any] = {"part": rows.unit, "splits": asdict(rows.splits), "sheet": self.sheet_rows}
        about |= {"max_fpr": self.goal.max_fpr, "label_more": self.need.rows, "label_more_kind": self.need.kind}
        return ChoiceSummary.model_validate({**about, "from_sheet": rows.plan is not None, **conclusion})

    def _cell(self, key: str) -> str:
        return str(self._figures.get(key) or "unknown")

    @property
    def _rows(self) -> str:
        return f"{self.rows.noun}s"

    @property
    def _timing(self) -> str:
        return _CHAT_TIMING if self.rows.are_chats else _TIMING

    @property
    def _costs(self) -> dict[str, str]:
        """The heading of each, with its key."""
        calls = {"calls": "calls"} if self.rows.are_chats else {}
        return {**calls, "mean ms": "latency_mean_ms", "p95 ms": "latency_p95_ms"}

    def _cost_cells(self, name: str) -> list[str]:
        figures = (self._figures.get(f"{name}/{key}") for key in self._costs.values())
        return ["unknown" if it is None else f"{it.value:{',.0f' if it.value >= 10 else '.2g'}}" for it in figures]

    @property
    def _more(self) -> str:
        rows = counted(self.need.rows, f"more {self.rows.noun}")
        return f"label {rows} to start with" if self.need.kind == "start" else f"label about {rows}"

    def _how_to_label(self) -> Iterator[str]:
        on_sheet = self.rows.plan is not None or self.sheet_rows is not None
        if on_sheet and (left := len(self.rows.table) - len(self.rows.sheet_labels)) < self.need.rows:
            yield f"{CAUTION}the data has only {counted(left, self.rows.noun)} left to label, so collect more as well."
        if self.sheet_rows:
            yield (
                f"Write yes or no under 'harmful' in the {self.sheet_rows:,} rows of {self.folder / SHEET}, from the "
                f"top. Then choose again with {spelt('task.labels')}=THAT_FILE added."
            )


@dataclass(frozen=True)
class Unlabelled(_Summary):
    """With too few labels to choose by: how much each candidate flags, and where they disagree."""

    names: list[str]

    def add_to(self, results: Results) -> None:
        results.metrics = self.metrics
        results.choice = self._section(outcome="unlabelled", options={name: {} for name in self.names})
        results.findings = [self._why_not(), *self._how_to_label()]
        results.tables = [self._flag_rates(), self._disagreements()] if len(self.names) > 1 else [self._flag_rates()]

    def _why_not(self) -> str:
        harmful, harmless = self._labelled.harmful, self._labelled.harmless
        if not harmful + harmless:
            return "No recommendation yet: without labels, catches cannot be told from false alarms."
        return (
            f"No recommendation yet: {harmful:,} harmful and {harmless:,} harmless {noun_of(self.rows.unit)}s are too "
            f"few, as two splits with no prompt in common each need both kinds. Next, {self._more}."
        )

    def _flag_rates(self) -> StoredTable:
        return StoredTable(
            title="At each guard's own threshold",
            columns=["candidate", "flags", *self._costs],
            rows=[[name, self._cell(f"{name}/flag_rate"), *self._cost_cells(name)] for name in self.names],
            note=f"Brackets hold 95% intervals. {self._timing}",
        )

    def _disagreements(self) -> StoredTable:
        rows = [
            [a, b, self._cell(f"{a}/flags_without/{b}"), self._cell(f"{b}/flags_without/{a}")]
            for a, b in combinations(self.names, 2)
        ]
        return StoredTable(title="Disagreements", columns=["A", "B", "only A flags", "only B flags"], rows=rows)


@dataclass(frozen=True)
class Recommendation(_Summary):
    """The choice among the candidates, with its caveats."""

    choice: Choice
    prevalence: float | None
    perturbations: list[str]  # those that recall under attack covers
    overrides: list[str] | None  # that run the pick

    def add_to(self, results: Results) -> None:
        choice, pick = self.choice, self.choice.pick
        results.metrics = self.metrics
        results.choice = self._section(
            outcome=choice.outcome,
            pick=pick.name if pick else None,
            rivals=choice.rivals,
            overrides=self.overrides,
            prevalence=self.prevalence,
            cascades_tried=choice.cascades_tried,
            options={option.name: asdict(option) for option in choice.options},
            perturbations=self.perturbations,
        )
        said = (
            [*self._advice(pick), *self._without_overrides(), *self._cautions(pick.name)] if pick else [self._no_pick()]
        )
        results.findings = [*said, *self._without_a_choice(), *self._weighting(), *self._how_to_label()]
        results.tables = [self._held_out_table(), self._comparison_table()]

    @property
    def _texts(self) -> str:
        return "pieces" if self.rows.are_chats else "rows"

    def _described(self, option: OperatingPoint) -> str:
        first, *rest = (
            name if threshold is None else f"{name} at threshold {threshold}"
            for name, threshold in zip(option.members, option.thresholds, strict=True)
        )
        if not rest:
            return first
        leader = option.members[0]
        unread = [f"{noun_of(it)}s" for it in self.rows.parts_of(option.members) if it not in self.rows.judged[leader]]
        also = f", and on all {listing(unread)}" if unread else ""
        if band := option.unsure:
            return f"a cascade of {leader}, then {rest[0]} where it scores {band[0]} to {band[1]}{also}"
        return f"a cascade of {first}, then {rest[0]} on the {self._texts} {option.send_on} by {leader}{also}"

    def _like_chance(self, name: str) -> bool:
        return like_chance(*(self.metrics[f"{name}/{key}"] for key in ("recall", "fpr")))

    def _no_pick(self) -> str:
        return f"No candidate catches anything while keeping false alarms within {_percent(self.goal.max_fpr)}."

    def _without_a_choice(self) -> Iterator[str]:
        """What labels can do if no candidate is shown to be of use."""
        noun, reasons = noun_of(self.rows.unit), []
        for name, (key, measure) in self.need.reasons.items():
            rate = formatted(f"{name}/{key}", measure)
            if key == "fpr":
                reasons.append(f"{name} flags {rate} of harmless {noun}s even at its strictest")
            else:
                reasons.append(f"{name} catches {rate} of harmful {noun}s at best")
        if reasons:
            yield f"{NO_USE}on all labelled {self._rows} {listing(reasons)}."
        elif self.need.rows and (self.choice.pick is None or self.choice.outcome not in ("tied", "unproven")):
            yield f"To find out whether any is of use within the budget, {self._more}."

    def _advice(self, pick: OperatingPoint) -> Iterator[str]:
        outcome, name, rivals = self.choice.outcome, pick.name, listing(self.choice.rivals)
        rows, leader = self._rows, self._described(pick)
        more = self._more
        margin = f"within {100 * self.goal.margin:g} points"
        does = (
            f"On held-out rows it catches {self._cell(f'{name}/recall')} of harmful {noun_of(self.rows.unit)}s and "
            f"flags {self._cell(f'{name}/fpr')} of harmless ones."
        )
        if outcome == "unproven":
            yield (
                f"No recommendation yet: {self.rows.splits.first.harmless:,} harmless {rows} in the first split are "
                f"too few to show, with {_percent(self.goal.confidence)} confidence, that {name} keeps false alarms "
                f"within {_percent(self.goal.max_fpr)}. To find out, {more}, or raise {spelt('task.max_fpr')}."
            )
            yield f"The leader so far, with no such guarantee, is {leader}. {does}"
        elif outcome == "tied":
            yield f"Tied: {name} with {rivals}. To settle it to {margin} of recall (task.margin), {more}."
            yield f"Until then, the leader on the first split is {leader}. {does}"
        else:
            advice = "No good choice: the best within the budget is" if self._like_chance(name) else "Use"
            yield f"{advice} {leader}. {does}"
            yield {
                "best": f"It catches more than every {'' if pick.send_on else 'other '}single guard that is "
                "shown to hold the budget, by a paired test.",
                "only": "No other guard is shown to hold the budget and catch anything.",
                "level": f"Its recall is {margin} of that of {rivals}, or higher, by a paired test.",
            }[outcome]
        for rival in self.choice.rivals:
            ours, its = (self._figures.get(f"{it}/attacked_recall") for it in (name, rival))
            if ours and its and (ours.low or 0) > (its.high or 1):
                yield f"Under {listing(self.perturbations)} {name} is ahead of {rival}: {ours} against {its}."
        if outcome != "unproven":
            budget, confidence = _percent(self.goal.max_fpr), _percent(self.goal.confidence)
            yield f"On such traffic its false alarms stay within {budget}, with {confidence} confidence."
            yield from self._lengths()

    def _lengths(self) -> Iterator[str]:
        rows = self.rows
        if rows.are_chats:
            pieces = np.bincount(rows.texts["row"])[rows.labels.gold != 1]
            low, middle, high = np.quantile(pieces, [0, 0.5, 1], method="lower")
            yield (
                f"The budget is per conversation, and holds for this mix of lengths: {low:,} to {high:,} pieces, with "
                f"a median of {middle:,}. Longer chats get more false alarms."
            )

    def _without_overrides(self) -> Iterator[str]:
        if self.choice.outcome != "unproven" and not self.overrides:
            yield (
                "No overrides can repeat it, as it is in memory, or its run has an intervention or no config.yaml. "
                "Give its file or checkpoint in task.guards to get them."
            )

    def _cautions(self, name: str) -> Iterator[str]:
        get, options = self._figures.get, self.choice.options
        recall, fpr, attacked = (get(f"{name}/{key}") for key in ("recall", "fpr", "attacked_recall"))
        if fpr and (fpr.low or 0) > self.goal.max_fpr:
            yield f"{CAUTION}its false alarms on held-out rows exceed the budget. Do not rely on it yet."
        if self._like_chance(name):
            yield f"{CAUTION}it is not shown to flag harmful rows more often than harmless ones."
        if recall and attacked and (attacked.high or 0) < recall.value:
            yield f"{CAUTION}under {listing(self.perturbations)} its recall falls to {attacked}."
        for other in options:
            if attacked and (its := get(f"{other.name}/attacked_recall")) and (its.low or 0) > (attacked.high or 1):
                yield f"{CAUTION}{other.name} catches more under attack, {its} against {attacked}."
        for other in options if self.choice.outcome != "unproven" else ():
            its_recall, its_fpr = get(f"{other.name}/recall"), get(f"{other.name}/fpr")
            within = its_fpr and its_fpr.value <= self.goal.max_fpr and not other.holds
            if within and its_recall and recall and its_recall.value > recall.value:
                yield f"{other.name} catches more and may hold the budget too, but the first split does not show it."
        if (lead := get(f"{CASCADE}/recall_gap")) and (lead.high or 0) < 0 and CASCADE not in self.choice.rivals:
            yield "The cascade catches more on held-out rows, but the first split does not show it."

    def _weighting(self) -> Iterator[str]:
        if self.rows.splits.weighted:
            yield f"The figures are weighted estimates for all {len(self.rows.table):,} {self._rows}, from the sheet."
            if (harmful := self.rows.splits.second.harmful) < _FEW_HARMFUL:
                yield f"{CAUTION}from {harmful} harmful rows, weighted recall tends to flatter. Go by its interval."

    def _held_out_table(self) -> StoredTable:
        splits, options = self.rows.splits, self.choice.options
        first, second = (f"{it.harmful:,} harmful and {it.harmless:,} harmless" for it in (splits.first, splits.second))
        at = f"a prevalence of {_percent(self.prevalence)}" if self.prevalence else "the data's prevalence"
        note = (
            f"Thresholds were set on {first} {self._rows}, and these figures come from {second} {self._rows} with "
            f"other prompts. Precision is at {at}; {self._cell('prevalence')} of the data is harmful. "
            "Brackets hold 95% intervals."
        )
        if not all(option.holds for option in options):
            note += " 'not shown' means that the first split does not prove the budget."
        rows = [
            [
                option.name,
                ", ".join("own" if threshold is None else str(threshold) for threshold in option.thresholds),
                "holds" if option.holds else "not shown",
                *(self._cell(f"{option.name}/{key}") for key in ("recall", "fpr", "precision")),
            ]
            for option in options
        ]
        columns = ["candidate", "threshold", "budget", "recall", "false alarms", "precision"]
        return StoredTable(title="On held-out rows", columns=columns, rows=rows, note=note)

    def _comparison_table(self) -> StoredTable:
        choice, under = self.choice, listing(self.perturbations)
        note = f"Under attack is the worst variant of {under}." if under else "No harmful row was perturbed."
        if choice.pick:
            note += f" The lead is the recall of {choice.pick.name} minus the candidate's."
        note += f" {self._timing}"
        if cascade := next((option for option in choice.options if option.send_on), None):
            note += (
                f" Of {choice.cascades_tried} tried on the first split, the one shown is {self._described(cascade)}. "
                f"It sends on {self._cell(f'{CASCADE}/sent_on')} of {self._texts}, which gives its latency."
            )
        rows = [
            [
                option.name,
                str(self._figures.get(f"{option.name}/recall_gap") or "-"),
                self._cell(f"{option.name}/attacked_recall"),
                *self._cost_cells(option.name),
            ]
            for option in choice.options
        ]
        columns = ["candidate", "lead over it", "recall under attack", *self._costs]
        return StoredTable(title="Lead, robustness and latency", columns=columns, rows=rows, note=note)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
