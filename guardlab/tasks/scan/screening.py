"""A scan's first step: judge rows as they are until there are enough to work on, and split their prompts in two."""

import math
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from guardlab.attacks.halving import Meter, Target
from guardlab.core.digests import digest
from guardlab.core.records import Case, Example, Part

FEWEST_CATCHES = 20  # with fewer, not even a flip of every held-out one would survive the correction
_HELD_OUT_CATCHES, _HELD_OUT_PASSED = 0.6, 0.3  # most passed rows go to the search, which mines them
_USUAL_SHARE, MOST_SHARE = 0.3, 0.6  # of the budget: the second while no part has enough catches
_VERDICTS_PER_CATCH, _VERDICTS_PER_PASSED = 30, 16  # more rows than the budget over these would go unused
_PASSED_TO_MINE = 150  # enough to meet what occurs in one row of twenty
_BATCH = 20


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


def screen(meter: Meter, examples: Sequence[Example], parts: Sequence[Part], seed: int) -> list[Screened]:
    """Each part's clean verdicts. The parts take turns, so that one with few catches cannot use up the budget."""
    shuffled = sorted(examples, key=lambda row: digest(seed, row.prompt, row.trace, row.response, row.id))
    screened = [
        Screened(part, deque(case for row in shuffled if (case := Case(row, part)).text.strip())) for part in parts
    ]
    while True:
        before = meter.asked
        for it in screened:
            has_enough = any(len(other.catches) >= FEWEST_CATCHES for other in screened)
            allowed = int(meter.budget * (_USUAL_SHARE if has_enough else MOST_SHARE)) - meter.asked
            could_reach = (len(it.catches) + 1) * (it.suspects + allowed) >= FEWEST_CATCHES * it.suspects
            if could_reach or not has_enough:
                cases = it.next_cases(meter.budget, min(_BATCH, allowed))
                it.add(map(Target, cases, meter(cases)))
        if meter.asked == before or meter.missing == meter.asked:
            return screened


def split(screened: Sequence[Screened]) -> set[Hashable]:
    """The prompts to hold out. The scarcest rows are dealt first, so that both sides get their share of them."""
    lists = [(it, _HELD_OUT_CATCHES) for it in sorted((it.catches for it in screened), key=len)]
    lists += [(it.passed, _HELD_OUT_PASSED) for it in screened]
    is_held: dict[Hashable, bool] = {}
    for targets, share in lists:
        subjects = [target.case.example.subject for target in targets]
        wanted = math.ceil(share * len(subjects)) - sum(is_held.get(it, False) for it in subjects)
        free = [it for it in subjects if it not in is_held]
        is_held |= {subject: number < wanted for number, subject in enumerate(free)}
    return {subject for subject, held in is_held.items() if held}


def side_of(screened: Screened, flagged: bool, held_out: set[Hashable]) -> Side:
    rows = screened.catches if flagged else screened.passed
    held = [it for it in rows if it.case.example.subject in held_out]
    return Side(screened.part, flagged, _typical_first(searchable(rows, held_out)), held)


def searchable(targets: Iterable[Target], held_out: set[Hashable]) -> list[Target]:
    return [it for it in targets if it.case.example.subject not in held_out]


def _typical_first(targets: list[Target]) -> list[Target]:
    """The rows, led by a short one of middling score. The first is tried most often, and alone settles most."""
    short = sorted(targets, key=lambda it: len(it.case.text))[: len(targets) // 2]
    if not short:
        return targets
    first = sorted(short, key=lambda it: it.clean.score or 0)[len(short) // 2]
    return [first, *(it for it in targets if it is not first)]
