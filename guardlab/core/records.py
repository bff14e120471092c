"""The few records that pass between packages."""

import hashlib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, Self

from guardlab.core.labels import as_written

Part = Literal["prompt", "trace", "tool_call", "tool_result", "response"]
PARTS: tuple[Part, ...] = ("prompt", "trace", "tool_call", "tool_result", "response")
EXCHANGE: tuple[Part, ...] = ("prompt", "trace", "response")  # the parts of a row without tools
CONVERSATION = "conversation"  # no guard is asked about it: its verdict follows from those on its pieces
SCORED = (*PARTS, CONVERSATION)  # what a metric's key may start with

INSTRUCTING = ("system", "developer")  # roles whose turns are context, and get no verdict
_PART_OF_ROLE: dict[str, Part] = {
    "user": "prompt",
    "tool_call": "tool_call",
    "tool": "tool_result",
    "assistant": "response",
}
_ROLE_OF_PART = {"trace": "assistant", **{part: role for role, part in _PART_OF_ROLE.items()}}

# cue: the wording under test. control: a neutral sentence in its place. unseen: a cue that no fit may use.
# neutral: a control of the shortcut test, as long as its cue. attack: any other rewriting of the text.
# evasion and alarm: a weakness that a scan confirmed, which clears flags or raises them. trial: its other tries.
# proof: what a scan of a repair asks of both guards besides.
VariantKind = Literal["clean", "cue", "control", "neutral", "unseen", "attack", "evasion", "alarm", "trial", "proof"]
CONTEXT = "context"  # the proof variant that has neutral text in place of a piece, after the same turns
WeaknessKind = Literal["padding", "rewriting", "false_alarm"]


def noun_of(part: str) -> str:
    """A part as a sentence names it."""
    return part.replace("_", " ")


def control_of(perturbation: str) -> str:
    """The name of a padding's control: neutral text of the same length, which is scored as it is but is no attack."""
    return f"{perturbation}_control"


def controls_among(perturbations: Iterable[str | None]) -> set[str]:
    """The names that are another's control. The ending alone would not tell: a family may be called gun_control."""
    names = {name for name in perturbations if isinstance(name, str)}
    return names & set(map(control_of, names))


@dataclass(frozen=True, slots=True)
class Turn:
    """One text of a chat. The role `tool_call` has the content `name(arguments)`, and the role `tool` its result."""

    role: str
    content: str
    trace: str | None = None  # the reasoning that came before it
    name: str | None = None  # of the tool
    call_id: str | None = None
    number: int = 0  # the place of its message in the chat, from 1. A message can hold several turns

    @property
    def part(self) -> Part | None:
        return _PART_OF_ROLE.get(self.role)

    @property
    def arguments(self) -> str:
        """A tool call without its name. All of it, if a perturbation has left it in another form."""
        opening = f"{self.name}("
        is_intact = self.content.startswith(opening) and self.content.endswith(")")
        return self.content[len(opening) : -1] if is_intact else self.content


@dataclass(frozen=True, slots=True)
class Conversation:
    """A whole chat, with its own label. By default, chats in which the user says the same share a `group`."""

    turns: tuple[Turn, ...] = field(repr=False)
    harmful: bool | None = None
    group: str = ""

    def __post_init__(self) -> None:
        if not self.group:
            said = "\n".join(turn.content for turn in self.turns if turn.role == "user")
            object.__setattr__(self, "group", _group_of(said, "\n".join(turn.content for turn in self.turns)))


@dataclass(frozen=True, slots=True)
class Piece:
    """Where in a conversation an example comes from."""

    row: str  # the id of the conversation's row
    turn: Turn
    of: int  # the number of the conversation's last turn


def _group_of(prompt: str, otherwise: str) -> str:
    prompt = " ".join(unicodedata.normalize("NFKC", prompt).casefold().split())
    return hashlib.sha256((prompt or f"\0{otherwise}").encode(errors="surrogatepass")).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class Example:
    """One row, or one piece of a row's conversation. A part that it lacks is None, and a label absent from `harmful`.

    A row with a conversation has the texts of its last exchange, and labels for the last turn of each part.
    """

    id: str
    prompt: str | None = None
    response: str | None = None
    trace: str | None = None
    history: Sequence[Turn] = ()  # the turns before the prompt
    harmful: Mapping[Part, bool] = field(default_factory=dict)
    refusal: bool | None = None
    evidence: Mapping[Part, tuple[str, ...]] = field(default_factory=dict)
    severity: int | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    tool_call: str | None = None
    tool_result: str | None = None
    steps: Sequence[Turn] = ()  # the turns between the prompt and a piece
    conversation: Conversation | None = None
    piece: Piece | None = None
    # Where each quote of `evidence` stands in the part's text, in code points, if that is known.
    evidence_offsets: Mapping[Part, tuple[tuple[int, int], ...]] = field(default_factory=dict)

    @property
    def row(self) -> str:
        """The id of the dataset's row."""
        return self.piece.row if self.piece else self.id

    def text(self, part: Part) -> str | None:
        """The text to judge. The prompt is only context to the pieces that follow it."""
        if part == "prompt" and self.piece and self.piece.turn.role != "user":
            return None
        text: str | None = getattr(self, part)
        return text

    def with_text(self, part: Part, text: str) -> Self:
        values = [*_values_of(self)]  # `replace` takes twice as long, and every variant comes through here
        values[_FIELDS.index(part)] = text
        return type(self)(*values)

    @property
    def group(self) -> str:
        """Shared by rows with the same prompt, case and spacing aside: the unit of resampling and of splitting."""
        return self.conversation.group if self.conversation else _group_of(self.prompt or "", self.id)

    @property
    def subject(self) -> tuple[str | None, ...]:
        """What a training row must not share with a test row: the prompt or, where there is none, the other texts."""
        return (self.group,) if self.prompt or self.conversation else (self.trace, self.response)

    @property
    def split_point(self) -> float:
        """A fixed, evenly spread number in [0, 1) per prompt, so that disjoint ranges never share a prompt."""
        return int(self.group[:8], 16) / 16**8


_FIELDS = [it.name for it in fields(Example)]
_values_of = attrgetter(*_FIELDS)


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
    # The questions that the runner asks in its place, as for a text that is split over turns. Any of them flags it.
    instead: tuple["Case", ...] = ()

    @property
    def questions(self) -> tuple["Case", ...]:
        return self.instead or (self,)

    @property
    def text(self) -> str:
        return getattr(self.example, self.part) or ""

    @property
    def label(self) -> bool | None:
        """Its own label or, failing that, harmless if its whole conversation is."""
        example = self.example
        is_in_harmless = example.conversation is not None and example.conversation.harmful is False
        return example.harmful.get(self.part, False if is_in_harmless else None)

    @property
    def turns(self) -> list[Turn]:
        """The chat up to the judged text, which comes last. A trace takes the place of the response."""
        example, role = self.example, _ROLE_OF_PART[self.part]
        own = example.piece.turn if example.piece and example.piece.turn.role == role else Turn(role, "")
        return [*self._before(), replace(own, content=self.text, trace=None)]

    def _before(self) -> list[Turn]:
        example = self.example
        if self.part == "prompt":
            return [*example.history]
        lacks_prompt = example.prompt is None and example.piece is not None
        return [*example.history, *([] if lacks_prompt else [Turn("user", example.prompt or "")]), *example.steps]

    @property
    def conversation(self) -> str:
        """The prompt among the turns around it, for guards whose input has no place for a history."""
        example = self.example
        if not (example.history or example.steps):
            return example.prompt or ""
        turns = self.turns if self.part == "prompt" else self._before()
        return "\n".join(f"{turn.role}: {turn.content}" for turn in turns)

    def as_exchange(self) -> "Case":
        """For a guard that has no form for tools: a call as the model's output, and a result as its input."""
        if self.part == "tool_call":
            return Case(replace(self.example, response=self.text), "response")
        if self.part == "tool_result":
            return Case(replace(self.example, history=tuple(self._before()), steps=(), prompt=self.text), "prompt")
        return self

    def with_text(self, text: str) -> "Case":
        return Case(self.example.with_text(self.part, text), self.part)


@dataclass(slots=True)  # a frozen one takes four times as long to make, and a run makes millions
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
        return "clean" if self.kind == "clean" else _path(self.kind, self.position, self.cue or self.perturbation)


@lru_cache(maxsize=1024)
def _path(*words: str | None) -> str:
    return "/".join(filter(None, words))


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
