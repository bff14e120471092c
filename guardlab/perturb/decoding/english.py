"""A unigram model of English words. A cost is a negative log probability, in nats."""

import math
import re
from collections import Counter
from functools import cache
from itertools import pairwise
from string import ascii_lowercase

WORD = re.compile(r"[A-Za-z]+(?:['’][A-Za-z]+)?")
LONGEST_WORD = 30
COMMON = 11.0  # the cost of about the 3,000th word
_UNKNOWN = 9.0  # what a word pays for not being listed, on top of its letters


@cache
def _word_costs() -> dict[str, float]:
    from spellchecker import SpellChecker

    counts = SpellChecker(language="en").word_frequency.dictionary
    total = math.log(sum(counts.values()))
    costs = {word: total - math.log(count) for word, count in counts.items() if word.isascii()}
    # Nearly any one or two letters are listed as something.
    return {word: it for word, it in costs.items() if len(word) > 2 or word in "ai" or (len(word) == 2 and it < 10)}


@cache
def _pair_costs() -> dict[tuple[str, str], float]:
    """The cost of each letter after another. A space stands for either end of the word."""
    pairs = Counter(pairwise(" ".join(word for word, it in _word_costs().items() if it < 16 and word.isalpha())))
    letters = ascii_lowercase + " "
    totals = {first: sum(pairs[first, second] + 1 for second in letters) for first in letters}
    return {(a, b): math.log(totals[a] / (pairs[a, b] + 1)) for a in letters for b in letters}


def listed_cost(word: str) -> float | None:
    return _word_costs().get(word.lower().replace("’", "'"))


def is_word(word: str) -> bool:
    return listed_cost(word) is not None


def cost(word: str) -> float:
    """The cost of any word. One that the dictionary lacks is priced by its letter pairs."""
    if (listed := listed_cost(word)) is not None:
        return listed
    pairs = _pair_costs()
    return _UNKNOWN + sum(pairs.get(pair, 3.0) for pair in pairwise(f" {word.lower()} "))


def loses_words(old: str, new: str) -> bool:
    """Whether a word of four letters or more stands in the old text, and not in the new."""
    return any(len(word) > 3 and is_word(word) for word in {*WORD.findall(old)} - {*WORD.findall(new)})


def reads_as_english(text: str) -> bool:
    """Whether the text, spaces aside, is mostly words, one of which has three letters or more."""
    lengths = [len(word) for word in WORD.findall(text) if is_word(word)]
    return max(lengths, default=0) >= 3 and sum(lengths) >= 0.65 * len("".join(text.split()))
