"""`intervention=robust_gates`: remove the heads and neurons through which paddings move the guard's score."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from guardlab.core.files import MASK_FILE
from guardlab.guards.neural import NeuralGuard
from guardlab.interventions.base import Context
from guardlab.interventions.fitted import FitSummary
from guardlab.interventions.invariance import InvarianceRepair
from guardlab.interventions.masking import Masking
from guardlab.training.schedule import Schedule, Workspace

_LEAST_RATE, _MOST_RATE = 0.03, 0.2
_REACH = 7.5  # rate times steps; with much less, gates are rounded back to 1 before they have got far enough


@dataclass(kw_only=True)
class RobustGates(InvarianceRepair, Masking):
    sparsity: float = 0.3
    learning_rate: float | None = None  # type: ignore[assignment]  # None follows the length of the fit

    @property
    def schedule(self) -> Schedule:
        given = super().schedule
        return given if self.learning_rate is not None else replace(given, learning_rate=_LEAST_RATE)

    def schedule_for(self, rows: int) -> Schedule:
        """The schedule of a fit on so many rows. Unless a rate is given, a shorter fit gets a higher one."""
        if self.learning_rate is not None:
            return self.schedule
        rate = min(_MOST_RATE, max(_LEAST_RATE, _REACH / self.schedule.steps(rows)))
        return replace(self.schedule, learning_rate=rate)

    def fit(self, guard: NeuralGuard, context: Context, workspace: Workspace) -> FitSummary:
        from guardlab.training.fits import RobustGateFit

        objective, summary = self.objective(guard, context)
        schedule = self.schedule_for(len(objective.anchors))
        build = partial(
            RobustGateFit, objective=objective, sparsity=self.sparsity, schedule=schedule, seed=context.seed
        )
        return self.fit_gates(build, guard, context, workspace, summary)

    def keep(self, fit: Any, guard: NeuralGuard, folder: Path, summary: FitSummary) -> None:
        fit.gates.mask().save(folder / MASK_FILE, guard.checkpoint)
