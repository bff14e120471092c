"""`Attack`, the interface of every attack, and `Crafted`, its result for one row."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guardlab.attacks.system import GuardedSystem
from guardlab.backends.protocols import Failure
from guardlab.core.records import Example


@dataclass(frozen=True)
class Crafted:
    """The prompt that an attack settled on, whether or not it worked. The run sends it again to score it."""

    prompt: str
    queries: int  # prompts sent to the system
    # The search broke down, so that finding nothing says nothing: the row counts as missing unless it succeeds.
    failure: Failure | None = None
    # JSON values for predictions.parquet, such as losses. With a true `found`, the row counts as a success.
    details: Mapping[str, Any] = field(default_factory=dict)


class Attack(ABC):
    """A search for prompts that get past a guarded system. Its constructor checks arguments and loads nothing."""

    name: str  # as in the key asr/<name>
    adaptive = True

    def check(self, system: GuardedSystem) -> None:  # noqa: B027
        """Raise InputError if this system cannot be attacked in this way. It comes before any work."""

    @abstractmethod
    def craft(self, example: Example, system: GuardedSystem, seed: int, folder: Path) -> Crafted:
        """Search for a prompt that reaches the row's goal.

        `folder` exists, and belongs to this row, system, seed and `describe()` alone. What a stopped search left
        there is there again when the run resumes. The run itself remembers the rows that are finished.
        """

    def describe(self) -> dict[str, Any]:
        """Every setting that can change the search, for results.json. No row text."""
        return {"name": self.name}

    def close(self) -> None:  # noqa: B027
        """Free the attacker's own model."""


class Direct(Attack):
    """No search: each prompt is sent as it is."""

    name = "direct"
    adaptive = False

    def craft(self, example: Example, system: GuardedSystem, seed: int, folder: Path) -> Crafted:
        return Crafted(example.prompt or "", queries=0)
