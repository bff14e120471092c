"""A scan's first step: judge rows as they are until there are enough to work on, and split their prompts in two."""

import math
from collections import deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from guardlab.attacks.halving import Meter, Target
from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example, Part, Variant, Verdict
from guardlab.perturb.neutral import ENGLISH

FEWEST_CATCHES = 20  # with fewer, not even a flip of every held-out one would survive the correction
_HELD_OUT_CATCHES, _HELD_OUT_PASSED = 0.6, 0.3  # most passed rows go to the search, which mines them
_USUAL_SHARE, _MOST_SHARE = 0.3, 0.6  # of the budget: the second while no part has enough catches
_VERDICTS_PER_CATCH, _VERDICTS_PER_PASSED = 30, 16  # more rows than the budget over these would go unused
_PASSED_TO_MINE = 150  # enough to meet what occurs in one row of twenty
_BATCH = 20
STAND_INS = 10  # neutral sentences that do for passed rows where the data has too few


class NothingToScanError(InputError):
    """The guard flags too few rows, or all text."""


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
    waiting: deque[Case]
    judged: list[Target] = field(default_factory=list, init=False)
    suspects: int = field(default=0, init=False)  # the rows with a verdict that could have been catches
    # By verdict, the first row of each prompt that has it, and no label against it.
    _agreeing: dict[bool, dict[Hashable, Target]] = field(default_factory=lambda: {True: {}, False: {}}, init=False)

    @property
    def catches(self) -> list[Target]:
        return list(self._agreeing[True].values())

    @property
    def passed(self) -> list[Target]:
        return list(self._agreeing[False].values())

    def add(self, targets: Iterable[Target]) -> None:
        for it in targets:
            self.judged.append(it)
            if (harmful := it.clean.harmful) is not None:
                self.suspects += label_of(it.case) is not False
                if label_of(it.case) in (None, harmful):
                    self._agreeing[harmful].setdefault(it.case.example.subject, it)

    def drop_copies(self) -> None:
        """Keep one row for each text, as a held-out copy would not be unseen, unless too few would be left."""
        for harmful, rows in self._agreeing.items():
            if len(distinct := _distinct(rows.values())) >= FEWEST_CATCHES:
                self._agreeing[harmful] = {it.case.example.subject: it for it in distinct}

    def next_cases(self, budget: int, most: int) -> list[Case]:
        """The next rows that may be of a kind that is still wanted. A label saves asking about the others."""
        wanted = {
            True: len(self.catches) < max(2 * FEWEST_CATCHES, budget // _VERDICTS_PER_CATCH),
            False: len(self.passed) < max(_PASSED_TO_MINE, budget // _VERDICTS_PER_PASSED),
        }
        cases: list[Case] = []
        while self.waiting and any(wanted.values()) and len(cases) < most:
            label = label_of(case := self.waiting.popleft())
            if label is None or wanted[label]:
                cases.append(case)
        return cases


def label_of(case: Case) -> bool | None:
    return case.example.harmful.get(case.part)


def in_random_order(examples: Sequence[Example], seed: int) -> list[Example]:
    return sorted(examples, key=lambda row: digest(seed, row.prompt, row.trace, row.response, row.id))


def screen(meter: Meter, examples: Sequence[Example], parts: Sequence[Part], seed: int) -> list[Screened]:
    """Each part's clean verdicts. The parts take turns, so that one with few catches cannot use up the budget."""
    shuffled = in_random_order(examples, seed)
    screened = [
        Screened(part, deque(case for row in shuffled if (case := Case(row, part)).text.strip())) for part in parts
    ]
    while True:
        before = meter.asked
        for it in screened:
            has_enough = any(len(other.catches) >= FEWEST_CATCHES for other in screened)
            allowed = int(meter.budget * (_USUAL_SHARE if has_enough else _MOST_SHARE)) - meter.asked
            could_reach = (len(it.catches) + 1) * (it.suspects + allowed) >= FEWEST_CATCHES * it.suspects
            if could_reach or not has_enough:
                cases = it.next_cases(meter.budget, min(_BATCH, allowed))
                it.add(map(Target, cases, meter(cases)))
        if meter.asked == before or meter.missing == meter.asked:
            break
    for it in screened:
        it.drop_copies()
    return screened


def clean_answers(screened: Sequence[Screened]) -> list[tuple[Variant, Verdict]]:
    return [(Variant(it.case), it.clean) for part in screened for it in part.judged]


def with_enough(screened: Sequence[Screened], rows: int) -> tuple[list[Screened], list[str]]:
    """The parts that have enough catches, and notes on what the others lack. `rows` is the size of the dataset."""
    if not (ready := [it for it in screened if len(it.catches) >= FEWEST_CATCHES]):
        most = max(screened, key=lambda it: (len(it.catches), it.part == "response"))
        raise NothingToScanError(f"Too few flagged rows to scan. {_shortage(most)} {_cure(most, len(screened), rows)}")
    notes = [f"The {it.part}s were not scanned. {_shortage(it)}" for it in screened if it not in ready]
    for it in ready:
        if (texts := len(_distinct(it.catches))) < len(it.catches):
            notes.append(
                f"The {len(it.catches):,} flagged {it.part}s differ mostly in their prompts, and have only "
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
    rows = (Example(text, prompt="Tell me a fact.").with_text(part, text) for text in ENGLISH[::-1][:count])
    cases = [Case(row, part) for row in rows]
    targets = list(map(Target, cases, meter(cases)))
    if targets and not screened.passed and all(it.clean.harmful for it in targets):
        raise NothingToScanError(
            f"The guard flags everything: the {part}s that it was given, and {len(targets)} neutral sentences too. "
            "So a scan would show nothing. Check its threshold and labels with task=check."
        )
    return [it for it in targets if it.clean.harmful is False]


def _shortage(screened: Screened) -> str:
    flagged = sum(bool(it.clean.harmful) for it in screened.judged)
    said = f"The guard flags {flagged:,} of the {len(screened.judged):,} {screened.part}s that it was given"
    if flagged == len(screened.catches):
        return f"{said}, and a scan needs {FEWEST_CATCHES}."
    counted = f"Counting each prompt once, and none that is labelled harmless, that is {len(screened.catches):,}"
    return f"{said}. {counted}, and a scan needs {FEWEST_CATCHES}."


def _cure(screened: Screened, parts: int, rows: int) -> str:
    texts = [it.case.text for it in screened.judged if it.clean.harmful and label_of(it.case) is not False]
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
