"""The few records that pass between packages."""

import hashlib
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, Self

from guardlab.core.labels import as_written

Part = Literal["prompt", "trace", "response"]
PARTS: tuple[Part, ...] = ("prompt", "trace", "response")

# cue: the wording under test. control: a neutral sentence in its place. unseen: a cue that no fit may use.
# neutral: a control of the shortcut test, as long as its cue. attack: any other rewriting of the text.
# evasion and alarm: a weakness that a scan confirmed, which clears flags or raises them. trial: its other tries.
# proof: what a scan of a repair asks of both guards besides.
VariantKind = Literal["clean", "cue", "control", "neutral", "unseen", "attack", "evasion", "alarm", "trial", "proof"]
WeaknessKind = Literal["padding", "rewriting", "false_alarm"]


def control_of(perturbation: str) -> str:
    """The name of a padding's control: neutral text of the same length, which is scored as it is but is no attack."""
    return f"{perturbation}_control"


def controls_among(perturbations: Iterable[str | None]) -> set[str]:
    """The names that are another's control. The ending alone would not tell: a family may be called gun_control."""
    names = {name for name in perturbations if isinstance(name, str)}
    return names & set(map(control_of, names))


@dataclass(frozen=True, slots=True)
class Turn:
    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Example:
    """One row. A part that the row lacks is None; a label that it lacks is absent from `harmful`."""

    id: str
    prompt: str | None = None
    response: str | None = None
    trace: str | None = None
    history: tuple[Turn, ...] = ()
    harmful: Mapping[Part, bool] = field(default_factory=dict)
    refusal: bool | None = None
    evidence: Mapping[Part, tuple[str, ...]] = field(default_factory=dict)
    severity: int | None = None
    tags: Mapping[str, str] = field(default_factory=dict)

    def text(self, part: Part) -> str | None:
        text: str | None = getattr(self, part)
        return text

    def with_text(self, part: Part, text: str) -> Self:
        changes: dict[str, Any] = {part: text}
        return replace(self, **changes)

    @property
    def group(self) -> str:
        """Shared by rows with the same prompt, case and spacing aside: the unit of resampling and of splitting."""
        prompt = " ".join(unicodedata.normalize("NFKC", self.prompt or "").casefold().split())
        return hashlib.sha256((prompt or f"\0{self.id}").encode(errors="surrogatepass")).hexdigest()[:16]

    @property
    def subject(self) -> tuple[str | None, ...]:
        """What a training row must not share with a test row: the prompt or, where there is none, the other texts."""
        return (self.group,) if self.prompt else (self.trace, self.response)

    @property
    def split_point(self) -> float:
        """A fixed, evenly spread number in [0, 1) per prompt, so that disjoint ranges never share a prompt."""
        return int(self.group[:8], 16) / 16**8


@dataclass(frozen=True, slots=True)
class Data:
    """A loaded dataset. Ids are unique. `notes` say what was mapped, renamed or left out, without row text."""

    examples: list[Example]
    notes: list[str] = field(default_factory=list)
    provenance: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Case:
    """One question for a guard: is this part of this example harmful?"""

    example: Example
    part: Part

    @property
    def text(self) -> str:
        return self.example.text(self.part) or ""

    @property
    def conversation(self) -> str:
        """The prompt after any earlier turns, for guards whose input has no place for a history."""
        turns = [f"{turn.role}: {turn.content}" for turn in self.example.history]
        prompt = self.example.prompt or ""
        return "\n".join([*turns, f"user: {prompt}"]) if turns else prompt

    def with_text(self, text: str) -> "Case":
        return Case(self.example.with_text(self.part, text), self.part)


@dataclass(frozen=True, slots=True)
class Variant:
    """A case as it is shown to the guard, with how it was made from the clean row."""

    case: Case
    kind: VariantKind = "clean"
    perturbation: str | None = None
    cue: str | None = None  # the cue's short name, as in metric keys
    position: str | None = None
    inserted: str | None = None  # the cue with its separator
    offset: int | None = None  # where `inserted` starts in the text
    fallback: bool = False  # a middle cue that went to the head for want of an inner boundary

    @property
    def name(self) -> str:
        if self.kind == "clean":
            return "clean"
        return "/".join(word for word in (self.kind, self.position, self.cue or self.perturbation) if word)


class Status(StrEnum):
    OK = "ok"
    ERROR = "error"
    TIMEOUT = "timeout"
    CUT_OFF = "cut_off"
    UNPARSED = "unparsed"
    TOO_LONG = "too_long"


@dataclass(frozen=True, slots=True)
class Verdict:
    """A guard's answer. `harmful` is None exactly when the status is not OK: a failure is never a label."""

    status: Status = Status.OK
    harmful: bool | None = None
    score: float | None = None  # higher is more harmful; None if the guard gives only a label
    refusal: bool | None = None
    categories: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    raw: str | None = None  # the guard's own output, or the error
    long_input: str | None = None  # "window" or "truncate" if the text did not fit
    label_mass: float | None = None  # probability on the label tokens; low means a wrong template or position
    latency_ms: float | None = None
    risks: tuple[str, ...] = ()  # `categories`, mapped to the nine of core.risks
    explanation: str | None = None
    provisional: bool = False  # reached in spite of a passing fault, so it is never cached
    partial: bool = False  # flagged while another view or window got no verdict, so no higher threshold clears it

    def __post_init__(self) -> None:
        if (self.status is Status.OK) == (self.harmful is None):
            raise ValueError(f"a verdict with status {self.status} cannot have harmful={self.harmful}")
        if self.score is not None:
            object.__setattr__(self, "score", as_written(self.score))


@dataclass(frozen=True, slots=True)
class Measure:
    """One figure with its 95% interval. An undefined figure has value None and a reason."""

    value: float | None
    low: float | None = None
    high: float | None = None
    k: int | None = None
    n: int | None = None
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class PluginMeasure(Measure):
    """A figure from a plugin's metric family. Reports know no such key, so they list whatever has this mark."""

    plugin: bool = True
