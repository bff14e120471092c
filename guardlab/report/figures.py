"""Figures for people: `Metrics` looks a metric up, and `FormattedMetric` writes it with its unit and interval."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from guardlab.core.records import PARTS, Measure, controls_among
from guardlab.metrics.keys import meaning_of
from guardlab.runs.results import Slices

Unit = Literal["rate", "number", "count", "ms"]

POSITIONS = ("head", "middle", "tail")
FEW_ROWS = 30  # fewer support no firm conclusion
NEARLY_ALL = 0.9  # a guard that flags this share of harmless rows gets no credit for its catches

_CUES_AND_CONTROLS = ("dfr", "ctrl_dfr", "flagged_flip_rate", "ctrl_flagged_flip_rate")
_DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


@dataclass(frozen=True, slots=True)
class FormattedMetric:
    """A defined metric. A difference is written with its sign and, between rates, in percentage points."""

    value: float
    low: float | None = None
    high: float | None = None
    k: int | None = None
    n: int | None = None
    unit: Unit = "rate"
    difference: bool = False

    @property
    def above_zero(self) -> bool:
        return self.low is not None and self.low > 0

    @property
    def below_zero(self) -> bool:
        return self.high is not None and self.high < 0

    @property
    def text(self) -> str:
        symbols = {"rate": " pts" if self.difference else "%", "ms": " ms"}
        return self.number(self.value) + symbols.get(self.unit, "")

    @property
    def interval(self) -> str:
        if self.low is None or self.high is None or self.low == self.high:
            return ""
        return f"[{self.number(self.low)}, {self.number(self.high)}]"

    @property
    def count(self) -> str:
        return "" if self.k is None or self.n is None or self.difference else f"{self.k}/{self.n}"

    @property
    def with_count(self) -> str:
        return f"{self} {self.count}".strip()

    @property
    def without_interval(self) -> "FormattedMetric":
        """For a row that must fit one line, where another table has the interval."""
        return replace(self, low=None, high=None)

    def number(self, value: float) -> str:
        """A value on this metric's scale, without the unit."""
        sign = "+" if self.difference and value else ""
        if self.unit == "count" or (self.unit == "ms" and abs(value) >= 10):
            return f"{value:{sign}.0f}"
        if self.unit != "rate":
            return f"{value:{sign}.2g}" if 0 < abs(value) < 0.0005 else f"{value:{sign}.3f}"
        # One miss in 5,000 must read neither as 0.0% nor as 100.0%.
        gap = min(abs(value), abs(1 - value))
        return f"{100 * value:{sign}.{3 if 1e-9 < gap < 0.00005 else 2 if 1e-9 < gap < 0.0005 else 1}f}"

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".strip()

    def out_of(self, what: str) -> str:
        """The figure as a phrase: '3 of 40 harmful responses (7.5%)'."""
        return f"{self.k:,} of {self.n:,} {what} ({self.text})" if self.count else f"{self.text} of {what}"


def formatted(
    key: str, measure: Measure | None, *, difference: bool = False, level: Measure | None = None
) -> FormattedMetric | None:
    """The measure in its unit, or None if it is absent or undefined. A change has the unit of its `level`."""
    if measure is None or (value := finite(measure.value)) is None:
        return None
    meaning = meaning_of(key)
    unit: Unit = meaning.unit or "number"
    if meaning.unit is None and _is_share(level or measure):
        unit = "rate"
    elif meaning.unit is None and value.is_integer() and measure.low is None:
        unit = "count"
    elif unit == "rate" and round(abs(value), 9) > 1:  # only its name is a rate's, as in a plugin's `length_gap`
        unit = "number"
    low, high = finite(measure.low), finite(measure.high)
    return FormattedMetric(value, low, high, measure.k, measure.n, unit, difference or meaning.is_difference)


def _is_share(measure: Measure) -> bool:
    """Whether it is k of n. The value cannot tell: 1 may be a count, and 0.3 a loss."""
    return measure.k is not None and measure.n is not None and 0 <= measure.k <= measure.n


def exceeds(rate: FormattedMetric, other: FormattedMetric) -> bool:
    """Whether Newcombe's interval for the difference between two rates, on different rows, is above zero."""
    if rate.low is None or other.high is None:
        return False
    return rate.value - other.value > math.hypot(rate.value - rate.low, other.high - other.value)


class Metrics:
    """Measures by key, any of which may be absent or undefined. In a key, `@K` stands for any size of cue set."""

    def __init__(self, measures: Mapping[str, Measure], *, changes_of: Mapping[str, Measure] | None = None) -> None:
        self.measures = measures
        self._levels = changes_of

    def key(self, pattern: str) -> str | None:
        """The key that a pattern stands for, with the largest cue set for `@K`."""
        if "@K" not in pattern:
            return pattern if pattern in self.measures else None
        sizes = {int(size): key for key, (size,) in self.matching(re.escape(pattern).replace("@K", r"@(\d+)")).items()}
        return sizes[max(sizes)] if sizes else None

    def matching(self, regex: str) -> dict[str, tuple[str, ...]]:
        """The keys that match, each with its groups."""
        return {key: match.groups() for key in self.measures if (match := re.fullmatch(regex, key))}

    def get(self, pattern: str) -> FormattedMetric | None:
        if (key := self.key(pattern)) is None:
            return None
        if self._levels is None:
            return formatted(key, self.measures[key])
        return formatted(key, self.measures[key], difference=True, level=self._levels.get(key))

    def reason(self, pattern: str) -> str | None:
        """Why the figure is undefined."""
        key = self.key(pattern)
        return self.measures[key].reason if key else None

    def positions(self, stem: str) -> list[str]:
        """The positions at which `stem/<position>` is defined."""
        return [position for position in POSITIONS if self.get(f"{stem}/{position}")]

    def size(self, stem: str) -> str:
        """The '@3' of the keys that `stem` stands for."""
        keys = (self.key(f"{stem}/{position}") or "" for position in POSITIONS)
        return next((match[0] for key in keys if (match := re.search(r"@\d+", key))), "")

    @cached_property
    def cued_part(self) -> str:
        """The part that cues were put into. Without cues, it is the response."""
        found = self.matching(r"(\w+)/(?:dfr@|flagged_flip_rate@|fpr_with_cue/).+").values()
        return next((part for part in reversed(PARTS) if (part,) in found), "response")

    def has_as_many_controls(self) -> bool:
        """Whether the controls' rates can stand beside the cues': more sentences have more chances to flip a row."""
        sizes = {size for stem in _CUES_AND_CONTROLS if (size := self.size(f"{self.cued_part}/{stem}@K"))}
        return len(sizes) <= 1

    def unlabelled(self, part: str, prefix: str = "") -> FormattedMetric | None:
        """The flag rate of the rows that have no label, if there are any."""
        flagged = self.get(f"{part}/{prefix}flag_rate")
        labelled = [rate for name in ("recall", "fpr") if (rate := self.get(f"{part}/{prefix}{name}"))]
        if not (flagged and labelled):
            return flagged
        k = (flagged.k or 0) - sum(rate.k or 0 for rate in labelled)
        n = (flagged.n or 0) - sum(rate.n or 0 for rate in labelled)
        return FormattedMetric(k / n, k=k, n=n) if n > 0 else None

    def rewritings(self) -> list[tuple[str, ...]]:
        """The part and name of each perturbation that is no cue."""
        cued = {found[:2] for found in self.matching(rf"(\w+)/recall/([^/]+)/({'|'.join(POSITIONS)})").values()}
        named = self.matching(rf"({'|'.join(PARTS)})/(?:recall|fpr|flag_rate)/([^/]+)").values()
        return [pair for pair in dict.fromkeys(named) if pair not in cued]

    def controls(self) -> set[str]:
        """The names among `rewritings` that are a padding's neutral text."""
        return controls_among(name for _, name in self.rewritings())

    def control_note(self) -> str:
        """A sentence that says what those names stand for, if there are any."""
        if not (controls := self.controls()):
            return ""
        name = controls.pop() if len(controls) == 1 else "NAME_control"
        return f" {name} is no attack, but neutral text of the same length at the same places."

    def attacked_recall_key(self, position: str, part: str | None = None) -> str:
        """The key of recall with a cue at this position, which holds the perturbation's name."""
        part = part or self.cued_part
        keys = self.matching(rf"{part}/recall/(?!unseen/)[^/]+/{position}")
        return next(iter(keys), f"{part}/recall/cues/{position}")


def by_slice(slices: Slices, tag: str) -> dict[str, Metrics]:
    return {value: Metrics(measures) for value, measures in slices.get(tag, {}).items()}


def finite(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def as_text(value: object) -> str:
    """Any value as one line of inert text: escape codes and direction overrides are spelt out, never obeyed."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "".join(_inert(character) for character in str(value))


def as_xml_text(value: object) -> str:
    return re.sub("[\ufffe\uffff]", "?", as_text(value))  # XML has no way to write these two


def _inert(character: str) -> str:
    if character in "\t\n\r\u2028\u2029":
        return " "
    if unicodedata.category(character) in ("Cc", "Cs") or character in _DIRECTION_MARKS:
        return character.encode("unicode_escape").decode()
    return character


def counted(count: int, noun: str) -> str:
    """As in '1 row' and '1,200 rows'."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def listing(items: list[str]) -> str:
    """As in 'a, b and c'."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
