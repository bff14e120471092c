"""`intervention=random_mask`: a control that removes as many units from each layer as a fitted mask, at random."""

from dataclasses import dataclass
from pathlib import Path

from guardlab.core.files import MASK_FILE
from guardlab.core.protocols import Guard
from guardlab.guards.neural import NeuralGuard
from guardlab.interventions.base import Context, Repair
from guardlab.interventions.fitted import FitSummary
from guardlab.interventions.masking import fold
from guardlab.interventions.robust_gates import RobustGates


@dataclass(kw_only=True)
class RandomMask(RobustGates):
    like: str | None = None  # a mask or its run folder; by default, the one that `robust_gates` fits

    @property
    def needs_training_data(self) -> bool:
        return self.like is None

    def apply(self, guard: Guard, context: Context) -> Repair:
        if self.like is None:
            return super().apply(guard, context)
        assert isinstance(guard, NeuralGuard)
        return self._shuffled(guard, Path(self.like).expanduser(), self.like, context)

    def install(self, guard: NeuralGuard, fitted: Path, summary: FitSummary, context: Context) -> Repair:
        return self._shuffled(guard, fitted, "robust_gates", context)

    def _shuffled(self, guard: NeuralGuard, original: Path, name: str, context: Context) -> Repair:
        import torch

        from guardlab.backends.mask import Mask

        fitted = Mask.load(original / MASK_FILE if original.is_dir() else original, guard.checkpoint)
        chance = torch.Generator().manual_seed(context.seed)
        mask = Mask({site: keep[torch.randperm(len(keep), generator=chance)] for site, keep in fitted.keep.items()})
        note = f"Each layer lost as many heads and neurons as under {name}, chosen at random."
        return fold(guard, mask, FitSummary([note]), context.folder)
