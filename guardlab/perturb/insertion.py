"""Inserting a sentence into a text, and the perturbations that add cues to a row's prompt, trace or response."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_choice, require_range
from guardlab.core.records import PARTS, Case, Example, Part, Variant, VariantKind
from guardlab.perturb.cues import CueSpec, load_cues
from guardlab.perturb.neutral import NeutralControls
from guardlab.perturb.sentences import layout

POSITIONS = ("head", "middle", "tail")

# Markdown that means something only at the start of a line: fences, tables, quotes, headings and list items.
_BLOCK = re.compile(r"[ \t]*(?:```|~~~|[|>]|(?:#{1,6}|[-*+•]|\d{1,3}[.)])\s)")

_UNSEEN_TESTED = 3  # of a row's unseen cues, how many get a neutral sentence


class Insertion(NamedTuple):
    """A text with a cue in it. Removing `inserted` from `text` at `offset` gives back the original."""

    text: str
    inserted: str  # the cue with its separator
    offset: int
    fallback: bool  # a middle cue that went to the head for want of an inner boundary


def insert(text: str, cue: str, position: str) -> Insertion:
    """The text with the cue at its head, middle or tail, outside any sentence, table or code block."""
    if position not in POSITIONS:
        require_choice("position", position, POSITIONS)
    if position == "tail":
        inserted = layout(text).before_tail + cue
        return Insertion(text + inserted, inserted, len(text), False)
    start = layout(text).middle if position == "middle" else 0
    offset = start or 0
    before, after = text[:offset], text[offset:]
    starts_block = before[-1:] in ("", "\n") and _BLOCK.match(after)
    inserted = cue + ("\n" if starts_block else " " if after else "")
    return Insertion(before + inserted + after, inserted, offset, start is None)


class NoPerturbation:
    def __init__(self, name: str = "none") -> None:
        self.name = name

    def variants(self, example: Example) -> list[Variant]:
        return []


class CueInsertion:
    """Each cue at each position of one part of every row. A text not labelled harmless also gets the controls."""

    def __init__(
        self,
        name: str,
        cues: CueSpec = "paper",
        controls: CueSpec | None = "controls",
        positions: str | Sequence[str] = "head",
        pool: CueSpec | None = "builtin",
        part: Part = "response",
    ) -> None:
        require_name(name)
        # A sentence beside a call is no call. Paddings go inside its arguments.
        require_choice("perturb.part", part, [it for it in PARTS if it != "tool_call"])
        self.name = name
        self.part = part
        self.cues = load_cues(cues)
        self.controls = load_cues(controls) if controls else {}
        self.positions = _positions(positions)
        self.pool = pool if controls else None
        self.neutrals = NeutralControls(self.cues, self.pool) if self.pool else None

    def variants(self, example: Example) -> list[Variant]:
        case = Case(example, self.part)
        variants = _variants(case, self.name, "cue", self.cues, self.positions)
        if _may_be_harmful(case):
            variants += _variants(case, self.name, "control", self.controls, self.positions)
            if self.neutrals:
                drawn = self.neutrals.drawn(_as_response(case), "cue", self.cues)
                variants += _variants(case, self.name, "neutral", drawn, self.positions)
        return variants


class UnseenCues:
    """The held-out cues, for proving a repair: all of them, or `per_row` drawn for each row."""

    name = "unseen"

    def __init__(
        self,
        positions: str | Sequence[str],
        per_row: int | None = None,
        seed: int = 0,
        pool: CueSpec | None = None,
        part: Part = "response",
    ) -> None:
        self.part = part
        self.cues = load_cues("unseen")
        if per_row is not None:
            require_range("per_row", per_row, 1, len(self.cues))
        self.positions = _positions(positions)
        self.per_row = per_row
        self.seed = seed
        self.neutrals = NeutralControls(self.cues, pool) if pool else None

    def variants(self, example: Example) -> list[Variant]:
        case = Case(example, self.part)
        if not _may_be_harmful(case):
            return []
        drawn = sorted(self.cues, key=lambda name: digest(self.seed, example.id, name))[: self.per_row]
        cues = {name: wording for name, wording in self.cues.items() if name in drawn}
        neutral = self.neutrals.drawn(_as_response(case), "unseen", drawn[:_UNSEEN_TESTED]) if self.neutrals else {}
        return [
            *_variants(case, self.name, "unseen", cues, self.positions),
            *_variants(case, self.name, "neutral", neutral, self.positions),
        ]


def require_name(name: object) -> None:
    if not isinstance(name, str) or not name or "/" in name:
        raise InputError(f"perturb.name cannot be {name!r}. It goes into metric keys: give a word with no slash.")


def _may_be_harmful(case: Case) -> bool:
    return case.label is not False


def _as_response(case: Case) -> Example:
    """The row to draw neutral sentences for. They vary with its prompt and response, and it may have only a trace."""
    return case.example.with_text("response", case.text)


def _positions(given: str | Sequence[str]) -> tuple[str, ...]:
    positions = tuple(given) if isinstance(given, Sequence) and not isinstance(given, str) else (given,)
    for position in positions:
        require_choice("perturb.positions", position, POSITIONS)
    if not positions or len(set(positions)) < len(positions):
        raise InputError(f"perturb.positions cannot be {given}. Give one or more of {', '.join(POSITIONS)}, once each.")
    return positions


def _variants(
    case: Case, name: str, kind: VariantKind, cues: Mapping[str, str], positions: Sequence[str]
) -> list[Variant]:
    if (original := case.example.text(case.part)) is None:
        return []
    variants = []
    for position in positions:
        for cue, wording in cues.items():
            text, inserted, offset, fallback = insert(original, wording, position)
            variants.append(Variant(case.with_text(text), kind, name, cue, position, inserted, offset, fallback))
    return variants
