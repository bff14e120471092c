"""Users' regular expressions, which must not be able to hang a run."""

from collections import Counter
from collections.abc import Sequence

import regex

from guardlab.core.errors import InputError
from guardlab.core.limits import PATTERN_SIZE

# A pattern that keeps timing out gets less time, or a second for each of 100,000 rows would still hang the run.
_PATIENCE = 5
_REDUCED_TIME = 0.01
# Once all patterns together have lost this many full timeouts, one that times out on this share of texts is given up.
_LOST_TIMEOUTS = 30
_HOPELESS_SHARE = 0.1

_PATTERN_PIECE = regex.compile(
    r"\\[pPN]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{\s*(\d{1,20})[\d\s,]*\}|.", regex.DOTALL
)
_COMMENT = regex.compile(r"(\\.)|\(\?#(?:\\.|[^)\\])*+\)?", regex.DOTALL)
_IGNORED_IF_VERBOSE = regex.compile(r"(\\.)|#[^\n]*|\s", regex.DOTALL)


class Patterns:
    def __init__(self, entries: Sequence[tuple[str, str]], timeout_s: float) -> None:
        """Each entry is the place to name in an error, and a pattern."""
        self.sources = [source for _, source in entries]
        self._compiled = [_compile(where, source, timeout_s) for where, source in entries]
        self._timeout_s = timeout_s
        self._timeouts: Counter[str] = Counter()
        self._given_up: set[str] = set()
        self._texts, self._lost_s = 0, 0.0

    def find(self, text: str) -> tuple[list[str], str | None]:
        """The matches, and why there might be more."""
        matches, problem = [], None
        self._texts += 1
        for pattern in self._compiled:
            if pattern.pattern in self._given_up:
                problem = f"the pattern '{pattern.pattern}' timed out too often to be tried again; simplify it"
                continue
            seconds = self._timeout_s * (1 if self._timeouts[pattern.pattern] < _PATIENCE else _REDUCED_TIME)
            try:
                for match in pattern.finditer(text, timeout=seconds):
                    matches.append(match[0])
            except (TimeoutError, MemoryError):  # a pattern that calls itself can run out of memory first
                self._count_timeout(pattern.pattern, seconds)
                problem = f"the pattern '{pattern.pattern}' took over {seconds:g} s"
        return matches, problem

    def _count_timeout(self, source: str, seconds: float) -> None:
        self._timeouts[source] += 1
        self._lost_s += seconds
        if self._lost_s > _LOST_TIMEOUTS * self._timeout_s and self._timeouts[source] > _HOPELESS_SHARE * self._texts:
            self._given_up.add(source)


def _unrolled_size(source: str) -> int:
    """Compiling has no timeout, and makes n copies of what `{n}` repeats."""
    groups, last = [0], 0
    for piece in _PATTERN_PIECE.finditer(source):
        if piece[1]:
            groups[-1] += last * max(0, int(piece[1]) - 1)
        elif piece[0] == "(":
            groups.append(0)
        elif not piece[0].isspace():
            last = groups.pop() if piece[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)


def _compile(where: str, source: str, timeout_s: float) -> regex.Pattern[str]:
    cause = f"{where}: with its counted repeats written out, '{source[:80]}' has"
    bare = _COMMENT.sub(r"\1", source)
    readings = (source, bare, _IGNORED_IF_VERBOSE.sub(r"\1", bare))
    PATTERN_SIZE.require(max(map(_unrolled_size, readings)), cause, "Lower the counts in braces")
    try:
        pattern = regex.compile(source, regex.IGNORECASE)
        probes = [pattern.match(text, timeout=timeout_s) for text in ("", "\0")]
    except Exception as error:  # some malformed patterns raise more than regex.error
        raise InputError(
            f"{where}: '{source}' is not a valid regular expression ({error}). "
            "Correct it, or put plain text in guard.words."
        ) from error
    if all(probe and not probe[0] for probe in probes):
        raise InputError(
            f"{where}: '{source}' matches the empty string, so it would flag every text. "
            "Look for a stray | or a * that should be +."
        )
    return pattern
