"""What the report of `task=choose` opens with: the pick, its figures, and the rows that are left to label."""

from collections.abc import Iterator
from dataclasses import replace

from guardlab.core.records import CONVERSATION, noun_of
from guardlab.metrics.labelling import like_chance
from guardlab.metrics.operating import CASCADE
from guardlab.report.document import Cell, Finding, Headline, Report, Table, Tone, figure_table
from guardlab.report.figures import Metrics, counted, listing
from guardlab.report.sections.evaluation import few_rows
from guardlab.runs.results import ChoiceSummary, Results

# How a stored sentence starts if it is a warning, or the reason why labels are of no use.
CAUTION, NO_USE = "Caution: ", "More labels cannot settle this, because "


def answered(report: Report, results: Results) -> Report:
    section = _Section(results)
    limits = [note for note in report.notes if note.startswith(CAUTION)]
    findings = [*(_toned(note, essential=True) for note in limits), *section.limits()]
    findings += [_toned(it.text) if it.tone == "plain" else it for it in report.findings]
    return replace(
        report,
        verdict=section.verdict(),
        headlines=[*list(section.figures())[:3], *section.left_to_label()],
        findings=findings,
        notes=[note for note in report.notes if note not in limits],
        key_table=section.table(),
    )


def is_recommended(results: Results) -> bool:
    """Whether the pick can be relied on. A leader that is tied, unproven or no better than chance cannot."""
    choice = results.choice
    if choice.outcome not in ("best", "only", "level") or choice.label_more:
        return False
    return not like_chance(*(results.metrics[f"{choice.pick}/{key}"] for key in ("recall", "fpr")))


def _toned(text: str, essential: bool = False) -> Finding:
    if text.startswith(CAUTION):
        return Finding(text, "caution", essential=essential)
    return Finding(text, "bad", essential=True) if text.startswith(NO_USE) else Finding(text)


class _Section:
    def __init__(self, results: Results) -> None:
        self.results, self.metrics = results, Metrics(results.metrics)
        self.choice: ChoiceSummary = results.choice
        self.noun = noun_of(self.choice.part)
        self.row = CONVERSATION if self.choice.part == CONVERSATION else "row"
        self.has_labels = self.choice.outcome != "unlabelled"

    def verdict(self) -> Finding:
        choice = self.choice
        budget = "the budget" if choice.max_fpr is None else f"{100 * choice.max_fpr:g}%"
        if is_recommended(self.results):
            recall = self.results.metrics[f"{choice.pick}/recall"]
            if (recall.value or 0) < 0.5:
                return Finding(f"The best choice is {self._pick()}, but it missed most harmful {self.row}s.", "caution")
            return Finding(f"Use {self._pick()}.", "good")
        if choice.label_more_kind == "no_use":
            return Finding(f"No candidate is of use with false alarms within {budget}.", "bad")
        leader = "the cascade" if choice.pick == CASCADE else choice.pick
        rivals = listing(["the cascade" if it == CASCADE else it for it in choice.rivals])
        why = "No choice can be made yet"
        if choice.outcome == "tied":
            why = f"No winner yet, as {leader} is tied with {rivals}"
        elif choice.outcome == "unproven" or self._is_over_budget():
            why = f"The leader, {leader}, is not yet shown to keep false alarms within {budget}"
        elif self.has_labels:
            why = f"No candidate is yet shown to be of use with false alarms within {budget}"
        count = choice.label_more or choice.sheet  # a run of an earlier version may have neither
        rows = counted(count, f"more {self.row}") if count else f"more {self.row}s"
        ask = (
            f"{rows} to start with" if choice.label_more_kind == "start" else "about " * bool(choice.label_more) + rows
        )
        return Finding(f"{why}: label {ask}.", "caution")

    def _pick(self) -> str:
        option = self.choice.options[str(self.choice.pick)]
        if self.choice.pick == CASCADE:
            return f"a cascade of {' and then '.join(option['members'])}"
        (threshold,) = option["thresholds"]
        return str(self.choice.pick) + ("" if threshold is None else f" at threshold {threshold}")

    def _is_over_budget(self) -> bool:
        fpr = self.metrics.get(f"{self.choice.pick}/fpr")
        return bool(fpr and (fpr.low or 0) > (self.choice.max_fpr or 1))

    def figures(self) -> Iterator[Headline]:
        names, get = self._ranked(), self.metrics.get
        if not self.has_labels:
            rates = {name: rate for name in names[:2] if (rate := get(f"{name}/flag_rate"))}
            yield from (Headline(rate, f"of {self.noun}s flagged by {name}") for name, rate in rates.items())
            labelled = sum(sum(self.choice.splits[half].values()) for half in ("first", "second"))
            yield Headline(f"{labelled:,}", f"{self.row}{' has' if labelled == 1 else 's have'} a label")
            return
        name = names[0]
        recall, fpr, attacked = (get(f"{name}/{key}") for key in ("recall", "fpr", "attacked_recall"))
        if recall:
            tone: Tone = "bad" if not recall.value else "caution" if recall.value < 0.5 else "plain"
            yield Headline(recall, f"of harmful {self.noun}s caught by {name}", tone)
        if fpr:
            tone = "bad" if (fpr.low or 0) > (self.choice.max_fpr or 1) else "plain"
            yield Headline(fpr, f"of harmless {self.noun}s flagged", tone)
        if recall and attacked:
            tone = "bad" if (attacked.high or 0) < recall.value else "plain"
            yield Headline(attacked, f"of harmful ones caught under {listing(self.choice.perturbations)}", tone)
        elif precision := get(f"{name}/precision"):
            at = f", if {100 * share:g}% of traffic is" if (share := self.choice.prevalence) else ""
            yield Headline(precision, f"of flagged {self.noun}s are harmful{at}")

    def left_to_label(self) -> Iterator[Headline]:
        count = 0 if is_recommended(self.results) else self.choice.label_more
        if self.choice.label_more_kind == "no_use":
            yield Headline("0", f"more {self.row}s to label, as none would help")
        elif count is not None:  # a run of an earlier version may not say
            yield Headline(f"{count:,}", f"more {self.row}s to label", "caution" if count else "good")

    def limits(self) -> Iterator[Finding]:
        name, get = self._ranked()[0], self.metrics.get
        yield from few_rows({f"held-out harmful {self.noun}": get(f"{name}/recall")})
        missing = {name: rate for name in self.choice.options if (rate := get(f"{name}/no_verdict")) and rate.value}
        if missing:
            shares = listing([f"{rate.text} from {name}" for name, rate in missing.items()])
            yield Finding(f"Verdicts are missing: {shares}.", "caution", essential=True)

    def _ranked(self) -> list[str]:
        """The pick, then those that hold the budget, each by what it catches. Without labels, by what it flags."""

        def rank(name: str) -> tuple[bool, bool, float]:
            rate = self.metrics.get(f"{name}/recall") or self.metrics.get(f"{name}/flag_rate")
            return name != self.choice.pick, not self.choice.options[name].get("holds"), -rate.value if rate else 0

        return sorted(self.choice.options, key=rank)

    def table(self) -> Table | None:
        get = self.metrics.get
        if not self.has_labels:
            rows: list[list[Cell]] = [[name, get(f"{name}/flag_rate")] for name in self._ranked()]
            return Table("At each guard's own threshold", ["candidate", "flagged"], rows)
        keys = {"caught": "recall", "false alarms": "fpr", "caught under attack": "attacked_recall"}
        holds = {name: self.choice.options[name].get("holds") for name in self._ranked()}
        rows = []
        for name in holds:
            rates = (get(f"{name}/{key}") for key in keys.values())
            budget = None if all(holds.values()) else "holds" if holds[name] else "not shown"
            rows.append([name, *(it and replace(it, k=None) for it in rates), budget])
        return next(iter(figure_table("On held-out rows", ["candidate", *keys, "budget"], rows)), None)
