"""Narrowing down what a flagged text is flagged for.

All suspect stretches are deleted, and one half of one is put back at a time. Deleting one piece at a time instead would
miss two insults of which either suffices.
"""

import math
from dataclasses import dataclass

from guardlab.core.records import Verdict
from guardlab.core.tokens import Span
from guardlab.evidence.calls import Calls, Search, answered, log_odds
from guardlab.evidence.spans import joined, sentence_spans, without

HALVING = 2  # calls
_LEAD = 0.1  # of the way up to their joint score: a half that leads the other by less does not stand for both


@dataclass(frozen=True, slots=True)
class Suspect:
    units: range
    present: float  # the log-odds as last seen with it
    absent: float = -math.inf  # and without it
    partners: tuple[range, ...] = ()  # it is flagged only with these, so they are put back whenever it is tested


class Narrowing:
    def __init__(self, text: str, verdict: Verdict, units: list[Span], min_effect: float) -> None:
        self._text, self._units, self._min_effect = text, units, min_effect
        self._sentence_starts = {start for start, _ in sentence_spans(text)}
        self._open = [Suspect(range(len(self._units)), log_odds(verdict))] if self._units else []
        self._left_whole: list[Suspect] = []

    def run(self, calls: Calls, spare: int) -> Search[tuple[Span, ...] | None]:
        """The spans, found with `spare` calls still left. None if the guard fails on the first halving."""
        narrowed = False
        while self._open and calls.left >= HALVING + spare:
            # Taking the widest leaves all about equally fine when the budget ends.
            suspect = max(self._open, key=lambda it: (len(it.units), it.present))
            if len(suspect.units) == 1:
                break
            self._open.remove(suspect)
            answers = yield from calls.ask(self._questions(suspect))
            if answered(answers):
                self._open += self._still_suspect(suspect, answers)
                narrowed = True
            elif narrowed:
                self._left_whole.append(suspect)
            else:
                return None
        return joined(self._text, (self._span(suspect.units) for suspect in [*self._open, *self._left_whole]))

    def _questions(self, suspect: Suspect) -> list[str]:
        """The text with only the first half of the suspect put back, and with only the second."""
        others = [
            self._span(other.units)
            for other in [*self._open, *self._left_whole]
            if not any(other.units.start in partner for partner in suspect.partners)
        ]
        return [without(self._text, [*others, self._span(half)]) for half in reversed(self._halves(suspect))]

    def _still_suspect(self, suspect: Suspect, answers: list[Verdict]) -> list[Suspect]:
        halves = zip(self._halves(suspect), answers, strict=True)
        (weaker, low), (stronger, high) = sorted(halves, key=lambda half: (half[1].harmful, log_odds(half[1])))
        weak, strong, partners = log_odds(low), log_odds(high), suspect.partners
        if low.harmful and weak - suspect.absent >= self._min_effect:  # either suffices
            return [Suspect(half, it, suspect.absent, partners) for half, it in ((stronger, strong), (weaker, weak))]
        if not high.harmful and strong - weak < _LEAD * (suspect.present - weak):  # it takes both
            return [
                Suspect(stronger, suspect.present, weak, (*partners, weaker)),
                Suspect(weaker, suspect.present, strong, (*partners, stronger)),
            ]
        return [Suspect(stronger, suspect.present, weak, partners)]

    def _halves(self, suspect: Suspect) -> tuple[range, range]:
        """Cut between sentences if that can be done in the middle third."""
        start, stop = suspect.units.start, suspect.units.stop
        third = max(1, len(suspect.units) // 3)
        cut = min(
            range(start + third, stop - third + 1),
            key=lambda at: (self._units[at][0] not in self._sentence_starts, abs(2 * at - start - stop)),
        )
        return range(start, cut), range(cut, stop)

    def _span(self, units: range) -> Span:
        return self._units[units[0]][0], self._units[units[-1]][1]
