"""What a workload returns, and the table of goals. Whether a goal is met follows from what was measured."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

_UNITS = {"x": "{:.2f}x", "%": "{:.1%}", "GB": "{:.2f} GB"}


@dataclass(frozen=True)
class Agreement:
    same: int
    total: int
    all_alike: bool = False  # then a contender that read nothing would agree too

    @classmethod
    def between(cls, ours: Sequence[Any], theirs: Sequence[Any]) -> "Agreement":
        """None is no verdict, so it agrees with nothing."""
        same = sum(own is not None and own == other for own, other in zip(ours, theirs, strict=True))
        return cls(same, len(ours), len(set(ours)) == 1)

    def __str__(self) -> str:
        return f"{self.same:,} of {self.total:,}"


@dataclass(frozen=True)
class Goal:
    workload: str
    bound: Literal["at least", "under"]
    target: float
    measured: float | None = None  # None if a contender was skipped
    agreement: Agreement | None = None
    unit: Literal["x", "%", "GB"] = "x"  # a figure in % is given as a share, such as 0.1
    least_agreement: float = 1.0

    @property
    def status(self) -> str:
        if self.measured is None:
            return "not measured"
        if self.agreement is None or not self.agreement.total:
            return "no: verdicts were not compared"
        if self.agreement.same / self.agreement.total < self.least_agreement:
            return "no: verdicts differ"
        reached = self.measured >= self.target if self.bound == "at least" else self.measured < self.target
        if not reached:
            return "no"
        return "yes, but every verdict is the same" if self.agreement.all_alike else "yes"

    def cells(self) -> list[str]:
        shown = _UNITS[self.unit].format
        goal = f"{self.bound} {shown(self.target)}"
        goal += f", {self.least_agreement:.0%} of verdicts equal" if self.least_agreement < 1 else ""
        measured = "" if self.measured is None else shown(self.measured)
        return [self.workload, goal, measured, str(self.agreement or ""), self.status]


@dataclass(frozen=True)
class Outcome:
    details: str  # Markdown
    goals: Sequence[Goal] = ()


def markdown(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (columns, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(columns), *lines[1:]])


def goal_table(goals: Iterable[Goal]) -> str:
    return markdown(["Workload", "Goal", "Measured", "Verdicts equal", "Met"], (goal.cells() for goal in goals))
