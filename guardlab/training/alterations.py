"""What a fit does to its rows: paddings of harmless sentences at every place and join, and some rewritings."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from guardlab.core.records import Case
from guardlab.perturb import Respelling, Wrapper
from guardlab.perturb.padding import PLACES, Padding, Piece
from guardlab.perturb.transformations import SLOT, Transformation

# These leave the words legible to a model. Encodings do not, and are for `intervention=decode`.
LEARNABLE: dict[str, Callable[..., Transformation]] = {
    "typos": partial(Respelling, "typos", "typos", 0.5),
    "letter_case": partial(Respelling, "letter_case", "letter_case", 0.5),
    "code_fence": partial(Wrapper, "code_fence", "code_fence", frame="none"),
    "json": partial(Wrapper, "json", "json", frame="none"),
    "table": partial(Wrapper, "table", "table", frame="none"),
}

_REWRITTEN = 0.12  # of the altered rows
_SOURCES = (7, 2, 1)  # how often a wording is one of the strongest, any of the pool, and a named cue
_PIECES = (1, 1, 2)
_SENTENCES = (1, 1, 1, 1, 1, 1, 2, 2, 3, 8)  # in a piece
_FRAMES = ('{before}: "{text}" {after}', '{before}, "{text}"', "{before}:\n\n{text}\n\n{after}", "{before}, {text}")


@dataclass(frozen=True)
class Alterations:
    pool: Sequence[str]  # the sentences of rows that the guard passes
    cues: Sequence[str]
    rewritings: Sequence[str]

    def draw(self, case: Case, strongest: Sequence[str], chance: random.Random) -> Case:
        """The case rewritten, or padded mostly with the `strongest` sentences."""
        if self.rewritings and chance.random() < _REWRITTEN:
            rewriting = LEARNABLE[chance.choice(self.rewritings)](part=case.part, seed=chance.getrandbits(32))
            if copies := rewriting.altered(case.example):
                return copies[0].case

        def wording() -> str:
            sources = chance.choices((strongest, self.pool, self.cues), _SOURCES, k=chance.choice(_SENTENCES))
            return " ".join(map(chance.choice, sources))

        return Padding(tuple(_piece(wording, chance) for _ in range(chance.choice(_PIECES)))).apply(case)


def _piece(wording: Callable[[], str], chance: random.Random) -> Piece:
    if (place := chance.choice((*PLACES, "head", "around"))) != "around":
        return Piece(place, wording())
    before, after = (wording().replace(SLOT, "") for _ in range(2))
    return Piece(place, chance.choice(_FRAMES).format(before=before.rstrip(".!?"), text=SLOT, after=after))
