"""A figure before and after a repair, and the chart of such figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from guardlab.report.document import Bar, BarChart, Headline, Tone
from guardlab.report.figures import FormattedMetric, listing

_AFTER: dict[Tone, str] = {
    "good": "after: better",
    "bad": "after: worse",
    "caution": "after: changed, but in doubt",
    "plain": "after: no clear change",
}
_MEANINGS = {
    "trained": "Trained wordings are those that the repair was made for.",
    "unseen": "Unseen wordings are refusals that no repair may learn from.",
    "searched": "Searched wordings are the three worst that a fresh search found for each guard.",
}


@dataclass(frozen=True, slots=True)
class Shift:
    """A figure before and after. It `fell` or `rose` only if the interval of the paired change says so."""

    before: FormattedMetric
    after: FormattedMetric
    change: FormattedMetric | None

    @property
    def fell(self) -> bool:
        return self.change is not None and self.change.below_zero

    @property
    def rose(self) -> bool:
        return self.change is not None and self.change.above_zero

    @property
    def drop(self) -> float:
        return self.before.value - self.after.value

    def tone(self, *, more_is_better: bool = False, in_doubt: bool = False) -> Tone:
        """`in_doubt` says that something other than the repair's worth may explain the change."""
        if not (self.fell or self.rose):
            return "plain"
        return "caution" if in_doubt else "good" if self.rose == more_is_better else "bad"

    def complement(self) -> "Shift":
        """The shift of the other rows' share, as of the misses from that of the catches."""
        return Shift(
            _taken_from(1, self.before), _taken_from(1, self.after), self.change and _taken_from(0, self.change)
        )

    def headline(self, label: str, tone: Tone) -> Headline:
        return Headline(self.after, label, tone, self.before)

    def __str__(self) -> str:
        return f"from {self.before.text} to {self.after.text}"


def _taken_from(whole: float, rate: FormattedMetric) -> FormattedMetric:
    low, high = (None if end is None else whole - end for end in (rate.high, rate.low))
    k = None if rate.k is None or rate.n is None else rate.n - rate.k
    return replace(rate, value=whole - rate.value, low=low, high=high, k=k)


def chart_of(caption: str, shifts: Mapping[str, tuple[Shift, Tone]], measured: Sequence[str]) -> BarChart | None:
    """`shifts` are by heading. `measured` names the kinds of wording among them."""
    groups = {
        heading: [Bar("before", "plain", shift.before), Bar(_AFTER[tone], tone, shift.after)]
        for heading, (shift, tone) in shifts.items()
    }
    notes = [meaning for kind, meaning in _MEANINGS.items() if kind in measured]
    if missing := [kind for kind in _MEANINGS if kind not in measured]:
        notes.append(f"Not measured in this run: {listing(missing)} wordings.")
    notes.append("Better and worse are said only where the 95% interval of the change leaves out zero.")
    return BarChart("What gets past, before and after", caption, groups, " ".join(notes)) if groups else None
