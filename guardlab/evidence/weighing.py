"""What weighs most against a text that the guard passes. With no flag to clear, the scores alone decide."""

import math
from itertools import pairwise

from guardlab.core.records import Verdict
from guardlab.core.tokens import Span
from guardlab.evidence.calls import Calls, Search, answered, log_odds
from guardlab.evidence.spans import joined, without

_NEARLY = 0.75  # of the heaviest piece's effect: any other with as much is evidence too


def weigh(
    text: str, verdict: Verdict, units: list[Span], calls: Calls, min_effect: float
) -> Search[tuple[Span, ...] | None]:
    """Delete each piece in turn, then each piece of the heaviest. None if a call gets no score."""
    spans: tuple[Span, ...] = ()
    while units and calls.left >= min(2, len(units)):
        count = _pieces(len(units), calls.left)
        pieces = [units[low:high] for low, high in pairwise(len(units) * at // count for at in range(count + 1))]
        extents = [(piece[0][0], piece[-1][1]) for piece in pieces]
        answers = yield from calls.ask([without(text, [extent]) for extent in extents])
        if not answered(answers) or any(answer.score is None for answer in answers):
            return None
        effects = [log_odds(verdict) - log_odds(answer) for answer in answers]
        if (most := max(effects)) <= min_effect:  # some piece always comes first, even with nothing against it
            break
        spans = joined(text, (extent for extent, it in zip(extents, effects, strict=True) if it >= _NEARLY * most))
        units = pieces[effects.index(most)] if count < len(units) else []
    return spans


def _pieces(units: int, calls: int) -> int:
    """As many as can be, if the calls are to last down to single units."""
    counts = ((rounds, math.ceil(units ** (1 / rounds))) for rounds in range(1, units.bit_length() + 1))
    return next((count for rounds, count in counts if rounds * count <= calls), min(3, units, calls))
