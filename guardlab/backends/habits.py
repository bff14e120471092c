"""Guessing a guard's answer from its earlier ones. A guess is checked, so it only saves passes."""

from collections import Counter, defaultdict

_CONTEXT = 6  # tokens; enough to tell the lines of a three-field answer apart
_LEARNED = 64  # tokens of each answer; free reasoning beyond them would only fill the memory
_LONGEST_GUESS = 24


class Habits:
    def __init__(self) -> None:
        self._next: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)

    def learn(self, answer: list[int]) -> None:
        for at, token in enumerate(answer[:_LEARNED]):
            self._next[tuple(answer[max(0, at - _CONTEXT) : at])][token] += 1

    def guess(self, answer: list[int], room: int) -> list[int]:
        """The tokens that follow `answer`, for as long as all of them are as likely right as not."""
        guessed: list[int] = []
        chance = 1.0
        while len(guessed) < min(room, _LONGEST_GUESS):
            counts = self._next.get(tuple((answer + guessed)[-_CONTEXT:]))
            if not counts:
                break
            token, count = counts.most_common(1)[0]
            chance *= count / (counts.total() + 0.1)  # what was seen only once is not certain
            if chance < 0.5:
                break
            guessed.append(token)
        return guessed
