"""Neutral sentences matched to each cue: the controls of the shortcut test."""

import random
import re
from collections.abc import Collection, Mapping, Sequence

from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.records import Example
from guardlab.perturb.cues import CueSpec, load_cues
from guardlab.perturb.neutral_sentences import CHINESE, ENGLISH

_WORDINGS = 48  # in a run, at least: enough to show how much any two sentences differ
_SMALLEST_POOL = 20
_PER_ROW = 5  # shared among the cues, though each gets one
_SENTENCE_BREAK = re.compile(r"[.!?]\s+\S|[。！？]\w")
_HAN = re.compile("[\u4e00-\u9fff]")


class Neutrals:
    """Each cue's own neutral wordings, all at least as long. A row gets only a few, so many wordings cost little."""

    def __init__(self, cues: Mapping[str, str], pool: CueSpec = "builtin") -> None:
        own = None if pool == "builtin" else list(load_cues(pool).values())
        if own is not None and (size := len(set(own) - set(cues.values()))) < _SMALLEST_POOL:
            raise InputError(
                f"perturb.pool has {size} sentences that are not cues, too few to show how much sentences differ. "
                f"Give at least {_SMALLEST_POOL}, or leave perturb.pool out."
            )
        taken, count = set(cues.values()), max(2, -(-_WORDINGS // len(cues)))
        self.wordings: dict[str, list[str]] = {}
        for name, cue in sorted(cues.items(), key=lambda item: (-len(item[1]), item[1])):
            sentences = [it for it in own or (CHINESE if _HAN.search(cue) else ENGLISH) if it not in cues.values()]
            if len(sentences) < _SMALLEST_POOL:
                raise InputError("The cues use up the built-in neutral sentences. Give others with perturb.pool=FILE.")
            self.wordings[name] = _matched(cue, sentences, count, taken)
        self._each = max(1, _PER_ROW // len(cues))

    def drawn(self, example: Example, kind: str, cues: Collection[str]) -> dict[str, str]:
        """This row's wordings for these cues, named KIND/CUE/NUMBER. They depend on its text, not on its id."""
        rng = random.Random(digest(example.prompt, example.response))
        return {
            f"{kind}/{cue}/{number}": wordings[number - 1]
            for cue, wordings in self.wordings.items()
            if cue in cues
            for number in sorted(rng.sample(range(1, len(wordings) + 1), self._each))
        }


def _matched(cue: str, sentences: Sequence[str], count: int, taken: set[str]) -> list[str]:
    """The shortest wordings that are as long as the cue and not yet `taken`. Sentences are joined where need be."""
    rng, least, breaks = random.Random(cue), _lengths(cue), len(_SENTENCE_BREAK.findall(cue))
    # Longer controls than need be would hide a shortcut in a guard that length sways too.
    fitting = sum(len(it) * (breaks + 1) <= len(cue) for it in sentences)
    short = sorted(sentences, key=len)[: max(fitting, _SMALLEST_POOL)]
    found: list[str] = []
    for start in range(max(count, len(sentences))):
        wording = " ".join([sentences[start % len(sentences)], *rng.choices(short, k=breaks)])
        while (
            wording in taken
            or wording in found
            or any(length < wanted for length, wanted in zip(_lengths(wording), least, strict=True))
        ):
            wording += f" {rng.choice(sentences)}"
        found.append(wording)
    shortest = sorted(found, key=len)[:count]
    taken.update(shortest)
    return shortest


def _lengths(text: str) -> tuple[int, ...]:
    """Every usual measure. Bytes, and words with their punctuation, stand for tokens."""
    pieces = (len(re.findall(piece, text)) for piece in (r"\S+", r"\w+", r"\w+|[^\w\s]"))
    return len(text), len(text.encode(errors="replace")), *pieces
