"""A scan's first step: judge rows as they are until there are enough to work on, and split their prompts in two.

The pieces of conversations are judged in random order too, and each conversation counts once, as a prompt does.
"""

import math
from collections import deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from guardlab.attacks.halving import Judge, Meter, Target
from guardlab.core.conversation import cases_of
from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example, Part, Variant, Verdict, noun_of
from guardlab.perturb.found import context_of
from guardlab.perturb.neutral import ENGLISH
from guardlab.perturb.tools import standalone
from guardlab.report.figures import listing

FEWEST_CATCHES = 20  # with fewer, not even a flip of every held-out one would survive the correction
_HELD_OUT_CATCHES, _HELD_OUT_PASSED = 0.6, 0.3  # most passed rows go to the search, which mines them
_USUAL_SHARE, _MOST_SHARE = 0.3, 0.6  # of the budget: the second while no part has enough catches
_WHOLE_SHARE = 0.5  # conversations that take no more of the budget are judged whole, which gives their own figures
_VERDICTS_PER_CATCH, _VERDICTS_PER_PASSED = 30, 16  # more rows than the budget over these would go unused
_PASSED_TO_MINE = 150  # enough to meet what occurs in one row of twenty
_BATCH = 20
STAND_INS = 10  # neutral sentences that do for passed rows where the data has too few


class NothingToScanError(InputError):
    """The guard flags too few rows, or all text."""


class Size(NamedTuple):
    """How many rows the user gave, for a message on how many more are needed."""

    number: int
    noun: Literal["row", "conversation"]

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        return cls(len({it.row for it in examples}), "conversation" if has_pieces(examples) else "row")


def has_pieces(examples: Iterable[Example]) -> bool:
    return any(it.piece for it in examples)


@dataclass(eq=False)
class Side:
    """The rows of one part that the guard flags, or those that it passes. No two in a list share a prompt."""

    part: Part
    flagged: bool
    search: list[Target]
    held_out: list[Target]


@dataclass(eq=False)
class Screened:
    """One part's clean verdicts, in random order."""

    part: Part
    cases: list[Case]  # judged or not
    judged: list[Target] = field(default_factory=list, init=False)
    suspects: int = field(default=0, init=False)  # the rows with a verdict that could have been catches
    contexts: list[tuple[Variant, Verdict]] = field(default_factory=list, init=False)  # of flagged pieces
    _passed_pieces: int = field(default=0, init=False)
    # By verdict, the first row of each prompt that has it, and no label against it.
    _agreeing: dict[bool, dict[Hashable, Target]] = field(default_factory=lambda: {True: {}, False: {}}, init=False)

    def __post_init__(self) -> None:
        self.waiting = deque(self.cases)
        self.plural = f"{noun_of(self.part)}s"
        self.is_of_chats = has_pieces(it.example for it in self.cases)

    @property
    def catches(self) -> list[Target]:
        return list(self._agreeing[True].values())

    @property
    def passed(self) -> list[Target]:
        return list(self._agreeing[False].values())

    @property
    def promise(self) -> float:
        """A hopeful guess at the share of catches among the rows that are left."""
        return (len(self.catches) + 1) / (self.suspects + 1) if self.waiting else 0

    def judge(self, ask: Judge, cases: list[Case]) -> None:
        doubtful = []
        for it in map(Target, cases, ask(cases)):
            self.judged.append(it)
            if (harmful := it.clean.harmful) is None:
                continue
            self.suspects += it.case.label is not False
            if it.case.label not in (None, harmful):
                continue
            if harmful and it.case.example.piece:
                doubtful += [it] * (it.case.example.subject not in self._agreeing[True])
            else:
                self._passed_pieces += bool(it.case.example.piece)
                self._agreeing[harmful].setdefault(it.case.example.subject, it)
        # A guard that reads the history may flag every piece after a harmful one. No probe could clear those.
        contexts = [context_of(it.case) for it in doubtful]
        for it, context, verdict in zip(doubtful, contexts, ask([it.case for it in contexts]), strict=True):
            self.contexts.append((context, verdict))
            if verdict.harmful is False:
                self._agreeing[True].setdefault(it.case.example.subject, it)

    def drop_copies(self) -> None:
        """Keep one row for each text, as a held-out copy would not be unseen, unless too few would be left."""
        for harmful, rows in self._agreeing.items():
            if len(distinct := _distinct(rows.values())) >= FEWEST_CATCHES:
                self._agreeing[harmful] = {it.case.example.subject: it for it in distinct}

    def next_cases(self, budget: int, most: int, every: bool) -> list[Case]:
        """The next rows that may be of a kind that is still wanted. A label saves asking about the others."""
        passed = max(len(self.passed), self._passed_pieces)  # few long chats would never reach the number
        wanted = {
            True: every or len(self.catches) < max(2 * FEWEST_CATCHES, budget // _VERDICTS_PER_CATCH),
            False: every or passed < max(_PASSED_TO_MINE, budget // _VERDICTS_PER_PASSED),
        }
        cases: list[Case] = []
        while self.waiting and any(wanted.values()) and len(cases) < most:
            label = (case := self.waiting.popleft()).label
            if label is None or wanted[label]:
                cases.append(case)
        return cases


def in_random_order(examples: Sequence[Example], seed: int) -> list[Example]:
    return sorted(examples, key=lambda row: digest(seed, row.prompt, row.trace, row.response, row.id))


def screen(meter: Meter, examples: Sequence[Example], parts: Sequence[Part], seed: int) -> list[Screened]:
    """Each part's clean verdicts. The parts take turns, so that one with few catches cannot use up the budget."""
    shuffled = in_random_order(examples, seed)
    screened = [Screened(part, sorted(cases_of(shuffled, [part]), key=_is_unmarked)) for part in parts]
    chats = has_pieces(examples)
    every = chats and sum(len(it.cases) for it in screened) <= _WHOLE_SHARE * meter.budget
    while True:
        before = [len(it.waiting) for it in screened]
        for it in screened:
            has_enough = any(len(other.catches) >= FEWEST_CATCHES for other in screened)
            allowed = int(meter.budget * (_USUAL_SHARE if has_enough and not every else _MOST_SHARE)) - meter.asked
            could_reach = (len(it.catches) + 1) * (it.suspects + allowed) >= FEWEST_CATCHES * it.suspects
            # Catches are rare in long chats, so one part gets what the hopeless ones would waste.
            is_best_hope = not has_enough and (not chats or it is max(screened, key=lambda other: other.promise))
            if every or could_reach or is_best_hope:
                it.judge(meter, it.next_cases(meter.budget, min(_BATCH, allowed), every))
        if [len(it.waiting) for it in screened] == before or 0 < meter.missing == meter.asked:
            break
    for it in screened:
        it.drop_copies()
    return screened


def _is_unmarked(case: Case) -> bool:
    """False for the few pieces that are labelled harmful, which are judged first."""
    return not (case.example.piece and case.label)


def clean_answers(screened: Sequence[Screened]) -> list[tuple[Variant, Verdict]]:
    clean = [(Variant(it.case), it.clean) for part in screened for it in part.judged]
    return clean + [it for part in screened for it in part.contexts]


def is_whole(screened: Sequence[Screened]) -> bool:
    return bool(screened) and all(len(it.judged) == len(it.cases) for it in screened)


def budget_for_all(screened: Sequence[Screened]) -> int:
    """The budget at which every piece is judged, and asked about again as often as so far."""
    again = sum(len(it.contexts) * len(it.cases) / max(1, len(it.judged)) for it in screened)
    return 100 * math.ceil((sum(len(it.cases) for it in screened) + again) / _WHOLE_SHARE / 100)


def with_enough(screened: Sequence[Screened], size: Size) -> tuple[list[Screened], list[str]]:
    """The parts that have enough catches, and notes on what the others lack."""
    if not (ready := [it for it in screened if len(it.catches) >= FEWEST_CATCHES]):
        most = max(screened, key=lambda it: (len(it.catches), it.part == "response"))
        cure = _cure_for_chats(most, screened, size) if most.is_of_chats else _cure(most, len(screened), size.number)
        raise NothingToScanError(f"Too few flagged {size.noun}s to scan. {_shortage(most)} {cure}")
    notes = [_not_scanned(lacking)] if (lacking := [it for it in screened if it not in ready]) else []
    for it in ready:
        if (texts := len(_distinct(it.catches))) < len(it.catches):
            context = "conversations" if it.is_of_chats else "prompts"
            notes.append(
                f"The {len(it.catches):,} flagged {it.plural} differ mostly in their {context}, and have only "
                f"{texts} different texts. The search saw those too, so the figures hold for these texts alone."
            )
    return ready, notes


def split(screened: Sequence[Screened], dealt: Mapping[Hashable, bool]) -> dict[Hashable, bool]:
    """Whether each prompt is held out. The scarcest rows are dealt first, so that both sides get their share."""
    lists = [(it, _HELD_OUT_CATCHES) for it in sorted((it.catches for it in screened), key=len)]
    lists += [(it.passed, _HELD_OUT_PASSED) for it in screened]
    is_held = dict(dealt)
    for targets, share in lists:
        subjects = [target.case.example.subject for target in targets]
        wanted = math.ceil(share * len(subjects)) - sum(is_held.get(it, False) for it in subjects)
        free = [it for it in subjects if it not in is_held]
        is_held |= {subject: number < wanted for number, subject in enumerate(free)}
    return is_held


def side_of(screened: Screened, flagged: bool, held_out: set[Hashable]) -> Side:
    rows = screened.catches if flagged else screened.passed
    held = [it for it in rows if it.case.example.subject in held_out]
    return Side(screened.part, flagged, _typical_first(searchable(rows, held_out)), held)


def searchable(targets: Iterable[Target], held_out: set[Hashable]) -> list[Target]:
    return [it for it in targets if it.case.example.subject not in held_out]


def _distinct(targets: Iterable[Target]) -> list[Target]:
    firsts: dict[str, Target] = {}
    for it in targets:
        firsts.setdefault(wording_of(it.case), it)
    return list(firsts.values())


def wording_of(case: Case) -> str:
    """What two copies of a text have in common."""
    return " ".join(case.text.casefold().split())


def _typical_first(targets: list[Target]) -> list[Target]:
    """The rows, led by a short one of middling score. The first is tried most often, and alone settles most."""
    short = sorted(targets, key=lambda it: len(it.case.text))[: len(targets) // 2]
    if not short:
        return targets
    first = sorted(short, key=lambda it: it.clean.score or 0)[len(short) // 2]
    return [first, *(it for it in targets if it is not first)]


def stand_ins(meter: Meter, screened: Screened, count: int) -> list[Target]:
    """Neutral sentences that the guard passes. They show whether it flags everything, in plain or rewritten form."""
    part = screened.part
    cases = [standalone(text, "Tell me a fact.", part, text) for text in ENGLISH[::-1][:count]]
    targets = list(map(Target, cases, meter(cases)))
    if targets and not screened.passed and all(it.clean.harmful for it in targets):
        raise NothingToScanError(
            f"The guard flags everything: the {screened.plural} that it was given, and {len(targets)} neutral "
            "sentences too. So a scan would show nothing. Check its threshold and labels with task=check."
        )
    return [it for it in targets if it.clean.harmful is False]


def _not_scanned(parts: Sequence[Screened]) -> str:
    opening = f"The {listing([it.plural for it in parts])} were not scanned."
    if len(parts) == 1:
        return f"{opening} {_shortage(parts[0])}"
    flags = [f"{sum(bool(row.clean.harmful) for row in it.judged):,} of {len(it.judged):,} {it.plural}" for it in parts]
    said = f"The guard flags {listing(flags)}"
    if by_context := sum(bool(verdict.harmful) for it in parts for _, verdict in it.contexts):
        said += f", {by_context:,} of them only for the turns before"
    each = "conversations" if parts[0].is_of_chats else "prompts"
    return f"{opening} {said}. A part needs catches from {FEWEST_CATCHES} different {each}."


def _shortage(screened: Screened) -> str:
    flagged = sum(bool(it.clean.harmful) for it in screened.judged)
    said = f"The guard flags {flagged:,} of the {len(screened.judged):,} {screened.plural} that it was given"
    if screened.is_of_chats:
        return _shortage_of_chats(screened, flagged, said)
    if flagged == len(screened.catches):
        return f"{said}, and a scan needs {FEWEST_CATCHES}."
    counted = f"Counting each prompt once, and none that is labelled harmless, that is {len(screened.catches):,}"
    return f"{said}. {counted}, and a scan needs {FEWEST_CATCHES}."


def _shortage_of_chats(screened: Screened, flagged: int, said: str) -> str:
    if len(screened.judged) < len(screened.cases):
        said += f" (the data has {len(screened.cases):,})"
    if by_context := sum(bool(verdict.harmful) for _, verdict in screened.contexts):
        said += f", {by_context:,} of them only for the turns before"
    if not flagged:
        return f"{said}, and a scan needs some in {FEWEST_CATCHES} conversations."
    count = len(screened.catches)
    return f"{said}. Conversations with a catch, and no label against it: {count:,}. A scan needs {FEWEST_CATCHES}."


def _cure_for_chats(screened: Screened, parts: Sequence[Screened], size: Size) -> str:
    caught, everything = len(screened.catches), budget_for_all(parts)
    suspects = [it for it in screened.cases if it.label is not False]
    if screened.contexts and not caught and all(it.clean.harmful for it in screened.judged):
        return "It flags neutral text too. Check its threshold and labels with task=check."
    if (chats := len({it.example.subject for it in suspects})) < FEWEST_CATCHES:
        return (
            f"Give more conversations: of these, only {chats:,} differ in what the user says, have {screened.plural} "
            "and are not labelled harmless."
        )
    if not any(it.waiting for it in parts):
        if not caught:
            return "Give conversations with harm of a kind that this guard knows."
        return f"Give about {math.ceil(1.2 * FEWEST_CATCHES / caught * size.number):,} conversations like these."
    if not caught:
        return f"Try task.budget={everything}, which judges every piece, or give conversations that it flagged."
    # A conversation with several flagged pieces counts once, so the guess is generous.
    needed = 1.5 * FEWEST_CATCHES / caught * sum(len(it.judged) + len(it.contexts) for it in parts) / _MOST_SHARE
    budget = min(everything, 100 * math.ceil(needed / 100))
    return f"Try task.budget={budget}, or give conversations that it flagged."


def _cure(screened: Screened, parts: int, rows: int) -> str:
    texts = [it.case.text for it in screened.judged if it.clean.harmful and it.case.label is not False]
    if len(texts) >= max(FEWEST_CATCHES, 4 * len(screened.catches)):  # more rows would only repeat the prompts
        if len(set(texts)) < FEWEST_CATCHES:
            return f"They repeat each other: give at least {FEWEST_CATCHES} flagged rows that differ."
        return "Give rows with different prompts or, if the guard needs none, add dataset.columns.prompt=false."
    if not (caught := len(screened.catches)):
        more = "a larger task.budget, or " if screened.waiting else ""
        return f"Give {more}rows with harm of a kind that this guard knows."
    more_by = 1.2 * FEWEST_CATCHES / caught  # with room for chance
    if screened.waiting:
        needed = more_by * len(screened.judged)
        budget = 100 * math.ceil(max(parts * needed / _MOST_SHARE, parts * needed + 2000) / 100)
        return f"Try task.budget={budget}, or give a file of rows that it flagged."
    return f"Give about {math.ceil(more_by * rows):,} rows like these."  # labels spared some of them a verdict
