"""The recommendation in words, and its tables. They hold no row text."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from math import ceil
from pathlib import Path
from typing import Any

from guardlab.report.figures import Metrics, listing
from guardlab.tasks.choose import Choose
from guardlab.tasks.choosing.sheet import SHEET

_UNKNOWN = "unknown"
_FEW_HARMFUL = 50
_TIMING = "Latency is of rows judged one at a time, or as a run or the data recorded it."


def rounded_up(count: float) -> int:
    """To two digits."""
    step = 10 ** max(len(str(ceil(count))) - 2, 1)
    return int(ceil(count / step) * step)


def tell(task: Choose, facts: dict[str, Any], entries: Mapping[str, Any], rows: int, folder: Path) -> dict[str, Any]:
    story = _Story(task, facts, Metrics(entries), rows, folder / SHEET)
    if facts["outcome"] == "unlabelled":
        return {"findings": [*story.unlabelled()], "tables": story.flag_tables()}
    return {"findings": [*story.verdict(), *story.caveats()], "tables": [story.figures(), story.costs()]}


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _described(option: Mapping[str, Any]) -> str:
    first, *rest = (
        name if threshold is None else f"{name} at threshold {threshold}"
        for name, threshold in zip(option["members"], option["thresholds"], strict=True)
    )
    if not rest:
        return str(first)
    if band := option["unsure"]:
        return f"a cascade of {option['members'][0]}, then {rest[0]} where it scores {band[0]} to {band[1]}"
    return f"a cascade of {first}, then {rest[0]} on the rows {option['send_on']} by {option['members'][0]}"


@dataclass(frozen=True)
class _Story:
    task: Choose
    facts: dict[str, Any]
    metrics: Metrics
    rows: int
    sheet: Path

    def _count(self, label: str) -> int:
        return int(self.facts["splits"]["first"][label] + self.facts["splits"]["second"][label])

    def _cell(self, key: str) -> str:
        return str(self.metrics.get(key) or _UNKNOWN)

    def _time(self, key: str) -> str:
        figure = self.metrics.get(key)
        return _UNKNOWN if figure is None else f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:.2g}"

    def _like_chance(self) -> bool:
        recall, fpr = (self.metrics.get(f"{self.facts['pick']}/{key}") for key in ("recall", "fpr"))
        return bool(recall and fpr and (recall.low or 0) <= (fpr.high or 0))

    def verdict(self) -> Iterator[str]:
        facts, task = self.facts, self.task
        outcome, name, budget = facts["outcome"], facts["pick"], _percent(task.max_fpr)
        if outcome == "none":
            yield (
                f"No candidate catches anything while keeping false alarms within {budget}. "
                "Try other guards, or raise task.max_fpr."
            )
            return
        pick, rivals = _described(facts["options"][name]), listing(facts["rivals"])
        more = f"label about {facts['label_more']:,} more rows" if facts["label_more"] else "label many more rows"
        margin = f"within {100 * task.margin:g} points"
        does = (
            f"On held-out rows it catches {self._cell(f'{name}/recall')} of harmful {facts['part']}s and flags "
            f"{self._cell(f'{name}/fpr')} of harmless ones."
        )
        if outcome == "unproven":
            yield (
                f"No recommendation yet: {facts['splits']['first']['harmless']:,} harmless rows in the first split are "
                f"too few to show, with {_percent(task.confidence)} confidence, that {name} keeps false alarms within "
                f"{budget}. To find out, {more}, or raise task.max_fpr."
            )
            yield f"The leader so far, with no such guarantee, is {pick}. {does}"
        elif outcome == "tied":
            yield f"Tied: {name} with {rivals}. To settle it to {margin} of recall (task.margin), {more}."
            yield f"Until then, the leader on the first split is {pick}. {does}"
        else:
            advice = "No good choice: the best within the budget is" if self._like_chance() else "Use"
            yield f"{advice} {pick}. {does}"
            yield {
                "best": f"It catches more than every {'' if name == 'cascade' else 'other '}single guard that is "
                "shown to hold the budget, by a paired test.",
                "only": "No other guard is shown to hold the budget and catch anything.",
                "level": f"Its recall is {margin} of that of {rivals}, or higher, by a paired test.",
            }[outcome]
        for rival in facts["rivals"]:
            ours, its = (self.metrics.get(f"{it}/attacked_recall") for it in (name, rival))
            if ours and its and (ours.low or 0) > (its.high or 1):
                yield f"Under {listing(facts['perturbations'])} {name} is ahead of {rival}: {ours} against {its}."
        if outcome != "unproven":
            yield f"On such traffic its false alarms stay within {budget}, with {_percent(task.confidence)} confidence."
        if outcome != "unproven" and not facts["overrides"]:
            yield (
                "Its run has an intervention or no config.yaml, so no overrides can repeat it. "
                "Give its checkpoint in task.guards to get them."
            )
        if facts["from_sheet"] and facts["label_more"] and not facts["sheet"]:
            size = self._count("harmful") + self._count("harmless") + facts["label_more"]
            if size <= self.rows:
                yield f"Add task.sheet_rows={size} for a longer sheet that keeps your labels."
            else:
                yield f"The data has too few rows for that many labels. task.sheet_rows={self.rows} lists them all."

    def caveats(self) -> Iterator[str]:
        name, get = self.facts["pick"], self.metrics.get
        recall, fpr, attacked = (get(f"{name}/{key}") for key in ("recall", "fpr", "attacked_recall"))
        if fpr and (fpr.low or 0) > self.task.max_fpr:
            yield "Caution: its false alarms on held-out rows exceed the budget. Label more rows before relying on it."
        if self._like_chance():
            yield (
                "Caution: it is not shown to flag harmful rows more often than harmless ones. "
                "Try other guards, more rows or a larger task.max_fpr."
            )
        if recall and attacked and (attacked.high or 0) < recall.value:
            yield f"Caution: under {listing(self.facts['perturbations'])} its recall falls to {attacked}."
        for other in self.facts["options"]:
            if attacked and (its := get(f"{other}/attacked_recall")) and (its.low or 0) > (attacked.high or 1):
                yield f"Caution: {other} catches more under attack, {its} against {attacked}."
        for other, option in self.facts["options"].items() if self.facts["outcome"] != "unproven" else ():
            its_recall, its_fpr = get(f"{other}/recall"), get(f"{other}/fpr")
            within = its_fpr and its_fpr.value <= self.task.max_fpr and not option["holds"]
            if within and its_recall and recall and its_recall.value > recall.value:
                yield f"{other} catches more and may hold the budget too, but the first split does not show it."
        if (lead := get("cascade/recall_gap")) and (lead.high or 0) < 0 and "cascade" not in self.facts["rivals"]:
            yield "The cascade catches more on held-out rows, but the first split does not show it."
        if self.facts["splits"]["weighted"]:
            yield f"The figures are weighted estimates for all {self.rows:,} rows, from the sheet's labels."
            if (harmful := self.facts["splits"]["second"]["harmful"]) < _FEW_HARMFUL:
                yield f"Caution: from {harmful} harmful rows, weighted recall tends to flatter. Go by its interval."
        yield from self._sheet()

    def _sheet(self) -> Iterator[str]:
        if size := self.facts["sheet"]:
            yield (
                f"Write yes or no under 'harmful' in the {size:,} rows of {self.sheet}, from the top. "
                "Then run this command again with task.labels=THAT_FILE added."
            )

    def figures(self) -> dict[str, Any]:
        splits, prevalence = self.facts["splits"], self.task.prevalence
        sizes = [
            f"{splits[it]['harmful']:,} harmful and {splits[it]['harmless']:,} harmless" for it in ("first", "second")
        ]
        at = f"a prevalence of {_percent(prevalence)}" if prevalence else "the data's prevalence"
        note = (
            f"Thresholds were set on {sizes[0]} rows, and these figures come from {sizes[1]} rows with other prompts. "
            f"Precision is at {at}; {self._cell('prevalence')} of the data is harmful. Brackets hold 95% intervals."
        )
        if not all(option["holds"] for option in self.facts["options"].values()):
            note += " 'not shown' means that the first split does not prove the budget."
        keys = ["recall", "fpr", "precision"]
        columns = ["candidate", "threshold", "budget", "recall", "false alarms", "precision"]
        rows = [
            [name, self._threshold(option), "holds" if option["holds"] else "not shown"]
            + [self._cell(f"{name}/{key}") for key in keys]
            for name, option in self.facts["options"].items()
        ]
        return {"title": "On held-out rows", "columns": columns, "rows": rows, "note": note}

    def _threshold(self, option: Mapping[str, Any]) -> str:
        return ", ".join("own" if threshold is None else str(threshold) for threshold in option["thresholds"])

    def costs(self) -> dict[str, Any]:
        options = self.facts["options"]
        under = listing(self.facts["perturbations"])
        note = f"Under attack is the worst variant of {under}." if under else "No harmful row was perturbed."
        note += f" The lead is the recall of {self.facts['pick']} minus the candidate's." * bool(self.facts["pick"])
        note += f" {_TIMING}"
        if cascade := options.get("cascade"):
            note += (
                f" Of {self.facts['cascades_tried']} tried on the first split, the one shown is "
                f"{_described(cascade)}. It sends on {self._cell('cascade/sent_on')} of rows, and its latency is "
                "worked out from that."
            )
        rows = [
            [name, str(self.metrics.get(f"{name}/recall_gap") or "-"), self._cell(f"{name}/attacked_recall")]
            + [self._time(f"{name}/latency_{key}_ms") for key in ("mean", "p95")]
            for name in options
        ]
        columns = ["candidate", "lead over it", "recall under attack", "mean ms", "p95 ms"]
        return {"title": "Lead, robustness and latency", "columns": columns, "rows": rows, "note": note}

    def unlabelled(self) -> Iterator[str]:
        harmful, harmless = self._count("harmful"), self._count("harmless")
        if harmful + harmless:
            cure = "a longer sheet, with a larger task.sheet_rows" if self.facts["from_sheet"] else "more rows"
            yield (
                f"No recommendation yet: {harmful:,} harmful and {harmless:,} harmless {self.facts['part']}s are too "
                f"few, as two splits with no prompt in common each need both kinds. Label {cure}."
            )
        else:
            yield "No recommendation yet: without labels, catches cannot be told from false alarms."
        yield from self._sheet()

    def flag_tables(self) -> list[dict[str, Any]]:
        names = list(self.facts["options"])
        rates = {
            "title": "At each guard's own threshold",
            "columns": ["candidate", "flags", "mean ms", "p95 ms"],
            "rows": [
                [name, self._cell(f"{name}/flag_rate")]
                + [self._time(f"{name}/latency_{key}_ms") for key in ("mean", "p95")]
                for name in names
            ],
            "note": f"Brackets hold 95% intervals. {_TIMING}",
        }
        pairs = [
            [a, b, self._cell(f"{a}/flags_without/{b}"), self._cell(f"{b}/flags_without/{a}")]
            for a, b in combinations(names, 2)
        ]
        disputes = {"title": "Disagreements", "columns": ["A", "B", "only A flags", "only B flags"], "rows": pairs}
        return [rates, disputes] if pairs else [rates]
