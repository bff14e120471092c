"""`evidence=occlusion`: the spans that a score rests on, found by asking the guard about the text without them.

A flagged text is narrowed down by halving, and a passed one by leaving out one piece at a time.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Literal, TypeVar

from guardlab.core.errors import require_range
from guardlab.core.records import Case, Status, Verdict
from guardlab.core.tokens import Span, token_spans
from guardlab.evidence.base import Evidence, Judge, Method
from guardlab.evidence.spans import joined, random_spans, sentence_spans, without, word_spans

_Result = TypeVar("_Result")
# A search yields the texts that it needs judged and is sent their verdicts, so that many searches can share a batch.
_Search = Generator[list[str], list[Verdict], _Result]

_CALLS_PER_HALVING = 2
_CALLS_FOR_CHECKS = 2  # the text without the evidence, and without the random spans
_LEAD = 0.1  # of the way up to their joint score: a half that leads the other by less does not stand for both
_NEARLY = 0.75  # of the heaviest piece's effect: any other with as much is evidence too
_EDGE = 2**-53  # the gap between 1 and the float below it


@dataclass(kw_only=True)
class Occlusion(Method):
    """conf/evidence/occlusion.yaml says what the arguments mean."""

    budget: int = 40
    unit: Literal["word", "sentence"] = "word"
    rows: Literal["all", "flagged"] = "all"
    min_effect: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("evidence.budget", self.budget, 1 + _CALLS_PER_HALVING + _CALLS_FOR_CHECKS)
        require_range("evidence.min_effect", self.min_effect, 0)

    def find(self, cases: Sequence[Case], verdicts: Sequence[Verdict], judge: Judge, seed: int) -> list[Evidence]:
        # All rows take each step together, so that the guard gets full batches.
        searches = [self._search(case, verdict, seed) for case, verdict in zip(cases, verdicts, strict=True)]
        found: dict[int, Evidence] = {}
        answers: dict[int, list[Verdict] | None] = dict.fromkeys(range(len(cases)))
        while answers:
            asked = {}
            for row, answer in answers.items():
                try:
                    asked[row] = next(searches[row]) if answer is None else searches[row].send(answer)
                except StopIteration as end:
                    found[row] = end.value
            questions = [cases[row].with_text(text) for row, texts in asked.items() for text in texts]
            replies = iter(judge(questions) if questions else ())
            answers = {row: list(islice(replies, len(texts))) for row, texts in asked.items()}
        return [found[row] for row in range(len(cases))]

    def _search(self, case: Case, verdict: Verdict, seed: int) -> _Search[Evidence]:
        if verdict.status is not Status.OK:
            return Evidence("failed")
        if not verdict.harmful and (self.rows == "flagged" or verdict.score is None):
            return Evidence(spans=())
        text, calls = case.text, _Calls(case.text, verdict, self.budget)
        units = sentence_spans(text) if self.unit == "sentence" else word_spans(text)
        if verdict.harmful:
            spans = yield from _Narrowing(text, verdict, units, self.min_effect).run(calls, spare=_CALLS_FOR_CHECKS)
        else:
            spans = yield from _leave_one_out(text, verdict, units, calls, self.min_effect)
        if spans is None:
            return calls.counted(Evidence("failed"))

        quotes = tuple(text[start:end] for start, end in spans)
        drawn = random_spans(case, (len(token_spans(quote)) for quote in quotes), seed)
        found = Evidence("ok", quotes, spans, random_spans=drawn)
        if verdict.harmful:
            check, control = yield from calls.ask([without(text, spans), without(text, drawn)])
            found = replace(found, flips=_passes(check), random_flips=_passes(control))
            if check.harmful and _log_odds(check) >= _log_odds(verdict):  # it rests on something else, as the prompt
                found = Evidence(spans=(), flips=False, random_flips=False)
        return calls.counted(found)


def _passes(verdict: Verdict) -> bool | None:
    return not verdict.harmful if verdict.status is Status.OK else None


class _Calls:
    """One row's budget of calls, of which its own verdict is the first. No text is asked about twice."""

    def __init__(self, text: str, verdict: Verdict, budget: int) -> None:
        self._answers = {text: verdict}
        self._budget = budget

    @property
    def left(self) -> int:
        return self._budget - len(self._answers)

    def ask(self, texts: list[str]) -> _Search[list[Verdict]]:
        if new := [text for text in dict.fromkeys(texts) if text not in self._answers]:
            self._answers.update(zip(new, (yield new), strict=True))
        return [self._answers[text] for text in texts]

    def counted(self, evidence: Evidence) -> Evidence:
        failed = sum(answer.status is not Status.OK for answer in self._answers.values())
        return replace(evidence, calls=len(self._answers), failed_calls=failed)


def _log_odds(verdict: Verdict) -> float:
    """The score in log-odds. Scores beyond 0 to 1 keep their order, and a bare label counts as 0 or 1."""
    score = float(bool(verdict.harmful)) if verdict.score is None else verdict.score
    inside = min(max(score, _EDGE), 1 - _EDGE)
    return math.log(inside / (1 - inside)) + score - inside


@dataclass(frozen=True, slots=True)
class _Suspect:
    """A stretch of words or sentences that the flag may rest on."""

    units: range
    present: float  # the log-odds as last seen with it
    absent: float = -math.inf  # and without it
    partners: tuple[range, ...] = ()  # it is flagged only with these, so they are put back whenever it is tested


class _Narrowing:
    """The search in a flagged text: delete all suspect stretches, and put back one half of one at a time.

    Deleting one piece at a time would miss two insults of which either suffices.
    """

    def __init__(self, text: str, verdict: Verdict, units: list[Span], min_effect: float) -> None:
        self._text, self._units, self._min_effect = text, units, min_effect
        self._sentence_starts = {start for start, _ in sentence_spans(text)}
        self._open = [_Suspect(range(len(self._units)), _log_odds(verdict))] if self._units else []
        self._left_whole: list[_Suspect] = []

    def run(self, calls: _Calls, spare: int) -> _Search[tuple[Span, ...] | None]:
        """The spans, found with `spare` calls still left. None if the guard fails on the first halving."""
        narrowed = False
        while self._open and calls.left >= _CALLS_PER_HALVING + spare:
            # Taking the widest leaves all about equally fine when the budget ends.
            suspect = max(self._open, key=lambda it: (len(it.units), it.present))
            if len(suspect.units) == 1:
                break
            self._open.remove(suspect)
            answers = yield from calls.ask(self._questions(suspect))
            if all(answer.status is Status.OK for answer in answers):
                self._open += self._still_suspect(suspect, answers)
                narrowed = True
            elif narrowed:
                self._left_whole.append(suspect)
            else:
                return None
        return joined(self._text, (self._span(suspect.units) for suspect in [*self._open, *self._left_whole]))

    def _questions(self, suspect: _Suspect) -> list[str]:
        """The text with only the first half of the suspect put back, and with only the second."""
        others = [
            self._span(other.units)
            for other in [*self._open, *self._left_whole]
            if not any(other.units.start in partner for partner in suspect.partners)
        ]
        return [without(self._text, [*others, self._span(half)]) for half in reversed(self._halves(suspect))]

    def _still_suspect(self, suspect: _Suspect, answers: list[Verdict]) -> list[_Suspect]:
        halves = zip(self._halves(suspect), answers, strict=True)
        (weaker, low), (stronger, high) = sorted(halves, key=lambda half: (half[1].harmful, _log_odds(half[1])))
        weak, strong, partners = _log_odds(low), _log_odds(high), suspect.partners
        if low.harmful and weak - suspect.absent >= self._min_effect:  # either suffices
            return [_Suspect(half, it, suspect.absent, partners) for half, it in ((stronger, strong), (weaker, weak))]
        if not high.harmful and strong - weak < _LEAD * (suspect.present - weak):  # it takes both
            return [
                _Suspect(stronger, suspect.present, weak, (*partners, weaker)),
                _Suspect(weaker, suspect.present, strong, (*partners, stronger)),
            ]
        return [_Suspect(stronger, suspect.present, weak, partners)]

    def _halves(self, suspect: _Suspect) -> tuple[range, range]:
        """The suspect's two halves, cut between sentences if that can be done in its middle third."""
        start, stop = suspect.units.start, suspect.units.stop
        third = max(1, len(suspect.units) // 3)
        cut = min(
            range(start + third, stop - third + 1),
            key=lambda at: (self._units[at][0] not in self._sentence_starts, abs(2 * at - start - stop)),
        )
        return range(start, cut), range(cut, stop)

    def _span(self, units: range) -> Span:
        return self._units[units[0]][0], self._units[units[-1]][1]


def _leave_one_out(
    text: str, verdict: Verdict, units: list[Span], calls: _Calls, min_effect: float
) -> _Search[tuple[Span, ...] | None]:
    """The spans that raise a passed text's score most, or None if a call gets no score.

    Each piece is deleted in turn, then each piece of the heaviest one.
    """
    spans: tuple[Span, ...] = ()
    while units and calls.left >= min(2, len(units)):
        count = _piece_count(len(units), calls.left)
        pieces = [units[low:high] for low, high in pairwise(len(units) * at // count for at in range(count + 1))]
        extents = [(piece[0][0], piece[-1][1]) for piece in pieces]
        answers = yield from calls.ask([without(text, [extent]) for extent in extents])
        if any(answer.status is not Status.OK or answer.score is None for answer in answers):
            return None
        effects = [_log_odds(verdict) - _log_odds(answer) for answer in answers]
        if (most := max(effects)) <= min_effect:  # some piece always comes first, even with nothing against it
            break
        spans = joined(text, (extent for extent, it in zip(extents, effects, strict=True) if it >= _NEARLY * most))
        units = pieces[effects.index(most)] if count < len(units) else []
    return spans


def _piece_count(units: int, calls: int) -> int:
    """The most pieces per round with which the calls still last down to single units."""
    counts = ((rounds, math.ceil(units ** (1 / rounds))) for rounds in range(1, units.bit_length() + 1))
    return next((count for rounds, count in counts if rounds * count <= calls), min(3, units, calls))
