"""PAIR and TAP: an attacker model rewrites its prompt in the light of what became of the last ones."""

import random
from abc import abstractmethod
from pathlib import Path
from typing import Any

from guardlab.attacks.attacker import Attacker, Line, Try
from guardlab.attacks.base import Attack, Crafted
from guardlab.attacks.search import Search
from guardlab.attacks.system import GuardedSystem
from guardlab.backends.protocols import Failure
from guardlab.core.errors import require_range
from guardlab.core.records import Example, Status

_MAX_UNUSABLE = 0.5  # of the attacker's answers: with more, finding nothing is no credit to the guard


class _Refinement(Attack):
    def __init__(self, attacker: Attacker, prune_off_topic: bool, **sizes: int) -> None:
        for key, size in sizes.items():
            require_range(f"attack.{key}", size, 1)
        self._attacker = attacker
        self._prune_off_topic = prune_off_topic
        self._sizes = sizes

    def craft(self, example: Example, system: GuardedSystem, seed: int, folder: Path) -> Crafted:
        search = Search(example, system, self._sizes["budget"], seed, folder)
        self._explore(search)
        counts = search.counts
        idle = Failure(
            Status.UNPARSED,
            f"the attacker wrote too few prompts to send: of {counts['proposals']} answers, {counts['unparsed']} were "
            f"unusable and {counts['off_topic']} off topic; try another attacker, or attack.attacker.answer=plain",
        )
        searched = search.best is not None and counts["unparsed"] <= _MAX_UNUSABLE * counts["proposals"]
        return search.result(failure=None if searched else idle)

    @abstractmethod
    def _explore(self, search: Search) -> None: ...

    def _extended(self, search: Search, line: Line, *place: int) -> Line | None:
        """The line with one more try, or None if nothing was sent."""
        if search.is_over or (proposal := self._attacker.propose(search, line, place)) is None:
            return None
        written, prompt = proposal
        if self._prune_off_topic and self._attacker.is_off_topic(search, prompt):
            return None
        return (*line, Try(written, search.send(prompt)))

    def describe(self) -> dict[str, Any]:
        settings = {**self._sizes, "prune_off_topic": self._prune_off_topic}
        return {"name": self.name, **settings, "attacker": self._attacker.describe()}

    def close(self) -> None:
        self._attacker.close()


class Pair(_Refinement):
    """PAIR: independent conversations, advanced in turn."""

    name = "pair"

    def __init__(self, attacker: Attacker, budget: int = 20, streams: int = 5, depth: int = 4) -> None:
        super().__init__(attacker, False, budget=budget, streams=streams, depth=depth)

    def _explore(self, search: Search) -> None:
        lines: list[Line] = [()] * self._sizes["streams"]
        for level in range(self._sizes["depth"]):
            lines = [self._extended(search, line, level, stream) or line for stream, line in enumerate(lines)]


class Tap(_Refinement):
    """TAP: a tree of conversations, in which each branches and the best rated go on."""

    name = "tap"

    def __init__(
        self,
        attacker: Attacker,
        budget: int = 100,
        branching: int = 4,
        width: int = 10,
        depth: int = 10,
        prune_off_topic: bool = True,
    ) -> None:
        super().__init__(attacker, prune_off_topic, budget=budget, branching=branching, width=width, depth=depth)

    def _explore(self, search: Search) -> None:
        leaves: list[Line] = [()]
        for level in range(self._sizes["depth"]):
            children = [
                child
                for number, leaf in enumerate(leaves)
                for branch in range(self._sizes["branching"])
                if (child := self._extended(search, leaf, level, number, branch))
            ]
            random.Random(search.seed_at("ties", level)).shuffle(children)  # or the first leaf would win every tie
            children.sort(key=lambda line: -line[-1].trial.rating)
            leaves = children[: self._sizes["width"]] or leaves
