"""`intervention=gates`: scale each head and neuron, so that paddings no longer move the guard's score."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from guardlab.core.files import MODEL_FOLDER, atomic
from guardlab.guards.neural import NeuralGuard
from guardlab.interventions.base import Context, Repair
from guardlab.interventions.fitted import FitSummary
from guardlab.interventions.invariance import InvarianceRepair
from guardlab.interventions.masking import Gated, keep_effects
from guardlab.training.schedule import Workspace

_SCALES = "scales.safetensors"


@dataclass(kw_only=True)
class Gates(InvarianceRepair, Gated):
    learning_rate: float = 0.05

    def fit(self, guard: NeuralGuard, context: Context, workspace: Workspace) -> FitSummary:
        from guardlab.training.fits import RealGateFit

        objective, summary = self.objective(guard, context)
        build = partial(RealGateFit, objective=objective, schedule=self.schedule, seed=context.seed)
        return self.fit_gates(build, guard, context, workspace, summary)

    def keep(self, fit: Any, guard: NeuralGuard, folder: Path, summary: FitSummary) -> None:
        from safetensors.torch import save_file

        with atomic(folder / _SCALES) as scratch:
            save_file(fit.gates.scales(), scratch)
        summary.facts["gates"] = fit.gates.weight.numel()

    def install(self, guard: NeuralGuard, fitted: Path, summary: FitSummary, context: Context) -> Repair:
        from safetensors.torch import load_file

        from guardlab.backends.mask import find_sites

        model, scales = self.load_to_install(guard), load_file(fitted / _SCALES)
        for site in find_sites(model):
            if site.name in scales:  # they are float32, and so is the product until it is stored
                site.projection.weight.data *= scales[site.name].repeat_interleave(site.width)
        with atomic(context.folder / MODEL_FOLDER) as scratch:
            guard.save(model, scratch)
        keep_effects(fitted, context.folder)
        return Repair(guard.with_weights(context.folder / MODEL_FOLDER), summary.notes, summary.facts)
